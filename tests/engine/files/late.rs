//! Files that arrive, or change, after later ones were loaded.

use super::*;

#[test]
fn a_late_dump_is_refused_until_the_later_ones_are_reverted() {
    let case = DropCase::new();
    case.define(&[ALL, SNAPSHOTS, SCD2]);
    case.dump(1, "1,a");
    case.load("d");
    case.dump(3, "1,c");
    let later = case.load("d");
    case.dump(2, "1,b");
    case.fails("d", "source_error").says("2024-01-02.csv came, or changed, after the later 2024-01-03.csv");
    case.revert(later.id()).succeeded();
    case.load("d");
    case.warehouse.expect(HISTORY, &["1|a|01|02", "1|b|02|03", "1|c|03|~"]);

    case.dump(1, "1,corrected");
    case.fails("d", "source_error").says("2024-01-01.csv");
    case.untouched("d", "force: true").quiet().says("2024-01-01.csv was passed over");
    case.idle("d");
    case.write("latest.csv", "id,v\n1,x");
    case.fails("d", "source_error").says("latest.csv: its name has no date");
}

#[test]
pub fn late_changes_never_overwrite_newer_states() {
    let case = DropCase::new();
    let dated = "extract: {method: files, dated_by: '%F', settle: 0s}";
    let jobs = [("d", SCD2), ("one", SCD1), ("facts", "target: {strategy: append, key: [id]}")];
    case.dump(1, "1,a");
    case.dump(5, "1,a");
    jobs.iter().for_each(|(name, target)| drop(case.start(name, &format!("{ALL}, {dated}, {target}"))));
    case.dump(2, "2,b");
    jobs.iter().for_each(|(name, _)| drop(case.load(name).counts("inserted: 1")));

    // The later file changed nothing in row 1, and still has the last word.
    case.dump(3, "1,c 3,c");
    case.fails("d", "source_error").says("2024-01-03.csv");
    case.load("one").counts("inserted: 1, updated: 0").says("1 row of 2024-01-03.csv changed nothing");
    case.load("facts").counts("read: 2, inserted: 1");
    case.load_with("d", "force: true");
    case.warehouse.expect(HISTORY, &["1|a|01|~", "2|b|02|~", "3|c|03|~"]);

    case.remove("2024-01-05.csv");
    case.dump(4, "1,d");
    case.fails("one", "source_error").says("2024-01-04.csv");
    case.load_with("one", "force: true").counts("updated: 1");
}

#[test]
fn a_late_file_brings_its_new_column() {
    let case = DropCase::new();
    case.define(&[ALL, CHANGES, SCD1]);
    case.dump(3, "3,c");
    case.load("d");
    case.write("2024-01-02.csv", "id,v,w\n2,b,x");
    case.load("d");
    case.warehouse.expect("select id, v, w from d order by id", &["2|b|x", "3|c|~"]);
}

#[test]
fn late_events_take_their_place_in_the_past() {
    let case = DropCase::new();
    let source = "source: {files: '*', types: {id: integer, at: date}, rows: events}";
    case.define(&[source, CHANGES, "target: {strategy: scd2, key: [id], effective: at}"]);
    case.write("b.csv", "id,v,at\n1,a,2024-01-01\n1,corrected,2024-01-03");
    case.load("d");
    case.write("a.csv", "id,v,at\n1,b,2024-01-02\n1,c,2024-01-03");
    case.load("d");
    case.warehouse.expect(HISTORY, &["1|a|01|02", "1|b|02|03", "1|corrected|03|~"]);
    case.untouched("d", "mode: verify").succeeded();
}

#[test]
fn old_dumps_are_not_played_on_top_of_a_newer_history() {
    let case = DropCase::new();
    case.warehouse.exec("create table t as select 1 as id, text 'c' as v");
    case.start("d", &format!("source: {{connection: warehouse}}, {SCD2}"));
    case.dump(1, "1,a");
    case.define(&[ALL, SNAPSHOTS, SCD2]);
    case.fails("d", "source_error").says("2024-01-01.csv").says("began after the file's date");
}

//! Files that are moved, replaced or removed once they are loaded.

use super::*;

const CURRENT: &str = "select id, v from d where dw_current order by id";

#[test]
fn a_file_that_moves_is_not_loaded_again() {
    let case = DropCase::new();
    let within = |folder: &str| {
        case.define(&[&format!("source: {{files: '{folder}/*.csv', types: {{id: integer}}}}"), CHANGES, SCD2]);
    };
    within("**");
    case.write("in/a.csv", "id,v\n1,a");
    case.write("in/b.csv", "id,v\n1,b");
    case.load("d");
    fs::create_dir(case.path("out")).unwrap();
    fs::rename(case.path("in/a.csv"), case.path("out/a.csv")).unwrap();
    case.idle("d").counts("read: 0");

    case.remove("out/a.csv");
    fs::rename(case.path("in"), case.path("new")).unwrap();
    within("new");
    case.load("d").quiet();
    case.warehouse.expect("select v from d order by dw_version", &["a", "b"]);
}

#[test]
fn reading_everything_brings_back_no_state_that_a_replaced_file_had_overtaken() {
    let case = DropCase::new();
    case.define(&[ALL, CHANGES, SCD2]);
    case.write("1.csv", "id,v\n1,old");
    case.write("today.csv", "id,v\n1,new");
    case.load("d");
    case.write("today.csv", "id,v\n2,b");
    case.load("d");
    case.untouched("d", "mode: full").quiet().says("before today.csv");
    case.warehouse.expect(CURRENT, &["1|new", "2|b"]);
}

#[test]
fn a_key_that_a_later_dump_lacked_stays_deleted_when_files_become_changes() {
    let case = DropCase::new();
    case.define(&[ALL, SNAPSHOTS, SCD2]);
    case.dump(1, "1,a 2,b");
    case.dump(2, "1,a");
    case.load("d");
    case.dump(3, "1,x");
    case.define(&[ALL, "extract: {method: files, dated_by: '%F', settle: 0s}", SCD2]);
    case.load("d");
    case.warehouse.expect(CURRENT, &["1|x"]);
}

#[test]
fn a_stray_file_is_taken_back_by_a_revert_or_forgotten_by_force() {
    let case = DropCase::new();
    case.define(&[ALL, "extract: {method: files, each: snapshot, settle: 0s}", SCD2]);
    case.only("1.csv", "id,v\n1,a").succeeded();
    let stray = case.only("test.csv", "id,v\n1,a").quiet();
    case.write("2.csv", "id,v\n1,b");
    case.fails("d", "source_error").says("after the later test.csv");
    case.revert(stray.id()).succeeded();
    case.load("d").counts("updated: 1");

    case.only("test.csv", "id,v\n1,b").quiet();
    case.write("3.csv", "id,v\n1,c");
    case.load_with("d", "force: true").counts("updated: 1");
    case.only("10.csv", "id,v\n1,d").succeeded();
    case.warehouse.expect("select v from d order by dw_version", &["a", "b", "c", "d"]);
}

#[test]
fn a_new_key_needs_every_file() {
    let case = DropCase::new();
    case.define(&[ALL, CHANGES, SCD1]);
    case.only("a.csv", "id,v\n1,a").succeeded();
    case.write("b.csv", "id,v\n2,a");
    case.load("d");
    let rekeyed = [ALL, CHANGES, "transform: [{derive: {k: upper(v)}}]", "target: {strategy: scd1, key: [id, k]}"];
    case.define(&rekeyed);
    case.run("d").failed("invalid_job").says("target.key");
    case.define(&[ALL, CHANGES, SCD1]);
    case.load("d").quiet();
    case.define(&rekeyed);
    case.write("a.csv", "id,v\n1,a");
    case.load("d");
    case.warehouse.expect("select id, k from d order by id", &["1|A", "2|A"]);
}

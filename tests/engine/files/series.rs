//! Files that follow one another: the ledger, and runs that take several.

use itertools::Itertools;
use serde_json::json;

use super::*;
use crate::engine::erasure::{assert_nowhere, erase};
use crate::support::{Cluster, wait_until};

#[test]
pub fn dumps_become_history_in_one_run_which_is_rehearsed_and_reverted_whole() {
    let case = DropCase::new();
    case.define(&[ALL, SNAPSHOTS, SCD2, "checks: [{name: fine, sql: \"v <> 'bad'\"}]"]);
    case.dump(1, "1,a 2,a 3,a");
    case.load("d");
    let first = case.contents("d");
    [(2, "1,b 2,a 3,bad"), (3, "1,c 4,a"), (4, "1,c 2,a 4,b")].into_iter().for_each(|(day, rows)| case.dump(day, rows));
    let counts = "read: 8, inserted: 2, updated: 3, deleted: 2, unchanged: 2, rejected: 1";
    let dry_run = case.untouched("d", "dry_run: true").succeeded().counts(counts);
    assert_eq!(case.rejected(&dry_run, "id"), ["3"]);
    assert_eq!(dry_run["samples"].as_array().unwrap().len(), 7);
    case.untouched("d", "mode: verify").failed("drift");

    let history = ["1|a|01|02", "1|b|02|03", "1|c|03|~", "2|a|01|03", "2|a|04|~", "3|a|01|03", "4|a|03|04", "4|b|04|~"];
    for _ in 0..2 {
        let run = case.load("d").counts(counts);
        case.warehouse.expect(HISTORY, &history);
        let files = case.get(&format!("/v1/runs/{}", run.id())).ok()["files"].take();
        assert_eq!(files.as_array().unwrap().iter().map(|file| &file["rows"]).collect_vec(), [3, 2, 3]);
        assert_eq!((&files[1]["name"], &files[1]["dated"]), (&json!("2024-01-03.csv"), &json!("2024-01-03T00:00:00Z")));
        case.idle("d").counts("read: 0");
        case.untouched("d", "mode: verify").succeeded();
        case.revert(run.id()).succeeded();
        assert_eq!(case.contents("d"), first);
    }
}

#[test]
pub fn a_row_that_a_run_updates_and_then_deletes_comes_back_with_its_revert() {
    for names in ["{}", "{key: null, run_id: null}"] {
        let case = DropCase::new();
        case.define(&[
            ALL,
            SNAPSHOTS,
            &format!("target: {{strategy: scd1, key: [id], on_delete: delete, names: {names}}}"),
        ]);
        case.dump(1, "1,a 2,a 3,a");
        case.load("d");
        let first = case.contents("d");
        [(2, "1,b 2,b 4,a"), (3, "2,c 3,b"), (4, "2,d 3,b")].into_iter().for_each(|(day, rows)| case.dump(day, rows));
        let run = case.load("d");
        case.warehouse.expect("select id, v from d order by id", &["2|d", "3|b"]);
        case.revert(run.id()).succeeded();
        assert_eq!(case.contents("d"), first);
    }
}

#[test]
pub fn columns_come_and_go_within_a_run() {
    let case = DropCase::new();
    case.define(&["source: {files: '*', types: {id: integer, w: integer}}", SNAPSHOTS, SCD2]);
    case.dump(1, "1,a 2,a");
    case.run("d").failed("invalid_job").says("source.types.w").says("2024-01-01.csv");
    case.define(&[ALL, SNAPSHOTS, SCD2]);
    case.load("d");
    case.define(&["source: {files: '*', types: {id: integer, w: integer}}", SNAPSHOTS, SCD2]);
    case.dump(2, "1,b 2,a");
    case.write("2024-01-03.csv", "W,id,v\n7,1,b\n8,2,b");
    case.write("2024-01-04.csv", "id,v\n1,b\n2,b");
    let run = case
        .load("d")
        .says("2024-01-03.csv: column `w` was added")
        .says("2024-01-04.csv: column `w` is no longer read");
    let rows = "select id, v, w, dw_current from d order by id, dw_version";
    case.warehouse.expect(rows, &["1|a|~|f", "1|b|7|t", "2|a|~|f", "2|b|8|t"]);
    case.revert(run.id()).succeeded();
    case.warehouse.expect(rows, &["1|a|~|t", "2|a|~|t"]);
}

#[test]
fn dumps_that_are_compared_with_each_other_load_as_they_do_one_by_one() {
    let case = DropCase::new();
    let targets = [
        ("closing", SCD2),
        ("ignoring", "target: {strategy: scd2, key: [id]}"),
        ("marking", "target: {strategy: scd1, key: [id], on_delete: mark}"),
        ("deleting", "target: {strategy: scd1, key: [id], on_delete: delete}"),
    ];
    for ((name, target), way) in targets.iter().cartesian_product(["apart", "together"]) {
        case.job(&format!("{name}_{way}"), &format!("{ALL}, {SNAPSHOTS}, {target}"));
    }
    let dumps =
        ["1,a 2,a 3,a", "1,a 2,b 3,a", "1, 2,b 4,a", "1,\"\" 2,b 4,a", "4,a 3,a 2,b", "4,a 3,a 2,b", "1,a 3,b 4,a"];
    for (day, rows) in (1..).zip(dumps) {
        case.dump(day, rows);
        targets.iter().for_each(|(name, _)| drop(case.load(&format!("{name}_apart"))));
    }
    for (name, _) in targets {
        let run = case.load(&format!("{name}_together"));
        assert!(case.get(&format!("/v1/runs/{}/sql", run.id())).ok().to_string().contains("dw_previous"));
        let [apart, together] = ["apart", "together"].map(|way| {
            case.warehouse.rows(&format!("select to_jsonb(t) - 'dw_run_id' - 'dw_key' from {name}_{way} t order by 1"))
        });
        assert_eq!(together, apart, "{name}");
    }
}

#[test]
fn a_column_that_one_dump_lacks_keeps_its_past() {
    let case = DropCase::new();
    case.define(&[ALL, SNAPSHOTS, SCD2]);
    case.dump(1, "1,a");
    case.write("2024-01-02.csv", "id\n1");
    case.dump(3, "1,b");
    case.load("d");
    case.warehouse.expect(HISTORY, &["1|a|01|03", "1|b|03|~"]);
}

#[test]
fn a_half_empty_or_broken_dump_stops_the_whole_run_by_name() {
    let case = DropCase::new();
    let rows = |count: u32, value| (1..=count).map(|id| format!("{id},{value}")).join(" ");
    case.define(&[ALL, SNAPSHOTS, SCD2]);
    case.dump(1, &rows(400, "a"));
    case.dump(2, &rows(150, "b"));
    case.dump(3, &rows(400, "a"));
    case.fails("d", "guard_tripped").says("2024-01-02.csv");
    case.dump(2, "");
    case.fails("d", "guard_tripped").says("no rows");
    case.dump(2, &(rows(400, "a") + " 7,again"));
    case.fails("d", "duplicate_key").says("2024-01-02.csv");
    case.dump(2, &rows(150, "a"));
    case.load_with("d", "force: true").counts("inserted: 650, deleted: 250");
}

#[test]
fn a_file_is_taken_once_for_each_content() {
    let case = DropCase::new();
    case.define(&[ALL, CHANGES, SCD2]);
    case.idle("d").says("no file matches");
    case.write("a.csv", "id,v\n1,x");
    let modified = fs::metadata(case.path("a.csv")).unwrap().modified().unwrap();
    case.load("d").counts("inserted: 1");
    for unfinished in [".b.csv", "b.csv.tmp", "b.CSV.PART", "~$b.xlsx"] {
        case.write(unfinished, "id,v\n2,\"half");
    }
    case.write("a.csv", "id,v\n1,x");
    case.idle("d").counts("read: 0");
    // As `cp -p` leaves it.
    case.write("a.csv", "id,v\n1,y");
    fs::File::options().write(true).open(case.path("a.csv")).unwrap().set_modified(modified).unwrap();
    let corrected = case.load("d").counts("updated: 1");
    case.revert(corrected.id()).succeeded();
    case.write("a.csv", "id,v\n1,x");
    case.idle("d").counts("read: 0");

    // Neither an archive nor a new job brings it back, but a new table does.
    case.remove("a.csv");
    case.idle("d");
    case.write("a.csv", "id,v\n1,x");
    case.delete("/v1/jobs/d").ok();
    case.define(&[ALL, CHANGES, SCD2]);
    case.idle("d");
    case.warehouse.exec("truncate d");
    case.load("d").counts("inserted: 1");
}

#[test]
pub fn an_edit_reads_each_keys_last_row_again_and_replays_no_history() {
    let case = DropCase::new();
    let source = "source: {files: '*', types: {id: integer}, exclude: [op], deleted_when: \"op = 'D'\"}";
    case.define(&[source, CHANGES, SCD2, "checks: [{name: fine, sql: \"v <> 'odd'\"}]"]);
    case.write("1.csv", "id,v,op\n1,a,I\n2,a,I\n3,odd,I");
    case.write("2.csv", "id,v,op\n1,b,U\n2,,D");
    case.write("3.csv", "id,v,op\n4,a,I");
    case.load("d").counts("inserted: 3, updated: 1, deleted: 1, rejected: 1");
    case.define(&[source, CHANGES, SCD2]);
    case.load("d").counts("inserted: 1, updated: 0, deleted: 0").says("was edited");
    case.untouched("d", "mode: verify").succeeded();

    // Without the second file, the first would take its changes back.
    case.remove("2.csv");
    case.untouched("d", "mode: full").quiet().counts("read: 1").says("2.csv was loaded and is gone");
    case.remove("3.csv");
    case.untouched("d", "mode: verify").failed("source_error").says("3.csv");
    case.define(&[source, CHANGES, SCD2, "transform: [{derive: {loud: upper(v)}}]"]);
    case.load("d").quiet();
    case.write("4.csv", "id,v,op\n4,a,U");
    case.load("d");
    case.warehouse.expect("select id, v, loud from d where dw_current order by id", &["1|b|~", "3|odd|~", "4|a|A"]);
    case.warehouse.expect("select count(*) from d", &["5"]);
    case.refuses(&format!("source: {{files: '*', deleted_when: nope}}, {CHANGES}, {SCD2}"), "source.deleted_when");
}

#[test]
fn a_rejected_row_loads_once_its_member_has_come() {
    let case = DropCase::new();
    case.write("members.csv", "id\n1");
    case.start("m", &format!("source: {{files: members.csv, types: {{id: integer}}}}, {FULL}, {SCD1}"));
    let lookup = "transform: [{lookup: {job: m, match: {member: id}, as: member_key, missing: reject}}]";
    case.write("f1.csv", "id,member\n1,1\n2,2");
    case.write("f2.csv", "id,member\n3,1");
    case.define(&[
        "source: {files: 'f*', types: {id: int, member: int}}",
        CHANGES,
        lookup,
        "target: {strategy: append, key: [id]}",
    ]);
    case.load("d").counts("inserted: 2, rejected: 1");
    case.idle("d").counts("read: 0");
    case.write("members.csv", "id\n1\n2");
    case.load("m");
    case.load("d").counts("inserted: 1, rejected: 0");
    case.write("members.csv", "id\n1\n2\n3");
    case.load("m");
    case.idle("d").counts("read: 0");
}

#[test]
fn a_file_replaces_its_own_groups_and_the_parts_of_a_dump_go_together() {
    let case = DropCase::new();
    let by_file =
        "source: {files: '*.csv', file_column: origin}, extract: {method: files, settle: 0s, regroup: [origin]}";
    case.define(&[by_file, "target: {strategy: replace}"]);
    case.write("east.csv", "v\na\nb");
    case.write("west.csv", "v\nc");
    case.load("d");
    case.write("east.csv", "v\nd");
    case.load("d");
    case.warehouse.expect("select origin, v from d order by 1", &["east.csv|d", "west.csv|c"]);

    let parts = "source: {files: '*/part-*', types: {id: int}}, extract: {method: files, each: snapshot, dated_by: 'day=%F/*', settle: 0s}";
    for (name, row) in [("01/part-0", "1,a"), ("01/part-1", "2,a"), ("02/part-0", "2,b")] {
        case.write(&format!("day=2024-01-{name}.csv"), format!("id,v\n{row}"));
    }
    case.start("p", &format!("{parts}, {SCD2}")).counts("inserted: 2, updated: 1, deleted: 1");
    case.start("r", &format!("{parts}, target: {{strategy: replace}}")).counts("read: 1");
    case.idle("r");
}

#[test]
fn all_files_together_are_the_state_under_full() {
    let case = DropCase::new();
    case.define(&["source: {files: '**/*.csv', types: {id: integer}}", FULL, SCD2]);
    case.write("a.csv", "id,v\n1,x");
    case.write("more/B.CSV", "w;ID\ny;2");
    case.load("d").says("more/B.CSV: it has no column `v`");
    case.warehouse.expect("select id, v, w from d order by id", &["1|x|~", "2|~|y"]);
    case.write("c.csv", "v,w\nx,y");
    case.fails("d", "source_error").says("c.csv: it has no column `id`");
    case.remove("c.csv");
    // What `full` has loaded is no news to `files`.
    case.define(&["source: {files: '**/*.csv', types: {id: integer}}", CHANGES, SCD2]);
    case.idle("d");
    case.define(&["source: {files: '*.csv', types: {id: integer}}", FULL, SCD2]);
    case.remove("a.csv");
    case.fails("d", "invalid_job").says("no file matches");
}

#[test]
fn hundreds_of_files_take_the_locks_and_the_record_of_a_few() {
    let server = Cluster::new();
    server.configure("max_locks_per_transaction = 10\nmax_connections = 20");
    server.restart();
    let root = TempDir::new().unwrap();
    let rig = Rig::on(server.database(), server.database(), |launch| {
        launch.env("SILTLINE_FILE_ROOTS", root.path().to_str().unwrap())
    });
    rig.connection("src", &format!("file://{}", root.path().display()));
    for number in 0..200 {
        fs::write(root.path().join(format!("{number:03}.csv")), format!("id,v\n1,{number}\n2,")).unwrap();
    }
    let rules = "transform: [{derive: {w: upper(v)}}], checks: [{name: filled, sql: v is not null, on_fail: warn}]";
    let locks = "select count(*) from pg_locks where pid = pg_backend_pid() having count(*) > 250";
    rig.job("d", &format!("{ALL}, {CHANGES}, {SCD2}, {rules}, assertions: [{{name: few_locks, sql: '{locks}'}}]"));
    let run = rig.run("d").succeeded().counts("inserted: 2, updated: 199").says("more warnings");
    assert!(rig.get(&format!("/v1/runs/{}/sql", run.id())).ok()["statements"].as_array().unwrap().len() < 100);
}

#[test]
fn a_continuous_job_runs_when_a_file_has_come() {
    let case = DropCase::new();
    case.define(&[ALL, CHANGES, SCD1, "schedule: {continuous: true}"]);
    for (name, rows) in [("a.csv", "1"), ("b.csv", "2")] {
        case.write(".new", format!("id\n{rows}"));
        fs::rename(case.path(".new"), case.path(name)).unwrap();
        wait_until("the file's row", || case.contents("d").len().to_string() == rows);
    }
    let quiet_since = "select quiet_at > (select max(finished_at) from siltline.runs) from siltline.looks";
    case.warehouse.await_rows(quiet_since, &["t"]);
    case.warehouse.expect("select count(*) from siltline.runs", &["2"]);

    // One that it refuses must not go unseen.
    case.delete("/v1/jobs/d").ok();
    case.dump(2, "1,a");
    let dumps = "source: {files: '2*'}, schedule: {continuous: true}";
    case.job("late", &format!("{dumps}, {SNAPSHOTS}, {SCD2}"));
    case.warehouse.await_rows("select status from siltline.runs where job = 'late'", &["succeeded"]);
    case.dump(1, "1,a");
    case.warehouse
        .await_rows("select distinct job from siltline.runs where status = 'failed' and job = 'late'", &["late"]);
}

#[test]
fn what_files_cannot_serve_is_refused_by_name() {
    let case = DropCase::new();
    case.write("a.csv", "id\n1");
    let refusals = [
        ("source: {files: a.csv}, extract: {method: watermark, column: id}", "extract.method"),
        ("source: {files: a.csv, where: id > 0}", "source.where"),
        ("source: {files: a.csv, types: {id: 'int[]'}}", "source.types.id"),
        ("source: {files: a.csv, format: {date: DD.MM.YYYY}}", "source.format.date"),
        ("source: {files: a.csv, format: {encoding: klingon}}", "source.format.encoding"),
        ("source: {files: a.csv, file_column: ID}, extract: {settle: 0s}", "source.file_column"),
        ("source: {files: a.csv}, extract: {method: files, dated_by: a.csv}", "extract.dated_by"),
        ("source: {files: a.csv}, extract: {method: files, each: snapshot, regroup: [id]}", "extract.regroup"),
        (
            "source: {files: a.csv}, extract: {method: files}, transform: [{latest: {by: [id], order_by: [id]}}]",
            "regroup",
        ),
        ("source: {table: a}", "source.files"),
        ("source: {table: a, types: {id: int}}", "source.types"),
        ("source: {connection: warehouse, files: a.csv}", "file://"),
    ];
    refusals.into_iter().for_each(|(job, culprit)| case.refuses(&format!("{job}, {SCD1}"), culprit));
}

#[test]
pub fn a_file_that_is_sent_again_brings_no_erased_value_back() {
    let case = DropCase::new();
    case.define(&[ALL, SNAPSHOTS, SCD2]);
    case.dump(1, "1,anj 2,bob 3,cy");
    case.load("d");
    erase(&case, "d", json!({"keys": [[1]], "columns": ["v"]})).succeeded();
    erase(&case, "d", json!({"keys": [[2]]})).succeeded();
    case.dump(2, "1,anj 2,bob 3,di");
    case.dump(3, "1,anj2 2,bob2 3,di");
    case.dump(4, "2,bob 3,ed");
    case.untouched("d", "dry_run: true").succeeded();
    case.load("d");
    case.warehouse.expect(HISTORY, &["1|~|01|04", "3|cy|01|02", "3|di|02|04", "3|ed|04|~"]);
    ["anj", "bob"].iter().for_each(|text| assert_nowhere(&case.warehouse, text));
}

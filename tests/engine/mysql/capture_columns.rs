//! The triggers copy the columns that some job reads, and a `TRUNCATE` is noticed by any login.

use serde_json::json;

use super::MySqlCase;
use super::trigger::{HISTORY, PARCELS, STAGES, change_table};

#[test]
fn the_triggers_follow_what_the_jobs_read_between_them() {
    let case = MySqlCase::new(
        "create table t (id int primary key, stage varchar(9), scan longtext); insert into t values (1, 'packed', 'secret')",
    );
    case.start("d", &format!("source: {{exclude: [scan]}}, {HISTORY}"));
    let copied = format!("select count(scan) from {}", change_table(&case));
    case.source.exec("update t set stage = 'loaded'");
    case.source.expect(&copied, &["0"]);
    case.start("other", HISTORY);
    case.change("other", "update t set scan = 'open'; update t set scan = 'shut'");
    case.warehouse.expect("select scan from other order by dw_version", &["secret", "open", "shut"]);
    case.delete("/v1/jobs/other").ok();
    case.source
        .await_rows(&format!("select count(*) from {}", change_table(&case).replace("_changes", "_readers")), &["1"]);
    assert_eq!(case.load("d")["warnings"], json!([]));
    case.source.exec("update t set stage = 'shipped'; update t set stage = 'landed'");
    case.source.expect(&copied, &["4"]);

    // The states from before the edit hold no `scan`, which must not pass for NULL.
    case.job("d", &format!("source: {{exclude: [scan], where: scan is not null}}, {HISTORY}"));
    case.load("d").counts("deleted: 0");
    case.warehouse.expect(STAGES, &["packed loaded shipped landed"]);
}

#[test]
fn a_condition_on_a_column_that_was_just_added_drops_no_state() {
    let case = MySqlCase::new(PARCELS);
    case.start("d", HISTORY);
    case.source.exec("update t set stage = 'loaded'; alter table t add listed int not null default 1");
    case.source.exec("update t set stage = 'shipped'; update t set stage = 'landed'");
    case.job("d", &format!("source: {{where: listed = 1}}, {HISTORY}"));
    case.load("d").counts("deleted: 0");
    case.warehouse.expect(STAGES, &["packed loaded shipped landed"]);
}

#[test]
fn a_truncation_is_noticed_without_the_process_privilege() {
    let case = MySqlCase::new(PARCELS);
    case.log_in_to_install();
    case.start(
        "d",
        "extract: {method: trigger}, target: {strategy: scd1, key: [id], on_delete: delete, max_delete_ratio: 1}",
    );
    let digits = "(select 0 n union select 1 union select 2 union select 3 union select 4 union select 5)";
    let many = format!(
        "insert into t select 10 + row_number() over (), 'bulk' from {digits} a, {digits} b, {digits} c, {digits} d"
    );
    for (change, truncates) in [
        ("delete from t; insert into t values (2, 'a'), (3, 'a')", false),
        ("delete from t where id = 2; truncate t; insert into t values (2, 'b'), (4, 'b')", true),
        (&many, false),
        ("update t set stage = 'c'; insert into t values (5, 'c')", false),
        ("truncate t; insert into t values (2, 'd')", true),
    ] {
        let warnings = case.change("d", change)["warnings"].to_string();
        assert_eq!(warnings.contains("truncated"), truncates, "{change}: {warnings}");
        case.same("select id, stage from d", "select * from t");
    }
    case.source.exec("alter table t partition by hash (id) partitions 2; insert into t values (3, 'e')");
    case.load("d");
    case.change("d", "alter table t truncate partition p0").counts("deleted: 1");
}

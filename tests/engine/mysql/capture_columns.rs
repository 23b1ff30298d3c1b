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
        case.same("select id, stage from d", "select * from t");
        assert_eq!(warnings.contains("truncated"), truncates, "{change}: {warnings}");
    }
    case.source.exec("alter table t partition by hash (id) partitions 2; insert into t values (3, 'e')");
    case.load("d");
    case.change("d", "alter table t truncate partition p0").counts("deleted: 1");
}

#[test]
fn states_from_before_and_after_any_change_of_a_column_are_kept() {
    let case = MySqlCase::new(
        "create table t (id int primary key, stage varchar(9), grams int, bay varchar(2), seen datetime, scrap int);
         insert into t values (1, 'packed', 5, 'b1', '2020-01-01', 0)",
    );
    case.start("d", &format!("transform: [{{derive: {{bay: 'bay::text', id: 'id::int'}}}}], {HISTORY}"));
    let changes = [
        ("drop scrap", "grams = 6"),
        ("rename column grams to weight", "weight = 7"),
        ("modify bay varchar(9)", "bay = '12345'"),
        ("modify bay int", "bay = 7"),
        ("modify bay varchar(9)", "bay = 'b8'"),
        ("modify seen datetime(3)", "seen = '2020-01-02 00:00:00.5'"),
    ];
    let mut stages = vec!["packed".to_owned()];
    for (nth, (change, value)) in changes.into_iter().enumerate() {
        case.source.exec(&format!(
            "update t set stage = '{nth}a'; alter table t {change};
             update t set stage = '{nth}b', {value}; update t set stage = '{nth}c'"
        ));
        stages.extend(["a", "b", "c"].map(|step| format!("{nth}{step}")));
        case.load("d").counts("rejected: 0, deleted: 0");
        case.warehouse.expect(STAGES, &[&stages.join(" ")]);
    }
    case.warehouse.expect(
        "select stage, weight, bay, seen from d where stage in ('1b', '2a', '2b', '5a', '5b') order by 1",
        &[
            "1b|7|b1|2020-01-01 00:00:00",
            "2a|7|b1|2020-01-01 00:00:00",
            "2b|7|12345|2020-01-01 00:00:00",
            "5a|7|b8|2020-01-01 00:00:00",
            "5b|7|b8|2020-01-02 00:00:00.5",
        ],
    );

    let run =
        case.change("d", "update t set stage = 'early'; alter table t modify id char(3); update t set stage = 'late'");
    assert_eq!(case.rejected(&run.counts("deleted: 0"), "stage"), ["early", "late"]);
    // Nothing shows which column these lacked.
    let passing = "alter table t rename column bay to berth; update t set stage = 'unseen';
                   alter table t rename column berth to bay; update t set stage = 'seen'";
    case.change("d", passing).counts("rejected: 1, deleted: 0");
    case.warehouse.expect("select stage, bay from d order by dw_version desc limit 2", &["seen|b8", "late|b8"]);
}

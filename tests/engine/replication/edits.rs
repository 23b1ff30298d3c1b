//! Edits of a job or of its table's keys, while changes wait in the inbox.

use serde_json::json;

use super::{HISTORY, JOB, case, commit_each};
use crate::support::{assert_contains, yaml};

const TABLE: &str = "create table t (id int primary key, v text); alter table t replica identity full;
                     insert into t values (1, 'a');";

#[test]
fn a_change_is_not_lost_while_an_edit_that_is_taken_back_was_in_force() {
    let case = case(TABLE);
    case.start("d", JOB);
    case.job("d", &format!("source: {{exclude: [v]}}, assertions: [{{name: never, sql: select 1}}], {JOB}"));
    case.fails("d", "check_failed");
    case.source.exec("update t set v = 'b'");
    case.start("keys", &format!("source: {{exclude: [v]}}, {JOB}"));
    case.job("d", JOB);
    case.untouched("d", "dry_run: true").counts("updated: 1");
    case.load("d").says("everything is read");

    case.job("d", &JOB.replace("replication", "full"));
    case.warehouse.await_rows("select count(*) from siltline.capture_readers", &["1"]);
    case.load("keys");
    case.change("keys", "update t set v = 'c'");
    case.start("d", JOB);
    case.warehouse.expect(HISTORY, &["1|a|f", "1|b|f", "1|c|t"]);
    case.change("d", "update t set v = 'd'").counts("read: 1, updated: 1");
}

#[test]
fn a_key_outlives_the_removal_of_its_duplicate_as_it_is_made_unique() {
    let case = case(TABLE);
    case.start("d", "extract: {method: replication}, target: {strategy: scd1, key: [v], on_delete: delete}");
    case.source.exec("insert into t values (2, 'a')");
    case.fails("d", "duplicate_key");
    commit_each(&case, "delete from t where id = 2; alter table t alter v set not null, add unique (v)");
    case.load("d");
    case.warehouse.expect("select id, v from d", &["1|a"]);
}

const LOST: &str = "states that came and went since the last run were lost";

#[test]
fn states_that_a_change_of_method_loses_are_foretold_and_reported() {
    let changes =
        [("replication", "trigger"), ("trigger", "replication"), ("replication", "full"), ("trigger", "full")];
    for (old, new) in changes {
        let (case, job) = (case(TABLE), |method| JOB.replace("replication", method));
        case.start("d", &job(old));
        commit_each(&case, "update t set v = 'lost'; update t set v = 'c'");
        let edited =
            yaml(&format!("source: {{connection: src, table: t}}, {}", job(new).replace("key:", "table: d, key:")));
        let plan = case.post("/v1/apply?dry_run=true", &json!({"jobs": {"d": edited}})).ok();
        assert_contains(&plan.to_string(), &format!("those that `{old}` has captured since the last run"));

        case.job("d", &job(new));
        case.untouched("d", "dry_run: true").says(LOST);
        case.load("d").says(&format!("{LOST}: only `{old}` could have loaded them"));
        case.warehouse.expect(HISTORY, &["1|a|f", "1|c|t"]);
        assert_eq!(case.idle("d")["warnings"], json!([]));
    }
}

#[test]
fn a_change_of_method_loses_no_state_of_a_table_without_history() {
    let case = case(TABLE);
    case.start("d", "extract: {method: replication}, target: {strategy: scd1, key: [id]}");
    case.source.exec("update t set v = 'b'");
    let run = case.start("d", "target: {strategy: scd1, key: [id]}").counts("updated: 1");
    assert_eq!(run["warnings"], json!([]));
}

#[test]
fn a_method_that_is_taken_up_again_says_what_went_with_its_capture() {
    let holds = [
        ("replication", "select count(*) from pg_replication_slots where database = current_database()"),
        ("trigger", "select count(*) from pg_trigger where tgrelid = 't'::regclass"),
    ];
    for (method, held) in holds {
        let (case, job) = (case(TABLE), |method| JOB.replace("replication", method));
        case.start("d", &job(method));
        commit_each(&case, "update t set v = 'lost'; update t set v = 'c'");
        case.job("d", &job("full"));
        case.source.await_rows(held, &["0"]);
        case.start("d", &job(method)).says("states that came and went since the last run");
        case.warehouse.expect(HISTORY, &["1|a|f", "1|c|t"]);
    }
}

#[test]
fn a_backfill_is_refused_and_a_full_run_keeps_the_states_that_wait() {
    let case = case(TABLE);
    case.start("d", JOB);
    commit_each(&case, "update t set v = 'b'; update t set v = 'c'");
    let refusal = case.post("/v1/jobs/d/runs", &yaml("window: {from: '2020-01-01', to: '2040-01-01'}"));
    assert_eq!(refusal.status, 422);
    assert_contains(&refusal.text, "only a `window` job takes a range");
    case.load_with("d", "mode: full").counts("updated: 1");
    case.warehouse.expect(HISTORY, &["1|a|f", "1|b|f", "1|c|t"]);
    case.change("d", "update t set v = 'd'").counts("read: 1, updated: 1");
}

#[test]
fn a_job_that_is_backfilled_by_window_goes_back_to_its_log() {
    let case =
        case("create table t (id int primary key, v text, day date); insert into t values (1, 'a', '2020-01-05')");
    case.start("d", JOB);
    // It keeps the table in the stream meanwhile.
    case.start("other", JOB);
    commit_each(&case, "update t set v = 'b'; update t set v = 'c'; insert into t values (2, 'x', '2021-01-05')");
    case.job("d", &JOB.replace("replication", "window, column: day, every: 1mo"));
    case.warehouse.await_rows("select count(*) from siltline.capture_readers", &["1"]);
    case.load_with("d", "window: {from: '2020-01-01', to: '2020-02-01'}").counts("updated: 1, inserted: 0").says(LOST);

    case.source.exec("update t set v = 'd' where id = 1");
    case.start("d", JOB);
    case.warehouse.expect(HISTORY, &["1|a|f", "1|c|f", "1|d|t", "2|x|t"]);
    case.idle("d");
}

#[test]
fn a_change_of_method_is_not_taken_for_a_restore() {
    let case = case(TABLE);
    case.start("d", &JOB.replace("replication", "trigger"));
    let warnings = case.start("d", JOB).says("`extract` was edited")["warnings"].to_string();
    assert!(!warnings.contains("restored"), "{warnings}");
}

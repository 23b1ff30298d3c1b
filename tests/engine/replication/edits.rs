//! Edits of a job or of its table's keys, while changes wait in the inbox.

use super::{HISTORY, JOB, case, commit_each};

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

#[test]
fn a_change_of_method_is_not_taken_for_a_restore() {
    let case = case(TABLE);
    case.start("d", &JOB.replace("replication", "trigger"));
    let warnings = case.start("d", JOB).says("`extract` was edited")["warnings"].to_string();
    assert!(!warnings.contains("restored"), "{warnings}");
}

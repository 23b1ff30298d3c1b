//! Which states become versions, and when.

use super::{HISTORY, JOB, TABLE, case, commit_each, on};
use crate::support::{Cluster, assert_contains};

#[test]
pub fn each_commit_leaves_one_version_dated_by_that_commit() {
    let server = Cluster::logical();
    server.configure("track_commit_timestamp = on");
    server.restart();
    let case = on(&server, TABLE);
    case.start("d", JOB);
    let (slow, stamp) = (case.source.session(), "select pg_xact_commit_timestamp(xmin) from t where id = ");
    slow.exec("begin; insert into t values (2, 'never seen'); update t set v = 'slow' where id = 2");
    case.source.exec("update t set v = 'b'");
    let second = case.source.value(&format!("{stamp} 1"));
    case.source.exec("begin; update t set v = 'rolled back'; rollback; update t set v = 'c'");
    case.load("d").counts("updated: 1, inserted: 0");
    slow.exec("commit");
    let slow_commit = case.source.value(&format!("{stamp} 2"));
    commit_each(
        &case,
        "update t set id = 3 where id = 2; delete from t where id = 1; insert into t values (1, 'back')",
    );
    case.load("d");
    case.warehouse.expect(HISTORY, &["1|a|f", "1|b|f", "1|c|f", "1|back|t", "2|slow|f", "3|slow|t"]);
    let dates = "select dw_valid_from from d where v in ('b', 'slow') and id < 3 order by id";
    case.warehouse.expect(dates, &[&second, &slow_commit]);
    case.idle("d");
    case.untouched("d", "mode: verify").succeeded();
}

#[test]
fn a_run_loads_a_commit_that_has_yet_to_be_flushed() {
    let server = Cluster::logical();
    server.configure("wal_writer_delay = 10s\nsynchronous_commit = off");
    server.restart();
    let case = on(&server, TABLE);
    case.start("d", JOB);
    for value in ["b", "c", "d"] {
        case.change("d", &format!("update t set v = '{value}'")).counts("updated: 1");
    }
}

#[test]
pub fn a_dry_run_counts_what_a_revert_brings_back() {
    let case = case(TABLE);
    case.job("d", JOB);
    case.untouched("d", "dry_run: true").counts("inserted: 1");
    case.source.expect("select count(*) from pg_publication", &["0"]);
    case.load("d");
    commit_each(&case, "update t set v = 'b'; update t set v = 'c'; insert into t values (2, 'x')");
    case.untouched("d", "dry_run: true").counts("inserted: 1, updated: 1");
    let run = case.load("d").counts("inserted: 1, updated: 1");
    let loaded = case.warehouse.rows("select id, v, dw_valid_from from d order by 1, 3");
    case.revert(run.id()).succeeded();
    case.warehouse.expect(HISTORY, &["1|a|t"]);
    case.load("d");
    assert_eq!(case.warehouse.rows("select id, v, dw_valid_from from d order by 1, 3"), loaded);
    assert_contains(&case.statement("d", "stage_changes"), "siltline.inbox");
}

#[test]
pub fn a_truncation_ends_every_key_at_its_commit() {
    let case = case(&format!("{TABLE} insert into t values (2, 'x')"));
    case.start("d", JOB);
    case.source.exec("update t set v = 'b' where id = 1");
    case.source.exec("begin; update t set v = 'void'; truncate t; insert into t values (2, 'x'), (3, 'new'); commit");
    case.change("d", "insert into t values (1, 'b')");
    case.warehouse.expect(HISTORY, &["1|a|f", "1|b|f", "1|b|t", "2|x|t", "3|new|t"]);
    case.source.exec("truncate t");
    case.fails("d", "guard_tripped");
    case.load_with("d", "force: true").counts("read: 0, deleted: 3");
}

#[test]
fn the_source_is_not_read_for_rows_that_the_log_has() {
    let case = case(TABLE);
    for (job, target) in [("d", "scd2, on_delete: close"), ("one", "scd1, on_delete: delete"), ("log", "append")] {
        case.start(job, &format!("extract: {{method: replication}}, target: {{key: [id], strategy: {target}}}"));
    }
    case.source.exec("insert into t values (2, 'x')");
    for job in ["d", "one", "log"] {
        case.load(job).counts("read: 1, inserted: 1");
    }
    // A backend's counts show once it has ended. They are those of the first loads.
    case.kill();
    let others =
        "select count(*) from pg_stat_activity where application_name ~ '^siltline' and datname = current_database()";
    case.source.await_rows(others, &["0"]);
    case.source.await_rows("select seq_tup_read + idx_tup_fetch from pg_stat_user_tables", &["3"]);
}

#[test]
fn a_row_that_moves_between_groups_needs_only_its_primary_key_in_the_log() {
    let case = case(
        "create table t (id int primary key, team int, n int); insert into t values (1, 1, 5), (2, 1, 6), (3, 2, 7)",
    );
    case.start(
        "d",
        "extract: {method: replication, regroup: [team]}, transform: [{aggregate: {by: [team], measures: {n: sum(n)}}}], \
         target: {strategy: scd1, key: [team], on_delete: delete}",
    );
    for change in [
        "update t set team = 2 where id = 1",
        "delete from t where id = 2",
        "update t set id = 9, team = 3 where id = 3",
    ] {
        let run = case.change("d", change);
        assert_eq!(run.0["warnings"], serde_json::json!([]), "{change}");
        case.same("select team, n from d", "select team, sum(n) from t group by 1");
    }
    case.idle("d");
}

#[test]
fn keys_that_are_swapped_under_a_deferred_constraint_keep_their_rows() {
    let case = case(
        "create table t (id int primary key deferrable, v text); alter table t replica identity full;
         insert into t values (1, 'a'), (2, 'b')",
    );
    case.start("d", JOB);
    case.source.exec("update t set id = id + 1");
    case.change("d", "update t set id = 5 - id");
    case.warehouse.expect(HISTORY, &["1|a|f", "2|b|f", "2|a|f", "2|b|t", "3|b|f", "3|a|t"]);
}

#[test]
fn a_soft_delete_is_judged_in_each_state() {
    let case = case("create table t (id int primary key, v text, gone bool); insert into t values (1, 'a', false)");
    case.start("d", &format!("source: {{exclude: [gone], deleted_when: t.gone}}, {JOB}"));
    commit_each(&case, "update t set gone = true; update t set v = 'hidden'; update t set v = 'b', gone = null");
    case.load("d");
    case.warehouse.expect(HISTORY, &["1|a|f", "1|b|t"]);
    case.change("d", "update t set gone = true").counts("deleted: 1");
}

#[test]
fn a_commit_that_waits_for_its_standby_is_not_lost_to_the_first_read() {
    let server = Cluster::logical();
    let case = on(&server, TABLE);
    case.start("first", JOB);
    let admin = server.session("postgres");
    admin.exec("alter system set synchronous_standby_names = 'absent'");
    admin.exec("select pg_reload_conf()");
    admin.await_rows("show synchronous_standby_names", &["absent"]);
    let waiting = "select count(*) from pg_stat_activity where wait_event = 'SyncRep'";
    let writer = case.source.session();
    std::thread::spawn(move || writer.exec("select pg_sleep(0.3); update t set v = 'logged, not shown'"));
    admin.await_rows(waiting, &["1"]);
    case.start("d", JOB);
    admin.exec("alter system reset synchronous_standby_names");
    admin.exec("select pg_reload_conf()");
    admin.await_rows(waiting, &["0"]);
    case.load("d");
    case.warehouse.expect(HISTORY, &["1|a|f", "1|logged, not shown|t"]);
}

#[test]
fn a_transaction_too_large_to_hold_arrives_whole_or_not_at_all() {
    let case = case(TABLE);
    case.start("d", JOB);
    case.source.exec("insert into t select n, repeat('x', 500) from generate_series(2, 20001) as n");
    case.restart();
    case.warehouse.await_rows("select count(*) > 0 from siltline.inbox", &["t"]);
    case.warehouse.expect("select count(*) from siltline.inbox", &["20000"]);
    case.load("d").counts("read: 20000, inserted: 20000");
}

#[test]
pub fn a_computed_key_that_another_row_had_in_passing_stays_with_its_holder() {
    for method in ["replication", "trigger"] {
        let case = case(
            "create table t (id int primary key, v text); alter table t replica identity full;
             insert into t values (1, 'a'), (2, 'b')",
        );
        let target = "target: {strategy: scd2, key: [k], on_delete: close}";
        case.start("d", &format!("extract: {{method: {method}}}, transform: [{{derive: {{k: lower(v)}}}}], {target}"));
        commit_each(&case, "update t set v = 'A' where id = 2; update t set v = 'c' where id = 2");
        case.load("d");
        case.warehouse.expect("select k, id from d where dw_current order by k", &["a|1", "c|2"]);
    }
}

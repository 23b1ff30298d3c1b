//! Daemons that die or freeze, jobs that stand still, and logs that are lost.

use super::super::case::Case;
use super::{HISTORY, JOB, SLOTS, TABLE, case, commit_each, on};
use crate::support::{Cluster, Launch, Rig, Signal, assert_contains, wait_until};

const LOST: &str = "states that came and went since the last run were lost";

fn await_confirmed(case: &Case) {
    let now = case.source.value("select pg_current_wal_lsn()");
    let slot = "from pg_replication_slots where database = current_database()";
    case.source.await_rows(&format!("select confirmed_flush_lsn >= '{now}' {slot}"), &["t"]);
}

#[test]
fn a_job_that_stands_still_fills_the_inbox_and_not_the_source() {
    let case = case(&format!("{TABLE} create table unread (n int)"));
    case.start("d", JOB);
    commit_each(&case, "update t set v = 'b'; update t set v = 'c'; insert into unread values (1)");
    await_confirmed(&case);
    let job = case.get("/v1/jobs/d").ok();
    assert!(job["lag_seconds"].as_f64().unwrap() > 0.0, "{job}");
    assert!(case.get("/v1/connections/src").ok()["retained_bytes"].is_i64());
    let metrics = case.get("/metrics").text;
    assert_contains(&metrics, "siltline_lag_seconds{job_name=\"d\"}");
    assert_contains(&metrics, "siltline_retained_bytes{connection=\"src\"}");
    case.load("d");
    case.warehouse.expect(HISTORY, &["1|a|f", "1|b|f", "1|c|t"]);
    assert_eq!(case.get("/v1/jobs/d").ok()["lag_seconds"], 0.0);
}

#[test]
fn the_inbox_keeps_what_is_unread_or_revertible_but_not_past_retain() {
    let case = case(TABLE);
    case.start("d", "extract: {method: replication}, target: {strategy: scd2, key: [id], undo: false}");
    case.start("idle", &JOB.replace("replication", "replication, retain: 1h"));
    commit_each(&case, "update t set v = 'b'; update t set v = 'c'");
    case.load("d");
    case.warehouse.exec("update siltline.inbox set at = at - interval '2 h' where image[2] = 'b'");
    case.restart();
    case.warehouse.await_rows("select image[2] from siltline.inbox", &["c"]);
    case.load("idle").says("`extract.retain`").says(LOST);
    case.warehouse.expect("select v from idle order by dw_version", &["a", "c"]);
    case.delete("/v1/jobs/idle");
    case.restart();
    case.warehouse.await_rows("select count(*) from siltline.inbox", &["0"]);
    case.change("d", "update t set v = 'd'").counts("read: 1, updated: 1");
}

#[test]
fn nothing_is_acknowledged_that_the_warehouse_has_not_committed() {
    let case = case(TABLE);
    case.start("d", JOB);
    let obstacle = case.warehouse.session();
    obstacle.exec("begin; lock siltline.inbox in share mode");
    case.source.exec("update t set v = 'b'");
    let writing =
        "from pg_stat_activity where wait_event = 'relation' and query like 'COPY%' and datname = current_database()";
    case.warehouse.await_rows(&format!("select count(*) {writing}"), &["1"]);
    case.kill();
    case.warehouse.exec(&format!("select pg_terminate_backend(pid, 9000) {writing}"));
    obstacle.exec("rollback");
    case.warehouse.expect("select count(*) from siltline.inbox", &["0"]);
    case.restart();
    case.change("d", "update t set v = 'c'");
    case.warehouse.expect(HISTORY, &["1|a|f", "1|b|f", "1|c|t"]);
}

#[test]
fn another_daemon_takes_over_from_one_that_freezes_or_dies() {
    let case = case(TABLE);
    case.start("d", JOB);
    let second = case.another().start();
    case.signal(Signal::SIGSTOP);
    commit_each(&case, "update t set v = 'b'; update t set v = 'c'");
    second.run("d").succeeded();
    case.signal(Signal::SIGCONT);
    second.kill();
    commit_each(&case, "update t set v = 'd'; update t set v = 'e'");
    case.load("d");
    case.warehouse.expect("select string_agg(v, '' order by dw_version) from d", &["abcde"]);
}

#[test]
fn a_lost_slot_or_publication_is_made_again_and_the_loss_is_told() {
    let case = case(TABLE);
    case.start("d", JOB);
    let name = case.source.value("select pubname from pg_publication");
    let damages = [
        format!("select pg_drop_replication_slot('{name}')"),
        format!("alter publication {name} drop table t"),
        format!("alter publication {name} set (publish = 'insert')"),
        format!("drop publication {name}"),
    ];
    for (number, damage) in damages.iter().enumerate() {
        case.kill();
        case.source.await_rows(&format!("{SLOTS} and active"), &["0"]);
        commit_each(&case, &format!("{damage}; update t set v = 'lost'; update t set v = 'now {number}'"));
        case.restart();
        case.load("d").says(LOST).counts("updated: 1");
        case.change("d", "update t set v = v || '+'").counts("read: 1, updated: 1");
    }
    commit_each(&case, &format!("drop publication {name}; update t set v = 'last'"));
    case.load("d").says(LOST).counts("updated: 1");
    case.source.expect(SLOTS, &["1"]);
}

#[test]
fn a_slot_that_the_server_gives_up_is_made_again() {
    let server = Cluster::logical();
    let case = on(&server, TABLE);
    case.start("d", JOB);
    case.kill();
    commit_each(&case, "alter system set max_slot_wal_keep_size = 0; select pg_reload_conf()");
    wait_until("the slot to be lost", || {
        commit_each(&case, "update t set v = 'b'; select pg_switch_wal(); checkpoint");
        case.source.value("select wal_status from pg_replication_slots") == "lost"
    });
    case.restart();
    case.load("d").says("slot was lost").counts("updated: 1");
}

#[test]
fn a_restart_of_the_source_loses_nothing_and_a_restore_is_noticed() {
    let server = Cluster::logical();
    let case = on(&server, &format!("{TABLE} create table filler (n int)"));
    case.start("d", JOB);
    server.back_up_cold();
    case.source.disconnect();
    case.change("d", "update t set v = 'b'").counts("read: 1");
    server.crash();
    server.start();
    case.source.disconnect();
    case.change("d", "insert into t values (2, 'x')").counts("read: 1, inserted: 1");

    // The copy has the slot, and its log soon passes the old position.
    case.kill();
    server.restore();
    case.source.disconnect();
    commit_each(&case, "update t set v = 'other past'; insert into filler select generate_series(1, 20000)");
    case.restart();
    case.load("d").says("restored");
    case.same("select id, v from d where dw_current", "table t");
    case.change("d", "update t set v = 'on'").counts("read: 1, updated: 1");
}

#[test]
fn a_failover_reads_everything_and_goes_on() {
    let primary = Cluster::logical();
    let case = on(&primary, TABLE);
    case.start("d", JOB);
    let standby = primary.standby();
    case.change("d", "update t set v = 'b'");
    primary.stop();
    standby.promote();
    let source = standby.session(case.source.name());
    case.connection("src", source.url());
    source.exec("update t set v = 'c'");
    case.load("d").says(LOST);
    source.exec("update t set v = 'd'");
    case.load("d").counts("read: 1");
    case.warehouse.expect("select string_agg(v, '' order by dw_version) from d", &["abcd"]);
}

#[test]
fn a_restored_warehouse_notices_what_the_slot_has_passed() {
    let rig = Rig::on(Cluster::shared_logical().database(), Cluster::shared().database(), |launch| launch);
    let (case, backup) = (Case::on(rig, TABLE), Cluster::shared().database());
    case.start("d", JOB);
    case.warehouse.copy_to(&backup);
    case.change("d", "update t set v = 'b'");
    await_confirmed(&case);
    case.kill();
    Launch::serve(backup.url()).start().run("d").succeeded().says(LOST);
    backup.expect(HISTORY, &["1|a|f", "1|b|t"]);
    case.source.expect(SLOTS, &["1"]);
}

#[test]
fn a_connection_that_is_pointed_elsewhere_leaves_no_slot_behind() {
    let case = case(TABLE);
    case.start("d", JOB);
    let moved = Cluster::shared_logical().database();
    moved.exec(&TABLE.replace("'a'", "'moved'"));
    case.connection("src", moved.url());
    case.load("d").counts("updated: 1");
    case.source.await_rows(&format!("select count(*), ({SLOTS}) from pg_publication"), &["0|0"]);
}

#[test]
fn the_stream_follows_a_url_file_and_its_slot_goes_though_the_url_no_longer_works() {
    let (first, moved) = (Cluster::shared_logical().database(), Cluster::shared_logical().database());
    let secrets = tempfile::tempdir().unwrap();
    let folder = ["--secrets-dir", secrets.path().to_str().unwrap()];
    let case = Case::on(Rig::on(first, Cluster::shared().database(), |launch| launch.args(&folder)), TABLE);
    let point_at = |url: &str| std::fs::write(secrets.path().join("url"), url).unwrap();
    point_at(case.source.url());
    case.put("/v1/connections/src", &serde_json::json!({"url_file": "url"})).ok();
    case.start("d", JOB);
    moved.exec(&TABLE.replace("'a'", "'moved'"));
    point_at(moved.url());
    case.load("d").counts("updated: 1");
    let left = format!("select count(*), ({SLOTS}) from pg_publication");
    case.source.await_rows(&left, &["0|0"]);
    case.connection("src", &moved.url_as("nobody"));
    case.delete("/v1/jobs/d");
    moved.await_rows(&left, &["0|0"]);
}

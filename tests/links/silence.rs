//! Links that neither answer nor close.

use serde_json::json;

use super::{MYSQL_TABLE, SCD1, TABLE};
use crate::support::{Cluster, Gate, Launch, Link, MySqlServer, Rig, wait_until};

/// In MySQL, stands still while another session holds the lock of the database's name.
const MYSQL_GATE: &str = "where: 'get_lock(database(), 600 + id)'";
const AT_MYSQL_GATE: &str =
    "select count(*) from information_schema.processlist where db = database() and state = 'User lock'";

/// One test, because each part waits out the same half minute.
#[test]
fn a_silent_source_is_given_up_and_lets_go_while_slow_and_healthy_ones_load() {
    let rig = Rig::with(|launch| launch.args(&["--workers", "5"]));
    let (far, slow) = (Cluster::shared().database(), Cluster::shared().database());
    let (far_mysql, slow_mysql) = (MySqlServer::shared().database(), MySqlServer::shared().database());
    let links = [Link::to(&far), Link::to(&far_mysql)];
    [&rig.source, &far, &slow].into_iter().for_each(|db| db.exec(TABLE));
    let gates = [Gate::closed(&far), Gate::closed(&slow)];
    for db in [&far_mysql, &slow_mysql] {
        db.exec(&format!("{MYSQL_TABLE}; do get_lock(database(), 0)"));
    }
    let runs = [
        ("far", &*links[0].url, "where: public.gate()"),
        ("far_mysql", &links[1].url, MYSQL_GATE),
        ("slow", slow.url(), "where: public.gate()"),
        ("slow_mysql", slow_mysql.url(), MYSQL_GATE),
    ]
    .map(|(name, url, gate)| {
        rig.connection(name, url);
        rig.job(name, &format!("source: {{connection: {name}, {gate}}}, retries: 0, {SCD1}"));
        rig.queue(name, "")
    });
    // This one leaves its source idle in a transaction, and itself waits for a busy warehouse.
    let in_warehouse = Gate::closed(&rig.warehouse);
    rig.source.exec("create table journal (entry serial, id int); insert into journal (id) values (1)");
    let log = "method: log_table, table: journal, id: entry, cleanup: delete";
    rig.job("held", &format!("extract: {{{log}}}, transform: [filter: public.gate()], retries: 0, {SCD1}"));
    let held = rig.queue("held", "");
    in_warehouse.await_waiting(1);
    gates.iter().for_each(|gate| gate.await_waiting(1));
    [&far_mysql, &slow_mysql].into_iter().for_each(|db| db.await_rows(AT_MYSQL_GATE, &["1"]));
    links.iter().for_each(Link::fall_silent);
    gates[0].open();
    far_mysql.exec("do release_lock(database())");

    rig.job("near", SCD1);
    rig.run("near").succeeded();
    assert_eq!(rig.get(&format!("/v1/runs/{}", runs[0])).ok()["status"], "running", "it waited for the sick source");
    for id in &runs[..2] {
        rig.finished(*id).failed("source_unavailable").says("silent");
    }
    // No cancel can reach these servers, so they hang up by themselves.
    far.exec("alter table t add extra int");
    far_mysql.exec("set lock_wait_timeout = 60; alter table t add extra int");

    gates[1].open();
    slow_mysql.exec("do release_lock(database())");
    in_warehouse.open();
    for id in [runs[2], runs[3], held] {
        rig.finished(id).succeeded().counts("inserted: 3");
    }
    rig.source.await_rows("select count(*) from journal", &["0"]);
}

#[test]
fn a_cancel_frees_the_table_though_the_runs_own_link_is_dead() {
    let (rig, mysql) = (Rig::new(), MySqlServer::shared().database());
    rig.source.exec(TABLE);
    mysql.exec(MYSQL_TABLE);
    rig.job("dim", SCD1);
    let cancel_after = |link: &Link, text| {
        link.fall_silent_after(text);
        rig.connection("src", &link.url);
        let id = rig.queue("dim", "");
        wait_until("the read to begin", || link.has_fallen_silent());
        rig.post(&format!("/v1/runs/{id}/cancel"), &json!({})).ok();
    };
    let links = [Link::to(&rig.source), Link::to(&mysql)];
    cancel_after(&links[0], "TO STDOUT");
    rig.source.exec("set lock_timeout = '20s'; alter table t add extra int");
    cancel_after(&links[1], "LIMIT 0");
    mysql.exec("set lock_wait_timeout = 20; alter table t add extra int");
}

#[test]
fn a_run_whose_warehouse_link_is_silent_is_tried_again() {
    let warehouse = Cluster::shared().database();
    let link = Link::to(&warehouse);
    let rig = Rig::on(Cluster::shared().database(), warehouse, |_| Launch::serve(&link.url));
    rig.source.exec(TABLE);
    rig.job("dim", SCD1);
    link.fall_silent_after("FROM STDIN");
    let run = rig.run("dim").succeeded().counts("inserted: 3");
    assert_eq!(run["failed_attempts"][0]["error"]["message"], "the run's warehouse connection has gone silent");
}

#[test]
fn a_daemon_whose_workers_cannot_take_runs_is_not_ready() {
    let rig = Rig::new();
    rig.warehouse.exec("alter function siltline.claim_run rename to out_of_order");
    wait_until("the daemon to own up", || rig.get("/readyz").status == 503);
    rig.warehouse.exec("alter function siltline.out_of_order rename to claim_run");
    wait_until("the daemon to recover", || rig.get("/readyz").status == 200);
}

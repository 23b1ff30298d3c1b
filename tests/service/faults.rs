//! Daemons that die or freeze, links that break and databases that restart. Every load still commits exactly once.

use super::{SCD2, peek, small_rig, with_table};
use crate::support::{Cluster, Gate, Launch, Link, Rig, Run, Signal, wait_until};

/// Stops in the source's COPY, half-way through the rows of [`large_table`].
const HALTS_IN_COPY: &str = "source: {where: 'id <> 10000 or public.gate()'}, target: {strategy: scd2, key: [id]}";
/// Stops in the warehouse.
const HALTS_IN_MERGE: &str = "transform: [filter: public.gate()], target: {strategy: scd2, key: [id]}";

fn large_table(rig: &Rig) {
    rig.source.exec("create table t as select id, md5(id::text) as city from generate_series(1, 20000) as id");
}

/// Starts a load, and returns once some of its rows have arrived and the rest are held up.
fn start_copying(rig: &Rig) -> (Gate, i64) {
    large_table(rig);
    let gate = Gate::closed(&rig.source);
    rig.job("dim", HALTS_IN_COPY);
    let id = rig.queue("dim", "");
    wait_until("rows to arrive", || peek(rig, id)["rows"]["read"].as_i64() > Some(0));
    (gate, id)
}

#[track_caller]
fn assert_loaded_once_after(rig: &Rig, run: Run, fault: &str) {
    let run = run.succeeded();
    assert_eq!(run["failed_attempts"][0]["error"]["code"], fault, "{}", run.0);
    assert_eq!(run.count("inserted").to_string(), rig.source.value("select count(*) from t"));
    rig.same("select id, city from dim", "select id, city from t");
}

#[test]
fn a_killed_daemons_run_is_taken_over() {
    let rig = Rig::new();
    let (gate, id) = start_copying(&rig);
    let survivor = rig.another().start();
    rig.kill();
    gate.open();
    assert_loaded_once_after(&rig, survivor.finished(id), "worker_lost");
}

#[test]
fn a_daemon_frozen_at_the_brink_of_its_commit_cannot_commit_when_it_wakes() {
    let rig = small_rig();
    let gate = Gate::closed(&rig.warehouse);
    rig.warehouse.exec(
        "create function halt() returns trigger language plpgsql as $$ begin perform gate(); return null; end $$;
         create trigger halt after update on siltline.runs
             for each row when (new.status = 'succeeded') execute function halt()",
    );
    rig.job("dim", SCD2);
    let id = rig.queue("dim", "");
    gate.await_waiting(1);
    rig.signal(Signal::SIGSTOP);
    gate.open();

    let run = rig.another().start().finished(id);
    assert_eq!(run["attempt"], 2);
    rig.signal(Signal::SIGCONT);
    wait_until("the woken daemon to give up", || rig.logs().contains("attempt had ended already"));
    assert_eq!(peek(&rig, id), run.0);
    assert_loaded_once_after(&rig, run, "worker_lost");
    rig.run("dim").quiet();
}

#[test]
fn a_worker_that_has_lost_its_claim_cannot_commit_though_its_backend_lives() {
    let rig = small_rig();
    let gate = Gate::closed(&rig.warehouse);
    rig.job("dim", HALTS_IN_MERGE);
    let id = rig.queue("dim", "");
    gate.await_waiting(1);
    rig.signal(Signal::SIGSTOP);
    // Without its lease, nobody knows which backend to end.
    rig.warehouse.exec("delete from siltline.leases");
    let heir = rig.another().start();
    wait_until("the takeover", || peek(&heir, id)["attempt"] == 2);
    gate.open();
    rig.signal(Signal::SIGCONT);
    assert_loaded_once_after(&rig, heir.finished(id), "worker_lost");
}

#[test]
fn a_link_to_the_source_cut_in_mid_copy_is_retried() {
    let rig = Rig::new();
    let link = Link::to(&rig.source);
    rig.connection("src", &link.url);
    let (gate, id) = start_copying(&rig);
    assert_eq!(peek(&rig, id)["phase"], "reading");
    link.cut();
    wait_until("the attempt to fail", || peek(&rig, id)["failed_attempts"][0].is_object());
    gate.open();
    assert_loaded_once_after(&rig, rig.finished(id), "source_unavailable");
}

fn rig_behind_a_link() -> (Rig, Link) {
    let warehouse = Cluster::shared().database();
    let link = Link::to(&warehouse);
    (Rig::on(Cluster::shared().database(), warehouse, |_| Launch::serve(&link.url)), link)
}

#[test]
fn a_link_to_the_warehouse_cut_in_mid_copy_is_retried() {
    let (rig, link) = rig_behind_a_link();
    let (gate, id) = start_copying(&rig);
    link.cut();
    rig.warehouse.await_rows("select cardinality(failed_attempts) from siltline.runs", &["1"]);
    gate.open();
    let run = rig.finished(id).succeeded().counts("inserted: 20000");
    assert_eq!(run["attempt"], 2);
    rig.same("select id, city from dim", "select id, city from t");
}

#[test]
fn a_commit_whose_reply_is_lost_stays_a_success() {
    let (rig, link) = rig_behind_a_link();
    let rig = with_table(rig);
    rig.job("dim", SCD2);
    link.lose_commit_reply();
    let id = rig.queue("dim", "");
    wait_until("the worker to give up", || rig.logs().contains("attempt had ended already"));
    assert!(link.has_lost_a_reply());
    assert_eq!(rig.finished(id).succeeded().counts("inserted: 3")["attempt"], 1);
    rig.warehouse.expect("select count(*) from dim", &["3"]);
}

#[test]
fn a_daemon_rides_out_a_crash_of_the_warehouse() {
    let server = Cluster::new();
    let rig = Rig::on(Cluster::shared().database(), server.database(), |launch| launch);
    let (gate, id) = start_copying(&rig);
    server.crash();
    rig.get("/readyz").problem(503, "warehouse_unavailable");
    assert_eq!(rig.get("/healthz").status, 200);
    server.start();
    rig.warehouse.disconnect();
    gate.open();
    rig.finished(id).succeeded().counts("inserted: 20000");
    rig.same("select id, city from dim", "select id, city from t");
    assert_eq!(rig.get("/readyz").status, 200);
}

#[test]
fn a_source_that_is_down_is_retried_with_back_off_and_each_error_is_kept() {
    let server = Cluster::new();
    let rig = with_table(Rig::on(server.database(), Cluster::shared().database(), |launch| launch));
    rig.job("patient", &format!("{SCD2}, retries: 10"));
    rig.job("hasty", &format!("{SCD2}, retries: 1"));
    server.stop();
    let patient = rig.queue("patient", "");

    let hasty = rig.run("hasty").failed("source_unavailable");
    let attempts: Vec<_> = hasty["failed_attempts"].as_array().unwrap().iter().map(|f| &f["attempt"]).collect();
    assert_eq!(attempts, [1, 2]);
    let rested = "select (failed_attempts[2] ->> 'failed_at')::timestamptz
                       - (failed_attempts[1] ->> 'failed_at')::timestamptz >= '1 s'
                    from siltline.runs where job = 'hasty'";
    rig.warehouse.expect(rested, &["t"]);

    server.start();
    let run = rig.finished(patient).succeeded().counts("inserted: 3");
    assert_eq!(run["failed_attempts"][0]["error"]["code"], "source_unavailable");
}

#[test]
fn a_lasting_fault_is_not_retried() {
    let rig = Rig::new();
    rig.source.exec("create table t as values (1), (1); alter table t rename column1 to id");
    rig.job("dim", SCD2);
    assert_eq!(rig.run("dim").failed("duplicate_key")["attempt"], 1);
}

#[test]
fn daemons_that_start_at_once_share_one_catalog() {
    let warehouse = Cluster::shared().database();
    let daemons = std::thread::scope(|scope| {
        [(); 3].map(|()| scope.spawn(|| Launch::serve(warehouse.url()).start())).map(|start| start.join().unwrap())
    });
    daemons[0].connection("src", warehouse.url());
    assert!(daemons.iter().all(|daemon| daemon.get("/v1/connections/src").status == 200));
}

//! Cancelling, timing out and shutting down.

use super::{SCD1, act, peek, small_rig, with_table};
use crate::support::{Gate, Rig, Signal, wait_until};

const HALTS_IN_SOURCE: &str = "source: {where: public.gate()}, target: {strategy: scd1, key: [id]}";
const HALTS_IN_WAREHOUSE: &str = "transform: [filter: public.gate()], target: {strategy: scd1, key: [id]}";

#[test]
fn a_cancel_through_another_daemon_stops_the_query_in_either_database() {
    let rig = small_rig();
    let other = rig.another().args(&["--workers", "0"]).start();
    for (job, definition, db) in [("a", HALTS_IN_SOURCE, &rig.source), ("b", HALTS_IN_WAREHOUSE, &rig.warehouse)] {
        let gate = Gate::closed(db);
        rig.job(job, definition);
        let id = rig.queue(job, "");
        let backend = gate.await_backend();
        act(&other, &format!("/v1/runs/{id}/cancel")).ok();
        gate.await_stopped(&backend);
        let run = other.finished(id);
        assert_eq!((run.status(), &run["error"]["code"]), ("cancelled", &"cancelled".into()));
        gate.open();
        rig.run(job).succeeded().counts("inserted: 3");
    }
}

#[test]
fn a_timeout_stops_the_query_and_is_not_retried() {
    let rig = small_rig();
    let gates = [Gate::closed(&rig.source), Gate::closed(&rig.warehouse)];
    rig.job("a", &format!("{HALTS_IN_SOURCE}, timeout: 2s"));
    rig.job("b", &format!("{HALTS_IN_WAREHOUSE}, timeout: 2s"));
    for (id, gate) in ["a", "b"].map(|job| rig.queue(job, "")).into_iter().zip(gates) {
        assert_eq!(rig.finished(id).failed("timeout").says("2s")["attempt"], 1);
        gate.await_waiting(0);
    }
}

#[test]
fn a_queued_run_is_cancelled_at_once_and_an_ended_one_cannot_be() {
    let rig = with_table(Rig::with(|launch| launch.args(&["--workers", "0"])));
    rig.job("dim", SCD1);
    let [dropped, kept] = [(); 2].map(|()| rig.queue("dim", ""));
    for _ in 0..2 {
        let reply = act(&rig, &format!("/v1/runs/{dropped}/cancel"));
        assert_eq!((reply.status, &reply.json()["status"]), (200, &"cancelled".into()));
    }
    rig.another().start().finished(kept).succeeded().counts("inserted: 3");
    assert_eq!(peek(&rig, dropped)["attempt"], 0);
    act(&rig, &format!("/v1/runs/{kept}/cancel")).problem(409, "conflict");
}

#[test]
fn a_cancel_outlasts_the_death_of_the_runs_daemon() {
    let rig = small_rig();
    let gate = Gate::closed(&rig.source);
    rig.job("dim", HALTS_IN_SOURCE);
    let id = rig.queue("dim", "");
    gate.await_waiting(1);
    let other = rig.another().start();
    rig.signal(Signal::SIGSTOP);
    assert_eq!(act(&other, &format!("/v1/runs/{id}/cancel")).ok()["cancel_requested"], true);
    rig.kill();
    assert_eq!(other.finished(id).status(), "cancelled");
}

#[test]
fn sigterm_lets_a_run_finish_and_starts_no_other() {
    let rig = with_table(Rig::with(|launch| launch.args(&["--drain", "5m"])));
    let gate = Gate::closed(&rig.source);
    rig.job("dim", HALTS_IN_SOURCE);
    for _ in 0..2 {
        rig.queue("dim", "");
    }
    gate.await_waiting(1);
    rig.signal(Signal::SIGTERM);
    wait_until("the daemon to drain", || rig.get("/readyz").status == 503);
    gate.open();
    assert!(rig.wait().success());
    rig.warehouse.expect("select status, attempt from siltline.runs order by id", &["succeeded|1", "queued|0"]);
}

#[test]
fn a_run_that_outlasts_the_drain_is_handed_back_at_no_cost_in_retries() {
    let rig = with_table(Rig::with(|launch| launch.args(&["--drain", "0s"])));
    let gate = Gate::closed(&rig.source);
    rig.job("dim", &format!("{HALTS_IN_SOURCE}, retries: 0"));
    let id = rig.queue("dim", "");
    let backend = gate.await_backend();
    assert!(rig.stop().success());
    gate.await_stopped(&backend);
    rig.warehouse.expect("select status, failed_attempts from siltline.runs", &["queued|{}"]);
    gate.open();
    rig.restart();
    assert_eq!(rig.finished(id).succeeded().counts("inserted: 3")["attempt"], 2);
}

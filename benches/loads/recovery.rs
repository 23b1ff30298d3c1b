//! How long a run outlasts a cancel, or stays stuck after its daemon dies.

use crate::support::{Gate, Rig, Signal, wait_until};
use crate::{Bench, report};

const HALTS_IN_SOURCE: &str = "source: {where: public.gate()}, target: {strategy: replace}";
const HALTS_IN_WAREHOUSE: &str = "transform: [filter: public.gate()], target: {strategy: replace}";

pub fn delays(bench: &Bench) {
    let show = |case: &str, seconds: f64| report::figure(case, &format!("{seconds:.2} s"));
    for (side, job) in [("source", HALTS_IN_SOURCE), ("warehouse", HALTS_IN_WAREHOUSE)] {
        show(&format!("cancel through another daemon: {side} query ends"), bench.median(|_| cancel(bench, job)));
    }
    for signal in [Signal::SIGKILL, Signal::SIGSTOP] {
        show(&format!("{signal}: another daemon restarts the run"), bench.median(|_| takeover(bench, signal)));
    }
}

/// A run that stands at a gate, and that query's backend.
fn halted(bench: &Bench, job: &str) -> (Rig, Gate, i64, String) {
    let rig = Rig::on(bench.cluster.database(), bench.cluster.database(), |launch| launch);
    rig.source.exec("create table t as select 1 as id");
    let gate = Gate::closed(if job == HALTS_IN_SOURCE { &rig.source } else { &rig.warehouse });
    rig.job("copy", job);
    let id = rig.queue("copy", "");
    let backend = gate.await_backend();
    (rig, gate, id, backend)
}

fn cancel(bench: &Bench, job: &str) -> f64 {
    let (rig, gate, id, backend) = halted(bench, job);
    let other = rig.another().start();
    report::seconds(|| {
        other.request("POST", &format!("/v1/runs/{id}/cancel")).send().ok();
        gate.await_stopped(&backend);
    })
}

fn takeover(bench: &Bench, signal: Signal) -> f64 {
    let (rig, gate, id, _) = halted(bench, HALTS_IN_WAREHOUSE);
    let other = rig.another().start();
    let seconds = report::seconds(|| {
        rig.signal(signal);
        wait_until("the second attempt", || other.get(&format!("/v1/runs/{id}")).ok()["attempt"] == 2);
    });
    gate.open();
    other.finished(id).succeeded().counts("inserted: 1");
    seconds
}

//! Sources and warehouses that crash or are restored.

use serde_json::json;

use super::{Case, HISTORY, PARCELS, STAGES};
use crate::support::{Cluster, Rig};

pub(super) fn on_source(server: &Cluster) -> Case {
    Case::on(Rig::on(server.session("postgres"), Cluster::shared().database(), |launch| launch), PARCELS)
}

pub(super) fn pass_through(case: &Case, stages: &[&str]) {
    case.source.disconnect();
    for stage in stages {
        case.source.exec(&format!("update t set stage = '{stage}' where id = 1"));
    }
}

/// Takes transaction ids without flushing anything.
fn take_ids(case: &Case, count: usize) {
    case.source.exec(&"begin; select pg_current_xact_id(); rollback;".repeat(count));
}

#[test]
fn neither_a_crash_nor_a_restart_loses_a_state_or_costs_a_full_read() {
    let server = Cluster::new();
    server.configure("wal_writer_delay = 10s");
    server.restart();
    let case = on_source(&server);
    case.start("d", HISTORY);
    let faults: [(fn(&Cluster), _); 2] =
        [(Cluster::crash, ["loaded", "shipped"]), (Cluster::stop, ["landed", "sorted"])];
    for (stop, stages) in faults {
        take_ids(&case, 20);
        case.idle("d");
        stop(&server);
        server.start();
        pass_through(&case, &stages);
        take_ids(&case, 30);
        assert_eq!(case.load("d")["warnings"], json!([]));
    }
    case.warehouse.expect(STAGES, &["packed loaded shipped landed sorted"]);
}

#[test]
fn a_restored_source_is_noticed_and_its_new_states_are_kept() {
    let backups: [(fn(&Cluster), _); 2] = [(Cluster::back_up, 0), (Cluster::back_up_cold, 100)];
    for (back_up, ids_taken_since) in backups {
        let server = Cluster::new();
        let case = on_source(&server);
        case.start("d", HISTORY);
        pass_through(&case, &["loaded"]);
        back_up(&server);
        pass_through(&case, &["undone"]);
        take_ids(&case, 20);
        case.change("d", "insert into t values (2, 'undone')");
        server.restore();
        pass_through(&case, &["shipped", "landed"]);
        take_ids(&case, ids_taken_since);
        let run = case.load("d").says("restored");
        // The checkpoint from before the restore stays suspect, whatever the source has offered since.
        case.revert(run.id()).succeeded();
        case.load("d").says("restored");
        case.warehouse.expect(STAGES, &["packed loaded undone shipped landed"]);
        case.same("select id, stage from d where dw_current", "table t");
        assert_eq!(case.change("d", "update t set stage = 'sorted'")["warnings"], json!([]));
    }
}

#[test]
fn a_restored_warehouse_notices_what_was_pruned_and_keeps_the_states_that_are_left() {
    let server = Cluster::new();
    let case = Case::on(Rig::on(Cluster::shared().database(), server.session("postgres"), |launch| launch), PARCELS);
    case.start("d", "extract: {method: trigger}, target: {strategy: scd2, key: [id], undo: false}");
    server.back_up();
    case.change("d", "insert into t values (2, 'pruned')");
    case.source.await_rows(&format!("select count(*) from {}", super::change_table(&case)), &["0"]);
    case.kill();
    server.restore();
    case.warehouse.disconnect();
    case.restart();
    pass_through(&case, &["loaded", "landed"]);
    case.load("d").says("pruned");
    case.same("select id, stage from d where dw_current", "table t");
    case.warehouse.expect(STAGES, &["packed loaded landed"]);
}

//! Servers that are restored, replicated, or rid of the login that installed the triggers.

use serde_json::json;

use super::MySqlCase;
use super::trigger::{HISTORY, INSTALLER, OWN_OBJECTS, PARCELS, STAGES};
use crate::support::MySqlServer;

#[test]
fn a_restored_source_is_noticed_and_its_new_states_are_kept() {
    let server = MySqlServer::new(&["--innodb-flush-log-at-trx-commit=2"]);
    let case = MySqlCase::on(&server, PARCELS);
    let pass_through = |stages: &[&str]| {
        case.source.disconnect();
        stages.iter().for_each(|stage| case.source.exec(&format!("update t set stage = '{stage}' where id = 1")));
    };
    case.start("d", HISTORY);
    pass_through(&["loaded"]);
    server.crash_and_back_up();
    pass_through(&["undone"]);
    assert_eq!(case.change("d", "insert into t values (2, 'undone')")["warnings"], json!([]));
    server.restore();
    pass_through(&["shipped", "landed"]);
    // The source now gives out the checkpoint's number again.
    let run = case.load("d");
    case.warehouse.expect(STAGES, &["packed loaded undone shipped landed"]);
    case.revert(run.says("restored").id()).succeeded();
    case.load("d").says("everything is read");
    case.warehouse.expect(STAGES, &["packed loaded undone shipped landed"]);
    case.same("select id, stage from d where dw_current", "select * from t");
    assert_eq!(case.change("d", "update t set stage = 'sorted'")["warnings"], json!([]));
}

#[test]
fn a_replica_goes_on_through_a_captures_whole_life() {
    let servers = ["--server-id=1", "--server-id=2"].map(|id| MySqlServer::new(&[id, "--log-bin=binlog"]));
    let case = MySqlCase::on(&servers[0], PARCELS);
    let replica = servers[1].replicate(&case.source);
    case.start("d", HISTORY);
    case.change("d", "update t set stage = 'loaded'");
    case.delete("/v1/jobs/d").ok();
    case.source.await_rows(OWN_OBJECTS, &[]);
    case.source.exec("update t set stage = 'landed'");
    replica.await_rows("select stage from t", &["landed"]);
}

#[test]
fn the_triggers_outlive_the_login_that_made_them() {
    let case = MySqlCase::new(PARCELS);
    let (database, root) = (case.source.name(), case.source.url());
    case.log_in_with(&format!("grant {INSTALLER} on {database}.* to {{account}}"));
    case.job("d", HISTORY);
    let refusal = case.run("d");
    // Triggers that the login could install by itself would have to outlive it too.
    if refusal.status() == "failed" {
        assert_eq!(case.source.rows(OWN_OBJECTS), [""; 0]);
        let (_, remedy) = refusal["error"]["hint"].as_str().unwrap().split_once('`').unwrap();
        case.source.exec(&remedy[..remedy.rfind("``").unwrap() + 1]);
    }
    case.load("d");
    case.source.exec(&format!("drop user {database}; update t set stage = 'loaded'"));
    case.source.exec("rename table t to aside; update aside set stage = 'landed'; rename table aside to t");
    case.connection("src", root);
    case.load("d");
    case.warehouse.expect(STAGES, &["packed loaded landed"]);
    refusal.failed("invalid_job").says("definer");
}

#[test]
fn a_restored_source_is_read_whole_under_a_watermark() {
    let server = MySqlServer::new(&[]);
    let case = MySqlCase::on(&server, "create table t (id serial primary key, v text); insert into t (v) values ('a')");
    case.start("d", "extract: {method: watermark, column: id}, target: {strategy: scd1, key: [id]}");
    server.crash_and_back_up();
    case.source.disconnect();
    case.change("d", "insert into t (v) values ('undone'), ('undone')");
    assert_eq!(case.idle("d")["warnings"], json!([]));
    // The server's start is known to the second.
    std::thread::sleep(std::time::Duration::from_secs(1));
    server.restore();
    case.source.disconnect();
    let run = case.change("d", "insert into t (v) values ('b'), ('c'), ('d')");
    case.same("select id, v from d", "select * from t");
    run.says("restored");
}

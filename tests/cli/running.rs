//! The commands that start, follow and explain runs.

use serde_json::json;

use super::{cli, execute};
use crate::support::{Gate, Rig, siltline};

const SCD2: &str = "target: {strategy: scd2, key: [id], on_delete: close}";

fn rig() -> Rig {
    let rig = Rig::new();
    rig.source.exec("create table t (id int primary key, city text); insert into t values (1, 'Oslo'), (2, 'Lima')");
    rig.job("dim", SCD2);
    rig
}

#[test]
fn a_load_is_rehearsed_run_explained_verified_and_reverted() {
    let rig = rig();
    cli(&rig, "run dim").ok().says("2 read, 2 inserted");
    rig.source.exec("update t set city = 'Kobe' where id = 2");
    cli(&rig, "run dim --dry-run").ok().says("changed (city)");
    cli(&rig, "verify dim").failed().says("drift").says("Kobe");
    let run = cli(&rig, "run dim --json").ok().documents().remove(0);
    assert_eq!((&run["status"], &run["rows"]["updated"]), (&json!("succeeded"), &json!(1)));

    cli(&rig, "history dim 2").ok().says("city: 'Lima' → 'Kobe'");
    cli(&rig, "sql dim").ok().says("MERGE INTO");
    cli(&rig, &format!("sql --run {}", run["id"])).ok().says("in the warehouse, 1 row");
    cli(&rig, "runs --status FAILED").ok().says("drift");
    cli(&rig, "jobs dim").ok().says("key: [id]");
    cli(&rig, "verify --all").ok();
    cli(&rig, &format!("revert {}", run["id"])).ok();
    rig.warehouse.expect("select city from dim order by id", &["Oslo", "Lima"]);
    cli(&rig, &format!("revert {}", run["id"])).failed();
}

#[test]
fn keys_are_erased_and_let_back_in() {
    let rig = rig();
    rig.job("dim", "target: {strategy: scd2, key: [id, city]}");
    rig.source.exec("alter table t add name text default 'Ann'");
    cli(&rig, "run dim").ok();
    cli(&rig, "erase dim 1 Oslo 2 Lima --columns name --dry-run").ok().says("dry erase").says("dim, target: 2 (name)");
    cli(&rig, "erase dim 1 Oslo 2").failed().says("for each of: id, city");
    cli(&rig, "erase dim 2 Lima").ok().says("1 deleted");
    rig.warehouse.expect("select id, name from dim", &["1|Ann"]);
    cli(&rig, "unerase dim 2 Lima").ok();
    cli(&rig, "run dim").ok().says("1 inserted");
}

#[test]
fn a_failed_run_fails_the_command_and_skips_only_the_jobs_that_need_it() {
    let rig = rig();
    rig.job("broken", &format!("source: {{table: missing}}, {SCD2}"));
    rig.job("after_broken", &format!("after: [broken], {SCD2}"));
    rig.job("after_dim", &format!("after: [dim], {SCD2}"));
    let outcomes = cli(&rig, "run --all --json").failed().documents();
    let outcomes = outcomes.iter().map(|run| format!("{} {}", run["job"], run["status"]).replace('"', ""));
    let wanted = ["broken failed", "after_broken skipped", "dim succeeded", "after_dim succeeded"];
    assert_eq!(outcomes.collect::<Vec<_>>(), wanted);
}

#[test]
fn jobs_are_paused_resumed_and_deleted_and_a_run_cancelled() {
    let rig = rig();
    let gate = Gate::closed(&rig.source);
    rig.job("dim", &format!("source: {{where: public.gate()}}, {SCD2}"));
    let id = cli(&rig, "run dim --no-wait --json").ok().documents()[0]["id"].clone();
    gate.await_waiting(1);
    cli(&rig, &format!("cancel {id}")).ok().says("cancelled");
    cli(&rig, "pause dim").ok();
    cli(&rig, "jobs").ok().says("paused");
    assert_eq!(cli(&rig, "resume dim --json").ok().documents()[0]["paused"], false);
    cli(&rig, "delete dim").ok();
    cli(&rig, "jobs").ok().says("No jobs yet");
}

#[test]
fn a_value_cannot_steer_the_terminal() {
    let rig = rig();
    rig.source.exec(r"update t set city = E'\x1b[2J\nfake line'");
    rig.job("dim", &format!("{SCD2}, checks: [{{name: first, sql: id = 1}}]"));
    let id = rig.run("dim").succeeded().id();
    for line in ["history dim 1".to_owned(), format!("rejects {id}")] {
        let shown = cli(&rig, &line).ok().says("fake line").out;
        assert!(!shown.contains('\x1b') && !shown.contains("\nfake"), "{shown:?}");
    }
}

#[test]
fn a_wrong_name_a_missing_token_and_a_stopped_daemon_are_each_named() {
    let rig = rig();
    cli(&rig, "run dim dimm").failed().says("Did you mean `dim`?");
    assert!(rig.get("/v1/runs").items().is_empty());
    let token = rig.token("viewer");
    let refusal = cli(&rig, "jobs --json").failed().says("SILTLINE_TOKEN");
    assert_eq!(refusal.documents()[0]["error"]["code"], "unauthorized");
    cli(&rig, &format!("run dim --token {token}")).failed().says("takes the role `operator`");
    rig.kill();
    cli(&rig, "jobs").failed().says("no daemon answers");
}

#[test]
fn completions_know_the_commands_and_their_flags() {
    for shell in ["bash", "zsh", "fish"] {
        let mut command = siltline();
        command.args(["completions", shell]);
        execute(command, "").ok().says("revert").says("dry-run");
    }
}

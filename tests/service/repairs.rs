//! The routes that explain a load, and undo one.

use serde_json::json;

use super::{SCD2, act, small_rig};
use crate::support::{Rig, assert_contains};

#[test]
fn a_dry_run_and_a_verification_show_what_would_change() {
    let rig = small_rig();
    rig.job("dim", SCD2);
    rig.run("dim").succeeded();
    rig.source.exec("update t set city = 'Kobe' where id = 2");
    let dry = rig.run_with("dim", "dry_run: true").succeeded();
    for run in [dry, rig.run_with("dim", "mode: verify").failed("drift")] {
        let sample = &run.counts("updated: 1")["samples"][0];
        assert_eq!((&sample["row"]["city"], &sample["columns"]), (&json!("Kobe"), &json!(["city"])));
    }
}

#[test]
fn sql_comes_as_json_or_as_a_script_with_plans_or_with_times() {
    let rig = small_rig();
    rig.job("dim", SCD2);
    rig.run("dim").succeeded();
    rig.source.exec("update t set city = 'Kobe'");
    let text = |path: &str| rig.request("GET", path).header("Accept", "text/plain").send().text;
    let script = text("/v1/jobs/dim/sql");
    for statement in rig.get("/v1/jobs/dim/sql").ok()["statements"].as_array().unwrap() {
        assert_contains(&script, &format!("[{}] in the ", statement["name"].as_str().unwrap()));
    }
    assert_contains(&script, "MERGE INTO");
    assert!(!script.contains("cost="));
    assert_contains(&text("/v1/jobs/dim/sql?explain=true"), "cost=");
    assert_contains(&text(&format!("/v1/runs/{}/sql", rig.run("dim").id())), "in the warehouse, 3 rows, ");
}

#[test]
fn history_takes_a_value_for_each_column_of_the_key() {
    let rig = Rig::new();
    rig.source.exec("create table t as select 'a&b, c' as shop, 1 as id, 'Oslo' as city");
    rig.job("dim", "target: {strategy: scd2, key: [shop, id]}");
    rig.run("dim").succeeded();
    rig.source.exec("update t set city = 'Lima'");
    rig.run("dim").succeeded();
    let versions = rig.get("/v1/jobs/dim/history?key=a%26b%2C+c&key=1").items();
    assert_eq!(versions[1]["changes"], json!([{"column": "city", "from": "Oslo", "to": "Lima"}]));
    assert!(rig.get("/v1/jobs/dim/history?key=none&key=1").items().is_empty());
    assert_contains(&rig.get("/v1/jobs/dim/history?key=1").problem(422, "invalid_request").to_string(), "shop, id");
}

#[test]
fn rejects_come_a_page_at_a_time() {
    let rig = small_rig();
    rig.job("dim", &format!("{SCD2}, checks: [{{name: nordic, sql: \"city = 'Oslo'\"}}]"));
    let path = format!("/v1/runs/{}/rejects?limit=1", rig.run("dim").succeeded().counts("rejected: 2").id());
    let first = rig.get(&path).ok();
    let second = rig.get(&format!("{path}&cursor={}", first["next_cursor"].as_str().unwrap())).ok();
    let mut cities = [&first, &second].map(|page| page["items"][0]["row"]["city"].as_str().unwrap());
    cities.sort_unstable();
    assert_eq!((cities, &second["next_cursor"]), (["Lima", "Pune"], &json!(null)));
}

#[test]
fn a_revert_is_a_run_of_its_own_and_is_asked_for_once() {
    let rig = small_rig();
    rig.job("dim", SCD2);
    let first = rig.run("dim").succeeded().id();
    rig.source.exec("update t set city = 'Kobe'");
    let second = rig.run("dim").succeeded().id();
    rig.try_revert(first).problem(409, "conflict");

    rig.kill();
    let idle = rig.another().args(&["--workers", "0"]).start();
    let revert = act(&idle, &format!("/v1/runs/{second}/revert"));
    assert_eq!((revert.status, &revert.json()["reverts"]), (202, &json!(second)));
    act(&idle, &format!("/v1/runs/{second}/revert")).problem(409, "conflict");

    rig.restart();
    let revert = rig.finished(revert.json()["id"].as_i64().unwrap()).succeeded();
    rig.warehouse.expect("select city from dim order by id", &["Oslo", "Lima", "Pune"]);
    rig.try_revert(revert.id()).problem(409, "conflict");
}

//! Who may ask for an erasure, what is refused, and what one survives.

use serde_json::json;

use super::{PEOPLE, SCD2, assert_nowhere, erase};
use crate::engine::case::Case;
use crate::support::{Run, assert_contains};

#[test]
fn a_request_that_cannot_be_met_is_refused_without_quoting_its_keys() {
    let case = Case::new(PEOPLE);
    case.start("d", "target: {strategy: scd2, key: [id], effective: at}");
    case.start("keyless", "target: {strategy: replace}");
    let before = case.contents("d");
    for (job, request, says) in [
        ("d", json!({"keys": ["zoe"]}), "list of lists"),
        ("d", json!({"keys": [[1], ["zoe", 2]]}), "keys[1]"),
        ("d", json!({"keys": [[1.5]]}), "keys[0]"),
        ("d", json!({"keys": []}), "from 1 to 100000"),
        ("d", json!({"keys": [[1]], "columns": []}), "is empty"),
        ("d", json!({"keys": [[1]], "column": ["email"]}), "column"),
        ("keyless", json!({"keys": [[1]]}), "no `target.key`"),
    ] {
        let problem = case.post(&format!("/v1/jobs/{job}/erase"), &request).problem(422, "invalid_request").to_string();
        assert_contains(&problem, says);
        assert!(!problem.contains("zoe"), "{problem}");
    }
    for (column, says) in [("id", "part of the key"), ("at", "dates, groups"), ("dw_key", "own"), ("emial", "`email`")]
    {
        erase(&case, "d", json!({"keys": [[1]], "columns": [column]})).failed("invalid_request").says(says);
    }
    erase(&case, "d", json!({"keys": [[1], ["zoe"]]})).failed("invalid_request").says("keys[1]");
    case.post("/v1/jobs/d/runs", &json!({"mode": "erase"})).problem(422, "invalid_request");
    case.post("/v1/batches", &json!({"select": ["d"], "mode": "erase"})).problem(422, "invalid_request");
    let trial = Run(case.post("/v1/jobs/d/erase?wait=60&dry_run=true", &json!({"keys": [[1]]})).ok());
    assert_eq!(trial.succeeded()["dry_run"], true);
    assert_eq!(case.contents("d"), before);
    assert_nowhere(&case.warehouse, "zoe");
}

#[test]
fn only_an_admin_may_erase_and_the_record_says_who_but_not_whom() {
    let case = Case::new(PEOPLE);
    case.start("d", "target: {strategy: scd2, key: [email]}");
    let [operator, admin] = ["operator", "admin"].map(|role| case.with_token(&case.token(role)));
    let request = json!({"keys": [["anj1@x"]]});
    for verb in ["erase", "unerase"] {
        operator.post(&format!("/v1/jobs/d/{verb}"), &request).problem(403, "forbidden");
    }
    let run = admin.erase("d", "erase", &request).succeeded();
    assert_eq!((&run["mode"], &run["requested_by"]), (&json!("erase"), &json!("admin")));
    admin.try_revert(run.id()).problem(409, "conflict");
    let digest = case.warehouse.value("select encode(sha256('anj1@x'), 'hex')");
    ["anj1@x", &digest].iter().for_each(|text| assert_nowhere(&case.warehouse, text));
}

#[test]
fn an_erasure_waits_for_a_dependants_load_survives_a_kill_and_forgets_its_keys_if_cancelled() {
    let case = Case::new(PEOPLE);
    case.start("d", SCD2);
    case.start(
        "copy",
        "source: {connection: warehouse, table: d}, extract: {method: upstream}, target: {strategy: scd1, key: [id]}, \
                        transform: [{filter: dw_valid_to is null}, {select: [id, email]}]",
    );
    case.change("d", "update t set email = 'anj2@x' where id = 1");
    let queue =
        |key: &str| Run(case.post("/v1/jobs/d/erase", &json!({"keys": [[key]], "columns": ["email"]})).ok()).id();
    let holder = case.warehouse.session();
    holder.exec("begin; select from copy where id = 1 for update");
    let load = case.queue("copy", "");
    holder.await_blocked_session();
    let (first, cancelled) = (queue("1"), queue("424242"));
    case.warehouse.await_rows("select count(*) from pg_locks where locktype = 'advisory' and not granted", &["1"]);
    case.post(&format!("/v1/runs/{cancelled}/cancel"), &json!({})).ok();
    case.warehouse.expect("select run_id from siltline.erasure_requests", &[&first.to_string()]);

    // This holds the erasure up once it has written its own target.
    let other = case.warehouse.session();
    other.exec("begin; lock siltline.rejects in share mode");
    holder.exec("rollback");
    case.finished(load).succeeded();
    case.warehouse.await_rows(
        "select count(*) from pg_locks where relation = 'siltline.rejects'::regclass and not granted",
        &["1"],
    );
    case.kill();
    other.exec("rollback");
    case.warehouse.expect("select count(email) from d where id = 1", &["2"]);
    case.restart();
    assert_eq!(case.finished(first).succeeded()["attempt"], 2);
    assert_nowhere(&case.warehouse, "anj");
    case.warehouse.expect("select count(*) from siltline.erasure_requests", &["0"]);
}

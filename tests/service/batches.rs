//! Batches, and the selectors that pick their jobs.

use itertools::Itertools;
use serde_json::{Value, json};

use super::{SCD1, act, small_rig, with_table};
use crate::support::{Api, Rig, wait_until};

fn batch(api: &Api, request: &Value) -> Value {
    api.post("/v1/batches?wait=60", request).ok()
}

fn outcomes(batch: &Value) -> String {
    let shown = |run: &Value| format!("{} {}", run["job"].as_str().unwrap(), run["status"].as_str().unwrap());
    format!("{}: {}", batch["status"].as_str().unwrap(), batch["runs"].as_array().unwrap().iter().map(shown).join(", "))
}

/// `mart` reads `fact`, which comes after `dim`.
fn star() -> Rig {
    let rig = small_rig();
    rig.job("dim", SCD1);
    rig.job("fact", &format!("{SCD1}, after: [dim], tags: [nightly]"));
    rig.job("mart", "source: {connection: warehouse, table: fact, columns: [id]}, target: {strategy: replace}");
    rig.job("apart", SCD1);
    rig
}

#[test]
fn selectors_pick_by_name_pattern_tag_and_need() {
    let rig = star();
    batch(&rig, &json!({"select": ["*"]}));
    act(&rig, "/v1/jobs/apart/pause").ok();
    let picks = [
        (json!(["+tag:nightly"]), "dim fact"),
        (json!(["dim+"]), "dim fact mart"),
        (json!(["mart", "d?m", "+tag:n*+"]), "dim fact mart"),
        (json!(["*art"]), "mart"),
        (json!(["apart"]), "apart"),
    ];
    for (select, jobs) in picks {
        let picked = batch(&rig, &json!({"select": select, "dry_run": true}));
        assert_eq!(picked["runs"].as_array().unwrap().iter().map(|run| run["job"].as_str().unwrap()).join(" "), jobs);
    }
    for select in ["fakt", "tag:nigthly", "z*", "+"] {
        rig.post("/v1/batches", &json!({"select": ["dim", select]})).problem(404, "not_found");
    }
    rig.post("/v1/batches", &json!({"select": []})).problem(422, "invalid_request");
    assert_eq!(rig.get("/v1/batches?limit=2").items().iter().map(|batch| batch["id"].clone()).collect_vec(), [6, 5]);
}

#[test]
fn a_failure_skips_what_needs_it_and_a_retry_runs_only_those() {
    let rig = star();
    rig.job("dim", &format!("{SCD1}, checks: [{{name: small, sql: id < 3, on_fail: fail}}]"));
    let failed = batch(&rig, &json!({"select": ["*"]}));
    assert_eq!(outcomes(&failed), "failed: apart succeeded, dim failed, fact skipped, mart skipped");
    assert_eq!(failed["runs"][3]["because_of"], "fact");
    rig.job("dim", SCD1);
    let retry = || rig.request("POST", "/v1/batches/1/retry?wait=60").header("Idempotency-Key", "again").send().ok();
    assert_eq!(outcomes(&retry()), "succeeded: dim succeeded, fact succeeded, mart succeeded");
    assert_eq!(retry()["id"], 2);
    let other = rig.request("POST", "/v1/batches").header("Idempotency-Key", "again").json(&json!({"select": ["dim"]}));
    other.send().problem(409, "conflict");
    act(&rig, "/v1/batches/2/retry").problem(409, "conflict");
    act(&rig, "/v1/batches/2/cancel").problem(409, "conflict");
    rig.warehouse.expect("select name from siltline.jobs_with_news", &[]);
    rig.warehouse.expect("select count(*) from siltline.runs where job = 'fact'", &["1"]);

    rig.job("apart", &format!("{SCD1}, assertions: [{{name: never, sql: select 1}}]"));
    let failed = batch(&rig, &json!({"select": ["apart"]}));
    assert!(rig.delete("/v1/jobs/apart").status < 300);
    act(&rig, &format!("/v1/batches/{}/retry", failed["id"])).problem(409, "conflict");
}

#[test]
fn a_cancel_stops_what_runs_and_what_waits_and_a_deleted_job_holds_nothing_up() {
    let rig = star();
    let writer = rig.source.session();
    let start = || {
        writer.exec("begin; lock table t");
        let id = rig.post("/v1/batches", &json!({"select": ["dim+"]})).ok()["id"].clone();
        wait_until("the first run to start", || {
            rig.get(&format!("/v1/batches/{id}")).ok()["runs"][0]["status"] == "running"
        });
    };
    start();
    act(&rig, "/v1/batches/1/cancel").ok();
    assert_eq!(
        outcomes(&rig.get("/v1/batches/1?wait=60").ok()),
        "cancelled: dim cancelled, fact cancelled, mart cancelled"
    );
    writer.exec("rollback");
    start();
    rig.delete("/v1/jobs/fact").ok();
    writer.exec("rollback");
    assert_eq!(outcomes(&rig.get("/v1/batches/2?wait=60").ok()), "failed: dim succeeded, fact cancelled, mart skipped");
}

#[test]
fn two_daemons_share_a_batch_and_each_job_runs_once_after_its_needs_though_one_is_killed() {
    let rig = with_table(Rig::with(|launch| launch.args(&["--workers", "2"])));
    let other = rig.another().args(&["--workers", "2"]).start();
    for number in 0..24 {
        let after =
            [number - 4, number - 5].into_iter().filter(|earlier| *earlier >= 0).map(|earlier| format!("j{earlier}"));
        rig.job(&format!("j{number}"), &format!("{SCD1}, after: [{}]", after.format(", ")));
    }
    let writer = rig.source.session();
    writer.exec("begin; lock table t");
    other.post("/v1/batches", &json!({"select": ["*"]})).ok();
    rig.warehouse.await_rows("select count(*) from siltline.runs where status = 'running'", &["4"]);
    other.kill();
    writer.exec("rollback");
    assert_eq!(rig.get("/v1/batches/1?wait=90").ok()["status"], "succeeded");
    rig.warehouse.expect("select count(*), count(distinct job) from siltline.runs", &["24|24"]);
    let early = "select run.job from siltline.dependencies
                   join siltline.runs as run using (job) join siltline.runs as needed on needed.job = upstream
                  where run.started_at < needed.finished_at";
    rig.warehouse.expect(early, &[]);
}

#[test]
fn a_claim_and_a_step_of_a_batch_read_few_rows_however_many_runs_wait() {
    let rig = Rig::with(|launch| launch.args(&["--workers", "0"]));
    rig.warehouse.exec("analyze");
    let job = |number: i32| {
        let (connection, after) =
            (if number < 200 { "narrow" } else { "src" }, (number >= 400).then(|| format!("j{}", number - 200)));
        let (source, target) = (
            json!({"connection": connection, "table": "t"}),
            json!({"table": format!("t{number}"), "strategy": "replace"}),
        );
        (format!("j{number}"), json!({"source": source, "target": target, "after": Vec::from_iter(after)}))
    };
    let connections = json!({"narrow": {"url": rig.source.url(), "max_concurrent_runs": 1}});
    let jobs: Value = (0..600).map(job).collect();
    rig.post("/v1/apply", &json!({"connections": connections, "jobs": jobs, "no_check": true})).ok();
    rig.post("/v1/batches", &json!({"select": ["*"]})).ok();

    let worker = rig.warehouse.session();
    worker.exec("begin");
    let claim = || worker.value("select job from siltline.claim_run('{}')");
    assert_eq!([claim(), claim()], ["j0", "j200"]);
    worker.exec(
        "update siltline.runs set status = 'succeeded', finished_at = now() where job = 'j200' and status = 'running'",
    );
    let read = worker.value("select sum(seq_tup_read + idx_tup_fetch) from pg_stat_xact_user_tables");
    assert!(read.parse::<i32>().unwrap() < 150, "{read}");
    worker.exec("commit");
    let page = rig.get("/v1/batches/1/runs?limit=1&cursor=1").ok();
    assert_eq!((&page["items"][0]["job"], &page["next_cursor"]), (&json!("j1"), &json!("2")));
}

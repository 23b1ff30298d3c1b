//! The order in which runs start, and how many at once.

use serde_json::json;

use super::{SCD1, peek, small_rig, with_table};
use crate::support::{Gate, Rig, wait_until};

const HALTS: &str = "source: {where: public.gate()}, target: {strategy: scd1, key: [id]}";

fn rig_without_workers() -> Rig {
    with_table(Rig::with(|launch| launch.args(&["--workers", "0"])))
}

/// The most runs that were in progress at one time.
const MOST_AT_ONCE: &str = "
    select max((select count(*) from siltline.runs as other
                 where other.started_at <= run.started_at and run.started_at < other.finished_at))
      from siltline.runs as run";

#[test]
fn higher_priority_starts_first_and_equals_in_order_of_arrival() {
    let rig = rig_without_workers();
    let jobs = [("low", -1), ("plain_b", 0), ("plain_a", 0), ("high", 5)];
    let ids = jobs.map(|(job, priority)| {
        rig.job(job, &format!("{SCD1}, priority: {priority}"));
        rig.queue(job, "")
    });
    rig.another().args(&["--workers", "1"]).start().finished(ids[0]).succeeded();
    rig.warehouse.expect("select job from siltline.runs order by started_at", &["high", "plain_b", "plain_a", "low"]);
}

#[test]
fn one_jobs_runs_go_one_at_a_time_in_order_across_daemons() {
    let rig = rig_without_workers();
    rig.job("dim", SCD1);
    let ids = [(); 12].map(|()| rig.queue("dim", ""));
    let _daemons = [(); 2].map(|()| rig.another().start());
    rig.finished(ids[11]).quiet();
    assert_eq!(rig.warehouse.rows("select id from siltline.runs order by started_at"), ids.map(|id| id.to_string()));
    rig.warehouse.expect(MOST_AT_ONCE, &["1"]);
}

#[test]
fn a_connections_limit_holds_across_daemons_and_spares_other_connections() {
    let rig = small_rig();
    let _other = rig.another().start();
    rig.put("/v1/connections/src", &json!({"url": rig.source.url(), "max_concurrent_runs": 2})).ok();
    rig.connection("free", rig.source.url());
    let gate = Gate::closed(&rig.source);
    let ids = ["a", "b", "c", "d", "e"].map(|job| {
        rig.job(job, HALTS);
        rig.queue(job, "")
    });
    gate.await_waiting(2);

    rig.job("unlimited", &format!("source: {{connection: free}}, {SCD1}"));
    rig.run("unlimited").succeeded();
    rig.warehouse.exec("delete from siltline.runs where job = 'unlimited'");
    gate.open();
    for id in ids {
        rig.finished(id).succeeded();
    }
    rig.warehouse.expect(MOST_AT_ONCE, &["2"]);
}

#[test]
fn an_idempotency_key_gives_one_run_however_many_ask_at_once() {
    let rig = small_rig();
    rig.job("dim", SCD1);
    rig.job("other", SCD1);
    let ask = |job: &str, key: &str, body| {
        rig.request("POST", &format!("/v1/jobs/{job}/runs")).header("Idempotency-Key", key).json(&body).send()
    };
    let ids = std::thread::scope(|scope| {
        let asking = [(); 8].map(|()| scope.spawn(|| ask("dim", "night 1", json!({})).ok()["id"].clone()));
        asking.map(|asked| asked.join().unwrap())
    });
    assert!(ids.iter().all(|id| *id == ids[0]), "{ids:?}");
    ask("dim", "night 1", json!({"mode": "full"})).problem(409, "conflict");
    assert_ne!(ask("dim", "night 2", json!({})).ok()["id"], ids[0]);
    assert_eq!(ask("other", "night 1", json!({})).ok()["job"], "other");
    rig.warehouse.expect("select count(*) from siltline.runs", &["3"]);
}

#[test]
fn long_polls_hold_no_database_connection() {
    let rig = small_rig();
    let gate = Gate::closed(&rig.source);
    rig.job("dim", HALTS);
    let reply = rig.post("/v1/jobs/dim/runs?wait=0.05", &json!({}));
    assert_eq!(reply.status, 202);
    let id = reply.json()["id"].as_i64().unwrap();
    assert_eq!(reply.header("location"), format!("/v1/runs/{id}"));

    // Far more than the daemon has connections. Each request first queues a run, which shows that it has arrived.
    let waiting = 40;
    std::thread::scope(|scope| {
        let polls: Vec<_> = (0..waiting).map(|_| scope.spawn(|| rig.run("dim"))).collect();
        rig.warehouse.await_rows("select count(*) - 1 from siltline.runs", &[&waiting.to_string()]);
        wait_until("the first run to start", || peek(&rig, id)["status"] == "running");
        let backends = rig.warehouse.value("select count(*) from pg_stat_activity where datname = current_database()");
        assert!(backends.parse::<usize>().unwrap() < waiting, "{backends}");
        gate.open();
        polls.into_iter().for_each(|poll| drop(poll.join().unwrap().quiet()));
    });
}

#[test]
fn runs_are_listed_by_job_and_status_a_page_at_a_time() {
    let rig = rig_without_workers();
    rig.job("a", SCD1);
    rig.job("b", SCD1);
    let ids = ["a", "b", "a", "a", "a", "a"].map(|job| rig.queue(job, ""));
    super::act(&rig, &format!("/v1/runs/{}/cancel", ids[3])).ok();

    let path = "/v1/runs?job=a&status=queued&limit=2";
    let first = rig.get(path).ok();
    rig.queue("a", "");
    let second = rig.get(&format!("{path}&cursor={}", first["next_cursor"].as_str().unwrap())).ok();
    let listed = [&first, &second].map(|page| [0, 1].map(|n| page["items"][n]["id"].as_i64().unwrap()));
    assert_eq!(listed, [[ids[5], ids[4]], [ids[2], ids[0]]]);
    assert!(second["next_cursor"].is_null());
}

#[test]
fn old_runs_are_forgotten_but_for_each_jobs_last_success() {
    let rig = small_rig();
    rig.job("dim", "extract: {method: watermark, column: id}, target: {strategy: scd1, key: [id]}");
    let [_, last_success] = [(); 2].map(|()| rig.run("dim").succeeded().id());
    rig.run_with("dim", "dry_run: true").succeeded();
    rig.warehouse.exec("update siltline.runs set finished_at = finished_at - interval '91 days'");
    let recent = rig.run_with("dim", "dry_run: true").id();
    rig.restart();
    let kept = [last_success, recent].map(|id| id.to_string());
    rig.warehouse.await_rows("select id from siltline.runs order by id", &[&kept[0], &kept[1]]);
    assert!(rig.get("/v1/jobs/dim").ok()["checkpoint"].is_object());
}

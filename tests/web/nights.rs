//! Batches, and finding out what held one up.

use super::{SCD2, form, page, rig};
use crate::support::{Browser, Gate, Rig, assert_contains};

#[test]
fn a_batch_is_started_from_ticked_jobs_watched_cancelled_and_retried() {
    let rig = rig();
    let gate = Gate::closed(&rig.source);
    rig.job("dim", &format!("source: {{where: public.gate()}}, {SCD2}"));
    rig.job("facts", &format!("after: [dim], {SCD2}"));
    rig.job("apart", SCD2);
    let browser = Browser::on(&rig);
    browser.open("/").click("[value=facts]").press("Run the ticked jobs…").sees("#picks", "1 job facts");
    browser.fill("select", "+fakts").press("Start").sees("[role=alert]", "Did you mean facts?");
    browser.fill("select", "+facts").press("Show the jobs").sees("#picks", "dim, facts").press("Start");
    browser.sees("#members header", "1 running").sees("#members header", "1 waiting");
    browser.press("Cancel").sees("h1", "cancelled").press("Retry the rest").sees("h1", "Batch 2");
    gate.open();
    browser.sees("h1", "succeeded").sees("#members header", "2 succeeded");
    browser.press("On the timeline").sees("#chain", "facts").press("Batches").sees("tbody tr", "cancelled");
    browser.assert_no_complaints();
    let [first, second] = [(); 2].map(|()| form(&rig, "/batches/new", "select=apart&do=start&once=a"));
    assert_eq!([first.header("location"), second.header("location")], ["/batches/3"; 2]);
    assert_eq!(form(&rig, "/batches/new", "select=dim&do=start&once=a").header("location"), "/batches/4");
}

/// The rows of the timeline's chain: job, time waited and time worked.
fn chain(rig: &Rig, query: &str) -> Vec<String> {
    let text = page(rig, &format!("/timeline?{query}")).text;
    let rows = text
        .split_once("id=\"chain\"")
        .expect("a chain")
        .1
        .split("</section>")
        .next()
        .unwrap()
        .split("<td class=\"name\">")
        .skip(1);
    let cells = |row: &str| {
        let pieces: Vec<_> = row.split("</td>").map(|cell| cell.rsplit('>').next().unwrap()).collect();
        [pieces[0], pieces[2], pieces[3]].join(", ")
    };
    rows.map(cells).collect()
}

#[test]
fn across_midnight_the_chain_leads_to_the_slow_job_and_not_to_a_poller_that_freed_the_worker() {
    let rig = Rig::with(|launch| launch.args(&["--workers", "2"]));
    rig.source.exec("create table t (id int primary key)");
    let [slow, polled] = ["slow", "polled"].map(|table| {
        let writer = rig.source.session();
        rig.source.exec(&format!("create table {table} (like t)"));
        writer.exec(&format!("begin; lock table {table}"));
        writer
    });
    for job in ["slow", "poller", "urgent"] {
        let (table, priority) = if job == "slow" { (job, 0) } else { ("polled", 9) };
        rig.job(job, &format!("source: {{table: {table}}}, priority: {priority}, {SCD2}"));
    }
    rig.job("facts", &format!("after: [slow], {SCD2}"));
    rig.job("mart", &format!("after: [facts], {SCD2}"));
    let await_running = |jobs: &[&str]| {
        rig.warehouse.await_rows("select job from siltline.runs where status = 'running' order by job", jobs);
    };
    rig.post("/v1/batches", &serde_json::json!({"select": ["slow+"]})).ok();
    await_running(&["slow"]);
    rig.queue("poller", "");
    rig.queue("urgent", "");
    await_running(&["poller", "slow"]);
    slow.exec("commit");
    await_running(&["poller", "urgent"]);
    polled.exec("commit");
    assert_eq!(rig.get("/v1/batches/1?wait=60").ok()["status"], "succeeded");
    await_running(&[]);

    // The events keep their order. The slow job gains two hours, and the wait for a worker ten minutes.
    rig.warehouse.exec(
        "create function night(timestamptz) returns timestamptz stable return (
             select timestamptz '2024-03-01 23:00Z' + interval '2 h' * ($1 >= slow.finished_at)::int
                    + interval '10 min' * ($1 >= (select min(finished_at) from siltline.runs where job in ('poller', 'urgent')))::int
                    + interval '1 ms' * (select count(*) from siltline.runs, unnest(array[queued_at, started_at, finished_at]) as at where at < $1)
               from siltline.runs as slow where job = 'slow');
         update siltline.runs set (queued_at, started_at, finished_at) = (night(queued_at), night(started_at), night(finished_at))",
    );
    for period in ["hours=12&until=2024-03-02T06:00", "hours=1&until=2024-03-02T01:30"] {
        let links = chain(&rig, period);
        assert_eq!(Vec::from_iter(links.iter().map(|link| link.split(',').next().unwrap())), ["slow", "facts", "mart"]);
        assert!(links[0].ends_with("2 h 0 min") && links[1].starts_with("facts, 10 min"), "{links:?}");
    }
}

#[test]
fn the_wait_for_a_retry_is_no_work() {
    let rig = rig();
    let gate = Gate::closed(&rig.source);
    rig.job("dim", &format!("source: {{where: public.gate()}}, {SCD2}"));
    let id = rig.queue("dim", "");
    rig.source.exec(&format!("select pg_terminate_backend({})", gate.await_backend()));
    gate.open();
    assert_eq!(rig.finished(id).succeeded()["attempt"], 2);
    let is_the_wait =
        "select cardinality(pauses), started_at < pauses[1], pauses[2] - pauses[1] > '0.9 s', pauses[2] < finished_at
                         from siltline.runs";
    rig.warehouse.expect(is_the_wait, &["2|t|t|t"]);
    rig.warehouse.exec(
        "update siltline.runs set queued_at = now() - interval '3 h', started_at = now() - interval '3 h', finished_at = now(),
                                  pauses = array[now() - interval '170 min', now() - interval '5 min']",
    );
    assert_eq!(chain(&rig, ""), ["dim, 2 h 45 min, 15 min 0 s"]);
    assert_contains(&page(&rig, "/runs/1").text, "<dt>Worked</dt><dd>15 min 0 s");
}

#[test]
fn the_graph_has_every_kind_of_need_and_a_revert_names_and_marks_what_is_downstream() {
    let rig = rig();
    let copy = "target: {strategy: scd1, key: [id]}";
    rig.job("dim", copy);
    rig.job("facts", &format!("transform: [{{lookup: {{job: dim, match: {{id: id}}, as: place}}}}], {copy}"));
    rig.job(
        "joined",
        &format!("transform: [{{join: {{table: facts, match: {{id: id}}, take: {{place: place}}}}}}], {copy}"),
    );
    rig.job("mart", &format!("source: {{connection: warehouse, table: joined, columns: [id]}}, {copy}"));
    rig.job("report", &format!("after: [mart], {copy}"));
    rig.post("/v1/batches?wait=60", &serde_json::json!({"select": ["*"]})).ok();
    rig.source.exec("update t set city = 'Kobe'");
    let load = rig.run("dim").succeeded().id();

    let browser = Browser::on(&rig);
    let needs = ["facts looks up dim", "joined joins facts", "mart reads joined", "report runs after mart"];
    assert_eq!(browser.open("/jobs/dim").texts(".graph path title"), needs);
    assert_eq!(browser.open("/graph?q=report").texts(".graph .stale title"), ["facts"]);
    browser.open("/").sees("#job-facts", "stale");
    browser.open(&format!("/runs/{load}/revert")).sees("#downstream", "facts, joined, mart, report");
    browser.press("Revert").sees("h1", "succeeded").press("Run those…").sees("#picks", "4 jobs");
}

#[test]
fn a_continuous_job_shows_its_lag_and_the_log_that_is_retained() {
    let rig = super::logging_rig();
    rig.job("dim", &format!("extract: {{method: replication}}, schedule: {{continuous: true}}, {SCD2}"));
    let browser = Browser::on(&rig);
    browser.open("/").sees("#job-dim", "lag: none").sees("#job-dim", "on each change");
    browser.press("dim").sees(".facts div", "Log that the source retains").sees(".facts div", "Lag");
}

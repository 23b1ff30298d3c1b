//! Whether the dashboard's pages keep their speed as jobs and runs pile up.

use serde_json::{Value, json};

use crate::support::{Browser, Rig, wait_until};
use crate::{Bench, report};

const PAGES: [&str; 18] = [
    "/",
    "/?only=failing",
    "/graph",
    "/timeline",
    "/jobs/job_0",
    "/jobs/job_0/definition",
    "/jobs/job_0/sql",
    "/jobs/job_0/history?key=1",
    "/jobs/job_0/edit",
    "/jobs/job_0/erase",
    "/runs",
    "/runs?status=failed",
    "/runs/1",
    "/runs/1/changes",
    "/batches",
    "/batches/1",
    "/batches/new?select=job_0%2B",
    "/new?connection=src&table=t",
];
const REQUESTS: usize = 20;

/// Stars of ten jobs, with a month of runs, of which one in 23 failed.
fn project(bench: &Bench, jobs: usize, runs: usize) -> Rig {
    let rig = Rig::on(bench.cluster.database(), bench.cluster.database(), |launch| launch);
    rig.source.exec(
        "create table t (id int primary key, v text); insert into t select n, n from generate_series(1, 100) as n",
    );
    let job = |number: usize| {
        let (after, schedule) = match number % 10 {
            0 => (None, json!({"cron": "0 2 1 1 *"})),
            place => (Some(format!("job_{}", number - place + (place - 1) / 3)), Value::Null),
        };
        let target = json!({"table": format!("dw.t{number}"), "strategy": "scd2", "key": ["id"]});
        let source = json!({"connection": "src", "table": "t"});
        let job = json!({"source": source, "target": target, "after": Vec::from_iter(after), "schedule": schedule});
        (format!("job_{number}"), job)
    };
    rig.post("/v1/apply", &json!({"jobs": (0..jobs).map(job).collect::<Value>(), "no_check": true})).ok();
    rig.post("/v1/batches", &json!({"select": ["*"]})).ok();
    wait_until("the batch", || rig.get("/v1/batches/1?wait=30").ok()["status"] == "succeeded");
    rig.warehouse.exec(&format!(
        r#"alter table siltline.runs disable trigger user;
           insert into siltline.runs (job, origin, request, status, error, attempt, queued_at, started_at, finished_at)
           select 'job_' || n % {jobs}, 'schedule', '{{"mode": "load"}}', case n % 23 when 0 then 'failed' else 'succeeded' end,
                  case n % 23 when 0 then json '{{"code": "timeout", "message": "it took too long", "passing": false}}' end,
                  1, at, at + '1 s', at + '3 s' + n % 97 * interval '1 s'
             from generate_series({runs}, 1, -1) as n, lateral (select now() - '2 min'::interval - n * interval '30 days' / {runs}) as run (at);
           alter table siltline.runs enable trigger user"#
    ));
    rig.warehouse.exec("vacuum analyze");
    rig
}

pub fn tenfold(bench: &Bench) {
    let rigs = [project(bench, 50, 10_000), project(bench, 500, 100_000)];
    let browsers = rigs.each_ref().map(|rig| Browser::on(rig));
    for page in PAGES {
        let fetch = |rig: &Rig| (0..REQUESTS).for_each(|_| assert_eq!(rig.get(page).status, 200, "{page}"));
        let served = |rig| report::seconds(|| fetch(rig)) / REQUESTS as f64;
        let [small, large] = bench.medians(|_| rigs.each_ref().map(served));
        report::times(&format!("served: {page}"), large, "a tenth", small);
        let loaded = |browser: &Browser| {
            let time = browser.open(page).evaluate("performance.getEntriesByType('navigation')[0].domComplete / 1000");
            // It would go on refreshing itself.
            browser.open("/healthz");
            time.as_f64().unwrap()
        };
        let [small, large] = bench.medians(|_| browsers.each_ref().map(loaded));
        report::times(&format!("in a browser: {page}"), large, "a tenth", small);
    }
}

//! How fast run status is answered while the daemon is busy and its history is long.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use itertools::Itertools;

use crate::support::RUNTIME;
use crate::workload::Workload;
use crate::{Bench, report};

const POLLERS: u32 = 100;
/// Each poller asks this often, whatever the answers take.
const INTERVAL: Duration = Duration::from_millis(100);
const JOBS: u32 = 1000;

pub fn status_under_load(bench: &Bench) {
    let accounts = Workload::accounts(bench, bench.rows);
    accounts.define("model", "", "");
    accounts.warehouse.exec(&format!(
        r#"insert into siltline.jobs (name, definition, revision, connection, priority, retries, notify_events)
           select 'job_' || n, definition, 1, 'src', 0, 0, '{{}}' from siltline.jobs, generate_series(1, {JOBS}) as n;
           alter table siltline.runs disable trigger announce;
           insert into siltline.runs (job, origin, request, status, attempt, queued_at, started_at, finished_at)
           select 'job_' || n % {JOBS} + 1, 'schedule', '{{"mode": "load"}}', 'succeeded', 1, at, at, at + '3 s'
             from generate_series({0}, 1, -1) as n, lateral (select now() - n * interval '30 days' / {0}) as run (at);
           alter table siltline.runs enable trigger announce"#,
        bench.rows
    ));
    accounts.warehouse.exec("vacuum analyze siltline.runs, siltline.jobs");

    let [median, p99] = bench.medians(|_| {
        accounts.define("busy", "", "");
        accounts.warehouse.exec("checkpoint");
        let (id, ended) = (accounts.queue("busy", ""), AtomicBool::new(false));
        let url = format!("{}/v1/runs/{id}", accounts.url());
        let times = std::thread::scope(|scope| {
            let polling = scope.spawn(|| RUNTIME.block_on(join_all((0..POLLERS).map(|it| poll(&url, it, &ended)))));
            let run = accounts.finished(id);
            ended.store(true, Ordering::Relaxed);
            run.succeeded();
            polling.join().unwrap().into_iter().flatten().sorted().collect_vec()
        });
        accounts.discard("busy");
        [50, 99].map(|percentile| times[times.len() * percentile / 100].as_secs_f64())
    });
    let milliseconds = |seconds: f64| format!("{:.1} ms", seconds * 1000.0);
    let case = format!("{POLLERS} pollers at 10/s each, during a load");
    report::figure(&format!("{case}: median"), &milliseconds(median));
    report::figure(&format!("{case}: p99"), &milliseconds(p99));
    for page in ["/", "/timeline", "/jobs/job_7"] {
        let time = bench.median(|_| report::seconds(|| assert_eq!(accounts.get(page).status, 200)));
        report::figure(&format!("dashboard with {JOBS} jobs: {page}"), &milliseconds(time));
    }
}

/// Times count from when each request was due, so that a stall is charged to all that it held up.
async fn poll(url: &str, poller: u32, ended: &AtomicBool) -> Vec<Duration> {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let (mut due, mut times) = (Instant::now() + INTERVAL + INTERVAL * poller / POLLERS, Vec::new());
    while times.is_empty() || !ended.load(Ordering::Relaxed) {
        tokio::time::sleep_until(due.into()).await;
        client.get(url).send().await.unwrap().error_for_status().unwrap().bytes().await.unwrap();
        times.push(due.elapsed());
        due += INTERVAL;
    }
    times
}

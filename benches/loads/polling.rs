//! How fast run status is answered while the daemon is busy and its history is long.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use itertools::Itertools;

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
        let address = accounts.url().replace("http://", "");
        let times = std::thread::scope(|scope| {
            let (address, ended) = (&address, &ended);
            let pollers = (0..POLLERS).map(|it| scope.spawn(move || poll(address, id, it, ended))).collect_vec();
            let run = accounts.finished(id);
            ended.store(true, Ordering::Relaxed);
            run.succeeded();
            pollers.into_iter().flat_map(|poller| poller.join().unwrap()).sorted().collect_vec()
        });
        accounts.discard("busy");
        [50, 99].map(|percentile| times[times.len() * percentile / 100].as_secs_f64())
    });
    let milliseconds = |seconds: f64| format!("{:.1} ms", seconds * 1000.0);
    let case = format!("{POLLERS} pollers at 10/s each, during a load");
    report::figure(&format!("{case}: median"), &milliseconds(median));
    report::figure(&format!("{case}: p99"), &milliseconds(p99));
}

/// Times count from when each request was due, so that a stall is charged to all that it held up.
fn poll(address: &str, run: i64, poller: u32, ended: &AtomicBool) -> Vec<Duration> {
    let request = format!("GET /v1/runs/{run} HTTP/1.1\r\nHost: {address}\r\n\r\n");
    let mut link = BufReader::new(TcpStream::connect(address).unwrap());
    let (mut due, mut times) = (Instant::now() + INTERVAL + INTERVAL * poller / POLLERS, Vec::new());
    while times.is_empty() || !ended.load(Ordering::Relaxed) {
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
        link.get_mut().write_all(request.as_bytes()).unwrap();
        read_reply(&mut link);
        times.push(due.elapsed());
        due += INTERVAL;
    }
    times
}

/// By hand, because this harness is not optimised: an HTTP library would take more processor time than the daemon.
fn read_reply(link: &mut BufReader<TcpStream>) {
    let mut head = link.lines().map(Result::unwrap).take_while(|line| !line.is_empty());
    assert_eq!(head.next().unwrap(), "HTTP/1.1 200 OK");
    let length: usize = head.filter_map(|line| line.strip_prefix("content-length: ")?.parse::<usize>().ok()).sum();
    link.read_exact(&mut vec![0; length]).unwrap();
}

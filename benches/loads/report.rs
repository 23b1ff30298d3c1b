//! Timing, and the Markdown table of results.

use std::time::Instant;

use crate::Bench;
use crate::support::{Daemon, Db};

pub fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

impl Bench {
    /// Calls `measure` for each round, counted from 1.
    pub fn median(&self, mut measure: impl FnMut(i64) -> f64) -> f64 {
        self.medians(|round| [measure(round)])[0]
    }

    /// Figures that are to be compared take turns, so that the machine's moods fall on all of them.
    pub fn medians<const N: usize>(&self, measure: impl FnMut(i64) -> [f64; N]) -> [f64; N] {
        let mut rounds: Vec<_> = (1..=self.repeats).map(measure).collect();
        std::array::from_fn(|figure| {
            rounds.sort_by(|a, b| a[figure].total_cmp(&b[figure]));
            rounds[rounds.len() / 2][figure]
        })
    }
}

pub fn header(bench: &Bench) {
    let version = Db::connect(&bench.cluster.url("postgres")).value("show server_version");
    let cores = std::thread::available_parallelism().unwrap();
    println!("{} rows, medians of {}, PostgreSQL {version}, {cores} cores.", bench.rows, bench.repeats);
    println!("The floor is binary COPY of the same rows, piped through psql into a table with no index.\n");
    line(["case", "siltline", "against", "which is", "ratio"]);
    line(["---"; 5]);
}

pub fn times(case: &str, ours: f64, against: &str, theirs: f64) {
    line([case, &format!("{ours:.3} s"), against, &format!("{theirs:.3} s"), &format!("{:.4}", ours / theirs)]);
}

pub fn rates(case: &str, ours: f64, against: &str, theirs: f64) {
    line([case, &format!("{ours:.0}/s"), against, &format!("{theirs:.0}/s"), &format!("{:.3}", ours / theirs)]);
}

pub fn figure(case: &str, value: &str) {
    line([case, value, "", "", ""]);
}

/// Only Linux keeps the figure.
pub fn peak_memory(case: &str, daemon: &Daemon) {
    let status = std::fs::read_to_string(format!("/proc/{}/status", daemon.pid())).unwrap_or_default();
    let kilobytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
    let shown = kilobytes.map_or("unknown".into(), |text| format!("{:.0} MB", text.parse::<f64>().unwrap() / 1024.0));
    figure(&format!("{case}: daemon's peak memory"), &shown);
}

fn line([case, ours, against, theirs, ratio]: [&str; 5]) {
    println!("| {case:<54} | {ours:>9} | {against:<22} | {theirs:>9} | {ratio:>6} |");
}

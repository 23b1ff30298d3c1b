//! One scd2 dimension: its first load, and small changes found by each method.

use std::io::Write;
use std::process::Command;

use itertools::Itertools;

use crate::profile::Profile;
use crate::report::seconds;
use crate::support::postgres_bin;
use crate::workload::{Workload, day_of, digest};
use crate::{Bench, by_hand, report};

pub const FULL: &str = "method: full";
pub const WATERMARK: &str = "method: watermark, column: changed_at";
pub const TRIGGER: &str = "method: trigger";
/// The stride that changes 1% of the rows.
pub const ONE_PERCENT: i64 = 100;
pub const NO_CHANGE: &str = "inserted: 0, updated: 0, deleted: 0";

pub fn first_load(bench: &Bench) {
    let (accounts, mut profile) = (Workload::accounts(bench, bench.rows), Profile::default());
    let [floor, ours, by_hand] = bench.medians(|round| {
        let (job, floor) = (format!("first_{round}"), accounts.floor());
        let ours = profile.add(&accounts, &job, accounts.time_first_load(&job, FULL, ""));
        accounts.discard(&job);
        [floor, ours, by_hand::first_load(&accounts)]
    });
    report::times("first load", ours, "floor", floor);
    report::times("first load", ours, "hand-written SQL", by_hand);
    profile.report("first load");
    report::peak_memory("first load", &accounts);
}

pub fn changes(bench: &Bench, method: &str, extract: &str) {
    let (accounts, mut profile) = (Workload::accounts(bench, bench.rows), Profile::default());
    accounts.time_first_load("d", extract, "");
    by_hand::first_load(&accounts);
    let [floor, changed, idle, by_hand] = bench.medians(|round| {
        let counts = accounts.change_accounts(round, ONE_PERCENT);
        let floor = accounts.floor();
        let changed = profile.add(&accounts, "d", accounts.time_load("d", &counts));
        let stamped = format!("(select * from t where changed_at >= {})", day_of(round));
        let idle = accounts.time_run("d", NO_CHANGE);
        [
            floor,
            changed,
            idle,
            by_hand::changes(&accounts, if extract == FULL { by_hand::EVERYTHING } else { &stamped }),
        ]
    });
    by_hand::assert_same_history(&accounts, "d");
    let case = format!("{method}: 1% changed");
    report::times(&case, changed, "floor", floor);
    report::times(&case, changed, if extract == FULL { "hand-written SQL" } else { "hand-written watermark" }, by_hand);
    profile.report(&case);
    report::times(&format!("{method}: nothing changed"), idle, "floor", floor);
    report::peak_memory(method, &accounts);
}

/// The load before has touched the same pages, so PostgreSQL need not log them whole.
pub fn steady_state(bench: &Bench) {
    for (method, extract) in [("full compare", FULL), ("watermark", WATERMARK), ("trigger", TRIGGER)] {
        let accounts = Workload::accounts(bench, bench.rows);
        accounts.time_first_load("d", extract, "");
        let [floor, changed, idle] = bench.medians(|round| {
            let floor = accounts.floor();
            accounts.time_run("d", &accounts.change_accounts(2 * round, ONE_PERCENT));
            let time = |counts: &str| seconds(|| drop(accounts.run("d").succeeded().counts(counts)));
            [floor, time(&accounts.change_accounts(2 * round + 1, ONE_PERCENT)), time(NO_CHANGE)]
        });
        accounts.assert_loaded("d");
        report::times(&format!("{method}, steady: 1% changed"), changed, "floor", floor);
        report::times(&format!("{method}, steady: nothing changed"), idle, "floor", floor);
    }
}

pub fn undo_cost(bench: &Bench) {
    for (method, extract) in [("full compare", FULL), ("watermark", WATERMARK)] {
        let accounts = Workload::accounts(bench, bench.rows);
        accounts.time_first_load("with_undo", extract, "undo: true");
        accounts.time_first_load("no_undo", extract, "undo: false");
        let [with, without] = bench.medians(|round| {
            let counts = accounts.change_accounts(round, ONE_PERCENT);
            // Whichever goes first pays for the source's fresh changes, so they take turns.
            let first = round as usize % 2;
            let mut times = [first, 1 - first].map(|at| accounts.time_load(["with_undo", "no_undo"][at], &counts));
            times.rotate_left(first);
            times
        });
        report::times(&format!("undo: 1% changed, {method}"), with, "undo: false", without);
    }
}

/// Straight after the load, while the target's statistics know nothing of it.
pub fn revert(bench: &Bench) {
    let accounts = Workload::accounts(bench, bench.rows);
    accounts.time_first_load("d", WATERMARK, "");
    let [load, revert] = bench.medians(|round| {
        let before = digest(&accounts.warehouse, "d.*", "d");
        let counts = accounts.change_accounts(round, ONE_PERCENT);
        let load = accounts.time_load("d", &counts);
        let revert = seconds(|| drop(accounts.revert(accounts.last_run("d")).succeeded()));
        assert_eq!(digest(&accounts.warehouse, "d.*", "d"), before, "the revert left another table");
        accounts.time_load("d", &counts);
        [load, revert]
    });
    report::times("revert of 1% changed", revert, "its load", load);
}

pub fn capture_cost(bench: &Bench) {
    let accounts = Workload::accounts(bench, bench.rows);
    accounts.source.exec("create table plain (like t including all); insert into plain table t");
    accounts.source.exec("vacuum analyze plain");
    accounts.time_first_load("d", TRIGGER, "");
    // Without the wait for the disk, the triggers' own work is all that shows.
    for synchronous_commit in ["on", "off"] {
        let [plain, captured] = bench.medians(|_| updates_per_second(&accounts, ["plain", "t"], synchronous_commit));
        let case = format!("captured updates, synchronous_commit {synchronous_commit}");
        report::rates(&case, captured, "no triggers", plain);
    }
    accounts.time_load("d", "inserted: 0");
}

/// For each table, from its mean latency in one mixed run, so that both meet the same disk and the same machine.
fn updates_per_second(accounts: &Workload, tables: [&str; 2], synchronous_commit: &str) -> [f64; 2] {
    const CLIENTS: f64 = 2.0;
    let scripts = tables.map(|table| {
        let mut script = tempfile::NamedTempFile::new().unwrap();
        let update = format!("update {table} set balance = balance + 1, changed_at = now() where id = :id");
        writeln!(script, "\\set id random(1, {})\n{update}", accounts.rows).unwrap();
        script
    });
    accounts.source.exec("checkpoint");
    let transactions = (accounts.rows / 25).clamp(400, 40_000);
    let output = Command::new(postgres_bin().join("pgbench"))
        .args([
            "--no-vacuum",
            "--protocol=prepared",
            &format!("--client={CLIENTS}"),
            &format!("--transactions={transactions}"),
        ])
        .args(scripts.iter().map(|script| format!("--file={}", script.path().display())))
        .arg(accounts.source.url())
        .env("PGOPTIONS", format!("-c synchronous_commit={synchronous_commit}"))
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let text = String::from_utf8(output.stdout).unwrap();
    let latency = |line: &str| line.strip_prefix(" - latency average = ")?.strip_suffix(" ms")?.parse::<f64>().ok();
    text.lines().filter_map(latency).map(|milliseconds| CLIENTS * 1000.0 / milliseconds).collect_array().unwrap()
}

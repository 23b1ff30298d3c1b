//! Whether the cost keeps its shape as tables grow long, wide or deep.

use itertools::Itertools;

use crate::Bench;
use crate::dimension::{FULL, ONE_PERCENT, TRIGGER, WATERMARK};
use crate::profile::Profile;
use crate::report::{self, seconds};
use crate::workload::Workload;

pub fn tenfold(bench: &Bench) {
    let mut sizes = [bench.rows, bench.rows * 10].map(|rows| (Workload::accounts(bench, rows), Profile::default()));
    let [small_floor, small_first, large_floor, large_first] = bench.medians(|round| {
        let times = sizes.iter_mut().flat_map(|(accounts, profile)| {
            let (job, floor) = (format!("first_{round}"), accounts.floor());
            let time = profile.add(accounts, &job, accounts.time_first_load(&job, FULL, ""));
            accounts.discard(&job);
            [floor, time]
        });
        times.collect_array().unwrap()
    });
    let [small, large] = sizes.map(|(accounts, profile)| {
        let rows = accounts.rows;
        profile.report(&format!("{rows} rows: first load"));
        for (job, extract) in [("by_stamp", WATERMARK), ("by_trigger", TRIGGER)] {
            accounts.time_first_load(job, extract, "");
        }
        let [by_stamp, by_trigger] = bench.medians(|round| {
            let counts = accounts.change_accounts(round, rows / 1000);
            ["by_stamp", "by_trigger"].map(|job| accounts.time_load(job, &counts))
        });
        report::peak_memory(&format!("{rows} rows"), &accounts);
        [by_stamp, by_trigger]
    });
    let (small, large) = ([[small_floor, small_first], small].concat(), [[large_floor, large_first], large].concat());
    let cases = ["the floor", "first load", "1,000 changes, watermark", "1,000 changes, trigger"];
    for (index, case) in cases.iter().enumerate() {
        report::times(&format!("{} rows: {case}", bench.rows * 10), large[index], "a tenth of the rows", small[index]);
    }
}

/// The first load and a full comparison, each against the floor. `change` gives the counts to expect.
fn load_and_compare(bench: &Bench, case: &str, workload: &Workload, change: impl Fn(i64) -> String) {
    let [floor, first] = bench.medians(|round| {
        let job = format!("first_{round}");
        let times = [workload.floor(), workload.time_first_load(&job, FULL, "")];
        workload.discard(&job);
        times
    });
    workload.time_first_load("d", FULL, "");
    let compare = bench.median(|round| workload.time_load("d", &change(round)));
    report::times(&format!("{case}: first load"), first, "floor", floor);
    report::times(&format!("{case}: 1% changed, full compare"), compare, "floor", floor);
    report::peak_memory(case, workload);
}

fn update_one_percent(workload: &Workload, assignment: &str) -> String {
    workload.source.exec(&format!("update t set {assignment} where id % 100 = 1"));
    format!("updated: {}", (workload.rows + 99) / 100)
}

pub fn many_columns(bench: &Bench) {
    let kinds = [("int", "n % 1000"), ("text", "'value ' || n"), ("numeric(9, 2)", "n % 10000 * 0.25")];
    let columns = (1..200).map(|number| format!("c{number} {}", kinds[number % 3].0)).join(", ");
    let values = (1..200).map(|number| kinds[number % 3].1).join(", ");
    let wide =
        Workload::new(bench, bench.rows / 20, &format!("id bigint primary key, {columns}"), &format!("n, {values}"));
    let case = format!("{} rows of 200 columns", wide.rows);
    load_and_compare(bench, &case, &wide, |_| update_one_percent(&wide, "c198 = c198 + 1"));
}

pub fn large_values(bench: &Bench) {
    let megabyte = "(select string_agg(md5(n || '.' || part), '') from generate_series(1, 32768) as part)";
    let large = Workload::new(bench, bench.rows / 2000, "id bigint primary key, body text", &format!("n, {megabyte}"));
    let case = format!("{} values of 1 MB", large.rows);
    load_and_compare(bench, &case, &large, |_| update_one_percent(&large, "body = body || '!'"));
}

pub fn default_work_mem(bench: &Bench) {
    let accounts = Workload::accounts(bench, bench.rows);
    for db in [&accounts.source, &accounts.warehouse] {
        db.exec(&format!("alter database {} set work_mem = '4MB'", db.name()));
    }
    accounts.restart();
    load_and_compare(bench, "work_mem 4MB", &accounts, |round| accounts.change_accounts(round, ONE_PERCENT));
}

pub fn many_versions(bench: &Bench) {
    let counters = Workload::new(bench, bench.rows / 1000, "id bigint primary key, reading int", "n, 0");
    let every_key = format!("updated: {}", counters.rows);
    counters.time_first_load("deep", TRIGGER, "");
    counters.source.exec("do 'begin for step in 1..999 loop update t set reading = step; commit; end loop; end'");
    counters.source.exec("vacuum analyze t");
    let captured = counters.time_load("deep", &every_key);
    counters.warehouse.expect("select distinct count(*) from deep group by id", &["1000"]);
    let case = format!("{} keys of 1,000 versions", counters.rows);
    report::figure(&format!("{case}: loaded in one run"), &format!("{captured:.3} s"));

    counters.time_first_load("shallow", TRIGGER, "");
    // The run after a large one also prunes the change table.
    counters.time_run("deep", "updated: 0");
    let [deep, shallow] = bench.medians(|_| {
        counters.source.exec("update t set reading = reading + 1");
        ["deep", "shallow"].map(|job| counters.time_load(job, &every_key))
    });
    report::times(&format!("{case}: each changed"), deep, "keys of one version", shallow);
}

pub fn unindexed_key(bench: &Bench) {
    let [few, many] = [bench.rows / 100, bench.rows / 10].map(|rows| {
        let counters = Workload::new(bench, rows, "id bigint not null, reading int", "n, 0");
        counters.time_first_load("d", TRIGGER, "");
        bench.median(|_| {
            (0..2).for_each(|_| counters.source.exec("update t set reading = reading + 1"));
            counters.time_load("d", &format!("updated: {rows}"))
        })
    });
    report::times(&format!("{} unindexed keys, each changed twice", bench.rows / 10), many, "a tenth of them", few);
}

pub fn small_jobs(bench: &Bench) {
    let accounts = Workload::accounts(bench, 100);
    let jobs = (0..(bench.rows / 2000).clamp(10, 500)).map(|number| format!("small_{number}")).collect_vec();
    jobs.iter().for_each(|job| accounts.define(job, FULL, ""));
    let drain = |counts: &str| {
        let time = seconds(|| {
            for id in jobs.iter().map(|job| accounts.queue(job, "")).collect_vec() {
                accounts.finished(id).succeeded().counts(counts);
            }
        });
        jobs.len() as f64 / time
    };
    let first = drain("inserted: 100");
    let later = bench.median(|round| drain(&accounts.change_accounts(round, 10)));
    report::figure(&format!("{} small jobs: first loads", jobs.len()), &format!("{first:.0}/s"));
    report::figure(&format!("{} small jobs: 10% changed", jobs.len()), &format!("{later:.0}/s"));
}

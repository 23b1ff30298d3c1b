//! Small loads from a source that is far away.

use crate::dimension::{NO_CHANGE, TRIGGER, WATERMARK};
use crate::support::Link;
use crate::workload::Workload;
use crate::{Bench, report};

const DELAY_MS: u64 = 20;

pub fn round_trips(bench: &Bench) {
    for (method, extract) in [("watermark", WATERMARK), ("trigger", TRIGGER)] {
        let accounts = Workload::accounts(bench, bench.rows / 10);
        let link = Link::to(&accounts.source);
        accounts.connection("src", &link.url);
        accounts.time_first_load("d", extract, "");
        link.delay(DELAY_MS);
        let run = |counts: &str| {
            link.round_trips();
            (accounts.time_run("d", counts), link.round_trips() as f64)
        };
        let figures = bench.medians(|round| {
            let (changed, idle) = (run(&accounts.change_accounts(round, accounts.rows)), run(NO_CHANGE));
            [changed.0, changed.1, idle.0, idle.1]
        });
        accounts.assert_loaded("d");
        for (case, [time, trips]) in ["one row changed", "nothing changed"].iter().zip(figures.as_chunks().0) {
            report::figure(
                &format!("{method}, {DELAY_MS} ms away: {case}"),
                &format!("{time:.3} s, {trips} round trips"),
            );
        }
    }
}

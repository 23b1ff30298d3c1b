//! What it costs to erase keys, and to keep them out.

use serde_json::json;

use crate::Bench;
use crate::dimension::{FULL, ONE_PERCENT, WATERMARK};
use crate::report::{self, seconds};
use crate::workload::Workload;

fn erase(accounts: &Workload, job: &str, ids: impl Iterator<Item = i64>, columns: Option<[&str; 1]>) -> f64 {
    let keys: Vec<_> = ids.map(|id| [id]).collect();
    accounts.warehouse.exec("checkpoint");
    let request = json!({"keys": keys, "columns": columns});
    seconds(|| assert!(accounts.erase(job, "erase", &request).succeeded().changed() >= keys.len() as i64))
}

/// One key in a thousand, scattered, from a table with undo.
pub fn against_a_load(bench: &Bench) {
    let accounts = Workload::accounts(bench, bench.rows);
    for job in ["d", "erased"] {
        accounts.time_first_load(job, WATERMARK, "");
    }
    let [load, rows, column] = bench.medians(|round| {
        let load = accounts.time_load("d", &accounts.change_accounts(round, ONE_PERCENT));
        accounts.run("erased").succeeded();
        // These have just changed, so the undo has them too.
        let ids = |offset: i64| (round + offset..bench.rows).step_by(1000);
        [load, erase(&accounts, "erased", ids(0), None), erase(&accounts, "erased", ids(500), Some(["contact"]))]
    });
    let keys = bench.rows / 1000;
    report::times(&format!("erasing the rows of {keys} keys"), rows, "1% by watermark", load);
    report::times(&format!("erasing a column of {keys} keys"), column, "1% by watermark", load);
}

/// A tenth of the keys are erased, and the source still has them all. As large a share of those changes.
pub fn cost_to_loads(bench: &Bench) {
    for (method, extract) in [("watermark", WATERMARK), ("full compare", FULL)] {
        let (accounts, jobs) = (Workload::accounts(bench, bench.rows), ["plain", "rows_erased", "column_erased"]);
        for job in jobs {
            accounts.time_first_load(job, extract, "");
        }
        let ids = || (1..=bench.rows).filter(|id| id / 100 % 10 == 3);
        erase(&accounts, "rows_erased", ids(), None);
        erase(&accounts, "column_erased", ids(), Some(["contact"]));
        accounts.warehouse.exec("vacuum analyze");
        let [plain, rows, column] = bench.medians(|round| {
            accounts.change_accounts(round, ONE_PERCENT);
            // Whichever goes first pays for the source's fresh changes, so they take turns.
            let first = round as usize % 3;
            let mut times = [0, 1, 2].map(|at| accounts.time_run(jobs[(first + at) % 3], "deleted: 0"));
            times.rotate_right(first);
            times
        });
        accounts.assert_loaded("plain");
        let is_erased = format!("id / 100 % 10 = 3 and id <= {}", bench.rows);
        accounts.warehouse.expect(&format!("select count(*) from rows_erased where {is_erased}"), &["0"]);
        accounts.warehouse.expect(&format!("select count(contact) from column_erased where {is_erased}"), &["0"]);
        let keys = ids().count();
        report::times(&format!("{method}, 1% changed: {keys} keys erased"), rows, "none erased", plain);
        report::times(&format!("{method}, 1% changed: a column of those erased"), column, "none erased", plain);
    }
}

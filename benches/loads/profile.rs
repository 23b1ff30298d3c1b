//! Where runs spend their time, by the statements that they record.

use indexmap::IndexMap;
use itertools::Itertools;

use crate::report;
use crate::workload::Workload;

/// These last as long as the `COPY` that they feed.
const CONCURRENT: [&str; 2] = ["read_source", "read_target"];
/// Smaller shares of the time are left to the rest.
const LEAST_SHOWN: f64 = 0.03;

#[derive(Default)]
pub struct Profile {
    statements: IndexMap<String, f64>,
    total: f64,
}

impl Profile {
    /// Adds the last run of `job`, which took `seconds` in all, and gives those back.
    pub fn add(&mut self, workload: &Workload, job: &str, seconds: f64) -> f64 {
        let run = workload.last_run(job);
        for statement in workload.get(&format!("/v1/runs/{run}/sql")).ok()["statements"].as_array().unwrap() {
            let (name, took) = (statement["name"].as_str().unwrap(), statement["duration_ms"].as_f64().unwrap());
            *self.statements.entry(name.to_owned()).or_default() += took / 1000.0;
        }
        self.total += seconds;
        seconds
    }

    pub fn report(&self, case: &str) {
        let own = self.statements.iter().filter(|(name, _)| !CONCURRENT.contains(&name.as_str()));
        let shares = own.map(|(name, took)| (name.as_str(), took / self.total));
        let mut shares = shares.filter(|(_, share)| *share >= LEAST_SHOWN).collect_vec();
        shares.push(("the rest", 1.0 - shares.iter().map(|(_, share)| share).sum::<f64>()));
        let shown = shares.iter().map(|(name, share)| format!("{name} {:.0}%", share * 100.0)).join(", ");
        report::figure(&format!("{case}: profile"), &shown);
    }
}

//! Checks on the last step's output.

use itertools::Itertools;

use super::chain::{Chain, Failure, Settled};
use crate::error::{Code, Error, Result};
use crate::plan::action::{Action, Effect};
use crate::plan::columns::filter;
use crate::spec::{Check, OnFail};
use crate::sql::{fragment, render};

fn fails(check: &Check) -> String {
    format!("{} IS NOT TRUE", fragment::expression(&check.sql))
}

impl Chain<'_> {
    /// A query that compiles if the check does.
    pub fn trial_of(&self, check: &Check) -> String {
        self.query_of(&format!("SELECT count(*) FROM {} AS input WHERE {}", self.rows, fails(check)))
    }

    /// Judges the rows, and writes them down.
    pub fn finish(&mut self) -> Result<Settled> {
        let job = self.job;
        let trials = job.checks.iter().enumerate().map(|(at, check)| (format!("checks[{at}]"), self.trial_of(check)));
        let trials = trials.collect_vec();
        self.trials.extend(trials);
        let (warnings, verdicts): (Vec<_>, Vec<_>) = job.checks.iter().partition(|check| check.on_fail == OnFail::Warn);
        for check in &verdicts {
            self.sets_aside |= check.on_fail == OnFail::Reject;
            if check.on_fail == OnFail::Fail {
                let error = Error::new(Code::CheckFailed, format!("a row fails the check `{}`", check.name))
                    .hint("Mend the rows, or set the check's `on_fail` to `reject` or `warn`.");
                let culprits =
                    job.target.key.iter().filter_map(|name| self.find(name).ok()).map(|key| key.origin).collect();
                self.failures.push(Failure { verdict: check.name.clone(), error, culprits });
            }
        }
        if !verdicts.is_empty() {
            (self.field, self.name) = ("checks".to_owned(), "checked".to_owned());
            let verdicts = verdicts.iter().map(|check| (fails(check), check.name.clone())).collect_vec();
            self.add_judged("SELECT", self.extended([]), &verdicts, &self.from())?;
        }
        let settled = self.settle("shaped");
        for check in warnings {
            let exempt = self.is_exempt();
            let doubted = if exempt == "false" {
                fails(check)
            } else {
                format!("CASE WHEN NOT ({exempt}) THEN {} END", fails(check))
            };
            let sql = render!("SELECT count(*)\n{from}\n {filter}", from = self.from(), filter = filter([doubted]));
            let warning = Effect::Warn(format!("failed the check `{}`, and were loaded all the same", check.name));
            self.actions
                .push(Action::new("warn", &format!("Count the rows that fail `{}`.", check.name), sql).with(warning));
        }
        Ok(settled)
    }
}

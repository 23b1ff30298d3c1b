//! Checks on the last step's output.

use itertools::Itertools;

use super::chain::{Chain, Failure, Settled};
use super::settle::settle;
use crate::error::{Code, Error, Result};
use crate::plan::action::{Action, Effect};
use crate::plan::columns::choice;
use crate::spec::{Check, OnFail};
use crate::sql::{Predicate, fragment, render};

fn fails(check: &Check) -> Predicate {
    format!("{} IS NOT TRUE", fragment::expression(&check.sql)).into()
}

/// A query that compiles if the check does.
pub fn trial_of(chain: &Chain, check: &Check) -> String {
    chain.query_of(&format!("SELECT count(*) FROM {} AS input WHERE {}", chain.rows, fails(check)))
}

/// Gives a verdict to each row that fails a check, unless that check only warns.
pub fn judge(chain: &mut Chain) -> Result<()> {
    let job = chain.job;
    let checks = job.checks.iter().filter(|check| check.on_fail != OnFail::Warn).collect_vec();
    for check in &checks {
        chain.may_reject |= check.on_fail == OnFail::Reject;
        if check.on_fail == OnFail::Fail {
            let error = Error::new(Code::CheckFailed, format!("a row fails the check `{}`", check.name))
                .hint("Mend the rows, or set the check's `on_fail` to `reject` or `warn`.");
            let key = job.target.key.iter().filter_map(|name| chain.find(name).ok());
            let culprits = key.map(|column| column.lineage).collect();
            chain.failures.push(Failure { verdict: check.name.clone(), error, culprits });
        }
    }
    if checks.is_empty() {
        return Ok(());
    }
    (chain.field, chain.name) = ("checks".to_owned(), "checked".to_owned());
    let verdicts = checks.iter().map(|check| (fails(check), check.name.clone())).collect_vec();
    chain.add_judged("SELECT", chain.extended([]), &verdicts, &chain.from())
}

/// Judges the rows, and writes them down.
pub fn finish(chain: &mut Chain) -> Result<Settled> {
    let checks = &chain.job.checks;
    let trials = checks.iter().enumerate().map(|(at, check)| (format!("checks[{at}]"), trial_of(chain, check)));
    chain.trials.extend(trials.collect_vec());
    judge(chain)?;
    let settled = settle(chain, "shaped");
    for check in checks.iter().filter(|check| check.on_fail == OnFail::Warn) {
        // Unlike AND, CASE keeps the check from the rows that are exempt.
        let fails = choice([(!chain.is_exempt(), fails(check).to_string())], "false");
        let sql = render!("SELECT count(*)\n{from}\n WHERE {fails}", from = chain.from(), fails);
        let fault = format!("failed the check `{}`, and were loaded all the same", check.name);
        let purpose = format!("Count the rows that fail `{}`.", check.name);
        chain.actions.push(Action::new("warn", &purpose, sql).with(Effect::Warn { noun: "row", fault }));
    }
    Ok(settled)
}

//! Judging the whole target as a load would leave it.

use super::action::{Action, Effect, SHOWN_KEYS};
use super::columns::named;
use super::design::Design;
use super::load::Load;
use super::run::Run;
use super::target::Table;
use super::workspace::temporary;
use crate::error::{Code, Error};
use crate::model::task::Mode;
use crate::spec::{Assertion, Severity};
use crate::sql::{fragment, render, wrapped};

const COPY: &str = "dw_rehearsed";

/// `values` of the rows that `assertion` finds in `target`, a SELECT.
fn over(assertion: &Assertion, target: &str, values: &str) -> String {
    render!(
        "WITH target AS NOT MATERIALIZED ({target})\nSELECT {values}\n  FROM {query} AS dw_found",
        target,
        values,
        query = fragment::expression(&assertion.sql)
    )
}

/// A query that compiles if the assertion does, whether or not the table exists.
pub fn trial_of(assertion: &Assertion, table: &Table) -> String {
    let nulls = table.shape.columns.iter().map(|column| named(format!("NULL::{}", column.ty), &column.sql()));
    over(assertion, &format!("SELECT {}", wrapped(nulls)), "count(*)")
}

fn is_dry_run(run: &Run) -> bool {
    !run.request.writes() && run.request.mode != Mode::Verify
}

/// For a dry run that has assertions to judge: `design` with a copy for its target.
pub fn rehearsal(design: &Design, run: &Run) -> Option<Design> {
    let can_copy = design.job.target.distribute_by.is_none() && !design.fit.is_rekeying();
    (is_dry_run(run) && !design.job.assertions.is_empty() && can_copy).then(|| {
        let mut design = design.clone();
        design.fit.table = design.fit.table.copied_to(COPY);
        design
    })
}

pub fn copy(table: &Table) -> [Action; 2] {
    temporary(
        "rehearsed",
        "Copy the target, to judge what the load would leave.",
        &format!("SELECT * FROM {}", table.whole),
    )
}

fn skip(count: usize, fault: String) -> Action {
    Action::new("skip_assertions", "Say so.", format!("SELECT {count}::bigint"))
        .with(Effect::Warn { noun: "assertion", fault })
}

pub fn judge(load: &Load) -> Vec<Action> {
    let assertions = &load.design.job.assertions;
    let table = if load.applies { &load.design.fit.table } else { load.table };
    if is_dry_run(load.run) && !load.applies {
        let fault = "cannot be judged by a dry run on Citus, or of a new key".to_owned();
        return Vec::from_iter((!assertions.is_empty()).then(|| skip(assertions.len(), fault)));
    }
    let (target, shown) = (format!("SELECT * FROM {}", table.whole), "left((dw_found.*)::text, 200)");
    let judge = |(at, assertion): (usize, &Assertion)| {
        let (name, purpose) = (&assertion.name, format!("Judge {}.", assertion.title()));
        let unfilled = table.self_filled().find(|column| fragment::mentions(&assertion.sql, &column.name));
        if let Some(column) = unfilled.filter(|_| is_dry_run(load.run)) {
            return skip(
                1,
                format!("cannot be judged by a dry run: `{name}` uses `{}`, which the table fills", column.name),
            );
        }
        let action = match assertion.on_fail {
            Severity::Fail => {
                let error = Error::new(Code::CheckFailed, format!("{} fails {}", table.name, assertion.title()))
                    .hint("Mend the source's rows or the assertion, or set its `on_fail` to `warn`.");
                Action::refuse(
                    "assert",
                    &purpose,
                    format!("{}\n LIMIT {SHOWN_KEYS}", over(assertion, &target, shown)),
                    error,
                )
            }
            Severity::Warn => {
                Action::new("assert", &purpose, over(assertion, &target, &format!("count(*), min({shown})")))
                    .with(Effect::Warn { noun: "row", fault: format!("failed {}", assertion.title()) })
            }
        };
        action.blaming(format!("assertions[{at}]"))
    };
    assertions.iter().enumerate().map(judge).collect()
}

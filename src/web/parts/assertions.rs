//! A job's assertions, and how a run judged each.

use maud::{Markup, html};

use super::link;
use crate::model::report::Statement;
use crate::model::run::Run;
use crate::spec::{Assertion, Severity};

/// `judged` is a run that went by these, with its statements.
pub fn card(assertions: &[Assertion], judged: Option<(&Run, &[Statement])>) -> Markup {
    let statements = judged.iter().flat_map(|(_, statements)| *statements);
    let mut trials = statements.filter(|it| ["assert", "skip_assertions"].contains(&it.name.as_str()));
    let mut verdict = |assertion: &Assertion| {
        let found = trials.next().filter(|trial| trial.name == "assert").and_then(|trial| trial.rows);
        let is_warned_of = judged.is_some_and(|(run, _)| run.warnings.iter().any(|it| it.contains(&assertion.title())));
        match (found, assertion.on_fail) {
            (None, _) => ("waiting", "not judged"),
            (Some(1..), Severity::Fail) => ("failed", "failed"),
            _ if is_warned_of => ("warn", "warned"),
            _ => ("succeeded", "held"),
        }
    };
    html! {
        @if !assertions.is_empty() {
            section.card #assertions {
                header {
                    h2 { "Assertions" }
                    @if let Some((run, _)) = judged { a href=(link::run(run.id)) { "As of run " (run.id) } }
                }
                ul.entries { @for assertion in assertions { li {
                    @let (class, word) = verdict(assertion);
                    div { strong { (assertion.name) } " " span class={ "badge " (class) } { (word) } }
                    code { (assertion.sql) }
                } } }
            }
        }
    }
}

//! The head of a job's pages: what it is, its buttons and its tabs.

use chrono::Utc;
use maud::{Markup, html};

use super::frame::{Frame, current};
use super::{link, once, run, text};
use crate::service::access::{Caller, Role};
use crate::service::standing::Pulse;
use crate::spec::{Job, MethodName};

const TABS: [(&str, &str); 4] =
    [("Activity", ""), ("Definition", "/definition"), ("SQL", "/sql"), ("History", "/history")];

/// `tab` is the end of the page's address. Only the first one changes by itself.
pub fn page(caller: &Caller, pulse: &Pulse, tab: &str, content: Markup) -> Markup {
    let (name, home) = (&pulse.job.name, link::job(&pulse.job.name));
    Frame { caller, title: name, section: "/", refresh: tab.is_empty().then_some(3) }.around(html! {
        header.title {
            div {
                h1 { (name) " " (run::badge(pulse.standing(Utc::now()))) }
                p.quiet { (route(&pulse.job.definition)) }
            }
            @if caller.is(Role::Operator) { (buttons(pulse, &home)) }
        }
        nav.tabs aria-label="This job" {
            @for (label, path) in TABS { a href={ (home) (path) } aria-current=[current(path == tab)] { (label) } }
        }
        (content)
    })
}

pub fn route(job: &Job) -> String {
    let table = job.source.table.as_ref().map(ToString::to_string).or(job.source.files.clone());
    let table = table.as_deref().unwrap_or("a query");
    format!("{}: {table} → {}", job.source.connection, job.target.table)
}

pub fn next_run(pulse: &Pulse) -> Markup {
    let after = &pulse.job.definition.after;
    match pulse.job.next_tick() {
        Some(tick) => text::relative(tick),
        None if pulse.job.paused => html! { span.quiet { "paused" } },
        None if after.len() > 1 => html! { span.quiet title=(after.join(", ")) { "after " (after.len()) " jobs" } },
        None => html! { span.quiet { @match after.first() { Some(job) => { "after " (job) }, None => "on request" } } },
    }
}

fn buttons(pulse: &Pulse, home: &str) -> Markup {
    let extract = &pulse.job.definition.extract;
    html! {
            .buttons {
                form.buttons method="post" action={ (home) "/runs" } {
                    (once::field())
    button.primary { "Run" }
                    button name="dry_run" value="true" title="Count what would change, and change nothing" { "Dry run" }
                    button name="mode" value="verify" title="Compare the target with its source" { "Verify" }
                    @if extract.method != MethodName::Full {
                        button name="mode" value="full" title="Read and compare everything" { "Full load" }
                    }
                }
                @if extract.method == MethodName::Window {
                    button type="button" popovertarget="backfill" { "Backfill…" }
                    form #backfill .card.padded popover method="post" action={ (home) "/runs" } {
                        .stack {
                            h2 { "Load a range again" }
                            p.quiet { "Times are in " (extract.zone()) ". The checkpoint stays where it is." }
                            label.field { "From" input name="from" required placeholder="2024-03-01"; }
                            label.field { "Up to, but without" input name="to" required placeholder="2024-03-08 12:00"; }
                            (once::field())
    button.primary { "Backfill" }
                        }
                    }
                }
                @let (label, path) = if pulse.job.paused { ("Resume", "/resume") } else { ("Pause", "/pause") };
                form method="post" action={ (home) (path) } { button { (label) } }
            }
        }
}

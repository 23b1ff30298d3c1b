//! The head of a job's pages: what it is, its buttons and its tabs.

use chrono::Utc;
use maud::{Markup, html};

use super::frame::{Frame, current};
use super::{form, link, run, text};
use crate::service::access::{Caller, Role};
use crate::service::standing::{Pulse, Standing};
use crate::spec::{Job, MethodName};

/// With the role that each takes.
const TABS: [(&str, &str, Role); 6] = [
    ("Activity", "", Role::Viewer),
    ("Definition", "/definition", Role::Viewer),
    ("SQL", "/sql", Role::Viewer),
    ("History", "/history", Role::Viewer),
    ("Edit", "/edit", Role::Admin),
    ("Erase", "/erase", Role::Admin),
];
const MOST_NAMED: usize = 50;

/// `tab` is the end of the page's address. Only the first one changes by itself.
pub fn page(caller: &Caller, pulse: &Pulse, tab: &str, content: Markup) -> Markup {
    let (name, home) = (&pulse.job.name, link::job(&pulse.job.name));
    Frame { caller, title: name, section: "/", refresh: tab.is_empty().then_some(3) }.around(html! {
        header.title {
            div {
                h1 { (name) " " (badges(pulse)) }
                p.quiet { (route(&pulse.job.definition)) }
            }
            @if caller.is(Role::Operator) { (buttons(pulse, &home)) }
        }
        nav.tabs aria-label="This job" {
            @for (label, path, _) in TABS.into_iter().filter(|(.., role)| caller.is(*role)) {
                a href={ (home) (path) } aria-current=[current(path == tab)] { (label) }
            }
        }
        (content)
    })
}

/// Neither a pause nor a failure hides the other.
pub fn badges(pulse: &Pulse) -> Markup {
    let standing = pulse.standing(Utc::now());
    html! {
        (run::badge(standing))
        @if pulse.job.paused && standing != Standing::Paused { " " (run::badge(Standing::Paused)) }
    }
}

pub fn names(jobs: &[impl AsRef<str>]) -> Markup {
    html! {
        @for (at, job) in jobs.iter().map(AsRef::as_ref).take(MOST_NAMED).enumerate() {
            @if at > 0 { ", " } a href=(link::job(job)) { (job) }
        }
        @if jobs.len() > MOST_NAMED { " and " (jobs.len() - MOST_NAMED) " more" }
    }
}

/// The jobs that need one, and what is to be said of them.
pub fn downstream(jobs: &[&str], remark: &str) -> Markup {
    html! { @if !jobs.is_empty() { p #downstream { (remark) ": " (names(jobs)) "." } } }
}

pub fn route(job: &Job) -> String {
    let table = job.source.table.as_ref().map(ToString::to_string).or(job.source.files.clone());
    let table = table.as_deref().unwrap_or("a query");
    format!("{}: {table} → {}", job.source.connection, job.target.table)
}

pub fn next_run(pulse: &Pulse) -> Markup {
    let after = &pulse.job.definition.after;
    match pulse.job.next_tick() {
        Some(tick) if !pulse.job.definition.is_continuous() => text::relative(tick),
        None if pulse.job.paused => html! { span.quiet { "paused" } },
        _ if pulse.job.definition.is_continuous() => html! { span.quiet { "on each change" } },
        _ if after.len() > 1 => html! { span.quiet title=(after.join(", ")) { "after " (after.len()) " jobs" } },
        _ => html! { span.quiet { @match after.first() { Some(job) => { "after " (job) }, None => "on request" } } },
    }
}

fn buttons(pulse: &Pulse, home: &str) -> Markup {
    let extract = &pulse.job.definition.extract;
    html! {
        .buttons {
            form.buttons method="post" action={ (home) "/runs" } {
                (form::once())
                button.primary { "Run" }
                button name="dry_run" value="true" title="Count what would change, and change nothing" { "Dry run" }
                button name="mode" value="verify" title="Compare the target with its source" { "Verify" }
                @if extract.method != MethodName::Full {
                    button name="mode" value="full" title="Read and compare everything" { "Full load" }
                }
            }
            @if extract.method == MethodName::Window { a.button href={ (home) "/backfill" } { "Backfill…" } }
            @let (label, path) = if pulse.job.paused { ("Resume", "/resume") } else { ("Pause", "/pause") };
            form method="post" action={ (home) (path) } { button { (label) } }
        }
    }
}

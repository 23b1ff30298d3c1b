//! What is failing, late, running and next, and every job with its recent runs.

use std::collections::{HashMap, HashSet};

use axum::extract::State;
use chrono::Utc;
use itertools::Itertools;
use maud::{Markup, html};
use serde::Deserialize;

use crate::api::extract::Query;
use crate::error::Result;
use crate::service::Service;
use crate::service::access::{Caller, Role};
use crate::service::standing::{Pulse, Span, Standing};
use crate::web::parts::frame::{self, Frame, current};
use crate::web::parts::{job, link, notice, pager, run, text};
use crate::web::session::Visitor;

const JOBS_A_PAGE: usize = 50;
const JOBS_A_PANEL: usize = 4;
const RUNS_A_STRIP: i64 = 20;

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Choice {
    q: String,
    only: Option<Standing>,
    skip: usize,
}

impl Choice {
    fn link(&self, only: Option<Standing>) -> String {
        link::with("/", [("q", self.q.clone()), ("only", only.iter().join(""))])
    }
}

pub async fn show(State(service): State<Service>, Visitor(caller): Visitor, choice: Query<Choice>) -> Result<Markup> {
    let (Query(choice), now) = (choice, Utc::now());
    let frame = Frame { caller: &caller, title: "Overview", section: "/", refresh: Some(2) };
    let all = service.pulses(&caller, None).await?;
    if all.is_empty() {
        return Ok(frame.around(welcome(&caller)));
    }
    let wanted = choice.q.trim().to_lowercase();
    let is_chosen = |pulse: &&Pulse| {
        format!("{} {}", pulse.job.name, job::route(&pulse.job.definition)).to_lowercase().contains(&wanted)
            && choice.only.is_none_or(|standing| pulse.is(standing, now))
    };
    let chosen = all.iter().filter(is_chosen).collect_vec();
    let skip = if choice.skip < chosen.len() { choice.skip } else { 0 };
    let shown = &chosen[skip..chosen.len().min(skip + JOBS_A_PAGE)];
    let names = shown.iter().map(|pulse| &*pulse.job.name).collect_vec();
    let spans = service.recent_spans(&caller, &names, RUNS_A_STRIP).await?;
    let (stale, lags) = (service.stale(&caller, shown).await?, service.lags(&caller, &names).await?);
    let (list, selects) = (choice.link(choice.only), caller.is(Role::Operator));
    let panels = panels(&service, &caller, &all).await?;

    Ok(frame.around(html! {
        h1.unseen { "Overview" }
        (panels)
        section.card #jobs {
            header {
                h2 { "Jobs " span.quiet { (text::number(chosen.len() as i64)) } }
                nav.pills aria-label="Which jobs" {
                    a href=(choice.link(None)) aria-current=[current(choice.only.is_none())] { "all" }
                    @for it in [Standing::Failing, Standing::Late, Standing::Running, Standing::Queued, Standing::Paused] {
                        a href=(choice.link(Some(it))) aria-current=[current(choice.only == Some(it))] { (it) }
                    }
                }
                form role="search" data-instant {
                    @if let Some(only) = choice.only { input type="hidden" name="only" value=(only); }
                    (frame::search("Search jobs and tables", &choice.q))
                }
            }
            @if shown.is_empty() {
                (notice::empty("No job matches", html! { a href="/" { "Show all jobs" } }))
            } @else {
                form action="/batches/new" {
                    (Listing { spans: &spans, stale: &stale, lags: &lags, selects }.table(shown))
                    @if selects { .selection { button { "Run the ticked jobs…" } } }
                }
            }
            @let (end, total) = (skip + shown.len(), html! { "of " (text::number(chosen.len() as i64)) });
            (pager::by_place(&list, skip..end, JOBS_A_PAGE, end < chosen.len(), total))
        }
    }))
}

fn welcome(caller: &Caller) -> Markup {
    html! {
        section.card { .empty {
            h1 { "No jobs yet" }
            p { "A job keeps one warehouse table in step with its source, and remembers what changed." }
            @if caller.is(Role::Admin) { p { a.button.primary href="/new" { "Make the first job" } } }
            p {
                "In a terminal, " code { "siltline init" } " suggests jobs and " code {
                    "siltline apply"
                }
                " saves them."
            }
        } }
    }
}

async fn panels(service: &Service, caller: &Caller, all: &[Pulse]) -> Result<Markup> {
    let now = Utc::now();
    let those = |standing| all.iter().filter(|pulse| pulse.is(standing, now)).collect_vec();
    let (failing, late, running) = (those(Standing::Failing), those(Standing::Late), those(Standing::Running));
    let mut faults = Vec::new();
    for id in failing.iter().filter_map(|pulse| pulse.failed_run).sorted().rev().take(JOBS_A_PANEL) {
        let run = service.run(caller, id).await?;
        faults.push(line(
            &link::run(id),
            &run.job,
            html! { @if let Some(error) = run.error { code { (error.code) } } },
        ));
    }
    let mut work = Vec::new();
    for id in running.iter().filter_map(|pulse| pulse.running_run).sorted().take(JOBS_A_PANEL) {
        let run = service.run(caller, id).await?;
        let doing = html! { (run.phase.unwrap_or_default()) ", " (text::duration(run.seconds(now).unwrap_or(0.0))) };
        work.push(line(&link::run(id), &run.job, doing));
    }
    let soonest = |times: Vec<(_, &Pulse)>| {
        let first = times.into_iter().k_smallest_by_key(JOBS_A_PANEL, |(time, _)| *time);
        first.map(|(time, it)| line(&link::job(&it.job.name), &it.job.name, text::relative(time))).collect_vec()
    };
    let overdue = soonest(late.iter().filter_map(|pulse| Some((pulse.late_since(now)?, *pulse))).collect());
    let ticks = all.iter().filter_map(|pulse| Some((pulse.job.next_tick()?, pulse))).collect_vec();
    Ok(html! {
        .panels {
            (panel("failing", "Failing", failing.len(), faults, "Nothing is failing."))
            (panel("late", "Late", late.len(), overdue, "No load is overdue."))
            (panel("running", "Running", running.len(), work, "No run is in progress."))
            (panel("next", "Scheduled", ticks.len(), soonest(ticks), "No job has a schedule."))
        }
    })
}

fn panel(id: &str, title: &str, count: usize, lines: Vec<Markup>, calm: &str) -> Markup {
    html! {
        section id=(id) class={ "card panel " @if count > 0 { (id) } } {
            h2 { (title) " " strong { (text::number(count as i64)) } }
            @if lines.is_empty() { p.quiet { (calm) } } @else { ul { @for line in lines { (line) } } }
        }
    }
}

fn line(address: &str, job: &str, remark: Markup) -> Markup {
    html! { li { a.plain href=(address) title=(job) { (job) } span.quiet { (remark) } } }
}

/// What is known of the listed jobs besides their pulse.
struct Listing<'a> {
    spans: &'a [Span],
    stale: &'a HashSet<String>,
    lags: &'a HashMap<String, f64>,
    selects: bool,
}

impl Listing<'_> {
    fn table(&self, jobs: &[&Pulse]) -> Markup {
        html! {
            .scroll { table {
                thead { tr {
                    @if self.selects { th.tick { span.unseen { "Run" } } }
                    th { "Job" } th { "State" } th.optional { "Kind" } th.optional { "Recent runs" }
                    th { "Loaded" } th.optional { "Next" }
                } }
                tbody { @for pulse in jobs { (self.row(pulse)) } }
            } }
        }
    }

    /// With an id, a tick cannot pass to another job when the list changes under it.
    fn row(&self, pulse: &Pulse) -> Markup {
        let (name, definition) = (&pulse.job.name, &pulse.job.definition);
        html! {
            tr id={ "job-" (name) } {
                @if self.selects { td.tick { input type="checkbox" name="select" value=(name) aria-label={ "Run " (name) }; } }
                td.name { a href=(link::job(name)) { (name) } small.optional { (job::route(definition)) } }
                td.states { (job::badges(pulse)) @if self.stale.contains(name) { " " (run::badge("stale")) } }
                td.optional { span.tag { (definition.target.strategy) } " " span.tag { (definition.extract.method) } }
                td.optional { (run::strip(self.spans.iter().filter(|span| span.job == *name))) }
                td {
                    (text::relative_or(pulse.job.last_success_at, "never"))
                    @if let Some(lag) = self.lags.get(name) { small { "lag: " (text::lag(*lag)) } }
                }
                td.optional { (job::next_run(pulse)) }
            }
        }
    }
}

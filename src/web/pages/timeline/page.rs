//! The page, with a lane for each job.

use std::collections::HashSet;

use axum::extract::State;
use chrono::{DateTime, TimeDelta, Utc};
use itertools::Itertools;
use maud::{Markup, html};
use serde::Deserialize;

use super::chain;
use crate::api::extract::Query;
use crate::error::{Code, Error, Result};
use crate::service::Service;
use crate::service::standing::Span;
use crate::spec::Moment;
use crate::sql::Zone;
use crate::web::parts::charts::{self, Axis};
use crate::web::parts::frame::{self, Frame};
use crate::web::parts::{link, notice, text};
use crate::web::session::Visitor;

const PERIODS: [(u16, &str); 5] = [(1, "1 hour"), (6, "6 hours"), (12, "12 hours"), (24, "24 hours"), (168, "1 week")];
const MAX_RUNS: i64 = 2000;
const MAX_LANES: usize = 60;
const MAX_LINKS: usize = 8;

#[derive(Deserialize)]
pub struct Choice {
    #[serde(default)]
    q: String,
    hours: Option<u16>,
    /// The chain ends in one of its runs.
    batch: Option<i64>,
    /// The period's end, in UTC. Empty for now.
    #[serde(default)]
    until: String,
}

pub async fn show(State(service): State<Service>, Visitor(caller): Visitor, choice: Query<Choice>) -> Result<Markup> {
    let (Query(Choice { q, hours, batch, until }), now) = (choice, Utc::now());
    let end = Some(until.replace('T', " ")).filter(|until| !until.is_empty()).map(Moment::try_from).transpose();
    let end = end.map_err(|cause| Error::new(Code::InvalidRequest, cause).at("until"))?;
    let end = end.map_or(now, |end| end.in_zone(Zone::UTC));
    let hours = hours.unwrap_or(24);
    let since = end - TimeDelta::hours(hours.into());
    let spans = service.longest_spans(&caller, &(since..end), q.trim(), MAX_RUNS).await?;
    let links = service.links(&caller).await?;
    let members: Option<HashSet<_>> = match batch {
        Some(id) => Some(service.batch(id).await?.runs.iter().filter_map(|run| run.run_id).collect()),
        None => None,
    };
    let needs = |job: &str, other: &str| links.needs(job).iter().any(|(needed, _)| needed == other);
    let chain = chain::longest(&spans, needs, |span| members.as_ref().is_none_or(|ids| ids.contains(&span.id)), now);
    Ok(Frame { caller: &caller, title: "Timeline", section: "/timeline", refresh: Some(10) }.around(html! {
        header.title {
            div { h1 { "Timeline" } p.quiet { "When runs waited and worked, in UTC." } }
            form.buttons role="search" data-instant {
                @if let Some(id) = batch { input type="hidden" name="batch" value=(id); }
                select name="hours" aria-label="Period" {
                    @for (value, label) in PERIODS { option value=(value) selected[value == hours] { (label) } }
                    @if PERIODS.iter().all(|(value, _)| *value != hours) { option value=(hours) selected { (hours) " hours" } }
                }
                input type="datetime-local" name="until" value=(until) aria-label="Up to, in UTC" title="Up to, in UTC";
                (frame::search("Search jobs", &q))
                noscript { button { "Show" } }
            }
        }
        @if spans.is_empty() {
            section.card { (notice::empty("No runs in this period", "Choose a longer one, or run a job.")) }
        } @else {
            (hold_up(&chain, batch, now))
            (lanes(&spans, &chain, since, now))
        }
    }))
}

fn lanes(spans: &[Span], chain: &[&Span], since: DateTime<Utc>, now: DateTime<Utc>) -> Markup {
    let end = |span: &Span| span.end(now);
    let first = spans.iter().map(|span| span.queued_at).min().unwrap_or(now);
    let axis = Axis::new(first.max(since), spans.iter().map(end).max().unwrap_or(now));
    let by_job = spans.iter().into_group_map_by(|span| &*span.job);
    // `spans` come longest first.
    let jobs = chain.iter().copied().chain(spans).map(|span| &*span.job).unique().take(MAX_LANES);
    let jobs = jobs.sorted_by_cached_key(|job| (by_job[job].iter().map(|span| span.queued_at).min(), *job));
    let bar = |span: &Span| {
        let in_chain = chain.iter().any(|link| link.id == span.id);
        html! {
            a.chain[in_chain] href=(link::run(span.id)) tabindex="-1" {
                title { "Run " (span.id) ": " (span.status) ", " (text::exact(span.queued_at)) }
                (axis.bar("waiting", span.queued_at, end(span)))
                @for (from, to) in span.work(now) { (axis.bar(&span.status.to_string(), from, to)) }
            }
        }
    };
    html! {
        section.card {
            .lanes.padded {
                span {} (axis.labels())
                @for job in jobs {
                    a.plain href=(link::job(job)) title=(job) { (job) }
                    svg aria-hidden="true" { @for span in by_job[job].iter().rev() { (bar(span)) } }
                }
            }
            footer {
                (charts::legend(&[("waiting", "waiting"), ("succeeded", "succeeded"), ("failed", "failed"),
                                  ("running", "running"), ("chain", "longest chain")]))
                @if by_job.len() > MAX_LANES || spans.len() as i64 == MAX_RUNS {
                    span.quiet { "Only the longest runs are shown. Search to see others." }
                }
            }
        }
    }
}

fn hold_up(chain: &[&Span], batch: Option<i64>, now: DateTime<Utc>) -> Markup {
    let (Some(first), Some(last)) = (chain.iter().map(|span| span.queued_at).min(), chain.last()) else {
        return html! {};
    };
    let shown = |time: TimeDelta| text::duration(time.as_seconds_f64());
    let slowest =
        chain.iter().k_largest_by_key(MAX_LINKS, |span| span.end(now) - span.started_at.unwrap_or(span.queued_at));
    html! {
        section.card #chain {
            header {
                h2 { @if let Some(id) = batch { "What held up batch " (id) } @else { "What held things up" } }
                span.quiet {
                    "The longest chain in which each run waited for the one before: "
                    (text::counted(chain.len() as i64, "run")) ", " (shown(last.end(now) - first)) "."
                    @if chain.len() > MAX_LINKS { " These are its slowest." }
                }
            }
            .scroll { table {
                thead {
                    tr {
                        th { "Run" } th { "Job" } th.optional { "Queued" } th.number { "Waited" } th.number { "Worked" }
                    }
                }
                tbody {
                    @for span in slowest.sorted_by_key(|span| span.end(now)) {
                        tr {
                            td { a href=(link::run(span.id)) { (span.id) } }
                            td.name { (span.job) }
                            td.optional { (text::exact(span.queued_at)) }
                            td.number { (shown(span.waited(now))) }
                            td.number { (shown(span.worked(now))) }
                        }
                    }
                }
            } }
        }
    }
}

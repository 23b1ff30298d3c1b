//! A job's activity: how far it has read, and how its runs have gone.

use axum::extract::State;
use chrono::Utc;
use itertools::Itertools;
use maud::{Markup, html};

use crate::api::extract::Path;
use crate::error::Result;
use crate::model::run::Run;
use crate::service::Service;
use crate::service::access::Caller;
use crate::service::jobs::JobView;
use crate::service::page::Paging;
use crate::service::standing::Pulse;
use crate::spec::{HistoryFidelity, MethodName, Schedule, Strategy};
use crate::web::parts::text::fact;
use crate::web::parts::{assertions, charts, graph, job, link, notice, run, text};
use crate::web::session::Visitor;

const RUNS_CHARTED: u32 = 60;
const RUNS_LISTED: usize = 10;
const MAX_NEIGHBOURS: usize = 30;
const CHANGES: [&str; 4] = ["inserted", "updated", "deleted", "rejected"];

pub async fn show(
    State(service): State<Service>,
    Visitor(caller): Visitor,
    Path(name): Path<String>,
) -> Result<Markup> {
    let pulse = service.pulse(&caller, &name).await?;
    let view = service.job(&caller, &name).await?;
    let runs = service.runs(&caller, Some(&name), None, &Paging::first(RUNS_CHARTED)).await?.items;
    let links = service.links(&caller).await?;
    let neighbours = links.around(&[&name]);
    let drawing = match neighbours.len() > 1 {
        true => Some(graph::draw(&service, &caller, &links, &neighbours, MAX_NEIGHBOURS).await?),
        false => None,
    };
    let retained = match view.definition.extract.method {
        MethodName::Replication => {
            service.connection(&caller, &view.definition.source.connection).await?.retained_bytes
        }
        _ => None,
    };
    let assertions = last_verdicts(&service, &caller, &view, &runs).await?;
    let failure = match pulse.failed_run {
        Some(id) => service.run(&caller, id).await?.error.map(|error| (id, error)),
        None => None,
    };
    let retrying =
        runs.iter().find(|run| run.retry_at.is_some()).and_then(|run| Some((run.id, run.failed_attempts.last()?)));
    let content = html! {
        @if let Some((id, error)) = failure {
            .notice.bad {
                a.label href=(link::run(id)) { "Run " (id) " failed" }
                p { (notice::prose(&error.message)) }
                @if let Some(hint) = &error.hint { p.hint { (notice::prose(hint)) } }
            }
        }
        @if let Some((id, fault)) = retrying {
            .notice.warn {
                a.label href=(link::run(id)) { "Run " (id) " will be tried again" }
                p { (notice::prose(&fault.error.message)) }
            }
        }
        dl.card.padded.facts { (facts(&pulse, &view, retained)) }
        (assertions)
        @if runs.is_empty() {
            section.card { (notice::empty("No runs yet", "A dry run shows what the first load would write.")) }
        } @else {
            (trends(&runs))
            section.card #runs {
                header { h2 { "Runs" } a href=(link::with("/runs", [("job", name.clone())])) { "All runs" } }
                (run::table(&runs[..runs.len().min(RUNS_LISTED)]))
            }
        }
        @if let Some(drawing) = drawing {
            section.card #neighbours {
                header { h2 { "Dependencies" } a href=(link::with("/graph", [("q", name.clone())])) { "In the graph" } }
                (drawing)
            }
        }
    };
    Ok(job::page(&caller, &pulse, "", content))
}

async fn last_verdicts(service: &Service, caller: &Caller, view: &JobView, runs: &[Run]) -> Result<Markup> {
    let all = &view.definition.assertions;
    let is_load = |run: &&Run| run.status.is_final() && run.mode.reads() && run.request().writes();
    let Some(run) = runs.iter().find(is_load).filter(|run| run.revision == Some(view.revision) && !all.is_empty())
    else {
        return Ok(assertions::card(all, None));
    };
    Ok(assertions::card(all, Some((run, &service.run_sql(caller, run.id).await?.statements))))
}

fn facts(pulse: &Pulse, view: &JobView, retained: Option<i64>) -> Markup {
    let (target, extract) = (&view.definition.target, &view.definition.extract);
    html! {
        (fact("Strategy", html! {
            (target.strategy) @if !target.key.is_empty() { " by " code { (target.key.join(", ")) } }
        }))
        (fact("Extract", html! {
            (extract.method) @if let Some(column) = &extract.column { " on " code { (column) } }
        }))
        @if target.strategy == Strategy::Scd2 {
            (fact("History keeps", match view.history_fidelity {
                HistoryFidelity::EveryChange => "every change",
                HistoryFidelity::EachRun => "the state at each run",
            }))
        }
        @if let Some(Schedule { cron, timezone, every, continuous }) = &view.definition.schedule {
            (fact("Schedule", html! {
                @if let Some(cron) = cron { code { (cron) } " " (timezone.unwrap_or(crate::sql::Zone::UTC)) }
                @if let Some(every) = every { "every " (every) }
                @if *continuous { "continuous" }
            }))
        }
        @if let Some(lag) = view.lag_seconds { (fact("Lag", text::lag(lag))) }
        @if let Some(bytes) = retained { (fact("Log that the source retains", text::bytes(bytes))) }
        (fact("Loaded", html! {
            (text::relative_or(view.last_success_at, "never"))
            @if view.stale { ", stale: a job that it needs has changed rows since" }
        }))
        (fact("Next", job::next_run(pulse)))
        @if let Some(checkpoint) = &view.checkpoint {
            @if let Some(position) = &checkpoint.position { (fact("Checkpoint", html! { code { (position) } })) }
            @if let Some(position) = &checkpoint.pending {
                (fact("Awaiting open transactions", html! { code { (position) } }))
            }
        }
        @if let Some(backlog) = &view.backlog {
            (fact("Backlog", html! {
                (text::counted(backlog.changes, "change"))
                @if let Some(age) = backlog.age_seconds { ", the oldest " (text::duration(age)) " old" }
            }))
        }
    }
}

fn trends(runs: &[Run]) -> Markup {
    let loads =
        runs.iter().rev().filter(|run| run.started_at.is_some() && run.status.is_final() && !run.dry_run).collect_vec();
    let time = |run: &Run| vec![(run.status.to_string(), run.seconds(Utc::now()).unwrap_or(0.0))];
    let rows = |run: &Run| {
        let written = run.rows.named().into_iter().filter(|(name, _)| CHANGES.contains(name));
        written.filter(|_| run.wrote()).map(|(name, count)| (name.into(), count as f64)).collect()
    };
    if loads.is_empty() {
        return html! {};
    }
    html! {
        .pair {
            section.card {
                header { h2 { "Duration" } (charts::legend(&["succeeded", "failed"].map(|it| (it, it)))) }
                (charts::columns("Duration of each run", &loads, time, text::duration))
            }
            section.card {
                header { h2 { "Rows" } (charts::legend(&CHANGES.map(|it| (it, it)))) }
                (charts::columns("Rows changed by each run", &loads, rows, |rows| text::counted(rows as i64, "row")))
            }
        }
    }
}

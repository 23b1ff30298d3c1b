//! The page.

use axum::extract::State;
use chrono::Utc;
use maud::{Markup, html};

use super::rejects;
use crate::api::extract::{Path, Query};
use crate::error::{Code, Result};
use crate::model::files::FileRead;
use crate::model::report::Phase;
use crate::model::run::{Origin, Run, Status};
use crate::model::task::Mode;
use crate::service::Service;
use crate::service::access::Role;
use crate::service::standing::Span;
use crate::web::parts::frame::Frame;
use crate::web::parts::pager::Trail;
use crate::web::parts::text::fact;
use crate::web::parts::{assertions, code, form, job, link, notice, run, text, values};
use crate::web::session::Visitor;

const PHASES: [Phase; 4] = [Phase::Preparing, Phase::Reading, Phase::Comparing, Phase::Writing];

pub async fn show(
    State(service): State<Service>,
    Visitor(caller): Visitor,
    Path(id): Path<i64>,
    Query(trail): Query<Trail>,
) -> Result<Markup> {
    let run = service.run(&caller, id).await?;
    let script = service.run_sql(&caller, id).await?;
    let reverted_by = if run.wrote() { service.revert_of(&caller, id).await? } else { None };
    let links = if reverted_by.or(run.reverts).is_some() { Some(service.links(&caller).await?) } else { None };
    let downstream = links.as_ref().map(|links| links.downstream(&run.job)).unwrap_or_default();
    let (span, definition) = (service.span(&caller, id).await?, service.definition_of(&caller, &run).await?);
    let rejects = rejects::card(&service, &caller, &run, definition.as_ref(), &trail).await?;
    let (title, refresh) = (format!("Run {id}"), (!run.status.is_final()).then_some(1));
    Ok(Frame { caller: &caller, title: &title, section: "/runs", refresh }.around(html! {
        header.title {
            div {
                h1 { (title) " " (run::badge(run.status)) }
                p.quiet { (run.kind()) " of " a href=(link::job(&run.job)) { (run.job) } }
            }
            @if caller.is(Role::Operator) { (buttons(&run, reverted_by.is_some())) }
        }
        @if let Some(revert) = reverted_by {
            p.notice.warn #reverted { span { "Reverted by " a href=(link::run(revert)) { "run " (revert) } "." } }
        }
        @if !downstream.is_empty() {
            .card.padded.buttons {
                (job::downstream(&downstream, "Downstream of the revert"))
                @if caller.is(Role::Operator) {
                    a.button href=(link::with("/batches/new", [("select", downstream.join(" "))])) { "Run those…" }
                }
            }
        }
        @if !run.status.is_final() { (progress(&run)) }
        @if let Some(error) = &run.error { (notice::fault(error.code, &error.message, error.hint.as_deref())) }
        (notice::warnings(&run.warnings))
        section.card {
            @if run.status.is_final() && !run.wrote() {
                header { h2 { "What it found" } span.quiet { "No row was written." } }
            }
            (run::counts(run.rows))
            dl.padded.facts { (facts(&run, &span)) }
        }
        (attempts(&run))
        (values::samples(&run.samples))
        (rejects)
        @if let Some(job) = definition.filter(|_| run.status.is_final() && matches!(run.mode, Mode::Load | Mode::Full)) {
            (assertions::card(&job.assertions, Some((&run, &script.statements))))
        }
        (files(&run.files))
        (run::erased(&run))
        @if !script.statements.is_empty() {
            section.card #statements {
                header { h2 { "Statements" } (code::copy_all(&script.text())) }
                (code::statements(&script.statements, false))
            }
        }
    }))
}

fn buttons(run: &Run, is_reverted: bool) -> Markup {
    let home = link::run(run.id);
    let stands = run.changed_rows() && !is_reverted;
    let is_stopped = run.error.as_ref().is_some_and(|error| error.code == Code::GuardTripped);
    html! {
        .buttons {
            @if !run.status.is_final() {
                form method="post" action={ (home) "/cancel" } {
                    button.danger disabled[run.cancel_requested] { "Cancel" }
                }
            }
            @if stands {
                a.button href={ (home) "/changes" } { "What it changed" }
                a.button href={ (home) "/revert" } { "Revert…" }
            }
            @if run.status.is_final() && run.mode.reads() {
                form method="post" action={ (home) "/again" } { (form::once()) button { "Run again" } }
            }
            @if is_stopped && !run.force && run.mode != Mode::Verify {
                a.button.danger href={ (home) "/force" } { "Force past the guard…" }
            }
        }
    }
}

fn progress(run: &Run) -> Markup {
    let reached = PHASES.iter().position(|phase| Some(*phase) == run.phase);
    html! {
        ol.phases aria-label="Progress" {
            li.done[reached.is_some()] aria-current=[reached.is_none().then_some("step")] { "queued" }
            @for (index, phase) in PHASES.iter().enumerate() {
                li.done[Some(index) < reached] aria-current=[(Some(index) == reached).then_some("step")] { (phase) }
            }
        }
    }
}

fn facts(run: &Run, span: &Span) -> Markup {
    html! {
        (fact("Started by", match (run.origin, &run.requested_by) {
            (Origin::Request, Some(token)) => token,
            (Origin::Request, None) => "a request",
            (Origin::Schedule, _) => "the schedule",
            (Origin::Reconcile, _) => "the reconcile schedule",
            (Origin::After, _) => "its upstream jobs",
            (Origin::Continuous, _) => "a change that waited",
        }))
        (fact("Queued", text::exact(run.queued_at)))
        @if run.started_at.is_some() {
            (fact("Waited", text::duration(span.waited(Utc::now()).as_seconds_f64())))
            (fact("Worked", text::duration(span.worked(Utc::now()).as_seconds_f64())))
        }
        @if let Some(time) = run.retry_at { (fact("Next attempt", text::relative(time))) }
        @if let Some(revision) = run.revision {
            (fact("Revision", html! { a href={ (link::job(&run.job)) "/definition" } { (revision) } }))
        }
        @if let Some(range) = run.window {
            (fact("Range", format!("{} to {}", String::from(range.from), String::from(range.to))))
        }
        @if let Some(id) = run.reverts { (fact("Reverts", html! { a href=(link::run(id)) { "run " (id) } })) }
        @if run.force { (fact("Delete guard", "passed by force")) }
    }
}

/// Those that were followed by another. The last one's error is the run's.
fn attempts(run: &Run) -> Markup {
    let retried =
        &run.failed_attempts[..run.failed_attempts.len().saturating_sub((run.status == Status::Failed).into())];
    html! {
        @if !retried.is_empty() {
            section.card #attempts {
                header { h2 { "Earlier attempts" } }
                .scroll tabindex="0" { table { tbody { @for it in retried { tr {
                    td { (it.attempt) } td { (text::relative(it.failed_at)) } td { code { (it.error.code) } }
                    td.name { (notice::prose(&it.error.message)) }
                } } } } }
            }
        }
    }
}

fn files(files: &[FileRead]) -> Markup {
    html! {
        @if !files.is_empty() {
            section.card #files {
                header { h2 { (text::counted(files.len() as i64, "file")) } }
                .scroll tabindex="0" { table {
                    thead { tr { th { "File" } th { "Dated" } th.number { "Rows" } th.number { "Bytes" } } }
                    tbody { @for file in files { tr {
                        td.name { (file.name) } td { (file.dated.map(text::exact).unwrap_or_default()) }
                        td.number { (text::number(file.rows)) } td.number { (text::number(file.bytes)) }
                    } } }
                } }
            }
        }
    }
}

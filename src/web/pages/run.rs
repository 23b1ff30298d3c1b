//! One run, live until it ends.

use axum::extract::State;
use chrono::Utc;
use itertools::Itertools;
use maud::{Markup, html};

use crate::api::extract::{Path, Query};
use crate::error::{Code, Result};
use crate::model::answers::Reject;
use crate::model::erasure::Erased;
use crate::model::files::FileRead;
use crate::model::report::Phase;
use crate::model::run::{Origin, Run, Status};
use crate::model::task::Mode;
use crate::service::Service;
use crate::service::access::Role;
use crate::service::page::{Page, Paging};
use crate::web::parts::frame::Frame;
use crate::web::parts::text::fact;
use crate::web::parts::values::Labelled;
use crate::web::parts::{code, link, notice, once, run, text, values};
use crate::web::session::Visitor;

const PHASES: [Phase; 4] = [Phase::Preparing, Phase::Reading, Phase::Comparing, Phase::Writing];
const REJECTS_A_PAGE: u32 = 50;

pub async fn show(
    State(service): State<Service>,
    Visitor(caller): Visitor,
    Path(id): Path<i64>,
    Query(Paging { cursor, .. }): Query<Paging>,
) -> Result<Markup> {
    let run = service.run(&caller, id).await?;
    let script = service.run_sql(&caller, id).await?;
    let reverted_by = if run.wrote() { service.revert_of(&caller, id).await? } else { None };
    let rejected = match run.rows.rejected > 0 && caller.sees_values() {
        true => service.rejects(&caller, id, &Paging { limit: Some(REJECTS_A_PAGE), cursor }).await?,
        false => Page::whole(Vec::new()),
    };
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
        @if !run.status.is_final() { (progress(&run)) }
        @if let Some(error) = &run.error { (notice::fault(error.code, &error.message, error.hint.as_deref())) }
        (notice::warnings(&run.warnings))
        section.card {
            @if run.status.is_final() && !run.wrote() {
                header { h2 { "What it found" } span.quiet { "No row was written." } }
            }
            (run::counts(run.rows))
            dl.padded.facts { (facts(&run)) }
        }
        (attempts(&run))
        (values::samples(&run.samples))
        (rejects(&rejected))
        (files(&run.files))
        (erased(&run.erased))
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
    let can_revert = run.wrote() && run.mode.reads() && run.rows.changed() > 0 && !is_reverted;
    let is_stopped = run.error.as_ref().is_some_and(|error| error.code == Code::GuardTripped);
    html! {
        .buttons {
            @if !run.status.is_final() {
                form method="post" action={ (home) "/cancel" } {
                    button.danger disabled[run.cancel_requested] { "Cancel" }
                }
            }
            @if can_revert { a.button href={ (home) "/revert" } { "Revert…" } }
            @if run.status.is_final() && run.mode.reads() {
                form method="post" action={ (home) "/again" } { (once::field()) button { "Run again" } }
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

fn facts(run: &Run) -> Markup {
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
        @if let Some(start) = run.started_at {
            (fact("Waited", text::duration((start - run.queued_at).as_seconds_f64())))
        }
        @if let Some(seconds) = run.seconds(Utc::now()) { (fact("Took", text::duration(seconds))) }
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
                .scroll { table { tbody { @for it in retried { tr {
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

fn erased(places: &[Erased]) -> Markup {
    html! {
        @if !places.is_empty() {
            section.card #erased {
                header { h2 { "Where the values were" } }
                .scroll tabindex="0" { table {
                    thead { tr { th { "Job" } th { "Store" } th { "Columns" } th.number { "Rows" } } }
                    tbody { @for place in places { tr {
                        td.name { (place.job) } td { code { (place.store) } }
                        td { @if place.columns.is_empty() { span.quiet { "whole rows" } } @else { (place.columns.join(", ")) } }
                        td.number { (text::number(place.rows)) }
                    } } }
                } }
            }
        }
    }
}

fn rejects(page: &Page<Reject>) -> Markup {
    let rows = page.items.iter().map(|it| Labelled { label: &it.check, row: &it.row, marked: &[] }).collect_vec();
    html! {
        @if !rows.is_empty() {
            section.card #rejects {
                header { h2 { "Rejected rows" } }
                (values::table("Check", &rows))
                @if let Some(cursor) = &page.next_cursor {
                    footer {
                        span {} a.button href={ (link::with("", [("cursor", cursor.clone())])) "#rejects" } { "More" }
                    }
                }
            }
        }
    }
}

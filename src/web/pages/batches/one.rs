//! One batch, live until it ends.

use axum::extract::State;
use axum::response::Redirect;
use chrono::{TimeDelta, Utc};
use itertools::Itertools;
use maud::{Markup, html};

use crate::api::extract::{Form, Path, Query};
use crate::error::{Code, Result};
use crate::service::Service;
use crate::service::access::Role;
use crate::service::batches::{Batch, BatchRun};
use crate::web::parts::form::{self, Answers};
use crate::web::parts::frame::Frame;
use crate::web::parts::pager::Place;
use crate::web::parts::text::fact;
use crate::web::parts::{link, pager, run, text};
use crate::web::session::Visitor;

const JOBS_A_PAGE: usize = 50;
const SELECTORS_SHOWN: usize = 5;
/// Most pressing first.
const STATUSES: [&str; 7] = ["failed", "running", "queued", "waiting", "skipped", "cancelled", "succeeded"];

pub async fn show(
    State(service): State<Service>,
    Visitor(caller): Visitor,
    Path(id): Path<i64>,
    Query(Place { skip }): Query<Place>,
) -> Result<Markup> {
    let batch = service.batch(id).await?;
    let (title, home, is_running) = (format!("Batch {id}"), link::batch(id), batch.finished_at.is_none());
    let counts = batch.runs.iter().counts_by(|member| &*member.status);
    let members = batch.runs.iter().sorted_by_key(|member| STATUSES.iter().position(|it| *it == member.status));
    let skip = batch.runs.len().min(skip as usize);
    let shown = members.skip(skip).take(JOBS_A_PAGE).collect_vec();
    let end = skip + shown.len();
    Ok(Frame { caller: &caller, title: &title, section: "/batches", refresh: is_running.then_some(1) }.around(html! {
        header.title {
            div {
                h1 { (title) " " (run::badge(&batch.status)) }
                p.quiet { (batch.request.kind()) " of " (selectors(&batch)) }
            }
            .buttons {
                a.button href=(timeline(&batch)) { "On the timeline" }
                @if caller.is(Role::Operator) && batch.status != "succeeded" {
                    @let (path, label) = if is_running { ("/cancel", "Cancel") } else { ("/retry", "Retry the rest") };
                    form method="post" action={ (home) (path) } { (form::once()) button.danger[is_running] { (label) } }
                }
            }
        }
        dl.card.padded.facts {
            (fact("Started by", batch.requested_by.as_deref().unwrap_or("a request")))
            (fact("Queued", text::exact(batch.queued_at)))
            (fact("Took", took(&batch)))
            @if let Some(id) = batch.retries { (fact("Retries", html! { a href=(link::batch(id)) { "batch " (id) } })) }
        }
        section.card #members {
            header {
                h2 { (text::counted(batch.runs.len() as i64, "job")) }
                @for status in STATUSES { @if let Some(count) = counts.get(status) {
                    span class={ "badge " (status) } { (count) " " (status) }
                } }
            }
            @if !shown.is_empty() { (table(&shown)) }
            (pager::by_place(&home, skip..end, JOBS_A_PAGE, end < batch.runs.len(), html! { "of " (batch.runs.len()) }))
        }
    }))
}

fn table(members: &[&BatchRun]) -> Markup {
    html! {
        .scroll { table {
            thead { tr { th { "Job" } th { "Status" } th { "Run" } } }
            tbody { @for BatchRun { job, status, run_id, because_of } in members { tr {
                td.name { a.plain href=(link::job(job)) { (job) } }
                td { (run::badge(status)) }
                td.name {
                    @if let Some(id) = run_id { a href=(link::run(*id)) { (id) } }
                    @if let Some(cause) = because_of { span.quiet { "needs " (cause) } }
                }
            } } }
        } }
    }
}

pub fn selectors(batch: &Batch) -> Markup {
    let more = batch.select.len().saturating_sub(SELECTORS_SHOWN);
    html! { code { (batch.select.iter().take(SELECTORS_SHOWN).join(" ")) } @if more > 0 { " and " (more) " more" } }
}

pub fn took(batch: &Batch) -> String {
    text::duration((batch.finished_at.unwrap_or_else(Utc::now) - batch.queued_at).as_seconds_f64().max(0.0))
}

fn timeline(batch: &Batch) -> String {
    let end = batch.finished_at.map(|end| end + TimeDelta::minutes(1));
    let hours = (end.unwrap_or_else(Utc::now) - batch.queued_at).num_hours() + 1;
    let until = end.iter().map(|end| end.format("%FT%R")).join("");
    link::with("/timeline", [("batch", batch.id.to_string()), ("hours", hours.to_string()), ("until", until)])
}

pub async fn cancel(State(service): State<Service>, Visitor(caller): Visitor, Path(id): Path<i64>) -> Result<Redirect> {
    match service.cancel_batch(&caller, id).await {
        Err(error) if error.code != Code::Conflict => Err(error),
        // If it has ended meanwhile, its page says how.
        _ => Ok(Redirect::to(&link::batch(id))),
    }
}

pub async fn retry(
    State(service): State<Service>,
    Visitor(caller): Visitor,
    Path(id): Path<i64>,
    Form(answers): Form<Answers>,
) -> Result<Redirect> {
    let retry = service.retry_batch(&caller, id, answers.key("retry").as_deref()).await?;
    Ok(Redirect::to(&link::batch(retry)))
}

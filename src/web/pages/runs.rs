//! All runs, newest first.

use axum::extract::State;
use itertools::Itertools;
use maud::{Markup, html};
use serde::Deserialize;

use crate::api::extract::Query;
use crate::error::Result;
use crate::model::run::Status;
use crate::service::Service;
use crate::web::parts::frame::{Frame, current};
use crate::web::parts::pager::Trail;
use crate::web::parts::{link, notice, run};
use crate::web::session::Visitor;

const RUNS_A_PAGE: u32 = 50;
const STATUSES: [Status; 5] = [Status::Queued, Status::Running, Status::Succeeded, Status::Failed, Status::Cancelled];

#[derive(Deserialize)]
pub struct Choice {
    job: Option<String>,
    status: Option<Status>,
    #[serde(flatten)]
    trail: Trail,
}

pub async fn show(State(service): State<Service>, Visitor(caller): Visitor, choice: Query<Choice>) -> Result<Markup> {
    let Query(Choice { job, status, trail }) = choice;
    let runs = service.runs(&caller, job.as_deref(), status, &trail.paging(RUNS_A_PAGE)).await?;
    let address = |status: Option<Status>| {
        link::with("/runs", [("job", job.iter().join("")), ("status", status.iter().join(""))])
    };
    Ok(Frame { caller: &caller, title: "Runs", section: "/runs", refresh: Some(3) }.around(html! {
        header.title {
            h1 { "Runs" @if let Some(job) = &job { " of " (job) } }
            nav.pills aria-label="Which runs" {
                a href=(address(None)) aria-current=[current(status.is_none())] { "all" }
                @for it in STATUSES {
                    a href=(address(Some(it))) aria-current=[current(status == Some(it))] { (it) }
                }
            }
        }
        section.card {
            @if runs.items.is_empty() {
                (notice::empty("No runs", "A schedule starts them, as does the Run button on a job's page."))
            } @else { (run::table(&runs.items)) }
            (trail.footer(&address(status), runs.next_cursor.as_deref()))
        }
    }))
}

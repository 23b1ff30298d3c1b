//! What the buttons do. Each leads on to the page that shows the outcome.

use axum::extract::State;
use axum::response::Redirect;
use serde::Deserialize;

use super::pages::confirm;
use super::parts::link;
use super::session::Visitor;
use crate::api::extract::{Form, Path};
use crate::error::Result;
use crate::model::task::{Mode, RunRequest, TimeRange};
use crate::service::Service;
use crate::spec::Moment;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Start {
    mode: Mode,
    dry_run: bool,
    from: Option<Moment>,
    to: Option<Moment>,
}

pub async fn start(
    State(service): State<Service>,
    Visitor(caller): Visitor,
    Path(job): Path<String>,
    Form(Start { mode, dry_run, from, to }): Form<Start>,
) -> Result<Redirect> {
    let window = from.zip(to).map(|(from, to)| TimeRange { from, to });
    service.start(&caller, &job, &RunRequest { mode, dry_run, window, force: false }, None).await.map(to_run)
}

pub async fn pause(State(service): State<Service>, Visitor(caller): Visitor, job: Path<String>) -> Result<Redirect> {
    service.set_paused(&caller, &job.0, true).await.map(|job| Redirect::to(&link::job(&job.name)))
}

pub async fn resume(State(service): State<Service>, Visitor(caller): Visitor, job: Path<String>) -> Result<Redirect> {
    service.set_paused(&caller, &job.0, false).await.map(|job| Redirect::to(&link::job(&job.name)))
}

pub async fn cancel(State(service): State<Service>, Visitor(caller): Visitor, id: Path<i64>) -> Result<Redirect> {
    service.cancel(&caller, id.0).await.map(|run| to_run(run.id))
}

pub async fn revert(State(service): State<Service>, Visitor(caller): Visitor, id: Path<i64>) -> Result<Redirect> {
    service.revert(&caller, id.0).await.map(to_run)
}

/// Repeats a run that the delete guard stopped. A confirmation counts once, however often it is sent.
pub async fn force(State(service): State<Service>, Visitor(caller): Visitor, id: Path<i64>) -> Result<Redirect> {
    let run = confirm::stopped_by_guard(&service, &caller, id.0).await?;
    let request = RunRequest { mode: run.mode, dry_run: run.dry_run, window: run.window, force: true };
    service.start(&caller, &run.job, &request, Some(&format!("force-{}", run.id))).await.map(to_run)
}

fn to_run(id: i64) -> Redirect {
    Redirect::to(&link::run(id))
}

//! What the buttons do. Each leads on to the page that shows the outcome.

use axum::extract::State;
use axum::response::Redirect;
use serde::Deserialize;

use super::pages::confirm;
use super::parts::{link, once};
use super::session::Visitor;
use crate::api::extract::{Form, Path};
use crate::error::{Code, Result};
use crate::model::run::Run;
use crate::model::task::{Mode, RunRequest, TimeRange};
use crate::service::Service;
use crate::service::access::Caller;
use crate::spec::Moment;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Start {
    mode: Mode,
    dry_run: bool,
    from: Option<Moment>,
    to: Option<Moment>,
    once: Option<String>,
}

#[derive(Deserialize)]
pub struct Confirmation {
    once: Option<String>,
}

pub async fn start(
    State(service): State<Service>,
    Visitor(caller): Visitor,
    Path(job): Path<String>,
    Form(Start { mode, dry_run, from, to, once }): Form<Start>,
) -> Result<Redirect> {
    let window = from.zip(to).map(|(from, to)| TimeRange { from, to });
    let key = once::key(once.as_deref(), &format!("{mode} {dry_run}"));
    service.start(&caller, &job, &RunRequest { mode, dry_run, window, force: false }, key.as_deref()).await.map(to_run)
}

pub async fn pause(State(service): State<Service>, Visitor(caller): Visitor, job: Path<String>) -> Result<Redirect> {
    service.set_paused(&caller, &job.0, true).await.map(|job| Redirect::to(&link::job(&job.name)))
}

pub async fn resume(State(service): State<Service>, Visitor(caller): Visitor, job: Path<String>) -> Result<Redirect> {
    service.set_paused(&caller, &job.0, false).await.map(|job| Redirect::to(&link::job(&job.name)))
}

pub async fn cancel(State(service): State<Service>, Visitor(caller): Visitor, id: Path<i64>) -> Result<Redirect> {
    match service.cancel(&caller, id.0).await {
        Err(error) if error.code != Code::Conflict => Err(error),
        // If it has ended meanwhile, its page says how.
        _ => Ok(to_run(id.0)),
    }
}

pub async fn revert(
    State(service): State<Service>,
    Visitor(caller): Visitor,
    id: Path<i64>,
    form: Form<Confirmation>,
) -> Result<Redirect> {
    match service.revert(&caller, id.0, once::key(form.0.once.as_deref(), "revert").as_deref()).await {
        Err(error) if error.code == Code::Conflict => service.revert_of(&caller, id.0).await?.map(to_run).ok_or(error),
        started => started.map(to_run),
    }
}

/// Repeats a run that the delete guard stopped.
pub async fn force(
    State(service): State<Service>,
    Visitor(caller): Visitor,
    id: Path<i64>,
    form: Form<Confirmation>,
) -> Result<Redirect> {
    let run = confirm::stopped_by_guard(&service, &caller, id.0).await?;
    repeat(&service, &caller, &run, true, form.0).await
}

pub async fn again(
    State(service): State<Service>,
    Visitor(caller): Visitor,
    id: Path<i64>,
    form: Form<Confirmation>,
) -> Result<Redirect> {
    repeat(&service, &caller, &service.run(&caller, id.0).await?, false, form.0).await
}

async fn repeat(service: &Service, caller: &Caller, run: &Run, force: bool, form: Confirmation) -> Result<Redirect> {
    let request = RunRequest { mode: run.mode, dry_run: run.dry_run, window: run.window, force };
    service.start(caller, &run.job, &request, once::key(form.once.as_deref(), "again").as_deref()).await.map(to_run)
}

fn to_run(id: i64) -> Redirect {
    Redirect::to(&link::run(id))
}

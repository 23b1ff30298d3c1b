//! What the buttons do. Each leads on to the page that shows the outcome.

use axum::extract::State;
use axum::response::Redirect;

use super::pages::confirm;
use super::parts::form::Answers;
use super::parts::link;
use super::session::Visitor;
use crate::api::extract::{Form, Path};
use crate::error::{Code, Result};
use crate::model::run::Run;
use crate::model::task::{Mode, RunRequest};
use crate::service::Service;
use crate::service::access::Caller;

pub async fn start(
    State(service): State<Service>,
    Visitor(caller): Visitor,
    Path(job): Path<String>,
    Form(answers): Form<Answers>,
) -> Result<Redirect> {
    let mode = [Mode::Full, Mode::Verify].into_iter().find(|mode| answers.one("mode") == mode.to_string());
    let request = RunRequest {
        mode: mode.unwrap_or_default(),
        dry_run: answers.one("dry_run") == "true",
        ..RunRequest::default()
    };
    service.start(&caller, &job, &request, answers.key(&request.kind()).as_deref()).await.map(to_run)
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
    form: Form<Answers>,
) -> Result<Redirect> {
    match service.revert(&caller, id.0, form.0.key("revert").as_deref()).await {
        Err(error) if error.code == Code::Conflict => service.revert_of(&caller, id.0).await?.map(to_run).ok_or(error),
        started => started.map(to_run),
    }
}

/// Repeats a run that the delete guard stopped.
pub async fn force(
    State(service): State<Service>,
    Visitor(caller): Visitor,
    id: Path<i64>,
    form: Form<Answers>,
) -> Result<Redirect> {
    let run = confirm::stopped_by_guard(&service, &caller, id.0).await?;
    repeat(&service, &caller, &run, true, form.0).await
}

pub async fn again(
    State(service): State<Service>,
    Visitor(caller): Visitor,
    id: Path<i64>,
    form: Form<Answers>,
) -> Result<Redirect> {
    repeat(&service, &caller, &service.run(&caller, id.0).await?, false, form.0).await
}

async fn repeat(service: &Service, caller: &Caller, run: &Run, force: bool, form: Answers) -> Result<Redirect> {
    let request = RunRequest { force, ..run.request() };
    service.start(caller, &run.job, &request, form.key("again").as_deref()).await.map(to_run)
}

fn to_run(id: i64) -> Redirect {
    Redirect::to(&link::run(id))
}

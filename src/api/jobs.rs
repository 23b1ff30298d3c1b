//! `/v1/jobs`, and `/v1/preview` for a job that is not saved.

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use serde::Deserialize;
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::extract::{Document, Path, Query};
use super::reply;
use crate::error::{Code, Result};
use crate::model::answers::Version;
use crate::service::Service;
use crate::service::access::Caller;
use crate::service::jobs::{JobView, Revision};
use crate::service::page::{Page, Paging};
use crate::service::questions::Script;
use crate::spec::{self, Job};

pub fn routes() -> OpenApiRouter<Service> {
    OpenApiRouter::new()
        .routes(routes!(list_jobs))
        .routes(routes!(get_job, put_job, delete_job))
        .routes(routes!(list_revisions))
        .routes(routes!(pause_job))
        .routes(routes!(resume_job))
        .routes(routes!(get_job_sql))
        .routes(routes!(get_history))
        .routes(routes!(preview_job))
}

/// List jobs
#[utoipa::path(get, path = "/v1/jobs", tag = "jobs", params(Paging),
    responses((status = 200, description = "In order of name.", body = Page<JobView>)))]
async fn list_jobs(
    State(service): State<Service>,
    caller: Caller,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<JobView>>> {
    service.jobs(&caller, &paging).await.map(Json)
}

/// Read a job
#[utoipa::path(get, path = "/v1/jobs/{name}", tag = "jobs",
    responses((status = 200, description = "The job, with its checkpoint and backlog.", body = JobView)))]
async fn get_job(State(service): State<Service>, caller: Caller, Path(name): Path<String>) -> Result<Json<JobView>> {
    service.job(&caller, &name).await.map(Json)
}

/// Create or replace a job
///
/// Role: admin. The definition is checked without contacting the source. One that changes nothing makes no revision.
#[utoipa::path(put, path = "/v1/jobs/{name}", tag = "jobs", request_body = Job,
    responses(
        (status = 200, description = "Replaced.", body = JobView),
        (status = 201, description = "Created.", body = JobView)))]
async fn put_job(
    State(service): State<Service>,
    caller: Caller,
    Path(name): Path<String>,
    Document(body): Document,
) -> Result<(StatusCode, Json<JobView>)> {
    service.save_job(&caller, &name, &body).await.map(reply::saved)
}

/// Delete a job
///
/// Role: admin. Its target and its runs stay. 409 while it is running, or while another job names it.
#[utoipa::path(delete, path = "/v1/jobs/{name}", tag = "jobs", responses((status = 204, description = "Deleted.")))]
async fn delete_job(State(service): State<Service>, caller: Caller, Path(name): Path<String>) -> Result<StatusCode> {
    service.delete_job(&caller, &name).await.map(|()| StatusCode::NO_CONTENT)
}

/// List a job's revisions
#[utoipa::path(get, path = "/v1/jobs/{name}/revisions", tag = "jobs", params(Paging),
    responses((status = 200, description = "Newest first.", body = Page<Revision>)))]
async fn list_revisions(
    State(service): State<Service>,
    caller: Caller,
    Path(name): Path<String>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Revision>>> {
    service.revisions(&caller, &name, &paging).await.map(Json)
}

/// Pause a job
///
/// Role: operator. The job starts no run by itself, and those that it had queued are cancelled. Requests still run.
#[utoipa::path(post, path = "/v1/jobs/{name}/pause", tag = "jobs",
    responses((status = 200, description = "Paused.", body = JobView)))]
async fn pause_job(State(service): State<Service>, caller: Caller, Path(name): Path<String>) -> Result<Json<JobView>> {
    service.set_paused(&caller, &name, true).await.map(Json)
}

/// Resume a job
///
/// Role: operator. Its schedule counts from now.
#[utoipa::path(post, path = "/v1/jobs/{name}/resume", tag = "jobs",
    responses((status = 200, description = "Resumed.", body = JobView)))]
async fn resume_job(State(service): State<Service>, caller: Caller, Path(name): Path<String>) -> Result<Json<JobView>> {
    service.set_paused(&caller, &name, false).await.map(Json)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Explain {
    /// Add each statement's plan. Role: operator.
    explain: Option<bool>,
}

/// The SQL of a job's next run
#[utoipa::path(get, path = "/v1/jobs/{name}/sql", tag = "jobs", params(Explain),
    responses((status = 200, description = "The statements, or a commented script.",
        content((Script = "application/json"), (String = "text/plain")))))]
async fn get_job_sql(
    State(service): State<Service>,
    caller: Caller,
    Path(name): Path<String>,
    Query(query): Query<Explain>,
    headers: HeaderMap,
) -> Result<Response> {
    Ok(reply::script(service.job_sql(&caller, &name, query.explain.unwrap_or(false)).await?, &headers))
}

/// One key's versions
///
/// Role: operator.
#[utoipa::path(get, path = "/v1/jobs/{name}/history", tag = "jobs",
    params(("key" = Vec<String>, Query, description = "Once for each column of the business key, in order.")),
    responses((status = 200, description = "Oldest first, each with what changed.", body = Page<Version>)))]
async fn get_history(
    State(service): State<Service>,
    caller: Caller,
    Path(name): Path<String>,
    Query(pairs): Query<Vec<(String, String)>>,
) -> Result<Json<Page<Version>>> {
    let key: Vec<_> = pairs.into_iter().filter(|(name, _)| name == "key").map(|(_, value)| value).collect();
    service.history(&caller, &name, &key).await.map(Page::whole).map(Json)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Draft {
    name: String,
    #[schema(value_type = Job)]
    job: Value,
}

/// Check a job against its source and target, without saving it
///
/// Role: admin. A problem's `field` counts from the job.
#[utoipa::path(post, path = "/v1/preview", tag = "jobs", request_body = Draft,
    responses((status = 200, description = "The statements of its next run, or a commented script.",
        content((Script = "application/json"), (String = "text/plain")))))]
async fn preview_job(
    State(service): State<Service>,
    caller: Caller,
    headers: HeaderMap,
    Document(body): Document,
) -> Result<Response> {
    let draft: Draft = spec::parse(&body, Code::InvalidRequest)?;
    Ok(reply::script(service.preview(&caller, &draft.name, &draft.job).await?, &headers))
}

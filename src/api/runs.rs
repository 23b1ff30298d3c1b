//! `/v1/runs`, and the route that starts one.

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::Response;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::extract::{Document, Path, Query};
use super::reply;
use super::waiting::{Wait, idempotency_key};
use crate::error::{Code, Result};
use crate::model::answers::Reject;
use crate::model::run::{Run, Status};
use crate::model::task::RunRequest;
use crate::service::Service;
use crate::service::access::Caller;
use crate::service::page::{Page, Paging};
use crate::service::questions::Script;
use crate::spec;

pub fn routes() -> OpenApiRouter<Service> {
    OpenApiRouter::new()
        .routes(routes!(start_run))
        .routes(routes!(list_runs))
        .routes(routes!(get_run))
        .routes(routes!(get_run_sql))
        .routes(routes!(list_rejects))
        .routes(routes!(cancel_run))
        .routes(routes!(revert_run))
}

/// Start a run
///
/// Role: operator. Each request queues its own run, and a job's runs execute one at a time, in order.
#[utoipa::path(post, path = "/v1/jobs/{name}/runs", tag = "runs", request_body = Option<RunRequest>,
    params(Wait, ("Idempotency-Key" = Option<String>, Header, nullable = false,
        description = "A repeat gives the job's run that first had this key, or 409 if it asks for something else.")),
    responses(
        (status = 200, description = "The run has ended: see its `status`.", body = Run),
        (status = 202, description = "The run is queued or in progress.", body = Run)))]
async fn start_run(
    State(service): State<Service>,
    caller: Caller,
    Path(name): Path<String>,
    Query(wait): Query<Wait>,
    headers: HeaderMap,
    Document(body): Document,
) -> Result<Response> {
    let patience = wait.patience()?;
    let request: RunRequest = spec::parse(&body, Code::InvalidRequest)?;
    let id = service.start(&caller, &name, &request, idempotency_key(&headers)?).await?;
    service.wait_for(&caller, id, patience).await.map(reply::accepted)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Which {
    job: Option<String>,
    status: Option<Status>,
}

/// List runs
#[utoipa::path(get, path = "/v1/runs", tag = "runs", params(Which, Paging),
    responses((status = 200, description = "Newest first.", body = Page<Run>)))]
async fn list_runs(
    State(service): State<Service>,
    caller: Caller,
    Query(which): Query<Which>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Run>>> {
    service.runs(&caller, which.job.as_deref(), which.status, &paging).await.map(Json)
}

/// Read a run, or wait for its end
#[utoipa::path(get, path = "/v1/runs/{id}", tag = "runs", params(Wait),
    responses((status = 200, description = "The run, ended or not.", body = Run)))]
async fn get_run(
    State(service): State<Service>,
    caller: Caller,
    Path(id): Path<i64>,
    Query(wait): Query<Wait>,
) -> Result<Json<Run>> {
    service.wait_for(&caller, id, wait.patience()?).await.map(Json)
}

/// The SQL that a run executed
#[utoipa::path(get, path = "/v1/runs/{id}/sql", tag = "runs",
    responses((status = 200, description = "The last ended attempt's statements, each with its rows and time.",
        content((Script = "application/json"), (String = "text/plain")))))]
async fn get_run_sql(
    State(service): State<Service>,
    caller: Caller,
    Path(id): Path<i64>,
    headers: HeaderMap,
) -> Result<Response> {
    Ok(reply::script(service.run_sql(&caller, id).await?, &headers))
}

/// The rows that a run set aside
///
/// Role: operator.
#[utoipa::path(get, path = "/v1/runs/{id}/rejects", tag = "runs", params(Paging),
    responses((status = 200, description = "Each with the check that it failed.", body = Page<Reject>)))]
async fn list_rejects(
    State(service): State<Service>,
    caller: Caller,
    Path(id): Path<i64>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Reject>>> {
    service.rejects(&caller, id, &paging).await.map(Json)
}

/// Cancel a run
///
/// Role: operator. 409 if it has succeeded or failed already.
#[utoipa::path(post, path = "/v1/runs/{id}/cancel", tag = "runs",
    responses(
        (status = 200, description = "Cancelled.", body = Run),
        (status = 202, description = "The run can no longer commit, but its daemon has yet to answer.", body = Run)))]
async fn cancel_run(State(service): State<Service>, caller: Caller, Path(id): Path<i64>) -> Result<Response> {
    service.cancel(&caller, id).await.map(reply::accepted)
}

/// Revert a run
///
/// Role: operator. Only the job's newest run that changed rows and is not yet reverted can be; others get 409.
#[utoipa::path(post, path = "/v1/runs/{id}/revert", tag = "runs", params(Wait),
    responses(
        (status = 200, description = "The new run, which has ended.", body = Run),
        (status = 202, description = "The new run, queued or in progress.", body = Run)))]
async fn revert_run(
    State(service): State<Service>,
    caller: Caller,
    Path(id): Path<i64>,
    Query(wait): Query<Wait>,
) -> Result<Response> {
    let patience = wait.patience()?;
    let revert = service.revert(&caller, id, None).await?;
    service.wait_for(&caller, revert, patience).await.map(reply::accepted)
}

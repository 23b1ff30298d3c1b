//! `/v1/batches`

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::Response;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::extract::{Document, Path, Query};
use super::reply;
use super::waiting::{Wait, idempotency_key};
use crate::error::{Code, Result};
use crate::service::Service;
use crate::service::access::Caller;
use crate::service::batches::{Batch, BatchRequest, BatchRun};
use crate::service::page::{Page, Paging};
use crate::spec;

pub fn routes() -> OpenApiRouter<Service> {
    OpenApiRouter::new()
        .routes(routes!(start_batch, list_batches))
        .routes(routes!(get_batch))
        .routes(routes!(list_batch_runs))
        .routes(routes!(cancel_batch))
        .routes(routes!(retry_batch))
}

/// Start a batch
///
/// Role: operator. Each selected job runs once, after those of them that it needs, and is skipped if one of those fails.
#[utoipa::path(post, path = "/v1/batches", tag = "batches", request_body = BatchRequest,
    params(Wait, ("Idempotency-Key" = Option<String>, Header, nullable = false,
        description = "A repeat gives the batch that first had this key, or 409 if it asks for something else.")),
    responses(
        (status = 200, description = "The batch has ended: see its `status`.", body = Batch),
        (status = 202, description = "The batch is running.", body = Batch)))]
async fn start_batch(
    State(service): State<Service>,
    caller: Caller,
    Query(wait): Query<Wait>,
    headers: HeaderMap,
    Document(body): Document,
) -> Result<Response> {
    let patience = wait.patience()?;
    let id =
        service.start_batch(&caller, spec::parse(&body, Code::InvalidRequest)?, idempotency_key(&headers)?).await?;
    service.wait_for_batch(&caller, id, patience).await.map(reply::accepted_batch)
}

/// List batches
#[utoipa::path(get, path = "/v1/batches", tag = "batches", params(Paging),
    responses((status = 200, description = "Newest first.", body = Page<Batch>)))]
async fn list_batches(
    State(service): State<Service>,
    caller: Caller,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Batch>>> {
    service.batches(&caller, &paging).await.map(Json)
}

/// Read a batch, or wait for its end
#[utoipa::path(get, path = "/v1/batches/{id}", tag = "batches", params(Wait),
    responses((status = 200, description = "The batch, ended or not.", body = Batch)))]
async fn get_batch(
    State(service): State<Service>,
    caller: Caller,
    Path(id): Path<i64>,
    Query(wait): Query<Wait>,
) -> Result<Json<Batch>> {
    service.wait_for_batch(&caller, id, wait.patience()?).await.map(Json)
}

/// List a batch's jobs
///
/// The batch's `runs`, a page at a time, for following a large one.
#[utoipa::path(get, path = "/v1/batches/{id}/runs", tag = "batches", params(Paging),
    responses((status = 200, description = "Each job after those that it needs.", body = Page<BatchRun>)))]
async fn list_batch_runs(
    State(service): State<Service>,
    caller: Caller,
    Path(id): Path<i64>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<BatchRun>>> {
    service.batch_runs(&caller, id, &paging).await.map(Json)
}

/// Cancel a batch
///
/// Role: operator. What has been loaded stays. 409 if the batch has succeeded or failed already.
#[utoipa::path(post, path = "/v1/batches/{id}/cancel", tag = "batches",
    responses(
        (status = 200, description = "The batch is cancelled.", body = Batch),
        (status = 202, description = "A run has yet to stop.", body = Batch)))]
async fn cancel_batch(State(service): State<Service>, caller: Caller, Path(id): Path<i64>) -> Result<Response> {
    service.cancel_batch(&caller, id).await.map(reply::accepted_batch)
}

/// Retry a batch
///
/// Role: operator. Starts a new batch of the jobs that failed, or were skipped or cancelled. 409 if there is none yet.
#[utoipa::path(post, path = "/v1/batches/{id}/retry", tag = "batches",
    params(Wait, ("Idempotency-Key" = Option<String>, Header, nullable = false, description = "As for a new batch.")),
    responses(
        (status = 200, description = "The new batch has ended: see its `status`.", body = Batch),
        (status = 202, description = "The new batch is running.", body = Batch)))]
async fn retry_batch(
    State(service): State<Service>,
    caller: Caller,
    Path(id): Path<i64>,
    Query(wait): Query<Wait>,
    headers: HeaderMap,
) -> Result<Response> {
    let patience = wait.patience()?;
    let id = service.retry_batch(&caller, id, idempotency_key(&headers)?).await?;
    service.wait_for_batch(&caller, id, patience).await.map(reply::accepted_batch)
}

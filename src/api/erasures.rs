//! The routes that erase keys, and let them back in.

use axum::extract::State;
use axum::response::Response;
use serde::Deserialize;
use serde_json::Value;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::extract::{Document, Path, Query};
use super::reply;
use super::waiting::Wait;
use crate::error::{Code, Error, Result};
use crate::model::erasure::ErasureRequest;
use crate::model::run::Run;
use crate::model::task::Mode;
use crate::service::Service;
use crate::service::access::Caller;
use crate::spec;

pub fn routes() -> OpenApiRouter<Service> {
    OpenApiRouter::new().routes(routes!(erase)).routes(routes!(unerase))
}

/// Were it passed over, what was meant as a trial could not be taken back.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Trial {
    /// As in the body.
    dry_run: Option<bool>,
}

fn request(body: &Value, trial: &Trial) -> Result<ErasureRequest> {
    // The parser would quote a key that is not in a list.
    if body.get("keys").is_some_and(|keys| keys.as_array().is_none_or(|keys| !keys.iter().all(Value::is_array))) {
        return Err(Error::new(Code::InvalidRequest, "must be a list of lists, such as [[7], [8]]").at("keys"));
    }
    let request: ErasureRequest = spec::parse(body, Code::InvalidRequest)?;
    Ok(ErasureRequest { dry_run: request.dry_run || trial.dry_run == Some(true), ..request })
}

/// Erase keys
///
/// Role: admin. The keys' rows, or their values in `columns`, leave the target and all that is kept for it, and no load
/// brings them back. This cannot be reverted.
#[utoipa::path(post, path = "/v1/jobs/{name}/erase", tag = "runs", request_body = ErasureRequest, params(Wait, Trial),
    responses(
        (status = 200, description = "The run has ended: see its `status`, `erased` and `warnings`.", body = Run),
        (status = 202, description = "The run is queued or in progress.", body = Run)))]
async fn erase(
    State(service): State<Service>,
    caller: Caller,
    Path(name): Path<String>,
    Query(wait): Query<Wait>,
    Query(trial): Query<Trial>,
    Document(body): Document<16>,
) -> Result<Response> {
    let patience = wait.patience()?;
    let id = service.erase(&caller, &name, (Mode::Erase, &request(&body, &trial)?), None).await?;
    service.wait_for(&caller, id, patience).await.map(reply::accepted)
}

/// Let erased keys back in
///
/// Role: admin. The job's next run reads everything, and loads what the source has of them.
#[utoipa::path(post, path = "/v1/jobs/{name}/unerase", tag = "runs", request_body = ErasureRequest, params(Wait, Trial),
    responses(
        (status = 200, description = "The run has ended: see its `status`.", body = Run),
        (status = 202, description = "The run is queued or in progress.", body = Run)))]
async fn unerase(
    State(service): State<Service>,
    caller: Caller,
    Path(name): Path<String>,
    Query(wait): Query<Wait>,
    Query(trial): Query<Trial>,
    Document(body): Document<16>,
) -> Result<Response> {
    let patience = wait.patience()?;
    let id = service.erase(&caller, &name, (Mode::Unerase, &request(&body, &trial)?), None).await?;
    service.wait_for(&caller, id, patience).await.map(reply::accepted)
}

//! `/v1/apply`

use axum::Json;
use axum::extract::State;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::extract::Document;
use crate::error::Code;
use crate::service::Service;
use crate::service::access::Caller;
use crate::service::project::{Applied, ProjectRequest, Refusal};
use crate::spec;

pub fn routes() -> OpenApiRouter<Service> {
    OpenApiRouter::new().routes(routes!(apply_project))
}

/// Check and save connections and jobs, all or none
///
/// Role: admin. Jobs are checked against their sources and targets, and against each other as they will be afterwards.
/// A problem's `mistakes` say what is wrong with each. The body may have up to 32 MiB.
#[utoipa::path(post, path = "/v1/apply", tag = "jobs", request_body = ProjectRequest,
    responses((status = 200, description = "What changes, and what each job's next run will cost.", body = Applied)))]
async fn apply_project(
    State(service): State<Service>,
    caller: Caller,
    Document(body): Document<32>,
) -> Result<Json<Applied>, Refusal> {
    service.apply(&caller, spec::parse(&body, Code::InvalidRequest)?).await.map(Json)
}

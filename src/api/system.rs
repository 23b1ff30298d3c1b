//! Health, metrics and the API's own description.

use axum::Extension;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::openapi::Description;
use crate::error::Result;
use crate::service::Service;
use crate::service::access::Caller;

pub fn routes() -> OpenApiRouter<Service> {
    OpenApiRouter::new()
        .routes(routes!(health))
        .routes(routes!(readiness))
        .routes(routes!(metrics))
        .route("/openapi.yaml", axum::routing::get(description))
}

/// Whether the process is alive
#[utoipa::path(get, path = "/healthz", tag = "system", security(()),
    responses((status = 200, description = "It is.", body = String)))]
async fn health() -> &'static str {
    "ok\n"
}

/// Whether the daemon reaches its warehouse, can take runs and is not shutting down
#[utoipa::path(get, path = "/readyz", tag = "system", security(()),
    responses((status = 200, description = "It does.", body = String)))]
async fn readiness(State(service): State<Service>) -> Result<&'static str> {
    service.ready().await.map(|()| "ok\n")
}

/// Prometheus metrics
#[utoipa::path(get, path = "/metrics", tag = "system",
    responses((status = 200, description = "In the text format.", body = String)))]
async fn metrics(State(service): State<Service>, caller: Caller) -> Result<impl IntoResponse> {
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], service.scrape(&caller).await?))
}

async fn description(Extension(description): Extension<Description>) -> impl IntoResponse {
    ([(CONTENT_TYPE, "application/yaml")], description.0.to_string())
}

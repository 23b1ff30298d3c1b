//! All routes, behind one guard.

use axum::http::{Method, Uri};
use axum::response::IntoResponse;
use axum::{Extension, Router, middleware};
use tower::ServiceBuilder;
use tower_http::catch_panic::CatchPanicLayer;
use utoipa_axum::router::OpenApiRouter;
use utoipa_swagger_ui::{Config, SwaggerUi};

use super::{batches, connections, erasures, guard, jobs, openapi, project, runs, system};
use crate::error::{Code, Error};
use crate::service::Service;

/// The API with `pages` beside it, both behind the same guard.
pub fn router(service: Service, pages: Router<Service>) -> Router {
    let routes = OpenApiRouter::with_openapi(openapi::outline())
        .merge(system::routes())
        .merge(connections::routes())
        .merge(jobs::routes())
        .merge(project::routes())
        .merge(runs::routes())
        .merge(erasures::routes())
        .merge(batches::routes());
    let (routes, description) = routes.split_for_parts();
    let around_all = ServiceBuilder::new().layer(middleware::from_fn_with_state(service.clone(), guard::guard)).layer(
        CatchPanicLayer::custom(|_| {
            Error::new(Code::Internal, "siltline met a bug; its standard error says where").into_response()
        }),
    );
    routes
        .layer(Extension(openapi::Description::new(description)))
        .merge(SwaggerUi::new("/docs").config(Config::from("/openapi.yaml").use_base_layout().validator_url("none")))
        .merge(pages)
        .fallback(no_such_route)
        .method_not_allowed_fallback(no_such_method)
        .layer(around_all)
        .with_state(service)
}

async fn no_such_route(uri: Uri) -> Error {
    Error::new(Code::NotFound, format!("there is no route {}", uri.path())).hint("/docs lists the routes.")
}

async fn no_such_method(method: Method, uri: Uri) -> Error {
    Error::new(Code::MethodNotAllowed, format!("{} does not take {method}", uri.path()))
}

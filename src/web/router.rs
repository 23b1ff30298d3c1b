//! The dashboard's routes.

use axum::routing::{get, post};
use axum::{Router, middleware};

use super::pages::{
    backfill, batches, changes, confirm, definition, edit, erase, graph, history, job, new_job, overview, run, runs,
    sql, timeline,
};
use super::{actions, assets, problems, session};
use crate::api;
use crate::service::Service;

/// The dashboard and the API.
pub fn router(service: Service) -> Router {
    let pages = Router::new()
        .route("/", get(overview::show))
        .route("/graph", get(graph::show))
        .route("/timeline", get(timeline::show))
        .route("/jobs/{name}", get(job::show))
        .route("/jobs/{name}/definition", get(definition::show))
        .route("/jobs/{name}/sql", get(sql::show))
        .route("/jobs/{name}/history", get(history::show))
        .route("/jobs/{name}/edit", get(edit::ask).post(edit::submit))
        .route("/jobs/{name}/delete", get(edit::ask_to_delete).post(edit::delete))
        .route("/jobs/{name}/erase", get(erase::ask).post(erase::submit))
        .route("/jobs/{name}/backfill", get(backfill::ask).post(backfill::submit))
        .route("/jobs/{name}/runs", post(actions::start))
        .route("/jobs/{name}/pause", post(actions::pause))
        .route("/jobs/{name}/resume", post(actions::resume))
        .route("/runs", get(runs::show))
        .route("/runs/{id}", get(run::show))
        .route("/runs/{id}/changes", get(changes::show))
        .route("/runs/{id}/again", post(actions::again))
        .route("/runs/{id}/cancel", post(actions::cancel))
        .route("/runs/{id}/revert", get(confirm::revert).post(actions::revert))
        .route("/runs/{id}/force", get(confirm::force).post(actions::force))
        .route("/batches", get(batches::list))
        .route("/batches/new", get(batches::ask).post(batches::submit))
        .route("/batches/{id}", get(batches::show))
        .route("/batches/{id}/cancel", post(batches::cancel))
        .route("/batches/{id}/retry", post(batches::retry))
        .route("/new", get(new_job::show).post(new_job::submit))
        .route("/connections", post(new_job::add_connection))
        .route("/sign-in", get(session::ask).post(session::sign_in))
        .route("/sign-out", post(session::sign_out))
        .merge(assets::routes());
    api::router(service, pages).layer(middleware::from_fn(problems::as_pages))
}

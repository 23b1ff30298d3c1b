//! Replies that several routes give alike.

use axum::Json;
use axum::http::header::{ACCEPT, LOCATION};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};

use super::extract::header;
use crate::model::run::Run;
use crate::service::Saved;
use crate::service::batches::Batch;
use crate::service::questions::Script;

pub fn saved<T>((saved, view): (Saved, T)) -> (StatusCode, Json<T>) {
    (if saved == Saved::Created { StatusCode::CREATED } else { StatusCode::OK }, Json(view))
}

pub fn accepted(run: Run) -> Response {
    under_way(run.status.is_final(), format!("/v1/runs/{}", run.id), run)
}

pub fn accepted_batch(batch: Batch) -> Response {
    under_way(batch.finished_at.is_some(), format!("/v1/batches/{}", batch.id), batch)
}

/// 202 until the work has ended.
fn under_way(has_ended: bool, location: String, work: impl serde::Serialize) -> Response {
    (if has_ended { StatusCode::OK } else { StatusCode::ACCEPTED }, [(LOCATION, location)], Json(work)).into_response()
}

/// As text for a client that asks for that and not for JSON.
pub fn script(script: Script, headers: &HeaderMap) -> Response {
    match header(headers, ACCEPT) {
        Some(accepted) if accepted.contains("text/plain") && !accepted.contains("json") => {
            script.text().into_response()
        }
        _ => Json(script).into_response(),
    }
}

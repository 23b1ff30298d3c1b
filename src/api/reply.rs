//! Replies that several routes give alike.

use axum::Json;
use axum::http::header::{ACCEPT, LOCATION};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};

use super::extract::header;
use crate::model::run::Run;
use crate::service::Saved;
use crate::service::questions::Script;

pub fn saved<T>((saved, view): (Saved, T)) -> (StatusCode, Json<T>) {
    (if saved == Saved::Created { StatusCode::CREATED } else { StatusCode::OK }, Json(view))
}

/// 202 while the run is unfinished.
pub fn accepted(run: Run) -> Response {
    let status = if run.status.is_final() { StatusCode::OK } else { StatusCode::ACCEPTED };
    (status, [(LOCATION, format!("/v1/runs/{}", run.id))], Json(run)).into_response()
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

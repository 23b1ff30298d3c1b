//! Errors as RFC 9457 problem documents.

use axum::http::header::{CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::error::{Code, Error};
use crate::service::project::{Mistake, Refusal};

pub const MEDIA_TYPE: &str = "application/problem+json";

/// An RFC 9457 problem document. Programs should go by `code`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    /// The phrase of the HTTP status.
    pub title: String,
    pub status: u16,
    pub code: Code,
    pub detail: String,
    pub hint: Option<String>,
    /// The field or parameter at fault, such as `target.track[1]`.
    pub field: Option<String>,
    /// From `POST /v1/apply`: all that is wrong, of which the rest of this document tells the first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mistakes: Vec<Mistake>,
}

pub fn status_of(error: &Error) -> StatusCode {
    match error.code {
        Code::InvalidRequest if error.field.is_none() => StatusCode::BAD_REQUEST,
        Code::Unauthorized => StatusCode::UNAUTHORIZED,
        Code::Forbidden => StatusCode::FORBIDDEN,
        Code::NotFound => StatusCode::NOT_FOUND,
        Code::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
        Code::Conflict => StatusCode::CONFLICT,
        Code::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        Code::UnsupportedMediaType => StatusCode::UNSUPPORTED_MEDIA_TYPE,
        // Not 502: the daemon is well, and a load balancer should not think otherwise.
        Code::SourceUnavailable | Code::SourceError | Code::WarehouseError => StatusCode::FAILED_DEPENDENCY,
        Code::WarehouseUnavailable => StatusCode::SERVICE_UNAVAILABLE,
        Code::Internal => StatusCode::INTERNAL_SERVER_ERROR,
        _ => StatusCode::UNPROCESSABLE_ENTITY,
    }
}

/// Row values are in `detail`, unless [`crate::service::access::Caller::censor`] took them out.
impl IntoResponse for Error {
    fn into_response(self) -> Response {
        Refusal::from(self).into_response()
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let (error, status) = (&self.error, status_of(&self.error));
        if status.is_server_error() || error.code == Code::WarehouseError {
            tracing::warn!(code = %error.code, %error, "a request failed");
        }
        let problem = Problem {
            title: status.canonical_reason().unwrap_or_default().to_owned(),
            status: status.as_u16(),
            code: error.code,
            detail: error.text(true),
            hint: self.error.hint,
            field: self.error.field,
            mistakes: self.mistakes,
        };
        // As an extension too, for the dashboard to make a page of.
        let mut response =
            (status, [(CONTENT_TYPE, MEDIA_TYPE)], Extension(problem.clone()), Json(problem)).into_response();
        if status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

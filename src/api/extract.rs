//! The parts of a request, each refused with a problem document that names the cause.

use std::time::Duration;

use axum::extract::{DefaultBodyLimit, FromRequest, FromRequestParts, Request};
use axum::http::HeaderMap;
use axum::http::header::{AUTHORIZATION, AsHeaderName, CONTENT_LENGTH, CONTENT_TYPE};
use axum::http::request::Parts;
use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::error::{Code, Error, Result};
use crate::service::Service;
use crate::service::access::Caller;

const MAX_DEPTH: usize = 64;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

pub fn header(headers: &HeaderMap, name: impl AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, secret) = header(headers, AUTHORIZATION)?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| secret.trim())
}

fn malformed(reason: impl Into<String>) -> Error {
    Error::new(Code::InvalidRequest, reason)
}

impl FromRequestParts<Service> for Caller {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, service: &Service) -> Result<Self> {
        service.authenticate(bearer(&parts.headers)).await
    }
}

pub struct Path<T>(pub T);

impl<T: DeserializeOwned + Send, S: Sync + Send> FromRequestParts<S> for Path<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0)).map_err(|refusal| malformed(refusal.body_text()))
    }
}

pub struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Sync + Send> FromRequestParts<S> for Query<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let query = axum::extract::Query::try_from_uri(&parts.uri);
        query.map(|query| Self(query.0)).map_err(|refusal| malformed(refusal.body_text()))
    }
}

pub struct Form<T>(pub T);

impl<T: DeserializeOwned, S: Sync + Send> FromRequest<S> for Form<T> {
    type Rejection = Error;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let form = tokio::time::timeout(BODY_TIMEOUT, axum::Form::from_request(request, state)).await;
        let form = form.map_err(|_| malformed("the form did not arrive within 30 seconds"))?;
        form.map(|form| Self(form.0)).map_err(|refusal| malformed(refusal.body_text()))
    }
}

/// A JSON object of up to `MIB` mebibytes. No body at all counts as an empty one.
pub struct Document<const MIB: usize = 2>(pub Value);

impl<S: Sync + Send, const MIB: usize> FromRequest<S> for Document<MIB> {
    type Rejection = Error;

    async fn from_request(mut request: Request, state: &S) -> Result<Self> {
        let too_large = || Error::new(Code::TooLarge, format!("the body is larger than {MIB} MiB"));
        // This is what stops a body of unstated length.
        DefaultBodyLimit::max(MIB << 20).apply(&mut request);
        let length = header(request.headers(), CONTENT_LENGTH).and_then(|length| length.parse::<u64>().ok());
        if length.is_some_and(|length| length > (MIB as u64) << 20) {
            return Err(too_large());
        }
        let is_json = header(request.headers(), CONTENT_TYPE).is_none_or(|kind| kind.to_lowercase().contains("json"));
        let body = match tokio::time::timeout(BODY_TIMEOUT, Bytes::from_request(request, state)).await {
            Ok(Ok(body)) => body,
            Ok(Err(refusal)) if refusal.status() == 413 => return Err(too_large()),
            Ok(Err(refusal)) => return Err(malformed(refusal.body_text())),
            Err(_) => return Err(malformed("the body did not arrive within 30 seconds")),
        };
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body).trim_ascii_end();
        if body.is_empty() {
            return Ok(Self(Map::new().into()));
        }
        if !is_json {
            return Err(Error::new(Code::UnsupportedMediaType, "the body must be JSON")
                .hint("Send it with `Content-Type: application/json`."));
        }
        parse(body).map(Self)
    }
}

fn parse(body: &[u8]) -> Result<Value> {
    let too_deep = || malformed(format!("the body is nested more than {MAX_DEPTH} levels deep"));
    let text = str::from_utf8(body).map_err(|cause| malformed(format!("the body is not UTF-8: {cause}")))?;
    match serde_json::from_str(text) {
        Ok(document) if depth(&document) > MAX_DEPTH => Err(too_deep()),
        Ok(document @ Value::Object(_)) => Ok(document),
        Ok(_) => Err(malformed("the body must be a JSON object")),
        Err(cause) if cause.to_string().starts_with("recursion limit") => Err(too_deep()),
        Err(cause) => Err(malformed(format!("the body is not valid JSON: {cause}"))),
    }
}

fn depth(document: &Value) -> usize {
    match document {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

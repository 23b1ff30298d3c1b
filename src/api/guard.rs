//! What holds for every request and every reply, whatever the route.

use axum::extract::{Request, State};
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, HOST, ORIGIN, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::extract::header;
use crate::error::{Code, Error, Result};
use crate::service::Service;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub async fn guard(State(service): State<Service>, request: Request, next: Next) -> Response {
    let (head, body) = request.into_parts();
    let mut response = match admit(&service, &head).await {
        Ok(()) => next.run(Request::from_parts(head, body)).await,
        Err(refusal) => refusal.into_response(),
    };
    for (name, value) in [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "same-origin"),
        (CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

async fn admit(service: &Service, head: &Parts) -> Result<()> {
    if !head.method.is_safe() && comes_from_another_site(&head.headers) {
        return Err(Error::new(Code::Forbidden, "a page of another site may not change anything here"));
    }
    if head.uri.path_and_query().is_some_and(|target| target.as_str().contains("%00")) {
        return Err(Error::new(Code::InvalidRequest, "the URL holds a NUL character"));
    }
    if !names_loopback(&head.headers) && !service.asks_for_tokens().await? {
        return Err(Error::new(Code::Forbidden, "a daemon with no token answers only to a loopback host name")
            .hint("Use localhost or 127.0.0.1, or make a token with `siltline token create`."));
    }
    Ok(())
}

/// Browsers send one of these headers with every request that changes something; other clients send neither.
fn comes_from_another_site(headers: &HeaderMap) -> bool {
    match (header(headers, "sec-fetch-site"), headers.get(ORIGIN)) {
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => {
            let authority = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
            authority.zip(header(headers, HOST)).is_none_or(|((_, theirs), ours)| !theirs.eq_ignore_ascii_case(ours))
        }
        (None, None) => false,
    }
}

/// A request that names another host may come from a web page whose DNS name was pointed at this machine.
fn names_loopback(headers: &HeaderMap) -> bool {
    header(headers, HOST).and_then(|host| host.parse::<Authority>().ok()).is_some_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
    })
}

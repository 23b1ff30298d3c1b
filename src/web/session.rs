//! Signing in. A session's secret lives in a cookie that scripts cannot read, and that the API does not accept.

use axum::extract::{FromRequestParts, State};
use axum::http::header::{COOKIE, ORIGIN, SET_COOKIE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use serde::Deserialize;

use super::parts::frame;
use crate::api::extract::{Form, Query, bearer, header};
use crate::error::{Code, Error, Result};
use crate::service::Service;
use crate::service::access::Caller;

const NAME: &str = "siltline_session";
const ATTRIBUTES: &str = "Path=/; HttpOnly; SameSite=Lax";

/// Whoever is looking at a page.
pub struct Visitor(pub Caller);

impl FromRequestParts<Service> for Visitor {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, service: &Service) -> Result<Self> {
        match session(&parts.headers) {
            Some(session) => service.signed_in(session).await.map(Self),
            None => service.authenticate(bearer(&parts.headers)).await.map(Self),
        }
    }
}

fn session(headers: &HeaderMap) -> Option<&str> {
    let lines = headers.get_all(COOKIE).iter().filter_map(|line| str::from_utf8(line.as_bytes()).ok());
    lines.flat_map(|line| line.split(';')).find_map(|cookie| cookie.trim().strip_prefix(NAME)?.strip_prefix('='))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct SignIn {
    token: String,
    next: String,
}

impl SignIn {
    /// Only ever a path of this site.
    fn destination(&self) -> Redirect {
        let is_ours = self.next.starts_with('/')
            && !self.next.starts_with("//")
            && self.next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
        Redirect::to(if is_ours { &self.next } else { "/" })
    }
}

pub async fn ask(State(service): State<Service>, Query(wish): Query<SignIn>) -> Result<Response> {
    Ok(match service.asks_for_tokens().await? {
        true => page(&wish.next, None).into_response(),
        false => wish.destination().into_response(),
    })
}

pub async fn sign_in(State(service): State<Service>, headers: HeaderMap, Form(form): Form<SignIn>) -> Result<Response> {
    match service.sign_in(form.token.trim()).await {
        Ok(None) => Ok(form.destination().into_response()),
        Ok(Some(session)) => {
            // Behind a proxy that ends TLS, only it and the browser know the scheme.
            let over_tls = [ORIGIN, HeaderName::from_static("x-forwarded-proto")]
                .into_iter()
                .any(|name| header(&headers, name).is_some_and(|value| value.starts_with("https")));
            let cookie = format!("{NAME}={session}; {ATTRIBUTES}{}", if over_tls { "; Secure" } else { "" });
            Ok(([(SET_COOKIE, cookie)], form.destination()).into_response())
        }
        Err(error) if error.code == Code::Unauthorized => {
            Ok((StatusCode::FORBIDDEN, page(&form.next, Some("That token is unknown or revoked."))).into_response())
        }
        Err(error) => Err(error),
    }
}

pub async fn sign_out(State(service): State<Service>, headers: HeaderMap) -> Result<Response> {
    if let Some(session) = session(&headers) {
        service.sign_out(session).await?;
    }
    Ok(([(SET_COOKIE, format!("{NAME}=; {ATTRIBUTES}; Max-Age=0"))], Redirect::to("/sign-in")).into_response())
}

fn page(next: &str, refusal: Option<&str>) -> Markup {
    let form = html! {
        form.narrow.card.padded.stack method="post" action="/sign-in" {
            h1 { "Sign in" }
            @if let Some(refusal) = refusal { p.notice.bad role="alert" { (refusal) } }
            input type="hidden" name="next" value=(next);
            label.field {
                "Token"
                input type="password" name="token" required autofocus autocomplete="current-password";
            }
            button.primary { "Sign in" }
            p.quiet { "Make one beside the daemon with " code { "siltline token create NAME --role operator" } "." }
        }
    };
    frame::bare("Sign in", form)
}

//! What a browser sees in place of a problem document.

use axum::body::Body;
use axum::extract::Request;
use axum::http::header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE, REFRESH};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use maud::html;

use super::parts::{frame, link, notice};
use crate::api::Problem;
use crate::api::extract::header;
use crate::error::Code;

pub async fn as_pages(request: Request, next: Next) -> Response {
    let wants_page = header(request.headers(), ACCEPT).is_some_and(|accepted| accepted.contains("text/html"))
        && !request.uri().path().starts_with("/v1/");
    let asked_for = request.uri().path_and_query().filter(|_| request.method().is_safe()).map(ToString::to_string);
    let (mut head, body) = next.run(request).await.into_parts();
    let Some(problem) = head.extensions.remove::<Problem>().filter(|_| wants_page) else {
        return Response::from_parts(head, body);
    };
    if problem.code == Code::Unauthorized {
        return Redirect::to(&link::with("/sign-in", [("next", asked_for.unwrap_or_default())])).into_response();
    }
    let page = html! {
        section.narrow {
            h1 { (problem.title) }
            (notice::fault(problem.code, &problem.detail, problem.hint.as_deref()))
            p { a.button href="/" { "Go to the overview" } }
        }
    };
    if head.status == StatusCode::SERVICE_UNAVAILABLE && asked_for.is_some() {
        head.headers.insert(REFRESH, HeaderValue::from_static("3"));
    }
    head.headers.remove(CONTENT_LENGTH);
    head.headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/html; charset=utf-8"));
    Response::from_parts(head, Body::from(frame::bare(&problem.title, page).into_string()))
}

//! The dashboard's few files, served from the binary.

use std::sync::LazyLock;

use axum::Router;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::routing::get;
use sha2::{Digest, Sha256};

use crate::service::Service;

const STYLE: &str = concat!(
    include_str!("assets/frame.css"),
    include_str!("assets/components.css"),
    include_str!("assets/figures.css"),
);

/// Name, media type and text.
const FILES: [(&str, &str, &str); 3] = [
    ("style.css", "text/css; charset=utf-8", STYLE),
    ("live.js", "text/javascript; charset=utf-8", include_str!("assets/live.js")),
    ("logo.svg", "image/svg+xml", include_str!("assets/logo.svg")),
];

/// The address changes with the files, so that browsers may keep them for good.
pub fn url(name: &str) -> String {
    static EDITION: LazyLock<String> =
        LazyLock::new(|| hex::encode(&Sha256::digest(FILES.map(|(.., text)| text).concat())[..4]));
    format!("/assets/{name}?{}", *EDITION)
}

pub fn routes() -> Router<Service> {
    FILES.into_iter().fold(Router::new(), |routes, (name, media_type, text)| {
        let headers = [(CONTENT_TYPE, media_type), (CACHE_CONTROL, "max-age=31536000, immutable")];
        routes.route(&format!("/assets/{name}"), get((headers, text)))
    })
}

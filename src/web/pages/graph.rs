//! Which jobs need which.

use axum::extract::State;
use itertools::Itertools;
use maud::{Markup, html};
use serde::Deserialize;

use crate::api::extract::Query;
use crate::error::Result;
use crate::service::Service;
use crate::web::parts::frame::{self, Frame};
use crate::web::parts::{graph, notice};
use crate::web::session::Visitor;

const MAX_JOBS: usize = 100;

#[derive(Deserialize)]
pub struct Search {
    #[serde(default)]
    q: String,
}

pub async fn show(State(service): State<Service>, Visitor(caller): Visitor, search: Query<Search>) -> Result<Markup> {
    let (links, wanted) = (service.links(&caller).await?, search.0.q.trim().to_lowercase());
    let found = links.linked.iter().map(String::as_str).filter(|name| name.to_lowercase().contains(&wanted));
    let found = found.collect_vec();
    let exact = found.iter().find(|name| name.to_lowercase() == wanted).map(std::slice::from_ref);
    let jobs = links.around(exact.unwrap_or(&found));
    let drawing = graph::draw(&service, &caller, &links, &jobs, MAX_JOBS).await?;
    Ok(Frame { caller: &caller, title: "Dependencies", section: "/graph", refresh: Some(3) }.around(html! {
        header.title {
            div { h1 { "Dependencies" } p.quiet { "Each job stands to the right of those that it needs." } }
            form role="search" data-instant { (frame::search("Search jobs", &search.0.q)) }
        }
        section.card {
            @if jobs.is_empty() {
                (notice::empty("No dependencies", "Jobs that run after, look up, join or read another appear here."))
            } @else { (drawing) }
        }
    }))
}

//! Which jobs need which.

use axum::extract::State;
use maud::{Markup, html};
use serde::Deserialize;

use crate::api::extract::Query;
use crate::error::Result;
use crate::service::Service;
use crate::web::parts::frame::{self, Frame};
use crate::web::parts::{charts, graph, notice};
use crate::web::session::Visitor;

const MAX_JOBS: usize = 200;

#[derive(Deserialize)]
pub struct Search {
    #[serde(default)]
    q: String,
}

pub async fn show(State(service): State<Service>, Visitor(caller): Visitor, search: Query<Search>) -> Result<Markup> {
    let all = service.pulses(&caller).await?;
    let wanted = search.0.q.trim().to_lowercase();
    let linked = graph::around(&all, |pulse| pulse.job.name.to_lowercase().contains(&wanted));
    Ok(Frame { caller: &caller, title: "Dependencies", section: "/graph", refresh: Some(3) }.around(html! {
        header.title {
            div { h1 { "Dependencies" } p.quiet { "Each job stands to the right of those that it needs." } }
            form role="search" data-instant { (frame::search("Search jobs", &search.0.q)) }
        }
        section.card {
            @if linked.is_empty() {
                @let advice = notice::prose("Jobs that name one another in `after` or in a `lookup` appear here.");
                (notice::empty("No dependencies", advice))
            } @else {
                (graph::draw(&linked[..linked.len().min(MAX_JOBS)]))
                footer {
                    (charts::legend(&[("solid", "runs after"), ("dashed", "only looks up")]))
                    @if linked.len() > MAX_JOBS {
                        span.quiet { (MAX_JOBS) " of " (linked.len()) " jobs. Search to see the others." }
                    }
                }
            }
        }
    }))
}

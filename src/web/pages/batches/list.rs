//! All batches, newest first.

use axum::extract::State;
use maud::{Markup, html};

use super::one::{selectors, took};
use crate::api::extract::Query;
use crate::error::Result;
use crate::service::Service;
use crate::service::access::Role;
use crate::web::parts::frame::Frame;
use crate::web::parts::pager::Trail;
use crate::web::parts::{link, notice, run, text};
use crate::web::session::Visitor;

const BATCHES_A_PAGE: u32 = 20;

pub async fn show(
    State(service): State<Service>,
    Visitor(caller): Visitor,
    Query(trail): Query<Trail>,
) -> Result<Markup> {
    let page = service.batch_summaries(&caller, &trail.paging(BATCHES_A_PAGE)).await?;
    Ok(Frame { caller: &caller, title: "Batches", section: "/batches", refresh: Some(3) }.around(html! {
        header.title {
            div { h1 { "Batches" } p.quiet { "Several jobs by one request, each after those that it needs." } }
            @if caller.is(Role::Operator) { a.button.primary href="/batches/new" { "New batch" } }
        }
        section.card {
            @if page.items.is_empty() {
                (notice::empty("No batches", notice::prose("Start one here, or with `siltline run` and a selector.")))
            } @else { .scroll { table {
                thead { tr {
                    th { "Batch" } th { "Selection" } th { "Status" }
                    th.optional { "Kind" } th.optional { "Queued" } th.number.optional { "Took" }
                } }
                tbody { @for batch in &page.items { tr {
                    td { a href=(link::batch(batch.id)) { (batch.id) } }
                    td.name { (selectors(batch)) }
                    td { (run::badge(&batch.status)) }
                    td.optional { (batch.request.kind()) }
                    td.optional { (text::relative(batch.queued_at)) }
                    td.number.optional { (took(batch)) }
                } } }
            } } }
            (trail.footer("/batches", page.next_cursor.as_deref()))
        }
    }))
}

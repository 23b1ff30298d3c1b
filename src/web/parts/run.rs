//! How runs are shown wherever they appear.

use chrono::Utc;
use maud::{Markup, html};

use super::{link, text};
use crate::model::report::Counts;
use crate::model::run::Run;
use crate::service::standing::Span;

/// A run's status or a job's standing.
pub fn badge(state: impl std::fmt::Display) -> Markup {
    html! { span class={ "badge " (state) } { (state) } }
}

/// Oldest first. The job's own page has the same runs for the keyboard.
pub fn strip<'a>(spans: impl IntoIterator<Item = &'a Span>) -> Markup {
    html! {
        .strip {
            @for span in spans {
                a class=(span.status) href=(link::run(span.id)) tabindex="-1"
                    title={ "Run " (span.id) ": " (span.status) ", " (text::exact(span.queued_at)) } {}
            }
        }
    }
}

pub fn counts(counts: Counts) -> Markup {
    html! {
        dl.counts {
            @for (name, count) in counts.named() {
                div class={ (name) @if count == 0 { " none" } } { dt { (name) } dd { (text::number(count)) } }
            }
        }
    }
}

pub fn table(runs: &[Run]) -> Markup {
    let count = |run: &Run, count: i64| {
        html! { td.number.optional.quiet[count == 0 || !run.wrote()] { (text::number(count)) } }
    };
    html! {
        .scroll {
            table {
                thead { tr {
                    th { "Run" } th { "Job" } th { "Status" } th.optional { "Kind" } th.optional { "Queued" }
                    @for name in ["Took", "Read", "Inserted", "Updated", "Deleted", "Rejected"] {
                        th.number.optional { (name) }
                    }
                } }
                tbody {
                    @for run in runs {
                        tr {
                            td { a href=(link::run(run.id)) { (run.id) } }
                            td.name { a.plain href=(link::job(&run.job)) { (run.job) } }
                            td {
                                (badge(run.status))
                                @if let Some(error) = &run.error { " " code.quiet.optional { (error.code) } }
                            }
                            td.optional { (run.kind()) }
                            td.optional { (text::relative(run.queued_at)) }
                            td.number.optional { (run.seconds(Utc::now()).map(text::duration).unwrap_or_default()) }
                            @let Counts { read, inserted, updated, deleted, rejected, .. } = run.rows;
                            @for rows in [read, inserted, updated, deleted, rejected] { (count(run, rows)) }
                        }
                    }
                }
            }
        }
    }
}

pub fn erased(Run { erased: places, dry_run, .. }: &Run) -> Markup {
    html! {
        @if !places.is_empty() {
            section.card #erased {
                header { h2 { "Where the values " @if *dry_run { "are" } @else { "were" } } }
                .scroll tabindex="0" { table {
                    thead { tr { th { "Job" } th { "Store" } th { "Columns" } th.number { "Rows" } } }
                    tbody { @for place in places { tr {
                        td.name { (place.job) } td { code { (place.store) } }
                        td { @if place.columns.is_empty() { span.quiet { "whole rows" } } @else { (place.columns.join(", ")) } }
                        td.number { (text::number(place.rows)) }
                    } } }
                } }
            }
        }
    }
}

//! Rows of a source or a target. A value is only ever text.

use itertools::Itertools;
use maud::{Markup, html};
use serde_json::Value;

use crate::model::report::Sample;

const MAX_SHOWN: usize = 500;

/// NULL, the empty string and the text `NULL` all look different.
pub fn value(value: &Value) -> Markup {
    let text = match value {
        Value::Null => return html! { span.absent { "NULL" } },
        Value::String(text) if text.is_empty() => return html! { span.absent { "empty" } },
        Value::String(text) => text,
        other => &other.to_string(),
    };
    let shown = &text[..text.floor_char_boundary(MAX_SHOWN)];
    html! { bdi.value { (shown) } @if shown.len() < text.len() { span.absent { "…" } } }
}

/// A row, what is to be said of it, and the columns to mark.
pub struct Labelled<'a> {
    pub label: &'a str,
    pub row: &'a Value,
    pub marked: &'a [String],
}

pub fn table(heading: &str, rows: &[Labelled]) -> Markup {
    let columns = rows.iter().filter_map(|it| it.row.as_object()).flat_map(|row| row.keys()).unique().collect_vec();
    html! {
        .scroll tabindex="0" {
            table.data {
                thead { tr { th { (heading) } @for column in &columns { th { code { (column) } } } } }
                tbody {
                    @for Labelled { label, row, marked } in rows {
                        tr {
                            td { span.tag { (label) } }
                            @for column in &columns {
                                @let shown = row.get(column).map(value).unwrap_or_default();
                                td { @if marked.contains(column) { mark { (shown) } } @else { (shown) } }
                            }
                        }
                    }
                }
            }
        }
    }
}

pub fn samples(samples: &[Sample]) -> Markup {
    let rows = samples.iter().map(|it| Labelled { label: &it.change, row: &it.row, marked: &it.columns });
    html! {
        @if !samples.is_empty() {
            section.card #samples {
                header { h2 { "Some rows that would change" } }
                (table("Change", &rows.collect_vec()))
            }
        }
    }
}

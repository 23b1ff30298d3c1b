//! One business key's versions, on a time axis and side by side.

use std::collections::HashSet;

use axum::extract::State;
use chrono::{DateTime, Utc};
use itertools::Itertools;
use maud::{Markup, html};

use crate::api::extract::{Path, Query};
use crate::error::Result;
use crate::model::answers::Version;
use crate::service::Service;
use crate::service::access::Role;
use crate::spec::Moment;
use crate::web::parts::charts::Axis;
use crate::web::parts::{job, link, notice, text, values};
use crate::web::session::Visitor;

const MAX_VERSIONS: usize = 200;

pub async fn show(
    State(service): State<Service>,
    Visitor(caller): Visitor,
    Path(name): Path<String>,
    Query(pairs): Query<Vec<(String, String)>>,
) -> Result<Markup> {
    let pulse = service.pulse(&caller, &name).await?;
    let columns = &pulse.job.definition.target.key;
    let last = pairs.iter().find(|(name, _)| name == "last").and_then(|(_, number)| number.parse().ok());
    let key = pairs.into_iter().filter(|(name, _)| name == "key").map(|(_, value)| value).collect_vec();
    let card = |title, advice| html! { section.card { (notice::empty(title, advice)) } };
    let form = html! {
        form.card.padded.inline {
            @for (index, column) in columns.iter().enumerate() {
                label.field { code { (column) } input name="key" value=[key.get(index)] autofocus[key.is_empty()]; }
            }
            button.primary { "Show versions" }
        }
    };
    let content = match caller.require(Role::Operator) {
        Err(refusal) => notice::error(&refusal),
        Ok(()) if columns.is_empty() => card("No history", "This job has no business key."),
        Ok(()) if key.is_empty() => {
            html! { (form) (card("Look up a key", "See each of its versions, and what changed.")) }
        }
        Ok(()) => html! {
            (form)
            @match service.history(&caller, &name, &key).await {
                Err(error) => (notice::error(&error)),
                Ok(versions) if versions.is_empty() => (card("No such key", "The target has no row with this key.")),
                Ok(versions) => (story(&versions, &service.makers(&caller, &name, &versions).await?, &key, last)),
            }
        },
    };
    Ok(job::page(&caller, &pulse, "/history", content))
}

/// `last` is the number of the newest version to show.
fn story(versions: &[Version], makers: &[Option<i64>], key: &[String], last: Option<usize>) -> Markup {
    let last = last.unwrap_or(usize::MAX).clamp(1, versions.len());
    let skipped = last.saturating_sub(MAX_VERSIONS);
    let numbered = (1..=last).zip(versions).skip(skipped).collect_vec();
    let address = |last: usize| {
        let fields = key.iter().map(|value| ("key", value.clone())).chain([("last", last.to_string())]);
        format!("?{}", url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish())
    };
    let run = |id: Option<i64>| html! { td.number { @if let Some(id) = id { a href=(link::run(id)) { (id) } } } };
    let changed: HashSet<_> = numbered.iter().flat_map(|(_, it)| &it.changes).map(|change| &change.column).collect();
    // A change in a wide table's last column would be out of sight.
    let columns = versions[0].row.keys().sorted_by_key(|column| !changed.contains(column)).collect_vec();
    let is_dated = versions.iter().any(|version| version.valid_from.is_some());
    html! {
        section.card #versions {
            header {
                h2 { (text::counted(versions.len() as i64, "version")) }
                span.quiet {
                    @if numbered.len() < versions.len() { "Numbers " (skipped + 1) " to " (last) " are shown. " }
                    "Changed values are marked, and their columns come first."
                }
            }
            (lanes(&numbered))
            .scroll tabindex="0" { table.data {
                thead { tr {
                    th { "No." } th.number { "Made by run" } @if is_dated { th { "From" } th { "To" } }
                    @for column in &columns { th { code { (column) } } }
                    th.number { "Surrogate key" } th.number { "Last written by" }
                } }
                tbody { @for (number, version) in &numbered { tr {
                    td { (number) " " (state(version, versions.get(*number))) }
                    (run(makers[number - 1]))
                    @if is_dated {
                        td { (time(version.valid_from.as_deref())) } td { (time(version.valid_to.as_deref())) }
                    }
                    @for column in &columns {
                        @let now = version.row[*column].as_str();
                        @let change = version.changes.iter().find(|change| change.column == **column);
                        td { (values::changed(change.map_or(now, |change| change.from.as_deref()), now)) }
                    }
                    td.number { @if let Some(key) = version.key { (key) } }
                    (run(version.run_id))
                } } }
            } }
            @if numbered.len() < versions.len() {
                footer {
                    span {}
                    @if skipped > 0 { a.button href=(address(skipped)) { "Older" } }
                    @if last < versions.len() { a.button href=(address(last + MAX_VERSIONS)) { "Newer" } }
                }
            }
        }
    }
}

fn state(version: &Version, next: Option<&Version>) -> Markup {
    let was_deleted = version.valid_to.is_some() && next.is_none_or(|next| next.valid_from != version.valid_to);
    html! {
        @if version.deleted { span.badge.failed { "deleted" } } @else if version.current {
            span.badge.healthy { "current" }
        } @else if was_deleted { span.badge.failed { "then deleted" } }
    }
}

fn instant(text: Option<&str>) -> Option<DateTime<Utc>> {
    let text = text?;
    let zoned = DateTime::parse_from_str(text, "%F %T%.f%#z").ok().map(|instant| instant.to_utc());
    zoned.or_else(|| Some(Moment::try_from(text.to_owned()).ok()?.in_zone(crate::sql::Zone::UTC)))
}

fn time(text: Option<&str>) -> Markup {
    html! { span title=[text] { (instant(text).map_or_else(|| text.unwrap_or_default().to_owned(), text::exact)) } }
}

fn lanes(versions: &[(usize, &Version)]) -> Markup {
    let times =
        versions.iter().flat_map(|(_, it)| [&it.valid_from, &it.valid_to]).filter_map(|it| instant(it.as_deref()));
    let Some((first, last)) = times.minmax().into_option() else { return html! {} };
    let end = last.max(Utc::now());
    let axis = Axis::new(first, end);
    html! {
        .lanes.padded {
            span {} (axis.labels())
            @for (index, (number, version)) in versions.iter().enumerate() {
                @let changed = version.changes.iter().map(|change| &change.column).join(", ");
                @let class = if version.deleted { "failed" } else if version.current { "succeeded" } else { "updated" };
                @let next = versions.get(index + 1).and_then(|(_, next)| next.valid_from.as_deref());
                @let to = instant(version.valid_to.as_deref().or(next)).unwrap_or(end);
                span title=(changed) { (number) " " span.quiet { (changed) } }
                svg aria-hidden="true" {
                    (axis.bar(class, instant(version.valid_from.as_deref()).unwrap_or(first), to))
                }
            }
        }
    }
}

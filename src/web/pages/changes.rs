//! What a run changed: its rows before and after.

use axum::extract::State;
use itertools::Itertools;
use maud::{Markup, html};

use crate::api::extract::{Path, Query};
use crate::error::{Code, Result};
use crate::model::changes::{Cells, Change, Changes};
use crate::service::Service;
use crate::web::parts::frame::Frame;
use crate::web::parts::pager::Place;
use crate::web::parts::{link, notice, pager, text, values};
use crate::web::session::Visitor;

const KEYS_A_PAGE: usize = 25;
const CHANGES_A_KEY: usize = 50;

pub async fn show(
    State(service): State<Service>,
    Visitor(caller): Visitor,
    Path(id): Path<i64>,
    Query(Place { skip }): Query<Place>,
) -> Result<Markup> {
    let (run, skip) = (service.run(&caller, id).await?, skip as usize);
    let found = match run.changed_rows() {
        true => Some(service.changes(&caller, &run, skip, KEYS_A_PAGE).await),
        false => None,
    };
    let content = match found {
        None => notice::empty("Nothing to show", "Rows are shown only for a load that has changed some."),
        Some(Err(error)) if error.code == Code::NotFound => notice::empty("Not known", "Its job has been deleted."),
        Some(Err(error)) if error.code == Code::Conflict => notice::empty("Not known", notice::prose(&error.message)),
        Some(Err(error)) => return Err(error),
        Some(Ok(changes)) if changes.keys.is_empty() && skip > 0 => {
            notice::empty("No rows", "This is past the last page.")
        }
        Some(Ok(changes)) if changes.keys.is_empty() => {
            notice::empty("No rows", "They have been erased, or deleted by hand.")
        }
        Some(Ok(changes)) => {
            let (list, shown) = (format!("{}/changes", link::run(id)), skip..skip + changes.keys.len());
            html! { (table(&changes)) (pager::by_place(&list, shown, KEYS_A_PAGE, changes.has_more, html! { "by key" })) }
        }
    };
    let (title, rows) = (format!("What run {id} changed"), run.rows);
    Ok(Frame { caller: &caller, title: &title, section: "/runs", refresh: None }.around(html! {
        header.title {
            div {
                h1 { (title) }
                p.quiet {
                    a href=(link::job(&run.job)) { (run.job) } ": " (text::number(rows.inserted)) " inserted, "
                    (text::number(rows.updated)) " updated, " (text::number(rows.deleted)) " deleted"
                }
            }
            a.button href=(link::run(id)) { "Back to the run" }
        }
        section.card #changes { (content) }
    }))
}

/// A row to show, and the one that it is compared with in its first `compared` columns.
struct Line<'a> {
    label: &'static str,
    cells: &'a Cells,
    former: Option<&'a Cells>,
    compared: usize,
}

impl Line<'_> {
    fn former(&self, at: usize) -> Option<&str> {
        self.former.filter(|_| at < self.compared).unwrap_or(self.cells)[at].as_deref()
    }

    fn differs(&self, at: usize) -> bool {
        self.former(at) != self.cells[at].as_deref()
    }
}

fn lines(change: &Change, own: usize) -> Vec<Line<'_>> {
    let plain = |label, cells| Line { label, cells, former: None, compared: 0 };
    match change {
        Change::Removed(cells) => vec![plain("removed", cells)],
        Change::Added(cells, earlier) => {
            vec![Line { former: earlier.as_ref(), compared: own, ..plain("added", cells) }]
        }
        Change::Updated { before, after } => {
            vec![plain("before", before), Line { former: Some(before), compared: after.len(), ..plain("after", after) }]
        }
    }
}

fn table(Changes { columns, key, own, keys, .. }: &Changes) -> Markup {
    let shown = keys.iter().map(|changes| changes.iter().take(CHANGES_A_KEY).flat_map(|change| lines(change, *own)));
    let shown = shown.map(Vec::from_iter).collect_vec();
    // A change in a wide table's last column would be out of sight.
    let rank = |at: &usize| (!key.contains(at), !shown.iter().flatten().any(|line| line.differs(*at)));
    let order = (0..columns.len()).sorted_by_cached_key(rank).collect_vec();
    html! {
        header { h2 { "Rows" } span.quiet { "Changed values are marked, and their columns come first. A later edit by hand shows as the run's own." } }
        .scroll tabindex="0" { table.data.grouped {
            thead { tr { th { "Row" } @for at in &order { th { code { (columns[*at]) } } } } }
            @for (lines, changes) in shown.iter().zip(keys) { tbody {
                @for line in lines { tr {
                    td { span class={ "badge " (line.label) } { (line.label) } }
                    @for at in &order { td { (values::changed(line.former(*at), line.cells[*at].as_deref())) } }
                } }
                @if changes.len() > CHANGES_A_KEY {
                    tr { td.quiet colspan=(order.len() + 1) {
                        "And " (text::counted((changes.len() - CHANGES_A_KEY) as i64, "more row")) " of this key."
                    } }
                }
            } }
        } }
    }
}

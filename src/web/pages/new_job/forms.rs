//! The three questions: which connection, which table, and how to load it.

use maud::{Markup, html};

use super::draft::SNAPSHOTS;
use crate::model::answers::SourceTable;
use crate::service::connections::ConnectionView;
use crate::web::parts::form::{Answers, Choice};
use crate::web::parts::{link, notice, text};

const STRATEGIES: [Choice; 5] = [
    ("scd2", "Every version", "scd2: a change closes the row and adds the next."),
    ("scd1", "The latest values", "scd1: a change overwrites the row."),
    ("scd3", "Latest and previous", "scd3: the old value moves to a second column."),
    ("append", "New rows only", "append: for facts, which never change."),
    ("replace", "A fresh copy", "replace: each run swaps all rows. Needs no key."),
];
const FILE_METHODS: [Choice; 3] = [
    (SNAPSHOTS, "Each file is a whole dump", "Each new file is compared with the table. A missing key is deleted."),
    ("files", "Each file holds changes", "Each new file is loaded once, and speaks only for its own keys."),
    ("full", "All files make one table", "Every run reads all of them."),
];
const METHODS: [Choice; 4] = [
    ("full", "Compare everything", "Works on any table, and sees deletes."),
    ("watermark", "Follow a column", "Reads rows past the last time or id. A nightly full run finds deletes."),
    ("trigger", "Capture with triggers", "Sees every change. Creates triggers in the source."),
    ("replication", "Read the database's log", "Sees every change, dated by its commit. The server must allow it."),
];
const DELETES: [Choice; 3] = [
    ("follow", "End it", "Close its version, or with no versions delete the row."),
    ("mark", "Mark it", "Keep the row, and set dw_deleted."),
    ("ignore", "Ignore it", "The row stays current."),
];

/// `name`, `url` and `fault` are those of a new one that was refused.
pub fn connections(connections: &[ConnectionView], (name, url): (&str, &str), fault: Markup) -> Markup {
    html! {
        .pair {
            section.card {
                header { h2 { "Where is the source?" } }
                .menu { @for it in connections {
                    a href=(link::with("/new", [("connection", it.name.clone())])) {
                        strong { (it.name) }
                        span.quiet { (it.url.as_deref().or(it.url_env.as_deref()).or(it.url_file.as_deref()).unwrap_or("the warehouse itself")) }
                    }
                } }
            }
            form.card method="post" action="/connections" {
                header { h2 { "Or add a connection" } }
                .padded.stack {
                    (fault)
                    label.field { "Name" input name="name" value=(name) required placeholder="shop"; }
                    label.field {
                        "URL, or a variable of the daemon that holds it"
                        input name="url" value=(url) required autocomplete="off"
                            placeholder="postgres://reader:password@host/shop";
                        small { "Or mysql://…, file:///folder or s3://bucket/prefix" }
                    }
                    .buttons { button { "Add the connection" } }
                }
            }
        }
    }
}

pub fn tables(connection: &str, tables: &[SourceTable], search: &str) -> Markup {
    let wanted = search.trim().to_lowercase();
    let mut found = tables.iter().filter(|table| table.name.to_string().to_lowercase().contains(&wanted)).peekable();
    html! {
        section.card {
            header {
                h2 { "Which table?" }
                form role="search" data-instant {
                    input type="hidden" name="connection" value=(connection);
                    (crate::web::parts::frame::search("Search tables", search))
                }
            }
            @if found.peek().is_none() {
                (notice::empty("No tables", "Only those that the connection's role may read are listed."))
            }
            .menu { @for table in found {
                a href=(link::with("/new", [("connection", connection.into()), ("table", table.name.to_string())])) {
                    strong { (table.name) }
                    span.quiet {
                        (table.kind) @if let Some(rows) = table.estimated_rows {
                            ", about " (text::counted(rows, "row"))
                        }
                    }
                }
            } }
        }
    }
}

pub fn job(answers: &Answers) -> Markup {
    let columns: Vec<_> = answers.all("column").collect();
    let methods = if answers.one("files").is_empty() { &METHODS[..] } else { &FILE_METHODS };
    let input = |field: &str| html! { input name=(field) value=(answers.one(field)) required; };
    let tick = |field: &str, column: &str, meaning: &str| {
        let ticked = answers.all(field).any(|it| it == column);
        html! {
            input type="checkbox" name=(field) value=(column) checked[ticked] aria-label={ (column) " " (meaning) };
        }
    };
    html! {
        @for field in ["connection", "table", "files", "column"] {
            @for value in answers.all(field) { input type="hidden" name=(field) value=(value); }
        }
        .card.padded.inline {
            label.field { "Job name" (input("name")) }
            label.field { "Target table" (input("target")) }
            label.field {
                "Schedule"
                input name="schedule" value=(answers.one("schedule")) placeholder="15m, 0 2 * * * or continuous; empty for none";
            }
        }
        .pair {
            .card.padded.stack {
                (answers.choices("What does the warehouse keep?", "strategy", &STRATEGIES))
                (answers.choices("When a source row is deleted", "deletes", &DELETES))
            }
            .stack {
                .card.scroll { table {
                    thead { tr { th { "Column" } th { "Key" } th { "Compared" } } }
                    tbody { @for column in &columns { tr {
                        td.name { code { (column) } }
                        td { (tick("key", column, "is in the key")) }
                        td { (tick("track", column, "is compared")) }
                    } } }
                } }
                .card.padded.stack {
                    (answers.choices("How are changes found?", "method", methods))
                    label.field.watermark { "Column to follow"
                        select name="watermark" {
                            option value="" { "Choose one" }
                            @for column in columns {
                                option value=(column) selected[answers.one("watermark") == column] { (column) }
                            }
                        }
                    }
                }
            }
        }
    }
}

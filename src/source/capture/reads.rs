//! Which of a table's columns a job reads. Triggers copy those that some job reads, and touch no other.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::model::shape::{Column, Shape};
use crate::source::scan::Scan;

/// Stored as JSON in the source: a new field needs a default.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Reads {
    /// The table in which the columns' numbers count.
    table: String,
    columns: Vec<Entry>,
    /// Columns that are added later are read too.
    later: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Entry {
    name: String,
    number: Option<i16>,
    /// When reading it began, in microseconds from 1970 by the source's clock. `None` if it is not read.
    since: Option<i64>,
}

const ALWAYS: i64 = 0;

impl Reads {
    /// Also what is assumed of a reader that has not said.
    pub const EVERYTHING: Self = Self { table: String::new(), columns: Vec::new(), later: true };

    fn new(table: &Shape, later: bool, since: impl Fn(&Column) -> Option<i64>) -> Self {
        let entry = |column: &Column| Entry { name: column.name.clone(), number: column.number, since: since(column) };
        let columns = table.columns.iter().map(entry).collect_vec();
        if later && columns.iter().all(|entry| entry.since == Some(ALWAYS)) {
            return Self::EVERYTHING;
        }
        let is_numbered = columns.iter().any(|entry| entry.number.is_some());
        Self { table: if is_numbered { table.storage.id.clone() } else { String::new() }, columns, later }
    }

    pub fn stored(json: Option<&str>) -> Self {
        json.and_then(|json| serde_json::from_str(json).ok()).unwrap_or(Self::EVERYTHING)
    }

    pub fn picking(table: &Shape, later: bool, is_read: impl Fn(&Column) -> bool) -> Self {
        Self::new(table, later, |column| is_read(column).then_some(ALWAYS))
    }

    /// What `scan` reads of row images. `computed` has the expression of each column that is worked out from others.
    /// The table's first key always counts, because it tells one row's images from another's.
    pub fn of(scan: &Scan, computed: &BTreeMap<String, String>) -> Self {
        let (request, table) = (scan.request, scan.request.shape);
        let conditions = scan.filter.iter().chain(&scan.deleted_when).join(" ");
        if mentions_whole_row(&conditions, table) {
            return Self::EVERYTHING;
        }
        let mut named = request.columns.iter().map(|column| &column.name).collect_vec();
        named.extend(request.unit.by.iter().chain(&request.unit.followed_by).chain(table.keys().take(1).flatten()));
        let is_named = |name: &String| named.contains(&name) || mentions(&conditions, name);
        let expressions = computed.iter().filter(|(name, _)| is_named(name)).map(|(_, sql)| sql).join(" ");
        let is_read = |column: &Column| is_named(&column.name) || mentions(&expressions, &column.name);
        Self::picking(table, request.source.columns.is_none(), is_read)
    }

    /// These columns, each dated `now` unless the reader has had it `copied` since `earlier`.
    pub fn dated(&self, table: &Shape, earlier: &Self, copied: &Self, now: DateTime<Utc>) -> Self {
        Self::new(table, self.later, |column| {
            let since = earlier.since(table, column).filter(|_| copied.includes(table, column));
            self.includes(table, column).then(|| since.unwrap_or(now.timestamp_micros()))
        })
    }

    pub fn union<'a>(table: &Shape, all: impl IntoIterator<Item = &'a Self>) -> Self {
        let all = all.into_iter().collect_vec();
        let later = all.iter().any(|reads| reads.later);
        Self::picking(table, later, |column| all.iter().any(|reads| reads.includes(table, column)))
    }

    fn since(&self, table: &Shape, column: &Column) -> Option<i64> {
        let is_it = |entry: &&Entry| match column.number.filter(|_| self.table == table.storage.id) {
            Some(number) => entry.number == Some(number),
            None => entry.name == column.name,
        };
        self.columns.iter().find(is_it).map_or(self.later.then_some(ALWAYS), |entry| entry.since)
    }

    pub fn includes(&self, table: &Shape, column: &Column) -> bool {
        self.since(table, column).is_some()
    }

    pub fn includes_later_columns(&self) -> bool {
        self.later
    }

    pub fn covers(&self, table: &Shape, other: &Self) -> bool {
        (self.later || !other.later)
            && table.columns.iter().all(|column| self.includes(table, column) || !other.includes(table, column))
    }

    /// The columns that images from just after `read_at` may lack.
    pub fn gained_since<'a>(&self, table: &'a Shape, read_at: Option<DateTime<Utc>>) -> Vec<&'a Column> {
        let read_at = read_at.map_or(ALWAYS, |at| at.timestamp_micros());
        table.columns.iter().filter(|column| self.since(table, column) > Some(read_at)).collect()
    }
}

/// Whether `column` may decide if a row counts as live.
pub fn is_in_conditions(scan: &Scan, column: &Column) -> bool {
    scan.filter.iter().chain(&scan.deleted_when).any(|sql| mentions(sql, &column.name))
}

/// Without case and quotes. Taking a word in a string for a name only copies a column too many.
fn plain(sql: &str) -> String {
    sql.to_lowercase().replace(['"', '`'], "")
}

fn in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// What follows each mention of `name` in `sql`, both being plain.
fn after_mentions<'a>(sql: &'a str, name: &'a str) -> impl Iterator<Item = &'a str> {
    let starts = sql.char_indices().map(|(at, _)| sql.split_at(at)).filter(|(before, _)| !before.ends_with(in_word));
    starts.filter_map(move |(_, rest)| rest.strip_prefix(name)).filter(|after| !after.starts_with(in_word))
}

pub fn mentions(sql: &str, name: &str) -> bool {
    let is_quoted = |quote| sql.to_lowercase().contains(&format!("{quote}{}{quote}", name.to_lowercase()));
    ['"', '`'].into_iter().any(is_quoted) || after_mentions(&plain(sql), &plain(name)).next().is_some()
}

/// As in `is_open(orders)` or `orders.*`.
pub fn mentions_whole_row(sql: &str, table: &Shape) -> bool {
    let Some(name) = table.name.as_ref().map(|table| plain(&table.name)) else { return true };
    let columns = table.columns.iter().map(|column| plain(&column.name)).collect_vec();
    let is_column = |after: &str| match after.strip_prefix('.') {
        Some(field) => {
            columns.iter().any(|column| field.strip_prefix(column).is_some_and(|rest| !rest.starts_with(in_word)))
        }
        None => columns.contains(&name),
    };
    !after_mentions(&plain(sql), &name).all(is_column)
}

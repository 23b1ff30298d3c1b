//! Keeping the rows that were set aside, with what it takes to read them again.

use itertools::Itertools;

use super::chain::{Chain, Origin, Strand};
use crate::model::batch::{BAD_VALUE, NOT_DUE, VERDICT};
use crate::model::shape::Column;
use crate::plan::Run;
use crate::plan::action::{Action, Effect};
use crate::plan::columns::{choice, json_row};
use crate::sql::{Axis, all_of, any_of, render, wrapped};

/// The retry of a row that only a read of everything is sure to find.
const UNTRACEABLE: &str = "ARRAY[]::text[]";

/// The source columns by which a rejected row is read again.
#[derive(Clone, Copy)]
pub struct Retry<'a> {
    /// Its key or its group.
    pub by: &'a [String],
    /// Its watermark or window column, if `by` is a key.
    pub position: Option<&'a Column>,
}

impl Chain<'_> {
    pub(super) fn record_rejects(&self, run: &Run, retry: Retry, is_now: &str) -> Action {
        let (retry, revisit) = self.traces(retry);
        let if_now = |value: String| match is_now {
            "true" => value,
            _ => choice([(is_now.to_owned(), value)], "NULL"),
        };
        let sql = render!(
            "
            INSERT INTO siltline.rejects (run_id, check_name, content, retry, revisit)
            SELECT {run_id}, {VERDICT},
                   {row},
                   {retry},
                   {revisit}
              FROM {rows} AS input
             WHERE {VERDICT} <> '{NOT_DUE}'
             LIMIT {limit}",
            run_id = run.id,
            VERDICT,
            NOT_DUE,
            row = json_row(&wrapped(self.columns.iter().map(Strand::input))),
            retry = if_now(retry),
            revisit,
            rows = self.rows,
            limit = u64::from(self.job.max_rejects()) + 1,
        );
        Action::new("record_rejects", "Keep each rejected row, and what it takes to read it again.", sql)
            .with(Effect::Reject)
    }

    /// A row's key or group, and its position. Only one of them is given.
    fn traces(&self, retry: Retry) -> (String, String) {
        let values: Option<Vec<String>> = retry.by.iter().map(|name| self.as_read(name)).collect();
        let values = values.unwrap_or_default();
        let has_null = any_of(values.iter().map(|value| format!("{value} IS NULL")));
        // Mending a NULL key gives the row another. A NULL group is a group, unless it stands for a bad value.
        let is_lost = match retry.position {
            _ if values.is_empty() => "true".to_owned(),
            Some(_) => has_null,
            None if self.job.extract.regroup.is_empty() => "false".to_owned(),
            None => all_of([format!("{VERDICT} = '{BAD_VALUE}'"), has_null]),
        };
        let position = retry.position.and_then(|column| Some(position(&self.as_read(&column.name)?, column)));
        let (without_key, revisit) = match position {
            Some((is_placed, text)) => (
                choice([(is_placed.clone(), "NULL".to_owned())], UNTRACEABLE),
                choice([(all_of([is_lost.clone(), is_placed]), text)], "NULL"),
            ),
            None => (UNTRACEABLE.to_owned(), "NULL".to_owned()),
        };
        let key = format!("ARRAY[{}]::text[]", values.iter().map(|value| format!("{value}::text")).join(", "));
        (if values.is_empty() { without_key } else { choice([(is_lost, without_key)], &key) }, revisit)
    }

    /// The source's column, if it has come this far unchanged.
    fn as_read(&self, name: &str) -> Option<String> {
        self.columns.iter().find(|strand| strand.origin == Origin::Source(name.to_owned())).map(Strand::input)
    }
}

/// Whether `value` is one that a checkpoint can hold, and its text there.
fn position(value: &str, column: &Column) -> (String, String) {
    let is_plain_date = format!("{value} BETWEEN '0002-01-01' AND '9999-01-01'");
    match column.ty.axis() {
        Some(Axis::Instant) => (is_plain_date, format!("({value} AT TIME ZONE 'UTC') || '+00'")),
        Some(Axis::Date | Axis::LocalTime) => (is_plain_date, format!("{value}::text")),
        _ => (format!("{value}::text ~ '^-?[0-9]{{1,38}}$'"), format!("{value}::text")),
    }
}

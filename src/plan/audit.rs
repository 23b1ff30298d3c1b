//! Looking for history that is broken, whoever broke it.

use chrono::{DateTime, Utc};

use super::action::{Action, Effect, SHOWN_KEYS};
use super::columns::{choice, filter, names, qualified, quoted};
use super::target::Table;
use crate::error::{Code, Error, Result};
use crate::spec::Bookkeeping::{Current, ValidFrom, ValidTo, Version};
use crate::spec::Strategy;
use crate::sql::{literal, render};

/// Versions that are dated by the clock would start after their end.
pub(super) fn refuse_past_end(table: &Table, now: DateTime<Utc>) -> Result<()> {
    // ISO dates sort as text, and before `infinity`.
    match table.spec.open_end().ok().flatten().filter(|end| table.effective.is_none() && *end <= now.to_rfc3339()) {
        Some(end) => Err(Error::invalid_job("target.open_end", format!("{end} has passed"))),
        None => Ok(()),
    }
}

/// With the wrong `open_end`, every row would look ended, and be given a new version.
pub(super) fn open_end(table: &Table) -> Option<Action> {
    let end = table.book(ValidTo)?.of("target");
    let sql = render!(
        "
        SELECT coalesce({end}::text, 'NULL')
          FROM {table} AS target
         WHERE ({end} < '2199-01-01' OR {is_open}) IS NOT TRUE
         LIMIT 1",
        end,
        table = table.sql,
        is_open = table.is_open("target"),
    );
    // Where changes are dated by the source, a far date may be a true end.
    let sql = if table.effective.is_some() {
        render!(
            "SELECT * FROM ({sql}) AS odd\n WHERE NOT EXISTS (SELECT 1 FROM {table} AS target {open})",
            sql,
            table = table.sql,
            open = filter([table.is_open("target"), table.is_member("target")])
        )
    } else {
        sql
    };
    let error = Error::invalid_job(
        "target.open_end",
        format!("the current versions in {} end otherwise than the job says", table.name),
    )
    .hint("Set `target.open_end` to the value that the table uses, or leave it out for NULL.");
    Some(
        Action::new("check_open_end", "Stop if the table marks its current versions otherwise.", sql)
            .with(Effect::Refuse(error)),
    )
}

pub fn history(table: &Table) -> Option<Action> {
    if table.spec.strategy == Strategy::Replace {
        return None;
    }
    let (start, end) = (table.book_of(ValidFrom, "target"), table.end_of("target"));
    let currents = format!(
        "count(*) FILTER (WHERE {}) OVER whole > 1",
        if table.book(ValidTo).or(table.book(Current)).is_some() {
            table.is_current("target")
        } else {
            "true".to_owned()
        }
    );
    let only_numbered = table.is_versioned() && table.book(ValidTo).or(table.book(Current)).is_none();
    let faults = [
        (!only_numbered).then_some((currents, "several current rows")),
        table.book(ValidTo).map(|_| (format!("{end} <= {start}"), "an empty interval")),
        table
            .book(ValidTo)
            .map(|_| (format!("coalesce({end}, 'infinity') > lead({start}) OVER history"), "an overlap")),
        table.book(ValidTo).and(table.book(Current)).map(|_| {
            (
                format!("({}) <> ({end} IS NULL)", table.flagged(Current, "target")),
                "a flag that disagrees with its dates",
            )
        }),
        table.book(Version).map(|version| {
            (format!("{0} <= lag({0}) OVER history", version.of("target")), "versions numbered out of order")
        }),
    ];
    let sql = render!(
        "
        SELECT DISTINCT {shown} || ' has ' || dw_change
          FROM (SELECT {columns},
                       {fault} AS dw_change
                  FROM {table} AS target
                 {members}
                WINDOW whole AS (PARTITION BY {key}), history AS (whole ORDER BY {order})) AS judged
         WHERE dw_change IS NOT NULL
         LIMIT {SHOWN_KEYS}",
        shown = quoted(&table.key_names()),
        columns = names(&table.key),
        fault = choice(faults.into_iter().flatten().map(|(condition, fault)| (condition, literal(fault))), "NULL"),
        table = table.sql,
        members = filter([table.is_member("target")]),
        key = qualified(&table.key, "target"),
        order = table.version_order("target"),
        SHOWN_KEYS,
    );
    let error = Error::new(Code::Drift, format!("the history in {} is broken", table.name))
        .hint("No load mends this. `siltline history` shows a key's versions.");
    Some(
        Action::new("check_history", "Look for overlaps, and for keys with two current rows.", sql)
            .with(Effect::Refuse(error)),
    )
}

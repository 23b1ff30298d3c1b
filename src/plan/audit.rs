//! Looking for history that is broken, whoever broke it.

use chrono::{DateTime, Utc};

use super::action::{Action, Effect, SHOWN_KEYS};
use super::columns::{choice, names, none_null, qualified, quoted};
use super::design::Design;
use super::erasure::filter::filters;
use super::target::Table;
use crate::error::{Code, Error, Result};
use crate::spec::Bookkeeping::{Current, ValidFrom, ValidTo, Version};
use crate::spec::Strategy;
use crate::sql::{Predicate, all, literal, render};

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
           AND {is_member}
         LIMIT 1",
        end,
        table = table.sql,
        is_open = table.is_open("target"),
        is_member = table.is_member("target"),
    );
    // Where changes are dated by the source, a far date may be a true end.
    let sql = if table.effective.is_some() {
        render!(
            "SELECT * FROM ({sql}) AS odd\n WHERE NOT EXISTS (SELECT 1 FROM {table} AS target {open})",
            sql,
            table = table.sql,
            open = all![table.is_open("target"), table.is_member("target")].clause()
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

/// The faults that would make two rows of one key stand for the same time.
fn clashes(table: &Table) -> Vec<(String, &'static str)> {
    let (start, end) = (table.book_of(ValidFrom, "target"), table.end_of("target"));
    let is_ended = table.book(ValidTo).or(table.book(Current)).is_some();
    let is_current = if is_ended { table.is_current("target") } else { Predicate::TRUE };
    let faults = [
        (is_ended || !table.is_versioned())
            .then(|| (format!("count(*) FILTER (WHERE {is_current}) OVER whole > 1"), "several current rows")),
        table
            .book(ValidTo)
            .map(|_| (format!("coalesce({end}, 'infinity') > lead({start}) OVER history"), "an overlap")),
    ];
    faults.into_iter().flatten().collect()
}

fn misnumbered(table: &Table) -> Option<(String, &'static str)> {
    let number = table.book(Version)?.of("target");
    Some((format!("{number} <= lag({number}) OVER history"), "versions numbered out of order"))
}

/// That the target holds nothing that was erased.
pub fn erasures(Design { fit, outputs, .. }: &Design) -> Result<Vec<Action>> {
    let table = if fit.stand_in().is_some() { fit.table.seen_through("dw_target") } else { fit.table.clone() };
    Ok(filters(fit, outputs)?.iter().map(|filter| filter.audit(&table, outputs)).collect())
}

pub fn history(table: &Table) -> Option<Action> {
    if table.spec.strategy == Strategy::Replace {
        return None;
    }
    let (start, end) = (table.book_of(ValidFrom, "target"), table.end_of("target"));
    // A key that is deleted on the day that its version began leaves that version no day.
    let too_early = if table.is_dated_by_day() { "<" } else { "<=" };
    let others = [
        table.book(ValidTo).map(|_| (format!("{end} {too_early} {start}"), "an empty interval")),
        table.book(ValidTo).and(table.book(Current)).map(|_| {
            let flag = table.flagged(Current, "target").operand();
            (format!("{flag} <> ({end} IS NULL)"), "a flag that disagrees with its dates")
        }),
        misnumbered(table),
    ];
    let sql = faulty_keys(table, clashes(table).into_iter().chain(others.into_iter().flatten()));
    let error = Error::new(Code::Drift, format!("the history in {} is broken", table.name))
        .hint("No load mends this. `siltline history` shows a key's versions.");
    Some(Action::refuse("check_history", "Look for overlaps, and for keys with two current rows.", sql, error))
}

/// After an edit of the key, rows that had different keys may have the same.
pub(super) fn shared_keys(table: &Table) -> Action {
    let undated = misnumbered(table).filter(|_| table.book(ValidFrom).is_none());
    let sql = faulty_keys(table, clashes(table).into_iter().chain(undated));
    let shared = format!("rows of {} would share the new key ({})", table.name, table.key_names().join(", "));
    let error = Error::new(Code::DuplicateKey, shared)
        .hint("Keep the old `target.key`, delete the rows that the new one cannot tell apart, or load a new table.");
    Action::refuse("check_shared_keys", "Stop if rows that the old key told apart share the new one.", sql, error)
}

fn faulty_keys(table: &Table, faults: impl Iterator<Item = (String, &'static str)>) -> String {
    render!(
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
        fault = choice(faults.map(|(condition, fault)| (condition.into(), literal(fault))), "NULL"),
        table = table.sql,
        members = all![none_null(&table.key, "target"), table.is_ordinary("target")].clause(),
        key = qualified(&table.key, "target"),
        order = table.version_order("target"),
        SHOWN_KEYS,
    )
}

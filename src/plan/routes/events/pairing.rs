//! Telling which event that was read is which remembered one, when their dates or keys may differ.

use super::edit::Recomputed;
use crate::model::layout::Role;
use crate::plan::columns::{choice, equal, exists, names, on, qualified};
use crate::plan::incoming::Incoming;
use crate::plan::load::Load;
use crate::sql::{Predicate, all, any, render};

/// A SELECT of `Moves::dates`. An event that cannot be placed gets no date.
///
/// A key whose dates differ both ways has moved. If the events read begin with its remembered ones, by their tracked
/// values, the nth is still the nth and the rest are new.
pub fn moves(load: &Load, incoming: &Incoming, stored: &str, dates: Recomputed, keys: Recomputed) -> String {
    let table = load.table;
    let compared = table.columns_where(|field| {
        field.role == Role::Tracked && field.stored_as.is_some() && Some(&field.column) != table.effective.as_ref()
    });
    let states = |(rows, alias): (&str, &str), date: String, is_read: bool| {
        render!(
            "
            SELECT {key}, {date} AS dw_changed_at, min(ROW({state})::text) AS dw_row, {is_read} AS dw_is_read,
                   row_number() OVER (PARTITION BY {key} ORDER BY {date}) AS dw_place
              FROM {rows} AS {alias}
             GROUP BY {key}, {date}",
            key = qualified(&table.key, alias),
            date,
            state = qualified(compared.iter().copied(), alias),
            is_read,
            rows,
            alias,
        )
    };
    // The source has dropped the key's oldest events and gained later ones, and those between are as they were.
    let has_rolled_on = "dw_is_confirmed AND dw_last_lost < dw_first_read AND dw_first_found > dw_last_known";
    let has_moved = all![
        "dw_last_lost IS NOT NULL",
        "dw_first_found IS NOT NULL",
        (dates != Recomputed::Yes).then(|| format!("({has_rolled_on}) IS NOT TRUE")),
    ];
    // Where other keys keep their dates, a purged event and a new one that repeats it are likelier than a move.
    let some_stay = exists("judged", "other", all!["other.dw_is_confirmed", "NOT other.dw_has_moved"]);
    let is_doubtful = all![dates != Recomputed::Yes, some_stay];
    let is_rekeyed = match keys {
        Recomputed::No => Predicate::FALSE,
        Recomputed::Yes => "judged.dw_first_read IS NULL".into(),
        Recomputed::Perhaps => any![
            "(was.dw_changed_at, was.dw_row) IN (SELECT dw_changed_at, dw_row FROM twins) AND judged.dw_last_lost IS NOT NULL",
            all![
                "judged.dw_first_read IS NULL",
                exists("judged", "other", "other.dw_last_known IS NULL".into()),
                !exists("judged", "other", "other.dw_is_confirmed".into()),
            ],
        ],
    };
    render!(
        "
        WITH listed AS (
            {was}
             UNION ALL
            {now}
        ), dates AS (
            SELECT {key}, dw_changed_at, min(dw_row) AS dw_row, min(dw_row) = max(dw_row) AS dw_is_same,
                   bool_or(dw_is_read) AS dw_is_read, bool_or(NOT dw_is_read) AS dw_is_known
              FROM listed
             GROUP BY {key}, dw_changed_at
        ), twins AS (
            -- An event that is missing under one key and new under another.
            SELECT dw_changed_at, dw_row
              FROM dates
             GROUP BY dw_changed_at, dw_row
            HAVING bool_or(NOT dw_is_read) AND bool_or(NOT dw_is_known)
        ), judged AS (
            SELECT *, {has_moved} AS dw_has_moved
              FROM (SELECT {key}, bool_and(dw_is_same) FILTER (WHERE dw_is_read AND dw_is_known) AS dw_is_confirmed,
                           max(dw_changed_at) FILTER (WHERE dw_is_known) AS dw_last_known,
                           max(dw_changed_at) FILTER (WHERE NOT dw_is_read) AS dw_last_lost,
                           min(dw_changed_at) FILTER (WHERE dw_is_read) AS dw_first_read,
                           min(dw_changed_at) FILTER (WHERE NOT dw_is_known) AS dw_first_found
                      FROM dates
                     GROUP BY {key}) AS keys
        ), paired AS (
            SELECT *, max(dw_changed_at) FILTER (WHERE dw_is_read) OVER (PARTITION BY {key}, dw_place, dw_row) AS dw_read_at
              FROM listed
        )
        SELECT {was_key}, was.dw_changed_at AS dw_was_from, {date} AS dw_changed_at
          FROM paired AS was
          JOIN judged
           {on}
         {filter}",
        was = states((stored, "known"), "known.dw_changed_at".to_owned(), false),
        now = states((&incoming.now, "incoming"), incoming.date_of(load, "incoming"), true),
        key = names(&table.key),
        has_moved = has_moved.operand(),
        was_key = qualified(&table.key, "was"),
        date = choice([(any![is_doubtful, &is_rekeyed], "NULL".to_owned())], "was.dw_read_at"),
        on = on(equal(&table.key, "judged", "was")),
        filter = all!["NOT was.dw_is_read", any!["judged.dw_has_moved", is_rekeyed]].clause(),
    )
}

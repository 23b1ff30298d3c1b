//! Bringing the remembered events that were not read again in line with those that were.

use itertools::Itertools;

use super::edit::{JobEdit, Recomputed};
use super::relations::Events;
use crate::model::shape::Column;
use crate::plan::action::Action;
use crate::plan::columns::{choice, differ_from_before, equal, named, names, on};
use crate::plan::target::{Fill, Table};
use crate::sql::{Predicate, all, any, render, wrapped};

/// An event that has left the source gets its new date. It would also cease to repeat its neighbour, in a column that
/// is new or is computed anew, so there it takes that neighbour's value.
pub fn carry(events: &Events) -> Option<Action> {
    let (load, table) = (events.load, events.load.table);
    let edit = JobEdit::of(load.design);
    let tracked = table.tracked().map(|field| &field.column).collect_vec();
    let is_recomputed = |column: &&Column| {
        Some(*column) != table.effective.as_ref() && edit.is_some_and(|edit| edit.recomputes(column) != Recomputed::No)
    };
    let recomputed = tracked.iter().copied().filter(is_recomputed).collect_vec();
    let filled = table.columns_where(|field| field.fill == Fill::Due);
    if events.moves.is_none() && recomputed.is_empty() && filled.is_empty() {
        return None;
    }

    let is_read = "incoming.dw_changed_at IS NOT NULL";
    let value = |column: &Column| {
        let anew = (all![recomputed.contains(&column), is_read], column.of("incoming"));
        named(choice([anew], &column.of("known")), &column.sql())
    };
    let is_turn = any!["dw_gone <> lag(dw_gone) OVER history", differ_from_before(tracked.iter().copied(), "history")];
    let mut known = events.placed();
    if !recomputed.is_empty() {
        known = render!(
            "
            (SELECT *, count(*) FILTER (WHERE dw_is_turn) OVER (PARTITION BY {key} ORDER BY dw_changed_at) AS dw_spell
               FROM (SELECT *, {is_turn} AS dw_is_turn
                       FROM {known} AS known
                     WINDOW history AS (PARTITION BY {key} ORDER BY dw_changed_at)) AS compared)",
            key = names(&table.key),
            is_turn,
            known,
        );
    }
    let (dropped, is_dropped) = events.join_dropped();
    let mut rows = render!(
        "
        SELECT {values},
               known.dw_changed_at, known.dw_gone, known.dw_read_in, known.dw_is_news,
               {is_read} AS dw_is_read, incoming.dw_gone IS FALSE AS dw_lends{spell}
          FROM {known} AS known
          LEFT JOIN ({read}) AS incoming
           {on}
          {dropped}
         {filter}",
        values = wrapped(table.columns().map(value)),
        is_read,
        spell = if recomputed.is_empty() { "" } else { ", known.dw_spell" },
        known,
        read = events.read(),
        on = on(all![equal(&table.key, "known", "incoming"), "known.dw_changed_at = incoming.dw_changed_at"]),
        dropped,
        filter = (!is_dropped).clause(),
    );
    if !recomputed.is_empty() {
        rows = borrow(table, &rows, vec!["dw_spell".to_owned()], &recomputed, Predicate::TRUE);
    }
    if !filled.is_empty() {
        let with_read = render!(
            "
            SELECT * FROM ({rows}) AS known WHERE NOT dw_is_read
             UNION ALL
            SELECT *, NULL, false, true, NOT dw_gone FROM ({read}) AS incoming",
            rows,
            read = events.read(),
        );
        let state = tracked.iter().map(|column| column.comparable(&column.sql())).collect();
        let lacks = Predicate::all(filled.iter().map(|column| format!("{} IS NULL", column.sql())));
        rows = borrow(table, &with_read, state, &filled, lacks);
    }
    let sql = render!(
        "
        INSERT INTO {news}
        SELECT {columns}
          FROM ({rows}) AS known
         WHERE dw_is_news AND NOT dw_is_read",
        news = events.news,
        columns = events.columns(),
        rows,
    );
    Some(Action::new("carry_events", "An event that was not read again follows those that were.", sql))
}

/// `rows`, where those that meet `condition` take `columns` from one that lends and has the same key and `alike`: the
/// last before them, or else the first. A join would try every pair of a key's events.
fn borrow(table: &Table, rows: &str, alike: Vec<String>, columns: &[&Column], condition: Predicate) -> String {
    let takes = all!["first_value(dw_lends) OVER lender", "NOT dw_gone", condition];
    let lent = |column: &Column| format!("first_value({}) OVER lender", column.sql());
    let value = |column: &Column| {
        named(choice([(all![columns.contains(&column), &takes], lent(column))], &column.sql()), &column.sql())
    };
    let differs = |column: &&Column| {
        format!("{} IS DISTINCT FROM {}", column.comparable(&column.sql()), column.comparable(&lent(column)))
    };
    render!(
        "
        SELECT {values},
               dw_changed_at, dw_gone, dw_read_in,
               {is_news} AS dw_is_news, dw_is_read, dw_lends
          FROM (SELECT *, greatest(count(*) FILTER (WHERE dw_lends) OVER (PARTITION BY {alike} ORDER BY dw_changed_at), 1) AS dw_step
                  FROM ({rows}) AS known) AS known
        WINDOW lender AS (PARTITION BY {alike}, dw_step ORDER BY dw_lends DESC, dw_changed_at)",
        values = wrapped(table.columns().map(value)),
        is_news = any!["dw_is_news", all![&takes, Predicate::any(columns.iter().map(differs))]],
        alike = wrapped(table.key.iter().map(Column::sql).chain(alike)),
        rows,
    )
}

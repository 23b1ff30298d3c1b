//! From all of a key's events to its versions, and which of those differ from the target's.

use super::relations::Events;
use crate::model::layout::Role;
use crate::plan::action::Action;
use crate::plan::columns::{choice, differ, differ_from_before, equal, exists, named, names, on, qualified};
use crate::plan::target::{Field, Fill};
use crate::spec::Bookkeeping::{Current, Deleted, Inferred, ValidFrom, Version};
use crate::sql::{Predicate, all, any, render, wrapped};

pub fn find_changes(events: &Events) -> Action {
    let (load, table) = (events.load, events.load.table);
    let list = |value: &dyn Fn(&Field) -> String| {
        wrapped(table.fields.iter().map(|field| named(value(field), &field.column.sql())))
    };
    let settled = |field: &Field| match field.role {
        Role::Overwritten => format!("first_value({}) OVER newest", field.column.sql()),
        Role::Fixed => format!("first_value({}) OVER oldest", field.column.sql()),
        _ => field.column.sql(),
    };
    let last_values = |field: &Field| match field.role {
        Role::Key => field.column.sql(),
        _ => choice(
            [("dw_gone".into(), format!("lag({0}, 1, {0}) OVER history", field.column.sql()))],
            &field.column.sql(),
        ),
    };
    // Events that were read before a column was tracked stay one version, which holds the last of their values.
    let differs = |field: &Field| {
        let is_binding = field
            .filled_by
            .map(|run_id| format!("(dw_read_in <= {run_id} AND lag(dw_read_in) OVER history <= {run_id}) IS NOT TRUE"));
        all![differ_from_before([&field.column], "history"), is_binding]
    };
    let of_version = |field: &Field| match field.role {
        Role::Tracked if field.fill == Fill::Due || field.filled_by.is_some() => format!(
            "first_value({}) OVER (PARTITION BY {}, dw_spell, dw_step ORDER BY dw_changed_at DESC)",
            field.column.sql(),
            names(&table.key)
        ),
        _ => field.column.sql(),
    };
    let (start, placeholder) = (table.book_of(ValidFrom, "target"), table.flagged(Inferred, "target"));
    let stands = all![
        exists(&events.touched, "touched", equal(&table.key, "touched", "known")),
        !events.has_instant((&events.news, "news"), "known", "known.dw_changed_at"),
    ];
    let anchors = match &events.moves {
        None => table.sql.clone(),
        Some(moves) => render!(
            "(SELECT target.*, moves.dw_changed_at\n   FROM {table} AS target\n   LEFT JOIN {moves} AS moves\n    {on})",
            table = table.sql,
            moves = moves.dates,
            on = on(all![equal(&table.key, "moves", "target"), format!("moves.dw_was_from = {start}")]),
        ),
    };
    let anchor =
        if events.moves.is_some() { format!("coalesce(target.dw_changed_at, {start})") } else { start.clone() };
    let withdraws = events.dropped.is_some();
    let is_version = all![
        withdraws.then_some("versions.dw_gone IS NOT NULL"),
        any![table.book(Deleted).is_some(), "NOT versions.dw_gone"],
    ];
    // A placeholder becomes the key's first version.
    let was_this =
        any![format!("{start} = versions.dw_was_from"), all![&placeholder, "versions.dw_number = 0", &is_version]];
    let books_differ = [
        Some(format!("{start} IS DISTINCT FROM versions.dw_changed_at")),
        Some(format!("{} IS DISTINCT FROM versions.dw_ends_at", table.end_of("target"))),
        table.book(Current).map(|_| format!("({}) <> (versions.dw_ends_at IS NULL)", table.flagged(Current, "target"))),
        table.book(Version).map(|version| format!("{} IS DISTINCT FROM versions.dw_number", version.of("target"))),
        table.book(Deleted).map(|_| format!("({}) <> versions.dw_gone", table.flagged(Deleted, "target"))),
    ];
    let sql = render!(
        "
        INSERT INTO {changes}
        WITH events AS (
            SELECT * FROM {news}
             UNION ALL
            SELECT {event_columns}
              FROM {remembered} AS known
             {stands}
        ), anchored AS (
            -- A version stays with the event that started it.
            SELECT events.*, {start} AS dw_was_from
              FROM events
              LEFT JOIN {anchors} AS target
               {starts_here}
        ){inherited}, compared AS (
            SELECT {settled},
                   dw_changed_at, dw_gone, dw_was_from,
                   {is_turn} AS dw_is_turn
              FROM {standing}
            WINDOW history AS (PARTITION BY {key} ORDER BY dw_changed_at),
                   oldest AS (PARTITION BY {key} ORDER BY dw_gone, dw_changed_at),
                   newest AS (PARTITION BY {key} ORDER BY dw_gone, dw_changed_at DESC)
        ), spells AS (
            SELECT *, count(*) FILTER (WHERE dw_is_turn) OVER (PARTITION BY {key} ORDER BY dw_changed_at) AS dw_spell
              FROM compared
        ), parted AS (
            -- Two versions never become one, or a surrogate key would be lost.
            SELECT *, greatest(count(dw_was_from) OVER (PARTITION BY {key}, dw_spell ORDER BY dw_changed_at), 1) AS dw_step
              FROM spells
        ), starts AS (
            SELECT DISTINCT ON ({key}, dw_spell, dw_step) {of_version},
                   dw_changed_at, dw_gone, max(dw_was_from) OVER (PARTITION BY {key}, dw_spell, dw_step) AS dw_was_from
              FROM parted
             WHERE dw_spell > 0 OR dw_was_from IS NOT NULL
             ORDER BY {key}, dw_spell, dw_step, dw_changed_at
        ), versions AS (
            SELECT {last_values},
                   dw_changed_at, dw_gone, dw_was_from, lead(dw_changed_at) OVER history AS dw_ends_at,
                   count(*) FILTER (WHERE {is_version}) OVER history - 1 AS dw_number
              FROM starts AS versions
            WINDOW history AS (PARTITION BY {key} ORDER BY dw_changed_at)
        ), judged AS (
            SELECT {version_columns},
                   versions.dw_changed_at, versions.dw_gone,
                   CASE WHEN count({start}) OVER whole = 0 THEN 'new'
                        WHEN bool_or({placeholder}) OVER whole THEN 'completed'
                        WHEN bool_or({was_live}) OVER whole
                             = bool_or(versions.dw_ends_at IS NULL AND NOT versions.dw_gone) OVER whole THEN 'changed'
                        WHEN bool_or({was_live}) OVER whole THEN 'deleted'
                        ELSE 'returning' END AS dw_change,
                   {start} AS dw_was_from, versions.dw_ends_at, versions.dw_number,
                   {version_differs} AS dw_is_turn
              FROM {versions}
              LEFT JOIN {table} AS target
               {was_this}
             {kept}
            WINDOW whole AS (PARTITION BY {version_key})
        )
        SELECT {columns},
               dw_changed_at, dw_gone, dw_change, dw_was_from, dw_ends_at, dw_number
          FROM judged
         WHERE dw_is_turn",
        changes = load.changes(),
        news = events.news,
        event_columns = events.columns(),
        remembered = events.remembered,
        stands = stands.clause(),
        anchors,
        inherited = if withdraws { inherited(events) } else { String::new() },
        standing = if withdraws { "inherited WHERE dw_gone IS NOT NULL" } else { "anchored" },
        versions = if withdraws { with_orphans(events) } else { "versions".to_owned() },
        start,
        table = table.sql,
        starts_here = on(all![table.has_key_of("events"), format!("{anchor} = events.dw_changed_at"), !placeholder.clone()]),
        settled = list(&settled),
        is_turn = any!["dw_gone <> lag(dw_gone, 1, true) OVER history", all!["NOT dw_gone", Predicate::any(table.tracked().map(differs))]],
        of_version = list(&of_version),
        key = names(&table.key),
        columns = names(table.columns()),
        last_values = list(&last_values),
        is_version,
        version_columns = qualified(table.columns(), "versions"),
        placeholder,
        was_live = table.is_live("target"),
        version_differs = any![
            Predicate::any(books_differ.into_iter().flatten()),
            &placeholder,
            !is_version.clone(),
            differ(table.columns(), "versions", "target"),
        ],
        was_this = on(all![table.has_key_of("versions"), was_this]),
        kept = any![&is_version, "versions.dw_was_from IS NOT NULL"].clause(),
        version_key = qualified(&table.key, "versions"),
    );
    Action::new("find_changes", "Work out the versions of each key that has news, and keep those that differ.", sql)
}

/// A further CTE: a version whose event is withdrawn passes to the next of its events, if it has one.
fn inherited(events: &Events) -> String {
    render!(
        "
        , inherited AS (
            SELECT {columns},
                   CASE WHEN row_number() OVER heirs = 1 THEN max(dw_was_from) OVER version END AS dw_was_from
              FROM (SELECT *, count(dw_was_from) OVER (PARTITION BY {key} ORDER BY dw_changed_at) AS dw_step
                      FROM anchored) AS anchored
            WINDOW version AS (PARTITION BY {key}, dw_step),
                   heirs AS (version ORDER BY dw_gone IS NULL, dw_changed_at)
        )",
        columns = events.columns(),
        key = names(&events.load.table.key),
    )
}

/// `versions`, and those that are left with no event.
fn with_orphans(events: &Events) -> String {
    render!(
        "
        (SELECT * FROM versions
          UNION ALL
         SELECT {columns},
                dw_changed_at, dw_gone, dw_was_from, dw_changed_at, NULL
           FROM inherited
          WHERE dw_gone IS NULL AND dw_was_from IS NOT NULL) AS versions",
        columns = names(events.load.table.columns()),
    )
}

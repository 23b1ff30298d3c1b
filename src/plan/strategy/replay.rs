//! Captured history: several states of one key, each of which may become a version.

use itertools::Itertools;

use crate::model::batch::instant;
use crate::model::shape::Column;
use crate::plan::Load;
use crate::plan::action::Action;
use crate::plan::columns::{choice, differ_from_before, equal, filter, named, names, on, qualified};
use crate::plan::incoming::is_undatable;
use crate::plan::target::{Field, Role};
use crate::spec::Bookkeeping::{Deleted, Inferred, Key, ValidFrom, Version};
use crate::spec::OnDelete;
use crate::sql::{any_of, lines, render, wrapped};

/// Where the state that is true now, and the key's last version in the target, stand among the captured ones.
const NOW: i64 = i64::MAX;
const BEFORE: i64 = -1;

pub fn replay(load: &Load) -> Action {
    let table = load.table;
    let working = load.working_columns().into_iter().map(|(name, _)| name.to_owned());
    let columns = table.columns().map(Column::sql).chain(["dw_change".to_owned()]).chain(working).collect_vec();
    let sql = render!(
        "
        INSERT INTO {changes}
               ({columns},
                dw_ends_at, dw_turn, dw_step)
        {ctes}
        SELECT {columns},
               lead(dw_changed_at) OVER history,
               count(*) FILTER (WHERE dw_change <> 'completed') OVER history,
               count(*) FILTER (WHERE dw_change NOT IN ({no_version})) OVER history
          FROM dated
         WHERE dw_place <> {BEFORE}
        WINDOW history AS (PARTITION BY {key} ORDER BY dw_place)",
        changes = load.changes(),
        columns = wrapped(columns),
        ctes = format!("WITH {}", [moments(load), states(load), turns(load)].join(", ")),
        no_version = if table.spec.on_delete == OnDelete::Mark { "'completed'" } else { "'completed', 'deleted'" },
        BEFORE,
        key = names(&table.key),
    );
    Action::new("replay_history", "Turn each captured state that differs from the one before into a change.", sql)
}

/// Each key with a past, at each point where it may have changed.
fn moments(load: &Load) -> String {
    let (table, batch) = (load.table, load.run.batch);
    let (key, looked) = (names(&table.key), load.incoming.looked.as_deref().expect("history comes with its keys"));
    let truncations = batch.truncations.iter().map(|(place, at)| format!("({place}, {})", instant(*at)));
    let emptied = render!(
        " UNION\nSELECT {key} FROM {table} AS target\n {live}",
        key,
        table = table.sql,
        live = filter([table.is_live("target")]),
    );
    render!(
        "
        replayed AS (
            SELECT DISTINCT {key} FROM {looked} WHERE dw_sequence IS NOT NULL
            {emptied}
        ), moments AS (
            SELECT {key}, dw_place, coalesce(max(dw_seen_at), {read_at}) AS dw_seen_at
              FROM (SELECT {key}, coalesce(dw_sequence, {NOW}) AS dw_place, dw_seen_at
                      FROM {looked} JOIN replayed USING ({key})
                     UNION ALL
                    SELECT {key}, dw_place, dw_seen_at
                      FROM replayed,
                           (VALUES {everyone}) AS for_every_key (dw_place, dw_seen_at)) AS each_mention
             GROUP BY {key}, dw_place
        )",
        key,
        looked,
        emptied = if batch.truncations.is_empty() { "" } else { &emptied },
        read_at = load.read_at(),
        NOW,
        everyone = lines(truncations.chain([format!("({NOW}, NULL::timestamptz)")])),
    )
}

/// What each key was at those points, after what the target last knew of it.
fn states(load: &Load) -> String {
    let (table, incoming) = (load.table, &load.incoming);
    let is_gone = format!("{} IS NULL", table.key[0].of("state"));
    let same_moment = |alias: &str| {
        [equal(&table.key, alias, "moments"), format!("coalesce({alias}.dw_sequence, {NOW}) = moments.dw_place")]
    };
    // Citus allows no correlated subquery here.
    let held = incoming
        .held
        .as_ref()
        .map(|held| render!("LEFT JOIN {held} AS held\n {on}", held, on = on(same_moment("held"))));
    let not_held = held.iter().map(|_| format!("{} IS NULL", table.key[0].of("held")));
    let ignored = (table.spec.on_delete == OnDelete::Ignore).then(|| format!("NOT {is_gone}"));
    let seen_at = table.dated("moments.dw_seen_at");
    let date = match &table.effective {
        Some(column) => choice([(is_undatable(table, &column.of("state")), seen_at.clone())], &load.date_of("state")),
        None => seen_at.clone(),
    };
    let has_ended = format!("NOT ({})", table.is_current("target"));
    // Dates are made to rise from here, and a key may return at the very instant that it ended.
    let last_date = match table.book(ValidFrom) {
        Some(from) => {
            choice([(has_ended.clone(), format!("{} - {}", table.end_of("target"), table.tick()))], &from.of("target"))
        }
        None => "NULL".to_owned(),
    };
    let number = |book| {
        table
            .book(book)
            .filter(|column| column.ty.is_number())
            .map_or("NULL::bigint".to_owned(), |column| column.of("target"))
    };
    render!(
        "
        states AS (
            SELECT {values},
                   moments.dw_place, {is_gone} AS dw_gone, false AS dw_placeholder,
                   {date} AS dw_changed_at,
                   {seen_at} AS dw_seen_at, NULL::bigint AS dw_last_version, NULL::bigint AS dw_last_key
              FROM moments
              LEFT JOIN {states} AS state
               {on}
              {held}
             {filter}
             UNION ALL
            (SELECT DISTINCT ON ({key}) {last_values},
                    {BEFORE}, {was_gone}, {placeholder},
                    {last_date},
                    NULL, {version}, {surrogate}
               FROM {table} AS target
               JOIN replayed ON {same_key}
              ORDER BY {key}, {order} DESC)
        )",
        values = wrapped(table.fields.iter().map(|field| field.column.of(if field.role == Role::Key {
            "moments"
        } else {
            "state"
        }))),
        is_gone,
        date,
        seen_at,
        states = incoming.states,
        on = on(same_moment("state")),
        held = held.clone().unwrap_or_default(),
        filter = filter(not_held.chain(ignored)),
        key = qualified(&table.key, "target"),
        last_values = qualified(table.columns(), "target"),
        BEFORE,
        was_gone = any_of([has_ended, table.flagged(Deleted, "target"), table.flagged(Inferred, "target")]),
        placeholder = table.flagged(Inferred, "target"),
        last_date,
        version = number(Version),
        surrogate = number(Key),
        table = table.sql,
        same_key = equal(&table.key, "replayed", "target"),
        order = table.version_order("target"),
    )
}

/// The states that differ from the one before, labelled, and dated so that no version is empty.
fn turns(load: &Load) -> String {
    let table = load.table;
    let over = |function: &str, column: &Column, window: &str| format!("{function}({}) OVER {window}", column.sql());
    let settled = |field: &Field| match field.role {
        _ if field.fills => over("first_value", &field.column, "newest"),
        Role::Overwritten => over("first_value", &field.column, "newest"),
        Role::Fixed => over("first_value", &field.column, "oldest"),
        _ => choice([(load.lacks(field, "states"), over("first_value", &field.column, "newest"))], &field.column.sql()),
    };
    let differs = |field: &Field| load.unless_lacking(field, "states", differ_from_before([&field.column], "history"));
    let last_values = |field: &Field| match field.role {
        Role::Tracked | Role::Carried if !field.fills => {
            choice([("dw_gone".to_owned(), over("lag", &field.column, "history"))], &field.column.sql())
        }
        _ => field.column.sql(),
    };
    let list = |value: &dyn Fn(&Field) -> String| {
        wrapped(table.fields.iter().map(|field| named(value(field), &field.column.sql())))
    };
    let ticks = format!("dw_number::integer * {}", table.tick());
    render!(
        "
        compared AS (
            SELECT {settled},
                   dw_place, dw_gone, dw_placeholder, dw_changed_at, dw_seen_at,
                   first_value(dw_last_version) OVER history AS dw_last_version,
                   first_value(dw_last_key) OVER history AS dw_last_key,
                   dw_place = {BEFORE}
                   OR dw_gone <> lag(dw_gone, 1, true) OVER history
                   OR NOT dw_gone AND {differs} AS dw_is_turn
              FROM states
            WINDOW history AS (PARTITION BY {key} ORDER BY dw_place),
                   oldest AS (PARTITION BY {key} ORDER BY dw_placeholder OR dw_gone AND dw_place <> {BEFORE}, dw_place),
                   newest AS (PARTITION BY {key} ORDER BY dw_gone, dw_place DESC)
        ), turns AS (
            SELECT {last_values},
                   dw_place, dw_last_version, dw_last_key, row_number() OVER history AS dw_number,
                   CASE WHEN dw_gone THEN 'deleted'
                        WHEN lag(dw_placeholder) OVER history THEN 'completed'
                        WHEN lag(dw_gone) OVER history THEN 'returning'
                        WHEN row_number() OVER history = 1 THEN 'new'
                        ELSE 'changed' END AS dw_change,
                   CASE WHEN dw_placeholder THEN NULL
                        WHEN lag(dw_gone AND NOT dw_placeholder) OVER history
                         AND dw_changed_at < lag(dw_changed_at) OVER history THEN dw_seen_at
                        ELSE dw_changed_at END AS dw_changed_at
              FROM compared
             WHERE dw_is_turn
            WINDOW history AS (PARTITION BY {key} ORDER BY dw_place)
        ), dated AS (
            SELECT {columns},
                   dw_place, dw_change, dw_last_version, dw_last_key,
                   max(dw_changed_at - {ticks}) OVER history + {ticks} AS dw_changed_at
              FROM turns
            WINDOW history AS (PARTITION BY {key} ORDER BY dw_place)
        )",
        settled = list(&settled),
        BEFORE,
        differs = any_of(table.tracked().map(differs)),
        key = names(&table.key),
        last_values = list(&last_values),
        columns = names(table.columns()),
        ticks,
    )
}

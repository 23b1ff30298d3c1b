//! Which events a run adds to those that are remembered.

use itertools::Itertools;

use super::relations::Events;
use crate::error::{Code, Error};
use crate::model::layout::Role;
use crate::model::shape::Column;
use crate::plan::action::{Action, SHOWN_KEYS};
use crate::plan::columns::{choice, differ, equal, exists, names, on, qualified, quoted};
use crate::plan::target::Fill;
use crate::spec::Bookkeeping::{Deleted, Inferred, ValidFrom};
use crate::sql::{Predicate, all, any, render, wrapped};

fn is_gone(events: &Events) -> Predicate {
    all![events.incoming.marks.gone, "incoming.dw_gone"]
}

pub fn check_instants(events: &Events) -> Action {
    let (load, table) = (events.load, events.load.table);
    let effective = table.effective.as_ref().expect("events are dated");
    // A table that is dated by day keeps the last of a day's events, so only those with one time contradict each other.
    let instant =
        if table.is_dated_by_day() { effective.of("incoming") } else { events.incoming.date_of(load, "incoming") };
    let state = format!("ROW({})::text", qualified(table.with_role(Role::Tracked), "incoming"));
    let sql = render!(
        "
        SELECT {shown} || ' at ' || {instant}
          FROM {incoming} AS incoming
         GROUP BY {key}, {instant}
        HAVING min({state} COLLATE \"C\") <> max({state} COLLATE \"C\")
         LIMIT {SHOWN_KEYS}",
        shown = quoted(&table.key_names()),
        instant,
        incoming = events.incoming.now,
        key = names(&table.key),
        state = choice([(is_gone(events), "'ended'".to_owned())], &state),
        SHOWN_KEYS,
    );
    let error = Error::new(Code::DuplicateKey, "two events for one key and instant differ")
        .hint("Keep one of them with a `latest` step by the key and the date, or date them more finely.");
    Action::refuse("check_instants", "Stop if two events for one key and instant differ.", sql, error)
}

pub fn find_news(events: &Events) -> Action {
    let (load, table) = (events.load, events.load.table);
    let read = render!(
        "SELECT {columns},\n       {date} AS dw_changed_at, {gone} AS dw_gone\n  FROM {incoming} AS incoming",
        columns = qualified(table.columns(), "incoming"),
        date = events.incoming.date_of(load, "incoming"),
        gone = is_gone(events),
        incoming = events.incoming.now,
    );
    let earlier =
        table.effective.iter().map(|column| format!("({} < {}) IS TRUE", column.of("incoming"), column.of("known")));
    let is_superseded = all![table.is_dated_by_day(), earlier.collect_vec()];
    let differs =
        any!["known.dw_gone IS DISTINCT FROM incoming.dw_gone", differ(table.attributes(), "known", "incoming")];
    let sql = render!(
        "
        INSERT INTO {news}
        SELECT incoming.*, known.dw_read_in
          FROM ({read}) AS incoming
          LEFT JOIN {remembered} AS known
           {on}
         {filter}",
        news = events.news,
        read = events.one_per_instant(&read),
        remembered = events.remembered,
        on = on(all![equal(&table.key, "known", "incoming"), "known.dw_changed_at = incoming.dw_changed_at"]),
        filter = all![differs, !is_superseded].clause(),
    );
    Action::new("find_news", "Keep the events that are new, or that were read before with other values.", sql)
}

/// An event that has left the source would keep NULL in a new column, and so cease to repeat its neighbour.
pub fn fill_unread(events: &Events) -> Option<Action> {
    let (load, table, incoming) = (events.load, events.load.table, events.incoming);
    let filled = Some(table.columns_where(|field| field.fill == Fill::Due)).filter(|filled| !filled.is_empty())?;
    let value = |column: &Column| column.of(if filled.contains(&column) { "incoming" } else { "known" });
    let date = incoming.date_of(load, "incoming");
    let is_read = exists(
        &incoming.now,
        "incoming",
        all![equal(&table.key, "known", "incoming"), format!("known.dw_changed_at = {date}")],
    );
    let repeats = all![
        "NOT known.dw_gone",
        !is_gone(events),
        !differ(table.tracked().map(|field| &field.column), "known", "incoming"),
        !is_read,
        filled.iter().map(|column| format!("{} IS NULL", column.of("known"))).collect_vec(),
    ];
    let sql = render!(
        "
        INSERT INTO {news}
        SELECT DISTINCT ON ({key}, known.dw_changed_at) {values},
               known.dw_changed_at, false, known.dw_read_in
          FROM {remembered} AS known
          JOIN {incoming} AS incoming ON {same_key}
         {filter}
         ORDER BY {key}, known.dw_changed_at, greatest({date}, known.dw_changed_at) - least({date}, known.dw_changed_at)",
        news = events.news,
        key = qualified(&table.key, "known"),
        values = wrapped(table.columns().map(value)),
        remembered = events.remembered,
        incoming = incoming.now,
        same_key = equal(&table.key, "known", "incoming"),
        filter = repeats.clause(),
        date,
    );
    let purpose = "An event that was not read again takes new columns from the nearest that repeats it.";
    Some(Action::new("fill_events", purpose, sql))
}

pub fn adopt_versions(events: &Events) -> Action {
    let table = events.load.table;
    let is_known = |rows: &str| events.has_instant((rows, "known"), "target", "edge.dw_changed_at");
    let is_unexplained = all![
        exists(&events.touched, "touched", table.has_key_of("touched")),
        "edge.dw_changed_at IS NOT NULL",
        !is_known(&events.news),
        !is_known(&events.remembered),
        !events.has_moved("target", "edge.dw_changed_at"),
        !table.flagged(Inferred, "target"),
    ];
    let sql = render!(
        "
        INSERT INTO {news}
        SELECT DISTINCT ON ({key}, edge.dw_changed_at) {columns},
               edge.dw_changed_at, edge.dw_gone
          FROM {table} AS target,
               LATERAL (VALUES (0, {start}, {deleted}), (1, {end}, true)) AS edge (dw_place, dw_changed_at, dw_gone)
         {filter}
         ORDER BY {key}, edge.dw_changed_at, edge.dw_place",
        news = events.news,
        key = qualified(&table.key, "target"),
        columns = qualified(table.columns(), "target"),
        table = table.sql,
        start = table.book_of(ValidFrom, "target"),
        deleted = table.flagged(Deleted, "target"),
        end = table.end_of("target"),
        filter = is_unexplained.clause(),
    );
    Action::new("adopt_versions", "A version that no known event started or ended counts as that event.", sql)
}

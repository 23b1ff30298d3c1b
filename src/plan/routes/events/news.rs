//! Which events a run adds to those that are remembered.

use itertools::Itertools;

use super::relations::Events;
use crate::error::{Code, Error};
use crate::model::layout::Role;
use crate::plan::action::{Action, SHOWN_KEYS};
use crate::plan::columns::{choice, differ, equal, names, on, qualified, quoted};
use crate::sql::{all, any, render};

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
        state = choice([(events.is_gone(), "'ended'".to_owned())], &state),
        SHOWN_KEYS,
    );
    let error = Error::new(Code::DuplicateKey, "two events for one key and instant differ")
        .hint("Keep one of them with a `latest` step by the key and the date, or date them more finely.");
    Action::refuse("check_instants", "Stop if two events for one key and instant differ.", sql, error)
}

pub fn find_news(events: &Events) -> Action {
    let table = events.load.table;
    let earlier =
        table.effective.iter().map(|column| format!("({} < {}) IS TRUE", column.of("incoming"), column.of("known")));
    let (dropped, is_dropped) = events.join_dropped();
    let is_superseded = all![table.is_dated_by_day(), earlier.collect_vec(), !is_dropped];
    let differs =
        any!["known.dw_gone IS DISTINCT FROM incoming.dw_gone", differ(table.attributes(), "known", "incoming")];
    let sql = render!(
        "
        INSERT INTO {news}
        SELECT incoming.*, known.dw_read_in
          FROM ({read}) AS incoming
          LEFT JOIN {remembered} AS known
           {on}
          {dropped}
         {filter}",
        news = events.news,
        read = events.read(),
        remembered = events.remembered,
        dropped,
        on = on(all![equal(&table.key, "known", "incoming"), "known.dw_changed_at = incoming.dw_changed_at"]),
        filter = all![differs, !is_superseded].clause(),
    );
    Action::new("find_news", "Keep the events that are new, or that were read before with other values.", sql)
}

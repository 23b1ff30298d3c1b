//! Versions that no remembered event made: those of a job that read states, of another loader, or edited by hand.

use super::relations::{Events, Moves};
use crate::error::Error;
use crate::model::layout::Role;
use crate::plan::action::{Action, SHOWN_KEYS};
use crate::plan::columns::{choice, equal, exists, names, on, qualified, quoted};
use crate::plan::incoming::Incoming;
use crate::plan::load::Load;
use crate::plan::target::Table;
use crate::spec::Bookkeeping::{Deleted, Inferred, ValidFrom};
use crate::sql::{Predicate, all, render};

/// A SELECT of the starts and ends of the versions `target`, as events. A start hides an end at the same time.
fn edges(table: &Table, condition: Predicate) -> String {
    render!(
        "
        SELECT DISTINCT ON ({key}, edge.dw_changed_at) {columns},
               edge.dw_changed_at, edge.dw_gone, NULL::bigint AS dw_read_in
          FROM {table} AS target,
               LATERAL (VALUES (0, {start}, {deleted}), (1, {end}, true)) AS edge (dw_place, dw_changed_at, dw_gone)
         {filter}
         ORDER BY {key}, edge.dw_changed_at, edge.dw_place",
        key = qualified(&table.key, "target"),
        columns = qualified(table.columns(), "target"),
        table = table.sql,
        start = table.book_of(ValidFrom, "target"),
        deleted = table.flagged(Deleted, "target"),
        end = table.end_of("target"),
        filter = all![condition, "edge.dw_changed_at IS NOT NULL", !table.flagged(Inferred, "target")].clause(),
    )
}

pub fn adopt_versions(events: &Events) -> Action {
    let table = events.load.table;
    let is_known = |rows: &str| events.has_instant((rows, "known"), "target", "edge.dw_changed_at");
    let is_unexplained = all![
        exists(&events.touched, "touched", table.has_key_of("touched")),
        !is_known(&events.news),
        !is_known(&events.remembered),
        !events.has_moved("target", "edge.dw_changed_at"),
    ];
    let sql = render!("INSERT INTO {news}\n{edges}", news = events.news, edges = edges(table, is_unexplained));
    Action::new("adopt_versions", "A version that no known event started or ended counts as that event.", sql)
}

/// Whether the target may hold versions from before its job read events.
pub fn may_be_due(load: &Load) -> bool {
    load.design.is_new_to_target && load.design.target_rows > 0
}

/// A version that was dated when it was read would outlast the events that came after it, so it goes back to its own
/// `effective`. Those before it keep their order, and give way by the least time that the table can tell apart.
pub fn find_moves(load: &Load, incoming: &Incoming, stored: &str, actions: &mut Vec<Action>) -> Option<Moves> {
    let table = load.table;
    let has_no_events = all![table.is_member("target"), !exists(stored, "known", equal(&table.key, "known", "target"))];
    let effective = table.field(table.effective.as_ref()?);
    if !matches!(effective.stored_as, Some(Role::Tracked | Role::Carried)) {
        actions.push(check_undated(load, incoming, has_no_events));
        return None;
    }
    let (versions, own) = (render!("({edges})", edges = edges(table, has_no_events)), incoming.date_of(load, "known"));
    let is_dated = all!["NOT dw_gone", format!("isfinite({own})")];
    let query = render!(
        "
        SELECT *
          FROM (SELECT {key}, dw_was_from,
                       (min(dw_own - dw_place * {tick}) OVER (PARTITION BY {key} ORDER BY dw_place DESC)
                        + dw_place * {tick})::{date_type} AS dw_changed_at
                  FROM (SELECT {key}, dw_changed_at AS dw_was_from, {own} AS dw_own,
                               (row_number() OVER (PARTITION BY {key} ORDER BY dw_changed_at))::int AS dw_place
                          FROM {versions} AS known
                         WHERE dw_changed_at > '0002-01-01' AND isfinite(dw_changed_at)) AS edges) AS dated
         WHERE dw_changed_at < dw_was_from",
        key = names(&table.key),
        tick = table.tick().unwrap_or_else(|| "1".to_owned()),
        date_type = table.date_type(),
        own = choice([(is_dated, format!("least({own}, dw_changed_at)"))], "dw_changed_at"),
        versions,
    );
    let purpose = "Give each version that was dated when it was read the date of its event.";
    Some(Moves { dates: load.workspace.settle("moves", purpose, &query, actions), of: versions })
}

fn check_undated(load: &Load, incoming: &Incoming, has_no_events: Predicate) -> Action {
    let table = load.table;
    let is_outlasted = all![
        table.is_live("target"),
        has_no_events,
        format!("{} > {}", table.book_of(ValidFrom, "target"), incoming.date_of(load, "newest")),
    ];
    let sql = render!(
        "
        SELECT {shown}
          FROM (SELECT {target_key}
                  FROM {table} AS target
                  JOIN (SELECT DISTINCT ON ({key}) * FROM {incoming} AS incoming ORDER BY {key}, {date} DESC) AS newest
                   {on}
                 {filter}) AS outlasted
         LIMIT {SHOWN_KEYS}",
        shown = quoted(&table.key_names()),
        target_key = qualified(&table.key, "target"),
        table = table.sql,
        key = names(&table.key),
        incoming = incoming.now,
        date = incoming.date_of(load, "incoming"),
        on = on(table.has_key_of("newest")),
        filter = is_outlasted.clause(),
        SHOWN_KEYS,
    );
    let fault = format!(
        "some versions in {} start after their key's newest event, and hold no `effective` to date them by",
        table.name
    );
    let error = Error::invalid_job("source.rows", fault).hint("Load the events into a new table.");
    Action::refuse("check_versions", "Stop if a version would outlast the events that came after it.", sql, error)
}

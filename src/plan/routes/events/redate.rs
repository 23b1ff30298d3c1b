//! Following an edit of how events get their dates or keys, after which a remembered event is not found where it was.

use super::relations::Events;
use crate::error::Error;
use crate::model::layout::Role;
use crate::model::shape::Column;
use crate::plan::action::{Action, SHOWN_KEYS};
use crate::plan::columns::{equal, exists, names, on, qualified, quoted};
use crate::plan::incoming::Incoming;
use crate::plan::load::Load;
use crate::spec::formula;
use crate::sql::{Axis, Predicate, all, render};

pub enum Redating {
    /// Each remembered event holds its new date in the `effective` column.
    ByStoredValue,
    /// The steps make other dates, or keys too. Only the source can say which, so it must still have each event.
    ByReading { keys_too: bool },
}

pub fn wanted(load: &Load) -> Option<Redating> {
    let (design, table) = (load.design, load.table);
    let (was, effective) = (design.events.as_ref().and(design.fit.layout.dating.as_ref())?, table.effective.as_ref()?);
    let is_recomputed = |column: &Column| {
        let (field, steps) = (table.field(column), &design.job.transform);
        field.stored_as.is_none() || formula(&was.transform, &field.given.name) != formula(steps, &field.given.name)
    };
    let keys_too = table.key.iter().any(is_recomputed);
    let is_rezoned = was.timezone != design.job.extract.zone() && effective.ty.axis() != table.date_type().axis();
    let holds_own_values = table.field(effective).stored_as.is_some() && !is_recomputed(effective);
    match () {
        () if keys_too || !holds_own_values => Some(Redating::ByReading { keys_too }),
        () if was.effective.to_lowercase() != effective.name.to_lowercase() => Some(Redating::ByStoredValue),
        () => (is_rezoned && [effective.ty.axis(), table.date_type().axis()].contains(&Some(Axis::Instant)))
            .then_some(Redating::ByStoredValue),
    }
}

/// Makes `Events::moves` of the events in `stored`, and fails the run if one of them cannot be placed.
pub fn find_moves(
    load: &Load,
    incoming: &Incoming,
    redating: &Redating,
    stored: &str,
    actions: &mut Vec<Action>,
) -> String {
    let table = load.table;
    let key = names(&table.key);
    let query = match redating {
        Redating::ByStoredValue => render!(
            "SELECT {key}, dw_changed_at AS dw_was_from, {date} AS dw_changed_at\n  FROM {stored} AS known",
            key,
            date = incoming.date_of(load, "known"),
            stored,
        ),
        Redating::ByReading { keys_too } => pair_in_order(load, incoming, stored, *keys_too),
    };
    let moves = load.workspace.settle("moves", "Give each remembered event its new date.", &query, actions);
    let sql = render!(
        "
        SELECT DISTINCT {shown}
          FROM {moves}
         GROUP BY {key}, dw_changed_at
        HAVING count(*) > 1 OR isfinite(dw_changed_at) IS NOT TRUE
         LIMIT {SHOWN_KEYS}",
        shown = quoted(&table.key_names()),
        moves,
        key,
        SHOWN_KEYS,
    );
    let field = if matches!(redating, Redating::ByStoredValue) { "target.effective" } else { "transform" };
    let error = Error::invalid_job(
        field,
        format!("the edit dates or keys events anew, but some in {} cannot be placed", table.name),
    )
    .hint("Take the edit back, or load into a new table.");
    actions.push(Action::refuse("check_moves", "Stop if an event has no new date, or shares it.", sql, error));
    moves
}

/// A key whose dates differ both ways has moved. If it has as many events as before, with the same tracked values, the
/// nth is still the nth. Otherwise its events get no date.
fn pair_in_order(load: &Load, incoming: &Incoming, stored: &str, keys_too: bool) -> String {
    let table = load.table;
    let compared = table.columns_where(|field| {
        field.role == Role::Tracked && field.stored_as.is_some() && Some(&field.column) != table.effective.as_ref()
    });
    let numbered = |rows: String| {
        render!(
            "
            SELECT *, row_number() OVER (whole ORDER BY dw_changed_at) AS dw_place, count(*) OVER whole AS dw_number
              FROM ({rows}) AS dates
            WINDOW whole AS (PARTITION BY {key})",
            rows,
            key = names(&table.key),
        )
    };
    let dates = |(rows, alias): (&str, &str), date: String| {
        render!(
            "SELECT {key}, {date} AS dw_changed_at, min(ROW({state})::text) AS dw_row\n  FROM {rows} AS {alias}\n GROUP BY {key}, {date}",
            key = qualified(&table.key, alias),
            date,
            state = qualified(compared.iter().copied(), alias),
            rows,
            alias,
        )
    };
    let has_own_date = |own: &str, other: &str| {
        let same_date = all![equal(&table.key, "other", "own"), "other.dw_changed_at = own.dw_changed_at"];
        exists(own, "own", all![equal(&table.key, "own", "was"), !exists(other, "other", same_date)])
    };
    let is_unread = all![keys_too, !exists("now", "own", equal(&table.key, "own", "was"))];
    let has_moved = Predicate::any([all![has_own_date("was", "now"), has_own_date("now", "was")], is_unread]);
    let same_event = ["dw_place", "dw_number", "dw_row"].map(|name| format!("now.{name} = was.{name}"));
    render!(
        "
        WITH was AS (
            {was}
        ), now AS (
            {now}
        )
        SELECT {key}, was.dw_changed_at AS dw_was_from, now.dw_changed_at
          FROM was
          LEFT JOIN now
           {on}
         {filter}",
        was = numbered(dates((stored, "known"), "known.dw_changed_at".to_owned())),
        now = numbered(dates((&incoming.now, "incoming"), incoming.date_of(load, "incoming"))),
        key = qualified(&table.key, "was"),
        on = on(all![equal(&table.key, "now", "was"), same_event.to_vec()]),
        filter = has_moved.clause(),
    )
}

/// An event that was not read again comes along under its new date.
pub fn carry_unread(events: &Events, stored: &str) -> Option<Action> {
    let table = events.load.table;
    let sql = render!(
        "
        INSERT INTO {news}
        SELECT {columns},
               moves.dw_changed_at, known.dw_gone, known.dw_read_in
          FROM {stored} AS known
          JOIN {moves} AS moves
           {on}
         {filter}",
        news = events.news,
        columns = qualified(table.columns(), "known"),
        stored,
        moves = events.moves.as_ref()?,
        on = on(all![equal(&table.key, "moves", "known"), "moves.dw_was_from = known.dw_changed_at"]),
        filter = (!events.has_instant((&events.news, "news"), "moves", "moves.dw_changed_at")).clause(),
    );
    Some(Action::new("move_events", "An event that has left the source gets its new date too.", sql))
}

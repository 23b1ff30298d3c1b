//! Following an edit of how events get their dates or keys, after which a remembered event is not found where it was.

use super::edit::{JobEdit, Recomputed};
use super::pairing;
use super::relations::Moves;
use crate::error::{Error, Result};
use crate::plan::action::{Action, SHOWN_KEYS};
use crate::plan::columns::{names, quoted};
use crate::plan::incoming::Incoming;
use crate::plan::load::Load;
use crate::sql::{Axis, render};

pub enum Redating {
    /// Each remembered event holds its new date in the `effective` column.
    ByStoredValue,
    /// The job makes other dates or keys. Only the source can say which, so it must still have each event.
    ByReading { dates: Recomputed, keys: Recomputed },
}

pub fn wanted(load: &Load) -> Option<Redating> {
    let (table, edit) = (load.table, JobEdit::of(load.design)?);
    let effective = table.effective.as_ref()?;
    let (dates, keys) = (edit.recomputes(effective), table.key.iter().map(|column| edit.recomputes(column)).max()?);
    let axes = [effective.ty.axis(), table.date_type().axis()];
    let is_rezoned = edit.is_rezoned() && axes[0] != axes[1] && axes.contains(&Some(Axis::Instant));
    let is_read_otherwise = is_rezoned || edit.was.effective.to_lowercase() != effective.name.to_lowercase();
    match dates.max(keys) {
        Recomputed::No => is_read_otherwise.then_some(Redating::ByStoredValue),
        _ => Some(Redating::ByReading { dates: if is_read_otherwise { Recomputed::Yes } else { dates }, keys }),
    }
}

/// Gives the events in `stored` their new dates, and fails the run if one of them cannot be placed.
pub fn find_moves(
    load: &Load,
    incoming: &Incoming,
    redating: &Redating,
    stored: &str,
    actions: &mut Vec<Action>,
) -> Result<Moves> {
    if !load.run.batch.complete {
        return Err(Error::invalid_job(
            "target.effective",
            "the edit may date events anew, which takes a read of everything",
        )
        .hint("Run the job once without a `window`."));
    }
    let table = load.table;
    let key = names(&table.key);
    let (query, field, hint) = match *redating {
        Redating::ByStoredValue => (
            render!(
                "SELECT {key}, dw_changed_at AS dw_was_from, {date} AS dw_changed_at\n  FROM {stored} AS known",
                key,
                date = incoming.date_of(load, "known"),
                stored,
            ),
            "target.effective",
            "Take the edit back, or load into a new table.",
        ),
        Redating::ByReading { dates, keys } => (
            pairing::moves(load, incoming, stored, dates, keys),
            JobEdit::of(load.design).map_or("transform", JobEdit::field),
            "If events have arrived or changed since the last run, run the job once without the edit. \
             Otherwise take the edit back, or load into a new table.",
        ),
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
    let unplaced = format!("the edit may date or key events anew, but some in {} cannot be placed", table.name);
    let error = Error::invalid_job(field, unplaced).hint(hint);
    actions.push(Action::refuse("check_moves", "Stop if an event has no new date, or shares it.", sql, error));
    Ok(Moves { dates: moves, of: stored.to_owned() })
}

//! Filling a column: giving the rows that a target has already their values in a column that is new to it, or to `track`.
//!
//! One read of everything does that. A key that it rejects, or whose file is gone, is noted, and is filled when it loads.

use itertools::Itertools;

use super::action::Action;
use super::columns::{exists, key_text_of, qualified};
use super::incoming::Incoming;
use super::load::Load;
use super::phases::Plan;
use super::target::{Field, Fill, Table};
use crate::model::layout::Role;
use crate::model::shape::Column;
use crate::spec::Bookkeeping::RunId;
use crate::sql::{Predicate, all, render};

/// That the target lacks the field's latest value for a key, so that a difference is no change.
/// The row `alias` has the key's `dw_fills`, from `join`.
pub fn lacks(field: &Field, alias: &str) -> Predicate {
    match (field.fill, field.filled_by) {
        (Fill::Partial, Some(run_id)) => format!("({run_id} = ANY ({alias}.dw_fills)) IS TRUE").into(),
        (fill, _) => Predicate::from(fill == Fill::Due),
    }
}

/// Joins the fills that a key has missed, as `unfilled`, if any key has missed one. Citus allows no subquery for this.
pub fn join(load: &Load, condition: &str) -> String {
    match load.table.fields.iter().any(|field| field.fill == Fill::Partial) {
        true => {
            render!("LEFT JOIN {rows} AS unfilled\n {condition}", rows = load.workspace.name("unfilled"), condition)
        }
        false => String::new(),
    }
}

/// That a key which was deleted has no `value` in a fixed column only because it was away when that was filled.
/// `last_run` wrote its last row.
pub fn was_away(field: &Field, value: &str, last_run: Option<&str>) -> Predicate {
    let Some(filled_by) = field.filled_by.filter(|_| field.role == Role::Fixed) else { return Predicate::FALSE };
    all![format!("{value} IS NULL"), last_run.map(|last_run| format!("({last_run} > {filled_by}) IS NOT TRUE"))]
}

/// The same, of the target's row `alias`.
pub fn row_was_away(table: &Table, field: &Field, alias: &str) -> Predicate {
    was_away(field, &field.column.of(alias), table.book(RunId).map(|stamp| stamp.of(alias)).as_deref())
}

/// The columns that a fill writes in place. Carried ones go along with a newly tracked one, as they would with a change.
pub fn written(table: &Table) -> Vec<&Column> {
    let carries = table.fields.iter().any(Field::is_newly_tracked);
    table.columns_where(|field| match field.role {
        Role::Overwritten => false,
        role => field.fill != Fill::Done || (carries && role == Role::Carried),
    })
}

/// Finds the keys that missed an earlier fill, and notes those that miss this one.
pub fn track_keys(plan: &mut Plan, load: &Load, incoming: &Incoming) {
    let (table, writes) = (load.table, load.run.request.writes());
    let is_due = table.fields.iter().any(|field| field.fill == Fill::Due && field.role != Role::Overwritten);
    // Under snapshots the fill waits for the next one.
    let has_gap = load.run.batch.has_gap && !load.design.job.extract.reads_whole() && !table.key.is_empty();
    let missed = match has_gap {
        true => Some((table.sql.to_string(), Predicate::TRUE)),
        false => incoming
            .rejected
            .as_ref()
            .map(|rejected| (rejected.to_string(), all![exists(&table.sql, "target", table.has_key_of("missed"))])),
    };
    if let Some((missed, is_loaded)) = missed.filter(|_| is_due && writes) {
        let sql = render!(
            "
            INSERT INTO siltline.unfilled (run_id, target_id, key)
            SELECT DISTINCT {run_id}, {target_id}, {key}
              FROM {missed} AS missed
             {filter}",
            run_id = load.run.id,
            target_id = table.id,
            key = key_text_of(&table.key, "missed"),
            missed,
            filter = all![is_loaded, !incoming.has_key(load, "missed")].clause(),
        );
        plan.write.push(Action::new("note_unfilled", "A key that misses this fill is filled when it loads.", sql));
    }
    let partial = table.fields.iter().filter(|field| field.fill == Fill::Partial);
    let fills = partial.filter_map(|field| field.filled_by).unique().collect_vec();
    if fills.is_empty() {
        return;
    }
    let is_owed = format!("owed.run_id IN ({}) AND owed.settled_by IS NULL", fills.iter().join(", "));
    let query = render!(
        "
        SELECT {key}, array_agg(owed.run_id) AS dw_fills
          FROM {incoming} AS incoming
          JOIN siltline.unfilled AS owed ON owed.key = {text}
         WHERE {is_owed}
         GROUP BY {key}",
        key = qualified(&table.key, "incoming"),
        incoming = incoming.now,
        text = key_text_of(&table.key, "incoming"),
        is_owed,
    );
    let purpose = "Find the keys that missed the fill of a column, and load now.";
    load.workspace.settle("unfilled", purpose, &query, &mut plan.compare);
    let loads = format!("owed.key IN (SELECT {} FROM dw_unfilled AS loaded)", key_text_of(&table.key, "loaded"));
    let sql = render!(
        "UPDATE siltline.unfilled AS owed\n   SET settled_by = {run_id}\n {filter}",
        run_id = load.run.id,
        filter = all![is_owed, loads].clause(),
    );
    plan.write.extend(writes.then(|| Action::new("settle_unfilled", "Those keys are owed nothing more.", sql)));
}

//! The one applier: counts a change set and, if the run writes, keeps its undo and writes it.

use itertools::Itertools;

use super::action::{Action, Effect};
use super::change_set::{ChangeSet, Clause, Edit};
use super::columns::{Values, assignments, on};
use super::journal::Side;
use super::load::Load;
use super::phases::Plan;
use super::run::Earlier;
use super::undo;
use super::workspace::temporary;
use crate::model::row::clipped_row;
use crate::model::short_cuts::ShortCuts;
use crate::spec::Bookkeeping::RunId;
use crate::sql::{Predicate, all, render};

pub fn apply(plan: &mut Plan, load: &Load, changes: ChangeSet) {
    let ChangeSet { census, edits, additions, touched } = changes;
    let Some(census) = census else {
        (plan.is_first_load, plan.undo) = (true, undo::of_first_load(&load.design.fit.table));
        return plan.write.extend(additions);
    };
    let writes = load.run.request.writes();
    if !writes || load.run.is_trial() {
        // In one statement, the two would crash Citus's planner.
        let query =
            render!("SELECT * FROM ({samples}) AS samples (change, content, columns)", samples = census.samples);
        plan.compare.extend(temporary("samples", "Pick some changes of each kind.", &query));
        let sql = render!("SELECT change, {row}, columns\n  FROM dw_samples", row = clipped_row("content"));
        plan.compare.push(Action::new("sample", "Show them.", sql).with(Effect::Sample));
    }
    let guard = "For the delete guard, when more than 100 rows are deleted.";
    plan.compare.extend([
        Action::new("count_changes", "Count the changes.", census.counts).with(Effect::Tally),
        Action::new("count_live_rows", guard, census.live).with(Effect::Guard),
    ]);
    if writes && !load.run.is_trial() && load.run.earlier() != Earlier::FirstLoad {
        undo::keep(plan, load, &edits);
    }
    if load.applies {
        let fit = &load.design.fit;
        // A new key is written to rows that have no change.
        let touched = touched.filter(|_| !fit.is_rekeying() && load.design.target_rows > 0).unwrap_or_default();
        let (scribe, target) = (fit.table.scribe(), (fit.table.sql.as_str(), "target"));
        let journal = |side| touched.iter().filter_map(|rows| scribe.note(side, target, rows)).collect_vec();
        plan.apply.extend(journal(Side::Before));
        // A table that is new has no row to edit, and until it has its key a publication would refuse the attempt.
        plan.apply.extend(edits.iter().filter(|_| fit.exists).flat_map(|edit| statements(load, edit)));
        plan.apply.extend(additions);
        plan.apply.extend(journal(Side::After));
    }
}

/// PostgreSQL's defaults have it scan a whole target to find one row in a hundred, and cache lookups of keys that come once.
pub fn favour_indexes(load: &Load) -> Vec<Action> {
    let purpose = "Reach a few rows of a large target through its index.";
    let settings = ["random_page_cost = 1", "cpu_tuple_cost = 0.1", "enable_memoize = off"].into_iter();
    let settings = settings.filter(|_| load.design.target_rows >= ShortCuts::MANY_ROWS);
    settings.map(|setting| Action::define("favour_indexes", purpose, format!("SET LOCAL {setting}"))).collect()
}

fn statements(load: &Load, edit: &Edit) -> Vec<Action> {
    let table = &load.design.fit.table;
    // Each update also says which run wrote the row.
    let set = |values: &Values| {
        assignments(&values.iter().cloned().chain(table.set(RunId, &load.run.id.to_string())).collect_vec())
    };
    let joined = edit.changes.as_ref().map(|_| format!("{} AS changes", load.changes()));
    let matched = all![table.is_in_slice("target"), joined.as_ref().map(|_| table.has_change()), &edit.rows];
    let by_itself = |clause: &Clause| {
        let filter = all![&matched, edit.changes.as_ref(), &clause.when].clause();
        let join = |keyword| joined.as_ref().map(|changes| format!("{keyword} {changes}")).unwrap_or_default();
        match &clause.set {
            Some(values) => render!(
                "UPDATE {table} AS target\n   SET {set}\n  {from}\n {filter}",
                table = table.whole,
                set = set(values),
                from = join("FROM"),
                filter,
            ),
            None => render!(
                "DELETE FROM {table} AS target\n {using}\n {filter}",
                table = table.whole,
                using = join("USING"),
                filter
            ),
        }
    };
    let Some(wanted) = edit.changes.as_ref().filter(|_| load.workspace.merges()) else {
        return edit.clauses.iter().map(|clause| Action::new(edit.name, edit.purpose, by_itself(clause))).collect();
    };
    let in_merge = |clause: &Clause| {
        let when = match &clause.when {
            Predicate::Known(_) => "WHEN MATCHED".to_owned(),
            condition => render!("WHEN MATCHED AND {condition}", condition),
        };
        let then = clause
            .set
            .as_ref()
            .map_or_else(|| "DELETE".to_owned(), |values| render!("UPDATE SET {set}", set = set(values)));
        render!("{when} THEN\n     {then}", when, then)
    };
    let source = match wanted {
        Predicate::Known(_) => load.changes(),
        _ => render!(
            "(SELECT *\n   FROM {changes} AS changes\n  {filter})",
            changes = load.changes(),
            filter = wanted.clause()
        ),
    };
    let sql = render!(
        "
        MERGE INTO {table} AS target
        USING {source} AS changes
          {on}
         {clauses}",
        table = table.whole,
        source,
        on = on(matched),
        clauses = edit.clauses.iter().map(in_merge).join("\n"),
    );
    vec![Action::new(edit.name, edit.purpose, sql)]
}

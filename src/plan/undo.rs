//! What a run keeps so that it can be reverted. It follows from the run's edits, so it can miss no row that they write.

use itertools::Itertools;

use super::action::Action;
use super::change_set::{Clause, Edit};
use super::columns::{choice, exists, key_text_of, named, qualified};
use super::load::Load;
use super::phases::Plan;
use super::route::Route;
use super::run::Earlier;
use super::target::Table;
use super::workspace::Workspace;
use crate::model::recipe::{Recipe, Written};
use crate::model::shape::Column;
use crate::spec::Bookkeeping::{Key, RunId};
use crate::spec::Strategy;
use crate::sql::{Predicate, all, any, render, wrapped};

const PACK_BYTES: usize = 1_000_000;
/// The column of `changes` that holds a `noted_image`.
pub const OLD_ROW: &str = "dw_old_row";

fn recipe(table: &Table, kept: &[&Column], written: Written) -> Option<Recipe> {
    table.spec.keeps_undo().then(|| Recipe {
        table: table.name.clone(),
        columns: Recipe::definitions(&table.shape),
        kept: kept.iter().map(|column| column.name.clone()).collect(),
        key: table.key.iter().map(|column| column.name.clone()).collect(),
        slice: table.spec.slice.clone(),
        surrogate: table.book(Key).map(|column| column.name.clone()),
        written,
        events: None,
        redated: false,
        is_serial: false,
    })
}

pub fn of_first_load(table: &Table) -> Option<Recipe> {
    let written = table.book(RunId).map_or(Written::Everything, |stamp| Written::Stamped(stamp.name.clone()));
    recipe(table, &Recipe::stored(&table.shape), written)
}

/// The column that tells the rows which the run wrote, in a table whose rows can be told apart.
fn stamp(table: &Table) -> Option<&Column> {
    let is_identified =
        table.book(Key).is_some() || matches!(table.spec.strategy, Strategy::Append | Strategy::Replace);
    table.book(RunId).filter(|_| is_identified)
}

/// All columns, unless rows are only updated and can be found again: then those that are set, and the keys.
/// What a later batch will set is not known.
fn kept<'a>(load: &Load<'a>, edits: &[Edit]) -> Vec<&'a Column> {
    let table = &load.design.fit.table;
    let sets: Option<Vec<_>> = edits.iter().flat_map(|edit| &edit.clauses).map(|clause| clause.set.as_ref()).collect();
    let sets = sets.filter(|_| load.run.series.is_none());
    let mut kept = Recipe::stored(&table.shape);
    if let (Some(sets), Some(stamp), Some(surrogate)) = (sets, stamp(table), table.book(Key).filter(|key| key.not_null))
    {
        let is_set = |column: &Column| sets.iter().any(|set| set.iter().any(|(name, _)| *name == column.sql()));
        kept.retain(|column| [stamp, surrogate].contains(column) || table.key.contains(column) || is_set(column));
    }
    kept
}

/// Short cut, for a run whose one edit is to current rows: what it keeps of `target`, such a row or NULL.
/// The comparison has that row at hand, so noting this in `changes` saves finding the row again.
pub fn noted_image(load: &Load, edits: &[Edit]) -> Option<String> {
    let table = &load.design.fit.table;
    let is_kept = load.design.short_cuts.allowed() && load.run.request.writes() && table.spec.keeps_undo();
    let is_kept = is_kept && load.run.series.is_none();
    let is_simple = matches!(edits, [only] if only.rows == table.is_current("target")) && table.is_versioned();
    let surrogate = stamp(table).and(table.book(Key)).filter(|key| key.not_null && is_kept && is_simple)?;
    let is_there = format!("{} IS NOT NULL", surrogate.of("target"));
    (load.route != Route::Events).then(|| choice([(is_there.into(), row_text(&kept(load, edits)))], "NULL"))
}

pub fn keep(plan: &mut Plan, load: &Load, edits: &[Edit]) {
    let table = &load.design.fit.table;
    let (kept, stamp) = (kept(load, edits), stamp(table));
    plan.undo = recipe(table, &kept, stamp.map_or(Written::OfKeys, |stamp| Written::Stamped(stamp.name.clone())));
    if plan.undo.is_none() {
        return;
    }
    let images = |condition: Predicate| {
        render!(
            "SELECT {key} AS key,\n       {image} AS image\n  FROM {table} AS target\n {filter}",
            key = key_text_of(&table.key, "target"),
            image = row_text(&kept),
            table = table.sql,
            filter = all![condition, is_untouched(load, stamp)].clause(),
        )
    };
    let cleared =
        edits.iter().filter(|edit| edit.changes.is_none()).map(|edit| images(edit.rows.clone())).collect_vec();
    if !cleared.is_empty() {
        return plan.apply.push(pack(load, &cleared, true));
    }
    let has_change = |condition: Predicate| exists(&load.changes(), "changes", all![table.has_change(), condition]);
    let is_removed = has_change(touches(edits, |clause| clause.set.is_none()));
    let is_real = || Predicate::from("changes.dw_change <> 'missing'");
    // Where no stamp tells which rows were written, all rows of the changed keys are swapped back.
    let updates = if stamp.is_some() { touches(edits, |clause| clause.set.is_some()) } else { is_real() };
    let updated = match noted_image(load, edits) {
        None => Some(all![has_change(updates), !is_removed.clone()])
            .filter(Predicate::can_hold)
            .map(|rows| vec![images(rows)]),
        Some(_) => {
            let noted = render!(
                "SELECT {key} AS key, {OLD_ROW} AS image\n  FROM {changes} AS changes\n {filter}",
                key = key_text_of(&table.key, "changes"),
                OLD_ROW,
                changes = load.changes(),
                filter = all![format!("{OLD_ROW} IS NOT NULL"), is_real()].clause(),
            );
            // A replayed key's changes may come without the image.
            let replayed =
                (load.route == Route::Replay).then(|| images(has_change(all![format!("{OLD_ROW} IS NULL"), updates])));
            Some([noted].into_iter().chain(replayed).collect())
        }
    };
    plan.apply.extend(updated.map(|images| pack(load, &images, false)));
    plan.apply.extend(is_removed.can_hold().then(|| pack(load, &[images(is_removed.clone())], true)));
    plan.apply.extend(note_removed(load, touches(edits, |clause| clause.set.is_none())));
    if stamp.is_none() {
        let sql = render!(
            "
            INSERT INTO siltline.undo_rows (run_id, target_id, key)
            SELECT DISTINCT {run_id}, {target_id}, {key}
              FROM {changes} AS changes
             {filter}",
            run_id = load.run.id,
            target_id = table.id,
            key = key_text_of(&table.key, "changes"),
            changes = load.changes(),
            filter = is_real().clause(),
        );
        plan.apply.push(Action::new("keep_keys", "And the keys that this run writes.", sql));
    }
}

/// That no earlier batch of the run has written the row `target`, whose old values would then be kept already.
fn is_untouched(load: &Load, stamp: Option<&Column>) -> Predicate {
    let (table, run_id) = (&load.design.fit.table, load.run.id);
    match stamp {
        _ if load.run.earlier() == Earlier::Nothing => Predicate::TRUE,
        Some(stamp) => format!("{} IS DISTINCT FROM {run_id}", stamp.of("target")).into(),
        None => !has_noted_key(&table.key, "target", (run_id, "key IS NOT NULL")),
    }
}

/// That the row `alias` has one of the keys that the run has noted under this condition.
pub fn has_noted_key(key: &[Column], alias: &str, (run_id, condition): (i64, &str)) -> Predicate {
    let value = |(at, column): (usize, &Column)| named(format!("key[{}]::{}", at + 1, column.ty), &column.sql());
    let keys = render!(
        "(SELECT {values} FROM siltline.undo_rows WHERE run_id = {run_id} AND {condition})",
        values = wrapped(key.iter().enumerate().map(value)),
        run_id,
        condition,
    );
    format!("({}) IN {keys}", qualified(key, alias)).into()
}

/// A row that an earlier batch updated is kept as one that stays, and a revert would take it for deleted by hand.
/// `is_removed` is said of the row `changes`, which is joined since Citus refuses a subquery here.
fn note_removed(load: &Load, is_removed: Predicate) -> Option<Action> {
    let table = &load.design.fit.table;
    let may_be_kept = load.run.earlier() == Earlier::Changes;
    let sql = render!(
        "
        INSERT INTO siltline.undo_rows (run_id, target_id, removed, key)
        SELECT DISTINCT {run_id}, {target_id}, true, {key}
          FROM {table} AS target, {changes} AS changes
         {filter}",
        changes = load.changes(),
        run_id = load.run.id,
        target_id = table.id,
        key = key_text_of(&table.key, "target"),
        table = table.sql,
        filter = all![table.has_change(), &is_removed].clause(),
    );
    (may_be_kept && is_removed.can_hold()).then(|| Action::new("keep_keys", "And the keys whose rows go.", sql))
}

/// That some edit applies such a clause to `target` for the sake of `changes`.
fn touches(edits: &[Edit], is_meant: fn(&Clause) -> bool) -> Predicate {
    let when = |edit: &Edit| {
        any![edit.clauses.iter().filter(|clause| is_meant(clause)).map(|clause| &clause.when).collect_vec()]
    };
    Predicate::any(edits.iter().map(|edit| all![edit.changes.as_ref(), &edit.rows, when(edit)]))
}

fn row_text(columns: &[&Column]) -> String {
    render!("ROW({values})::text", values = qualified(columns.iter().copied(), "target"))
}

/// Packed, because a row of `undo_rows` costs more to write than an image does to make.
fn pack(load: &Load, selects: &[String], removed: bool) -> Action {
    let is_union = selects.len() > 1 && *load.workspace == Workspace::Session;
    let sql = render!(
        "
        INSERT INTO siltline.undo_rows (run_id, target_id, removed, keys, images)
        WITH old AS {materialized}(
            {images}
        )
        SELECT {run_id}, {target_id}, {removed}, array_agg(key::text), array_agg(image)
          FROM (SELECT *, sum(octet_length(image)) OVER (ROWS UNBOUNDED PRECEDING) AS bytes FROM old) AS measured
         GROUP BY bytes / {PACK_BYTES}",
        // An image would otherwise be made twice, unless it comes out of a union.
        materialized = if is_union { "" } else { "MATERIALIZED " },
        images = selects.join("\n UNION ALL\n"),
        run_id = load.run.id,
        target_id = load.table.id,
        removed,
        PACK_BYTES,
    );
    let purpose = if removed { "Keep the rows that go" } else { "Keep the old values" };
    Action::new("keep_undo", &format!("{purpose}, in case this run is reverted."), sql)
}

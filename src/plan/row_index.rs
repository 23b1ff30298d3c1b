//! The row index: in which group, or under which key, each source row was last seen.
//!
//! A watermark or a log shows only where a changed row is now. The index says where it was, so that the group or key
//! which it has left is worked out again too.

use super::action::{Action, Effect};
use super::columns::{any_null, exists, key_text_of, named};
use super::load::Load;
use super::phases::Plan;
use super::stage::{Stage, copy_into};
use super::workspace::{Workspace, analyze, view};
use crate::error::Result;
use crate::model::batch::{GONE, ROW_ID, SEEN_AT, SEQUENCE, VERDICT};
use crate::model::shape::Column;
use crate::model::store::Store;
use crate::model::unit::{MOST_UNITS, UnitKind};
use crate::sql::{Predicate, all, any, render, wrapped};

/// Where the staged rows are now: `dw_row_id` and `unit`.
const PLACES: &str = "dw_places";

fn table(load: &Load) -> String {
    Store::RowIndex.table(load.table.id).sql()
}

/// Whether there is an index, and it tells of the rows as of the checkpoint.
pub fn is_current(load: &Load) -> bool {
    load.unit.follows_rows() && load.design.indexed_by == Some(load.unit.columns())
}

fn unit_columns(load: &Load) -> Result<Vec<Column>> {
    load.unit.by.iter().map(|name| load.design.source.column(name, "extract").cloned()).collect()
}

/// Ahead of the stage: finds the units that the changed rows have left.
pub fn find_former_units(plan: &mut Plan, load: &Load) -> Result<()> {
    if load.unit.follows_rows() && !is_current(load) && load.run.can_read_more() {
        plan.doubt = Some("it is not known which key or group each changed row had before");
    }
    if !load.run.lists_changes {
        return Ok(());
    }
    let by = unit_columns(load)?;
    let columns = by.iter().map(|column| format!("{} {}", column.sql(), column.wire_type()));
    let marks = [format!("{GONE} boolean"), format!("{ROW_ID} uuid")];
    plan.stage.extend(Workspace::Session.create(
        "changed",
        "Holds where each changed row is now.",
        columns.chain(marks),
    ));
    plan.stage
        .push(Action::new("list_changes", "Take those in.", copy_into(load, "dw_changed")).with(Effect::ListChanges));
    if !is_current(load) {
        return Ok(());
    }
    let sql = render!(
        "
        SELECT DISTINCT known.unit
          FROM dw_changed AS changed
          JOIN {index} AS known USING ({ROW_ID})
         WHERE changed.{GONE} OR known.unit <> {unit}
         LIMIT {limit}",
        index = table(load),
        ROW_ID,
        GONE,
        unit = key_text_of(&by, "changed"),
        limit = MOST_UNITS + 1,
    );
    let purpose = "Find the keys or groups that they have left, which are read as well.";
    let effect = match load.design.masks.covers_any(&load.unit.by) {
        true => Effect::Doubt("a row has left a masked key or group, which cannot be looked up in the source"),
        false => Effect::FormerUnits,
    };
    plan.stage.extend([analyze("dw_changed"), Action::new("find_former_units", purpose, sql).with(effect)]);
    Ok(())
}

fn is_now(load: &Load, alias: &str) -> Predicate {
    all![load.run.batch.marks.sequence.then(|| format!("{alias}.{SEQUENCE} IS NULL"))]
}

fn is_staged(load: &Load, stage: &Stage) -> Predicate {
    exists(&stage.table, "stage", all![format!("stage.{ROW_ID} = known.{ROW_ID}"), is_now(load, "stage")])
}

/// Defines where the staged rows are now. `computed_keys` gives the keys that the steps have made of them.
pub fn define_places(plan: &mut Plan, load: &Load, stage: &Stage, computed_keys: &str) -> Result<()> {
    let marks = load.run.batch.marks;
    let query = if load.unit.kind == UnitKind::ComputedKey {
        let unit = key_text_of(&load.table.key, "shaped");
        render!("SELECT {ROW_ID}, {unit} AS unit\n  FROM ({computed_keys}) AS shaped", ROW_ID, unit, computed_keys)
    } else {
        let by = unit_columns(load)?;
        // In a row that was rejected as it was read, a NULL may stand for the bad value.
        let is_unknown = all![marks.verdict, format!("stage.{VERDICT} IS NOT NULL"), any_null(&by, "stage")];
        let is_gone = all![marks.gone, format!("stage.{GONE}")];
        render!(
            "SELECT {ROW_ID}, {unit} AS unit\n  FROM {stage} AS stage\n {filter}",
            ROW_ID,
            unit = key_text_of(&by, "stage"),
            stage = stage.table,
            filter = all![is_now(load, "stage"), !any![is_gone, is_unknown]].clause(),
        )
    };
    plan.compare.push(view("places", "The key or group of each row that was read.", &query));
    Ok(())
}

/// The computed keys that the staged rows had, as a SELECT, with the time of each row's change.
pub fn former_keys(load: &Load, stage: &Stage) -> String {
    let value = |(at, column): (usize, &Column)| named(format!("known.unit[{}]::{}", at + 1, column.ty), &column.sql());
    let seen_at = load.run.batch.marks.seen_at.then(|| format!("stage.{SEEN_AT}"));
    render!(
        "
        SELECT {values}
          FROM {stage} AS stage
          JOIN {index} AS known USING ({ROW_ID})
         {filter}",
        values = wrapped(load.table.key.iter().enumerate().map(value).chain(seen_at)),
        stage = stage.table,
        index = table(load),
        ROW_ID,
        filter = is_now(load, "stage").clause(),
    )
}

/// A row that was not read may be gone from the source unseen, or may truly share the key. That includes the keys of
/// `history`, which a row may have had only in passing.
pub fn check_contested(load: &Load, stage: &Stage, history: Option<&str>) -> Action {
    let passing =
        history.map(|rows| format!(" UNION\nSELECT {} FROM {rows} AS past", key_text_of(&load.table.key, "past")));
    let sql = render!(
        "
        SELECT FROM {index} AS known
         WHERE known.unit IN (SELECT unit FROM {PLACES}
                               UNION
                              SELECT unit FROM {index} JOIN {stage} USING ({ROW_ID})
                              {passing})
           AND {is_unread}
         LIMIT 1",
        index = table(load),
        PLACES,
        stage = stage.table,
        ROW_ID,
        passing = passing.unwrap_or_default(),
        is_unread = !is_staged(load, stage),
    );
    Action::new("check_contested_keys", "Look for another row that yields one of these keys.", sql)
        .with(Effect::Doubt("a changed row has the same computed key as another"))
}

pub fn update(load: &Load, stage: &Stage) -> Vec<Action> {
    let index = table(load);
    if !is_current(load) {
        let sql = format!("CREATE TABLE {index} AS\nSELECT * FROM {PLACES}");
        let by_row = Some(format!("({ROW_ID})"));
        let by_key = (load.unit.kind == UnitKind::ComputedKey).then(|| "USING hash (unit)".to_owned());
        let indexes = [by_row, by_key].into_iter().flatten();
        let indexes =
            indexes.map(|on| Action::index("index_rows", "Index that.", format!("CREATE INDEX ON {index} {on}")));
        let create = Action::new("create_row_index", "Note where each source row is.", sql).with(Effect::Settle);
        return [create, Action::identify(&index)]
            .into_iter()
            .chain(indexes)
            .chain([analyze(&index)])
            .filter(|_| load.run.batch.complete)
            .collect();
    }
    let same = || all![format!("places.{ROW_ID} = known.{ROW_ID}"), "places.unit = known.unit"];
    // Rows of several groups may share what a log names, and only some of those groups be read.
    let is_shared = !load.design.source.is_unique_by(&load.unit.followed_by);
    let is_unit_read = || {
        let unit = key_text_of(&unit_columns(load).expect("the places are defined by them"), "stage");
        exists(&stage.table, "stage", format!("{unit} = known.unit").into())
    };
    let is_read = any![load.run.batch.complete, all![is_staged(load, stage), is_shared.then(is_unit_read)]];
    let left = all![is_read, !exists(PLACES, "places", same())];
    let delete = render!("DELETE FROM {index} AS known\n {filter}", index, filter = left.clause());
    let insert = render!(
        "INSERT INTO {index}\nSELECT * FROM {PLACES} AS places\n {filter}",
        index,
        PLACES,
        filter = (!exists(&index, "known", same())).clause(),
    );
    vec![
        Action::new("unindex_rows", "Forget the places that source rows have left.", delete),
        Action::new("index_rows", "Note their new ones.", insert),
    ]
}

//! Which of the target's rows a read of groups, or of a range, speaks for.

use super::relations::Incoming;
use crate::error::{Error, Result};
use crate::model::batch::{Scope, VERDICT};
use crate::model::layout::Role;
use crate::model::shape::Column;
use crate::model::unit::UnitKind;
use crate::plan::action::Action;
use crate::plan::columns::{alike, any_null, equal, exists, named};
use crate::plan::load::Load;
use crate::plan::stage::Stage;
use crate::plan::workspace::{temporary, view};
use crate::spec::OnDelete;
use crate::sql::{Axis, ColumnType, Predicate, all, literal, render, wrapped};

/// Defines `Incoming::groups`.
pub(super) fn groups(load: &Load, stage: &Stage, actions: &mut Vec<Action>) -> Result<Option<String>> {
    let (design, batch) = (load.design, load.run.batch);
    if !matches!(batch.scope, Scope::Groups(_) | Scope::Range { revisits: true, .. }) {
        return Ok(None);
    }
    let read =
        load.unit.by.iter().map(|name| design.source.column(name, "extract").cloned()).collect::<Result<Vec<_>>>()?;
    let value =
        |(read, column): (&Column, Column)| named(column.ty.cast(&read.sql(), &read.wire_type()), &column.sql());
    // In a row that was rejected as it was read, a NULL may stand for the bad value.
    let is_unknown = all![batch.marks.verdict, format!("{VERDICT} IS NOT NULL"), any_null(&read, "stage")];
    let query = render!(
        "SELECT DISTINCT {values}\n  FROM {stage} AS stage\n {filter}",
        values = wrapped(read.iter().zip(unit_in_target(load)?).map(value)),
        stage = stage.table,
        filter = (!is_unknown).clause(),
    );
    let purpose = "The groups that this read speaks for.";
    match load.table.has_erasures() {
        true => actions.extend(temporary("groups", purpose, &query)),
        false => actions.push(view("groups", purpose, &query)),
    }
    Ok(Some("dw_groups".to_owned()))
}

/// A row is deleted by the group that the target has for it, which is stale if a move to another is no change.
pub(super) fn doubt(load: &Load) -> Result<Option<&'static str>> {
    let deletes = load.table.spec.on_delete != OnDelete::Ignore;
    if !(deletes && matches!(load.run.batch.scope, Scope::Groups(_)) && load.run.can_read_more()) {
        return Ok(None);
    }
    let may_be_stale = |column: &Column| matches!(load.table.field(column).role, Role::Carried | Role::Fixed);
    let reason =
        "a column of `extract.regroup` is not in `key`, `track` or `overwrite`, and cannot tell what was deleted";
    Ok(unit_in_target(load)?.iter().any(may_be_stale).then_some(reason))
}

/// A rejected row stays in the target under the group that it had. Only a read of that group can delete it.
pub fn keep_reading(load: &Load, incoming: &Incoming) -> Result<Vec<Action>> {
    let (table, design) = (load.table, load.design);
    let removes = table.spec.removes_rows();
    let applies = removes && load.unit.kind == UnitKind::Group && design.target_rows > 0 && load.run.request.writes();
    let Some(rejected) = incoming.rejected.as_ref().filter(|_| applies) else { return Ok(Vec::new()) };
    let by = unit_in_target(load)?;
    if by.iter().all(|column| table.key.contains(column)) {
        return Ok(Vec::new());
    }
    let pair = |(name, column): (&String, &Column)| {
        let as_read = table.field(column).given.ty.cast(&column.of("target"), &column.ty);
        format!("{}, {as_read}::text", literal(name))
    };
    let query = render!(
        "SELECT DISTINCT jsonb_build_object({pairs}) AS unit\n  FROM {table} AS target\n {filter}",
        pairs = wrapped(load.unit.by.iter().zip(&by).map(pair)),
        table = table.sql,
        filter = all![table.is_live("target"), exists(rejected, "rejected", table.has_key_of("rejected"))].clause(),
    );
    let sql = render!(
        "
        INSERT INTO siltline.pending (target_id, unit, asked_by)
        SELECT {target_id}, unit, {run_id}
          FROM dw_kept_groups
         WHERE unit NOT IN (SELECT unit FROM siltline.run_rejects WHERE run_id = {run_id} AND unit IS NOT NULL)",
        target_id = table.id,
        run_id = load.run.id,
    );
    let find = temporary("kept_groups", "Find the groups under which the target has the rejected rows.", &query);
    Ok(find.into_iter().chain([Action::new("keep_reading", "The next run reads those too.", sql)]).collect())
}

fn unit_in_target(load: &Load) -> Result<Vec<Column>> {
    load.unit.by.iter().map(|name| load.design.copy_of(name, "extract").cloned()).collect()
}

/// Conditions on `target`, of which at most one holds of any row. An `OR` of them could use no index.
/// A scope of keys is left to the join with `Incoming::read_keys`.
pub fn conditions(load: &Load, incoming: &Incoming) -> Result<Vec<Predicate>> {
    let in_groups = |same| incoming.groups.as_ref().map_or(Predicate::FALSE, |groups| exists(groups, "groups", same));
    let conditions = match &load.run.batch.scope {
        Scope::Everything | Scope::Nothing | Scope::Keys => vec![Predicate::TRUE],
        Scope::Groups(_) => {
            let by = unit_in_target(load)?;
            let with_null = all![
                in_groups(any_null(&by, "groups")),
                any_null(&by, "target"),
                in_groups(alike(&by, "groups", "target"))
            ];
            vec![in_groups(equal(&by, "groups", "target")), with_null]
        }
        Scope::Range { column, from, to, .. } => {
            let (read, by) = (
                load.design.source.column(column, "extract.column")?,
                [load.design.copy_of(column, "extract.column")?.clone()],
            );
            let within = within(read, &by[0], from.as_deref(), to)?;
            vec![within.clone(), all![!within, in_groups(equal(&by, "groups", "target"))]]
        }
    };
    Ok(conditions.into_iter().filter(Predicate::can_hold).collect())
}

/// That `column`, the target's copy of `read`, lies in `[from, to)`.
fn within(read: &Column, column: &Column, from: Option<&str>, to: &str) -> Result<Predicate> {
    if is_coarser(&column.ty, &read.ty) {
        let coarser = format!("the target holds `{}` as {}, which cannot tell a window's rows", column.name, column.ty);
        return Err(Error::invalid_job("extract.column", coarser).hint(format!("Alter that column to {}.", read.ty)));
    }
    let value = column.of("target");
    let bound = |text: &str| match column.ty.axis() == read.ty.axis() {
        true => literal(text),
        false => format!("{}::{}::{}", literal(text), read.ty, column.ty),
    };
    Ok(all![from.map(|from| format!("{value} >= {}", bound(from))), format!("{value} < {}", bound(to))])
}

/// Whether storing a time as `target` could move it into another window.
fn is_coarser(target: &ColumnType, source: &ColumnType) -> bool {
    let digits = |ty: &ColumnType| match ty.axis() {
        Some(Axis::Instant | Axis::LocalTime) => ty.modifiers().first().copied().unwrap_or(6),
        Some(Axis::Date) => -1,
        _ => -2,
    };
    digits(target) < digits(source)
}

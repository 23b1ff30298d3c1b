//! The staged rows whose keys were erased.

use itertools::Itertools;

use crate::plan::action::{Action, Effect};
use crate::plan::columns::key_text;
use crate::plan::erasure::digests::{is_erased, spelt_as};
use crate::plan::erasure::filter::{FIND_CAPTURED, Filter};
use crate::plan::load::Load;
use crate::plan::output::Lineage;
use crate::plan::stage::Stage;
use crate::sql::{Predicate, render};

fn keeps_captures(load: &Load) -> bool {
    load.design.job.extract.method.captures() && load.run.request.writes()
}

/// What can be done before the steps.
pub(super) fn screen(load: &Load, stage: &Stage, filters: &[Filter]) -> Vec<Action> {
    let row =
        load.design.context.read.iter().map(|(column, ty)| {
            (ty.cast(&column.of("input"), &column.wire_type()), Lineage::Source(column.name.clone()))
        });
    let row = &row.collect_vec();
    let list = |filter: &Filter| {
        let sql = render!(
            "SELECT DISTINCT {values} AS source_values, {spelling} AS spelling\n  FROM {stage} AS input\n {filter}",
            values = key_text(filter.values(row)?),
            spelling = filter.spelling(row)?,
            stage = stage.table,
            filter = filter.holds(row)?.clause(),
        );
        Some(Action::new("find_erased", FIND_CAPTURED, sql).with(Effect::Recaptured(filter.id)))
    };
    let lists = filters.iter().filter(|_| keeps_captures(load)).filter_map(list);
    lists
        .chain(filters.iter().filter(|filter| filter.is_early()).map(|filter| filter.apply(&stage.table, row)))
        .collect()
}

/// A computed key does not tell which of the source's rows it came from. Without `history` there is no telling either
/// which keys the captured changes had.
pub(super) fn find_computed(load: &Load, filters: &[Filter], history: Option<&str>) -> Vec<Action> {
    let find = |filter: &Filter| {
        let key = filter.key.iter().map(|(_, field)| &field.column);
        let mentions = history.filter(|_| key.clone().all(|column| load.table.key.contains(column)));
        let holds = |rows| {
            let key = spelt_as(filter.extent, key.map(|column| (column.of("mention"), column)));
            Predicate::exists(&format!("{rows} AS mention"), is_erased(filter.id, &key))
        };
        filter.note_captured(mentions.map_or(Predicate::TRUE, holds))
    };
    filters.iter().filter(|filter| keeps_captures(load) && !filter.has_plain_key()).map(find).collect()
}

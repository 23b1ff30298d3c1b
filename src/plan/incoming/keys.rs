//! The keys that a read tells of without loading them: those that it looked for, and those that it rejected.

use super::relations::Incoming;
use crate::error::Result;
use crate::model::batch::{GONE, Marks, ROW_ID, SEEN_AT, SEQUENCE, Scope, VERDICT};
use crate::model::shape::Column;
use crate::model::unit::UnitKind;
use crate::plan::action::{Action, Effect};
use crate::plan::columns::{equal, exists, named};
use crate::plan::load::Load;
use crate::plan::phases::Plan;
use crate::plan::row_index;
use crate::plan::stage::Stage;
use crate::plan::transform::{self, Chain, ChainColumn, Purpose, Settled};
use crate::plan::workspace::view;
use crate::spec::{OnDelete, Rows, Step, Strategy};
use crate::sql::{Predicate, all, ident, render, wrapped};

/// A SELECT of the key as the target would hold it, and of `more`, from `rows`. `None` if a step has yet to make it.
/// A key with a NULL, or one that the target cannot hold, is in no target and is left out.
pub(super) fn select(
    load: &Load,
    (rows, columns): (&str, &[ChainColumn]),
    more: &[&str],
    condition: Predicate,
) -> Option<String> {
    let value = |column: &Column| {
        let own = columns.iter().find(|own| own.lineage == load.design.output(column).lineage)?;
        Some(load.table.field(column).try_cast(&ident(&own.name)))
    };
    let values: Vec<String> = load.table.key.iter().map(value).collect::<Option<_>>()?;
    let is_whole = Predicate::all(values.iter().map(|value| format!("{value} IS NOT NULL")));
    let list = values.into_iter().zip(&load.table.key).map(|(value, column)| named(value, &column.sql()));
    let list = wrapped(list.chain(more.iter().map(|value| (*value).to_owned())));
    Some(render!("SELECT {list}\n  FROM {rows}\n {filter}", list, rows, filter = all![condition, is_whole].clause()))
}

/// The same after as many more steps as it takes to make the key.
pub fn compute(
    load: &Load,
    chain: Chain,
    more: &[&str],
    condition: Predicate,
) -> Result<(String, Vec<(String, String)>)> {
    let steps = load.table.key.iter().map(|column| load.design.output(column).steps_needed()).max().unwrap_or(0);
    let chain = transform::steps(chain, steps)?;
    let keys = select(load, (chain.rows(), &chain.columns), more, condition).expect("the steps have made the key");
    Ok((chain.query_of(&keys), chain.trials))
}

/// The key that each shaped row has, with the id of the source's row.
pub(super) fn of_rows(load: &Load, shaped: &Settled, is_now: Predicate) -> String {
    select(load, (&shaped.table, &shaped.columns), &[ROW_ID], is_now).expect("the steps have made the key")
}

/// A chain over the stage that drops no row.
pub(super) fn staged<'a>(load: &Load<'a>, stage: &Stage) -> Chain<'a> {
    let marks = Marks { gone: false, verdict: false, row_id: false, ..load.run.batch.marks };
    Chain::new(&load.design.job, &load.design.context, Purpose::Keys, &stage.table, marks)
}

/// Which keys a read of some keys has shown all the rows of. Such a key with no row is deleted.
pub(super) enum SpokenFor {
    Nothing,
    Keys(String),
    /// A SELECT of the keys that the staged rows would have if they were loaded. A row that was not read may have one too.
    Perhaps(String),
}

pub(super) fn spoken_for(plan: &mut Plan, load: &Load, stage: &Stage, history: Option<&str>) -> Result<SpokenFor> {
    let (design, job, batch, unit) = (load.design, &load.design.job, load.run.batch, load.unit);
    let can_delete =
        job.source.rows == Rows::State && !matches!(job.target.strategy, Strategy::Append | Strategy::Replace);
    let can_lack_row = batch.marks.gone || job.transform.iter().any(Step::drops_rows);
    if batch.scope != Scope::Keys || !can_delete {
        return Ok(SpokenFor::Nothing);
    }
    let purpose = "The keys that this read speaks for, whether or not they are still there.";
    if unit.kind == UnitKind::ComputedKey && row_index::is_current(load) {
        plan.compare.extend(load.run.can_read_more().then(|| row_index::check_contested(load, stage, history)));
        plan.compare.push(view("read_keys", purpose, &row_index::former_keys(load, stage)));
        return Ok(SpokenFor::Keys("dw_read_keys".to_owned()));
    }
    let key = design.source_key();
    let holds_unit = unit.kind != UnitKind::ComputedKey && unit.by.iter().all(|name| key.contains(name));
    // A file has all the rows of its keys.
    let is_whole = job.source.files.is_some() || !key.is_empty() && (holds_unit || design.source.is_unique_by(&key));
    let acts = job.target.on_delete != OnDelete::Ignore && load.run.can_read_more() && !unit.follows_rows();
    if !(can_lack_row && (is_whole || acts)) {
        return Ok(SpokenFor::Nothing);
    }
    let chain = staged(load, stage);
    let marks = [(batch.marks.seen_at && is_whole, SEEN_AT), (is_whole && lacks_row(load).is_some(), GONE)];
    let marks: &Vec<_> = &marks.into_iter().filter(|(is_wanted, _)| *is_wanted).map(|(_, mark)| mark).collect();
    let is_now = all![batch.marks.sequence.then(|| format!("{SEQUENCE} IS NULL"))];
    let (query, _) = compute(load, chain, marks, is_now)?;
    if !is_whole {
        return Ok(SpokenFor::Perhaps(query));
    }
    plan.compare.push(view("read_keys", purpose, &query));
    Ok(SpokenFor::Keys("dw_read_keys".to_owned()))
}

/// Short cut: where the rows are loaded as they were read, only one that is gone leaves its key without.
pub(super) fn lacks_row(load: &Load) -> Option<Predicate> {
    let (design, marks) = (load.design, load.run.batch.marks);
    let is_plain = design.is_straight_copy() && design.key_is_proven() && load.unit.kind == UnitKind::Row;
    (is_plain && marks.gone && !marks.verdict).then(|| GONE.into())
}

/// Only a read of everything can tell whether a live key among `perhaps` has lost its last row.
pub(super) fn doubt(load: &Load, incoming: &Incoming, perhaps: &str) -> Action {
    let table = load.table;
    let is_mentioned = exists(&render!("({perhaps})", perhaps), "mentioned", equal(&table.key, "mentioned", "target"));
    let is_unsettled = all![
        table.is_live("target"),
        is_mentioned,
        !incoming.has_key(load, "target"),
        !incoming.has_rejected(load, "target"),
    ];
    let sql = render!(
        "SELECT FROM {table} AS target\n {filter}\n LIMIT 1",
        table = table.sql,
        filter = is_unsettled.clause()
    );
    Action::new("check_dropped_rows", "Look for a live key that a row which is not loaded may have had.", sql)
        .with(Effect::Doubt("a row was dropped whose key another row may hold"))
}

/// `settled` is where rejected rows lie.
pub(super) fn rejected(plan: &mut Plan, load: &Load, settled: &[Settled]) -> Result<Option<String>> {
    let spec = &load.table.spec;
    let removes = spec.removes_rows();
    let Some(query) = of_rejects(plan, load, settled, removes)? else { return Ok(None) };
    plan.compare.push(view("rejected", "The keys of the rejected rows, which are not taken for deletes.", &query));
    Ok(Some("dw_rejected".to_owned()))
}

pub(super) fn formerly_rejected(plan: &mut Plan, load: &Load, settled: &[Settled]) -> Result<Option<String>> {
    let mut table = load.table.clone();
    table.key.clone_from(&load.table.former_key);
    of_rejects(plan, &Load { table: &table, ..*load }, settled, true)
}

/// With `computes`, a row that was rejected before its key was made is taken through the steps that make it.
fn of_rejects(plan: &mut Plan, load: &Load, settled: &[Settled], computes: bool) -> Result<Option<String>> {
    let job = &load.design.job;
    let mut selects = Vec::new();
    for rows in settled.iter().filter(|_| !load.table.key.is_empty()) {
        let marks = if rows.marks.sequence { &[SEQUENCE][..] } else { &[] };
        if let Some(keys) = select(load, (&rows.table, &rows.columns), marks, format!("{VERDICT} IS NOT NULL").into()) {
            selects.push(keys);
        } else if computes && job.source.rows == Rows::State {
            let (query, trials) =
                compute(load, Chain::of_rejects(job, &load.design.context, rows), &[], Predicate::TRUE)?;
            selects.push(render!("({query})", query));
            plan.suspects.extend(trials);
        }
    }
    Ok((!selects.is_empty()).then(|| selects.join("\n UNION ALL\n")))
}

//! Taking the staged rows through the job's rules.

use itertools::Itertools;

use super::relations::Incoming;
use super::{captured, erased, keys, scope, validate};
use crate::error::Result;
use crate::model::batch::{GONE, Marks, SEQUENCE, VERDICT};
use crate::model::shape::Column;
use crate::model::unit::UnitKind;
use crate::plan::action::{Action, Effect};
use crate::plan::columns::{choice, named};
use crate::plan::erasure::filter;
use crate::plan::load::Load;
use crate::plan::phases::Plan;
use crate::plan::route::Route;
use crate::plan::row_index;
use crate::plan::stage::Stage;
use crate::plan::target::{Field, Table};
use crate::plan::transform::{self, Chain, Purpose, Settled, Trace};
use crate::plan::workspace::{Workspace, view};
use crate::spec::{Missing, Rows};
use crate::sql::{Predicate, all, any, render, wrapped};

pub fn shape(plan: &mut Plan, load: &Load, stage: &Stage) -> Result<Incoming> {
    let (design, table, trace) = (load.design, load.table, trace(load)?);
    // An erased row still says that its group was read.
    let groups = scope::groups(load, stage, &mut plan.compare)?;
    plan.compare.extend(erased::screen(load, stage, &trace.filters));
    plan.compare.extend(captured::screen(load, stage, &trace)?);
    let mut chain = chain(plan, load, stage, &trace)?;
    let shaped = transform::finish(&mut chain)?;
    let mut actions = std::mem::take(&mut chain.actions);
    plan.suspects.append(&mut chain.trials);

    let events = design.job.source.rows == Rows::Events;
    let marks = Marks { gone: shaped.marks.gone && events, verdict: false, row_id: false, ..shaped.marks };
    let is_there = all![(shaped.marks.gone && !events).then(|| format!("NOT {GONE}"))];
    let is_accepted = all![&is_there, shaped.marks.verdict.then(|| format!("{VERDICT} IS NULL"))];
    let (states, now) = accepted(table, &shaped, marks, &is_accepted, &mut actions);
    let casts = table.fields.iter().filter(|field| field.given.ty != field.column.ty);
    plan.suspects.extend(casts.map(|field| validate::suspect(field, &shaped.table, &is_accepted)));
    if !design.key_is_proven() {
        actions.extend(validate::keys(table, &now, !events));
    }
    actions.extend(validate::effective(table, &now));

    let is_now = all![is_there, marks.sequence.then(|| format!("{SEQUENCE} IS NULL"))];
    let is_fused = load.route == (Route::OnePass { fused: true }) && only_judges(&actions);
    if is_fused {
        plan.diagnoses = actions;
    } else {
        plan.compare.append(&mut actions);
    }
    if load.unit.follows_rows() {
        row_index::define_places(plan, load, stage, &keys::of_rows(load, &shaped, is_now.clone()))?;
    }
    if is_fused {
        let now = fused(table, &shaped);
        return Ok(Incoming { states: now.clone(), now, marks, is_fused, ..Incoming::default() });
    }

    let value = |field: &Field| named(field.try_cast(&field.given.sql()), &field.column.sql());
    let values = wrapped(table.fields.iter().map(value).chain([named(is_now.to_string(), "dw_is_now")]));
    let all_rows = render!("SELECT {values}\n  FROM {rows}", values, rows = shaped.table);
    let history = captured::history(plan, load, stage, &shaped)?;
    let rejected = keys::rejected(plan, load, &chain.rejected)?;
    let formerly_rejected = keys::formerly_rejected(plan, load, &chain.rejected)?;
    plan.doubt = plan.doubt.or(scope::doubt(load)?);
    plan.compare.extend(erased::find_computed(load, &trace.filters, history.as_deref()));
    let spoken_for = keys::spoken_for(plan, load, stage, history.as_deref())?;

    let groups = groups.map(|rows| load.workspace.everywhere().adopt("groups", &rows, &mut plan.compare));
    let workspace = if stage.is_colocated { &Workspace::Session } else { load.workspace };
    let mut adopt = |stem: &str, rows: &str| workspace.adopt(stem, rows, &mut plan.compare);
    let now = adopt("incoming", &now);
    let mut incoming = Incoming {
        states: if marks.sequence { adopt("states", &states) } else { now.clone() },
        now,
        marks,
        shaped: all_rows,
        formerly_rejected,
        history: history.map(|rows| adopt("history", &rows)),
        moments: load.stages_moments().then(|| stage.table.clone()),
        rejected: rejected.map(|rows| adopt("rejected", &rows)),
        groups,
        lacks_row: keys::lacks_row(load),
        ..Incoming::default()
    };
    match spoken_for {
        keys::SpokenFor::Nothing => {}
        keys::SpokenFor::Keys(rows) => incoming.read_keys = Some(adopt("read_keys", &rows)),
        keys::SpokenFor::Perhaps(query) => plan.compare.push(keys::doubt(load, &incoming, &query)),
    }
    Ok(incoming)
}

fn trace<'a>(load: &Load<'a>) -> Result<Trace<'a>> {
    let (design, job) = (load.design, &load.design.job);
    let position = job.extract.column.as_ref().filter(|_| load.unit.kind != UnitKind::Group);
    Ok(Trace {
        target_id: load.table.id,
        key: load.table.key.iter().map(|column| design.output(column).lineage.clone()).collect(),
        unit: load.unit,
        position: position.map(|name| design.source.column(name, "extract.column")).transpose()?,
        most: job.max_rejects(),
        filters: filter::filters(&design.fit, &design.outputs)?,
    })
}

fn chain<'a>(plan: &mut Plan, load: &Load<'a>, stage: &Stage, trace: &'a Trace<'a>) -> Result<Chain<'a>> {
    let (design, job, batch) = (load.design, &load.design.job, load.run.batch);
    let marks = Marks { row_id: batch.marks.row_id && load.unit.kind == UnitKind::ComputedKey, ..batch.marks };
    let mut chain = Chain::new(job, &design.context, Purpose::Load { run: load.run, trace }, &stage.table, marks);
    // The copies are made ahead of the steps, so they would lack inferred members.
    let infers = job.lookups().any(|(_, lookup)| lookup.missing == Some(Missing::Infer));
    chain.shared = (load.route.joins_in_parallel(design) && batch.complete && !infers).then(Default::default);
    let mut chain = transform::steps(chain, job.transform.len())?;
    if let Some((tables, actions)) = chain.shared.take().filter(|(tables, _)| !tables.is_empty()) {
        plan.compare.extend(actions);
        let sql = format!("DROP TABLE {} CASCADE", tables.join(", "));
        plan.finish.push(Action::define("drop_versions", "Drop those copies.", sql));
    }
    Ok(chain)
}

/// The names of `Incoming::states` and `Incoming::now`.
fn accepted(
    table: &Table,
    shaped: &Settled,
    marks: Marks,
    is_accepted: &Predicate,
    actions: &mut Vec<Action>,
) -> (String, String) {
    let mut states = shaped.table.clone();
    if *is_accepted != Predicate::TRUE || !table.fields.iter().all(Field::is_as_given) {
        let name = if marks.sequence { "states" } else { "incoming" };
        let cast = |field: &Field| named(field.cast(&field.given.sql()), &field.column.sql());
        let values = wrapped(table.fields.iter().map(cast).chain(marks.names().into_iter().map(str::to_owned)));
        // Without the fence, a join's condition could try the cast on a rejected row.
        let may_fail = table.fields.iter().any(Field::cast_may_fail) && shaped.marks.verdict;
        let fence = if may_fail { "OFFSET 0" } else { "" };
        let query = render!(
            "SELECT {values}\n  FROM {states}\n {filter}\n{fence}",
            values,
            states,
            filter = is_accepted.clause(),
            fence
        );
        actions.push(view(name, "The rows to load, as the target would hold them.", &query));
        states = format!("dw_{name}");
    }
    if !marks.sequence {
        return (states.clone(), states);
    }
    let query = format!("SELECT * FROM {states} WHERE {SEQUENCE} IS NULL");
    actions.push(view("incoming", "Of those, the ones that are true now.", &query));
    (states, "dw_incoming".to_owned())
}

/// Whether `actions` leave nothing behind but the shaped rows, unless they fail the run.
fn only_judges(actions: &[Action]) -> bool {
    actions
        .iter()
        .all(|action| matches!(action.effect, Effect::Define | Effect::Analyze | Effect::Refuse(_) | Effect::Settle))
        && actions.iter().filter(|action| matches!(action.effect, Effect::Settle)).count() <= 1
}

/// The rows to load, straight from the stage. It fails at a row that any check but that for repeated keys would.
fn fused(table: &Table, shaped: &Settled) -> String {
    let given = |column: &Column| table.field(column).given.sql();
    let is_faulty = any![
        shaped.marks.verdict.then(|| format!("{VERDICT} IS NOT NULL")),
        table.key.iter().map(|column| format!("{} IS NULL", given(column))).collect_vec(),
        table.effective.as_ref().map(|column| validate::is_undatable(table, &given(column))),
    ];
    // As a condition, the test could be moved ahead of a join that drops the row. As a value it comes last.
    let refusal = choice([(is_faulty, "siltline.refuse_row()".to_owned())], "true");
    let value = |(at, field): (usize, &Field)| match at {
        0 => render!("CASE WHEN {refusal}\n     THEN {name} END AS {name}", refusal, name = field.column.sql()),
        _ => field.column.sql(),
    };
    render!(
        "
        (SELECT {values}
           FROM ({query}) AS shaped)",
        values = wrapped(table.fields.iter().enumerate().map(value)),
        query = shaped.query,
    )
}

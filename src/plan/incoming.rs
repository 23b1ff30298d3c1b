//! The staged rows after the job's rules, under the target's names and types.

use itertools::Itertools;

use super::action::{Action, Effect, SHOWN_KEYS};
use super::columns::{any_null, choice, filter, named, names, quoted};
use super::stage::Stage;
use super::target::{Field, Table};
use super::transform::{Chain, Origin, Purpose, Retry, Settled};
use super::workspace::{Workspace, view};
use super::{Design, Plan, Run};
use crate::error::{Code, Error, Result};
use crate::model::batch::{GONE, Marks, SEEN_AT, SEQUENCE, Scope, VERDICT};
use crate::model::shape::Column;
use crate::spec::{JoinType, Missing, OnDelete, Rows, Step, Strategy};
use crate::sql::{any_of, ident, render, wrapped};

/// The names of relations. Each has the target's key.
pub struct Incoming {
    /// The rows that are true now, and accepted. Events that end a key are among them, with `GONE`.
    pub now: String,
    /// The same with the accepted earlier states, and `SEQUENCE`.
    pub states: String,
    /// The key and marks of every staged row, loaded or not. `None` if that would tell of no deletion.
    pub looked: Option<String>,
    /// The key, and `SEQUENCE`, of the rows set aside.
    pub held: Option<String>,
    /// The values that the scope's columns have among the staged rows.
    pub groups: Option<String>,
    /// The marks of `states`.
    pub marks: Marks,
    /// `now` is a query on the stage, to be read once.
    pub is_one_pass: bool,
}

impl Incoming {
    pub fn shape(
        plan: &mut Plan,
        design: &Design,
        run: &Run,
        table: &Table,
        workspace: &Workspace,
        stage: &Stage,
    ) -> Result<Self> {
        let (job, retry_by) = (&design.job, design.retry_by()?);
        let retry = Retry { by: &retry_by, position: design.revisit_by()? };
        let mut chain = Chain::new(job, &design.context, Purpose::Load { run, retry }, &stage.table, run.batch.marks);
        // The copies are made ahead of the steps, so they would lack inferred members.
        let infers = job.lookups().any(|(_, lookup)| lookup.missing == Some(Missing::Infer));
        chain.shared = (design.joins_in_parallel(run) && run.batch.complete && !infers).then(Default::default);
        let mut chain = chain.steps(job.transform.len())?;
        if let Some((tables, actions)) = chain.shared.take().filter(|(tables, _)| !tables.is_empty()) {
            plan.compare.extend(actions);
            plan.finish.push(Action::define(
                "drop_versions",
                "Drop those copies.",
                format!("DROP TABLE {}", tables.join(", ")),
            ));
        }
        let shaped = chain.finish()?;
        let mut actions = std::mem::take(&mut chain.actions);
        plan.suspects.append(&mut chain.trials);

        let (marks, events) = (shaped.marks, job.source.rows == Rows::Events);
        let kept = Marks { gone: marks.gone && events, verdict: false, ..marks };
        let accepted = [(marks.gone && !events, format!("NOT {GONE}")), (marks.verdict, format!("{VERDICT} IS NULL"))];
        let accepted =
            accepted.into_iter().filter(|(applies, _)| *applies).map(|(_, condition)| condition).collect_vec();
        let cast = |field: &Field| named(field.cast(&field.given.sql()), &field.column.sql());
        let mut states = shaped.table.clone();
        if !accepted.is_empty() || !table.fields.iter().all(Field::is_as_given) {
            let name = if marks.sequence { "states" } else { "incoming" };
            let values = wrapped(table.fields.iter().map(cast).chain(kept.names().into_iter().map(str::to_owned)));
            let query = render!(
                "SELECT {values}\n  FROM {states}\n {filter}",
                values,
                states,
                filter = filter(accepted.clone())
            );
            actions.push(view(name, "The rows to load, as the target would hold them.", &query));
            states = format!("dw_{name}");
        }
        let mut now = states.clone();
        if marks.sequence {
            let query = format!("SELECT * FROM {states} WHERE {SEQUENCE} IS NULL");
            actions.push(view("incoming", "Of those, the ones that are true now.", &query));
            now = "dw_incoming".to_owned();
        }
        plan.suspects.extend(
            table
                .fields
                .iter()
                .filter(|field| field.given.ty != field.column.ty)
                .map(|field| suspect(field, &shaped, &accepted)),
        );
        if !design.key_is_proven() {
            actions.extend(check_keys(table, &now, !events));
        }
        actions.extend(check_effective(table, &now));
        if design.loads_in_one_pass(run) && only_judges(&actions) {
            plan.diagnoses = actions;
            let now = in_one_pass(table, &shaped);
            return Ok(Self {
                states: now.clone(),
                now,
                looked: None,
                held: None,
                groups: None,
                marks: kept,
                is_one_pass: true,
            });
        }
        plan.compare.append(&mut actions);

        let looked = looked(design, run, table, stage, plan)?;
        let held = held(design, table, &chain.held, plan)?;
        let groups = groups(design, run, stage, &mut plan.compare)?;
        let groups = groups.map(|rows| workspace.everywhere().adopt("groups", &rows, &mut plan.compare));
        let workspace = if stage.is_colocated { &Workspace::Session } else { workspace };
        let mut adopt = |stem: &str, rows: &str| workspace.adopt(stem, rows, &mut plan.compare);
        let now = adopt("incoming", &now);
        Ok(Self {
            states: if marks.sequence { adopt("states", &states) } else { now.clone() },
            now,
            looked: looked.map(|rows| adopt("looked", &rows)),
            held: held.map(|rows| adopt("held", &rows)),
            groups,
            marks: kept,
            is_one_pass: false,
        })
    }
}

/// Whether `actions` leave nothing behind but the shaped rows, unless they fail the run.
fn only_judges(actions: &[Action]) -> bool {
    let is_idle = |action: &&Action| matches!(action.effect, Effect::Define | Effect::Analyze | Effect::Refuse(_));
    let others = actions.iter().filter(|action| !is_idle(action)).collect_vec();
    others.iter().all(|action| action.name == "shaped")
}

/// The rows to load, straight from the stage. It fails at a row that any check but that for repeated keys would.
fn in_one_pass(table: &Table, shaped: &Settled) -> String {
    let given = |column: &Column| table.field(column).given.sql();
    let faults = (shaped.marks.verdict.then(|| format!("{VERDICT} IS NOT NULL")).into_iter())
        .chain(table.key.iter().map(|column| format!("{} IS NULL", given(column))))
        .chain(table.effective.iter().map(|column| is_undatable(table, &given(column))));
    let is_sound = choice([(any_of(faults), "siltline.refuse_row()".to_owned())], "true");
    render!(
        "
        (SELECT *
           FROM ({query}) AS shaped
          {filter})",
        query = shaped.query,
        filter = filter([is_sound]),
    )
}

/// A query that fails if a value cannot be cast to the target's type, or finds one that is too long for it.
fn suspect(field: &Field, shaped: &Settled, accepted: &[String]) -> (String, String) {
    let (value, ty) = (field.cast(&field.given.sql()), &field.column.ty);
    let misfit = match ty.modifiers()[..] {
        [length] if ty.is_text() => format!("length(rtrim({value})) > {length}"),
        _ => format!("({value})::text = '' AND ({value})::text <> ''"),
    };
    let sql = format!(
        "SELECT FROM {} WHERE CASE WHEN {} THEN {misfit} END LIMIT 1",
        shaped.table,
        crate::sql::all_of(accepted.to_vec())
    );
    (format!("column `{}`, which the target holds as {ty}", field.column.name), sql)
}

/// `rows` must have the target's key.
pub fn check_keys(table: &Table, rows: &str, unique: bool) -> Vec<Action> {
    if table.key.is_empty() {
        return Vec::new();
    }
    let (key, shown) = (names(&table.key), quoted(&table.key_names()));
    let nulls = render!(
        "SELECT DISTINCT {shown}\n  FROM {rows} AS incoming\n {filter}\n LIMIT {SHOWN_KEYS}",
        shown,
        rows,
        filter = filter([any_null(&table.key, "incoming")]),
        SHOWN_KEYS,
    );
    let twice = render!(
        "SELECT {shown}\n  FROM {rows}\n GROUP BY {key}\nHAVING count(*) > 1\n LIMIT {SHOWN_KEYS}",
        shown,
        rows,
        key,
        SHOWN_KEYS
    );
    let listed = table.key_names().join(", ");
    let null_key = Error::new(Code::NullKey, format!("the key ({listed}) holds a NULL"))
        .hint("Set such rows aside with a check, or fill the key with a `defaults` step.");
    let duplicate_key = Error::new(Code::DuplicateKey, format!("several rows share a key ({listed})"))
        .hint("Add columns to `target.key`, or keep one row of each key with a `latest` step.");
    let nulls = Action::new("check_null_keys", "Stop if a key holds a NULL.", nulls).with(Effect::Refuse(null_key));
    let twice =
        Action::new("check_duplicate_keys", "Stop if two rows share a key.", twice).with(Effect::Refuse(duplicate_key));
    if unique { vec![nulls, twice] } else { vec![nulls] }
}

/// Whether `date` cannot start a version. It is never NULL.
pub fn is_undatable(table: &Table, date: &str) -> String {
    any_of(
        [format!("isfinite({date}) IS NOT TRUE")]
            .into_iter()
            .chain(table.open_end().map(|end| format!("{date} >= {end}"))),
    )
}

fn check_effective(table: &Table, rows: &str) -> Option<Action> {
    let effective = table.effective.as_ref()?;
    let sql = render!(
        "SELECT {shown}\n  FROM {rows}\n {filter}\n LIMIT {SHOWN_KEYS}",
        shown = quoted(&table.key_names().into_iter().chain([effective.name.as_str()]).unique().collect_vec()),
        rows,
        filter = filter([is_undatable(table, &effective.sql())]),
        SHOWN_KEYS,
    );
    let error = Error::new(
        Code::BadValue,
        format!("`{}` is NULL, infinite, or not before `open_end`, so cannot date a change", effective.name),
    )
    .hint("Give such rows a date with a `defaults` or `derive` step, or set them aside with a check.");
    Some(Action::new("check_effective", "Stop if a row cannot be dated.", sql).with(Effect::Refuse(error)))
}

/// The key's columns as the target has them, out of `rows`, unless a step has yet to make one.
fn key_values(design: &Design, table: &Table, rows: &[super::transform::Strand]) -> Option<Vec<String>> {
    let value = |column: &Column| {
        let strand = rows.iter().find(|strand| strand.origin == design.output(column).origin)?;
        Some(table.field(column).cast(&ident(&strand.name)))
    };
    table.key.iter().map(value).collect()
}

/// A SELECT of keys and marks. A key with a NULL is in no target.
fn select_keys(table: &Table, values: &[String], marks: Marks, rows: &str, condition: Option<String>) -> String {
    let whole = values.iter().map(|value| format!("{value} IS NOT NULL"));
    let list = values.iter().zip(&table.key).map(|(value, column)| named(value.clone(), &column.sql()));
    let list = wrapped(list.chain(marks.names().into_iter().map(str::to_owned)));
    render!("SELECT {list}\n  FROM {rows}\n {filter}", list, rows, filter = filter(condition.into_iter().chain(whole)))
}

/// How many of the job's steps it takes to make the key.
fn key_steps(design: &Design, table: &Table) -> usize {
    let steps = table.key.iter().map(|column| match design.output(column).origin {
        Origin::Source(_) => 0,
        Origin::Step(at, _) => at + 1,
    });
    steps.max().unwrap_or(0)
}

fn looked(design: &Design, run: &Run, table: &Table, stage: &Stage, plan: &mut Plan) -> Result<Option<String>> {
    let (job, marks) = (&design.job, run.batch.marks);
    let drops = |step: &Step| match step {
        Step::Join(join) => join.kind == JoinType::Inner,
        _ => matches!(step, Step::Filter(_) | Step::Sql(_)),
    };
    let steps = key_steps(design, table);
    let finds_deletes = match run.batch.scope {
        Scope::Keys => marks.gone || job.transform.iter().any(drops),
        _ => marks.seen_at && job.extract.regroup.is_empty(),
    };
    // Computing the key of a row that is not loaded may fail, which a mere warning is not worth.
    let worth_it = steps == 0 || table.spec.on_delete != OnDelete::Ignore;
    if table.key.is_empty() || job.source.rows == Rows::Events || !(marks.sequence || (finds_deletes && worth_it)) {
        return Ok(None);
    }
    let chain =
        Chain::new(job, &design.context, Purpose::Keys, &stage.table, Marks { gone: false, verdict: false, ..marks })
            .steps(steps)?;
    let values = key_values(design, table, &chain.columns).expect("the steps that make the key are all there");
    let query = chain.query_of(&select_keys(table, &values, chain.marks(), chain.rows(), None));
    plan.suspects.extend(chain.trials);
    plan.compare.push(view(
        "looked",
        "The keys that this read speaks for, whether or not they are still there.",
        &query,
    ));
    Ok(Some("dw_looked".to_owned()))
}

fn held(design: &Design, table: &Table, held: &[Settled], plan: &mut Plan) -> Result<Option<String>> {
    let removes = table.spec.on_delete != OnDelete::Ignore || table.spec.strategy == Strategy::Replace;
    let mut selects = Vec::new();
    for rows in held.iter().filter(|_| !table.key.is_empty()) {
        if let Some(values) = key_values(design, table, &rows.columns) {
            let marks = Marks { sequence: rows.marks.sequence, ..Marks::default() };
            selects.push(select_keys(table, &values, marks, &rows.table, Some(format!("{VERDICT} IS NOT NULL"))));
        } else if removes && design.job.source.rows == Rows::State {
            let chain = Chain::of_rejects(&design.job, &design.context, rows).steps(key_steps(design, table))?;
            let values = key_values(design, table, &chain.columns).expect("the steps that make the key are all there");
            let query = chain.query_of(&select_keys(table, &values, Marks::default(), chain.rows(), None));
            selects.push(render!("({query})", query));
            plan.suspects.extend(chain.trials);
        }
    }
    let purpose = "The keys of the rows set aside, which are not taken for deletes.";
    plan.compare.extend((!selects.is_empty()).then(|| view("held", purpose, &selects.join("\n UNION ALL\n"))));
    Ok((!selects.is_empty()).then(|| "dw_held".to_owned()))
}

fn groups(design: &Design, run: &Run, stage: &Stage, actions: &mut Vec<Action>) -> Result<Option<String>> {
    let names = match &run.batch.scope {
        Scope::Groups(names) => &names[..],
        Scope::Range { column, revisits: true, .. } => std::slice::from_ref(column),
        _ => return Ok(None),
    };
    let value = |name: &String| {
        let (read, column) = (design.source.column(name, "extract")?, design.copy_of(name, "extract")?);
        Ok(named(column.ty.cast(&read.sql(), &read.wire_type()), &column.sql()))
    };
    let values = wrapped(names.iter().map(value).collect::<Result<Vec<_>>>()?);
    // In a row that was rejected as it was read, a NULL may stand for the bad value.
    let read = names.iter().map(|name| design.source.column(name, "extract").cloned()).collect::<Result<Vec<_>>>()?;
    let is_known = run.batch.marks.verdict.then(|| format!("{VERDICT} IS NULL OR NOT {}", any_null(&read, "stage")));
    let query = render!(
        "SELECT DISTINCT {values}\n  FROM {stage} AS stage\n {filter}",
        values,
        stage = stage.table,
        filter = filter(is_known),
    );
    actions.push(view("groups", "The groups that this read speaks for.", &query));
    Ok(Some("dw_groups".to_owned()))
}

impl Incoming {
    /// When the row `alias` of `states` was seen to take its state, as a `timestamptz`.
    pub fn seen_at(&self, alias: &str, read_at: &str) -> String {
        if self.marks.seen_at { format!("coalesce({alias}.{SEEN_AT}, {read_at})") } else { read_at.to_owned() }
    }
}

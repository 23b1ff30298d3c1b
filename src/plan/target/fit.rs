//! Fitting a job's output to its target: the table that results, and the DDL that it takes.

use std::collections::HashMap;

use itertools::Itertools;

use super::evolve::Evolution;
use super::roles::{self, Roles};
use super::{Field, Role, Table, create};
use crate::error::{Code, Error, Result};
use crate::model::layout::{KnownColumn, Layout};
use crate::model::shape::{Column, Kind, Shape};
use crate::plan::action::Action;
use crate::plan::columns::named;
use crate::plan::transform::Output;
use crate::plan::workspace::view;
use crate::spec::{Bookkeeping, Job, OnSchemaChange, Rows, Strategy};
use crate::sql::{TableName, lines, render};

/// What the warehouse knows of a target.
#[derive(Clone)]
pub struct Found {
    /// As the warehouse spells it, with its schema.
    pub name: TableName,
    pub schema_exists: bool,
    pub shape: Option<Shape>,
    /// Counted only as far as `Found::MANY`.
    pub rows: i64,
    pub layout: Option<Layout>,
    /// The runs that filled a column, but not for some keys that they had set aside.
    pub unfinished_fills: Vec<i64>,
    pub highest_key: i64,
    pub spellings: HashMap<String, String>,
}

impl Found {
    /// From this size, sifting a full read pays for its second connection.
    pub const MANY: i64 = 10_000;
}

#[derive(Clone)]
pub struct Fit {
    pub table: Table,
    pub exists: bool,
    /// To commit before the load, because they block readers.
    pub alterations: Vec<String>,
    /// The old and new names of the loaded columns that those rename, in order.
    pub renames: Vec<(String, String)>,
    pub notes: Vec<String>,
    /// True once the alterations are done; see `Layout::filled` for the end of a read of everything.
    pub layout: Layout,
    values_now: Vec<String>,
}

impl Fit {
    /// `edited` says that the job has changed since its last run, so that a column may have left on purpose.
    pub fn new(job: &Job, outputs: &[Output], found: &Found, source_id: &str, edited: bool) -> Result<Self> {
        let spec = &job.target;
        let layout = found.layout.as_ref().filter(|_| found.shape.is_some());
        let ever_had = found
            .layout
            .iter()
            .flat_map(|layout| layout.columns.iter().map(|known| &known.name).chain(&layout.dropped));
        let ever_had = ever_had.cloned().collect_vec();
        let roles = roles::assign(job, outputs, &ever_had)?;
        let created = create::shape(spec, &found.name, outputs, &roles.each)?;
        let mut evolution = Evolution::of(found.shape.as_ref().unwrap_or(&created));
        refuse_other_use(job, found, layout)?;
        let known = match layout {
            Some(layout) => evolution.follow(layout, outputs, source_id)?,
            None => vec![None; outputs.len()],
        };
        let fields = fields(
            job,
            outputs,
            &roles,
            &known,
            &mut evolution,
            layout.map(|layout| layout.source_id == source_id),
            found,
        )?;
        let left = layout.iter().flat_map(|layout| &layout.columns).filter(|was| !known.contains(&Some(was)));
        let dropped = left.filter(|was| evolution.place(&was.name).is_some());
        let drops = dropped
            .map(|was| format!("column `{}` is no longer read, and keeps the values that it has", was.name))
            .collect_vec();
        if spec.on_schema_change == OnSchemaChange::Fail
            && let Some(note) = evolution.notes.iter().chain(drops.iter().filter(|_| !edited)).next()
        {
            return Err(Error::new(Code::SchemaChange, format!("{note}, and `on_schema_change` is `fail`"))
                .hint("Alter the target to match, edit the job, or set `on_schema_change: evolve`."));
        }
        for book in [Bookkeeping::Deleted, Bookkeeping::Inferred].into_iter().filter(|_| layout.is_some()) {
            if let Some(name) = spec.name_of(book).filter(|name| evolution.place(name).is_none()) {
                evolution.add(create::book_column(spec, book, name));
            }
        }
        let was_unread = |(field, known): &(&Field, &Option<&KnownColumn>)| {
            let is_stored = found.shape.as_ref().is_some_and(|shape| shape.columns.contains(&field.column));
            field.fills && is_stored && known.is_none_or(|known| known.number != field.given.number)
        };
        let refills = fields.iter().zip(&known).filter(was_unread);
        let refills = refills
            .map(|(field, _)| format!("column `{}` is read anew, and is filled", field.column.name))
            .collect_vec();
        let table = Table {
            key: roles.key.iter().map(|at| fields[*at].column.clone()).collect(),
            effective: roles.effective.map(|at| fields[at].column.clone()),
            fields,
            ..Table::loaded(&crate::spec::Target { key: Vec::new(), ..spec.clone() }, found, &evolution.shape)?
        };
        let table = Table { spec: spec.clone(), ..table };
        refuse_unmergeable(&table)?;
        let layout = Layout {
            source_id: source_id.to_owned(),
            versioned: table.is_versioned(),
            excluded: Default::default(),
            columns: itertools::izip!(outputs, &table.fields, &known)
                .map(|(output, field, was)| remember(output, field, *was))
                .collect(),
            dropped: ever_had
                .into_iter()
                .filter(|name| outputs.iter().all(|output| output.column.name != *name))
                .unique()
                .collect(),
        };
        Ok(Self {
            table,
            exists: found.shape.is_some(),
            alterations: evolution.alterations,
            renames: evolution.renames,
            notes: [evolution.notes, drops, refills].concat(),
            layout,
            values_now: evolution.values_now,
        })
    }

    /// As it will be once the table exists.
    pub fn created(self) -> Self {
        Self { exists: true, alterations: Vec::new(), renames: Vec::new(), ..self }
    }

    /// For a run that may not write: a view that looks as the table would after its DDL, if it needs any.
    pub fn stand_in(&self) -> Option<(Action, Table)> {
        if self.exists && self.alterations.is_empty() {
            return None;
        }
        let value = |(column, now): (&Column, &String)| {
            named(if self.exists { now.clone() } else { format!("NULL::{}", column.ty) }, &column.sql())
        };
        let query = render!(
            "SELECT {columns}\n {rows}",
            columns = lines(self.table.shape.columns.iter().zip(&self.values_now).map(value)),
            rows = if self.exists { format!(" FROM {}", self.table.sql) } else { "WHERE false".to_owned() },
        );
        let purpose = format!("Stand in for {} as it would be.", self.table.name);
        Some((view("target", &purpose, &query), Table { sql: "dw_target".to_owned(), ..self.table.clone() }))
    }
}

fn refuse_other_use(job: &Job, found: &Found, layout: Option<&Layout>) -> Result<()> {
    if found.shape.as_ref().is_some_and(|shape| matches!(shape.kind, Kind::View | Kind::Other)) {
        return Err(Error::invalid_job("target.table", format!("{} is not a table", found.name)));
    }
    if job.target.strategy != Strategy::Scd2 && found.rows > 0 && layout.is_some_and(|layout| layout.versioned) {
        let loss = format!("{} holds history, which `{}` would destroy", found.name, job.target.strategy);
        return Err(Error::invalid_job("target.strategy", loss).hint("Load into another table, or drop this one."));
    }
    Ok(())
}

/// These columns are compared inside the `MERGE`, where Citus allows only immutable functions.
fn refuse_unmergeable(table: &Table) -> Result<()> {
    let is_compared =
        |field: &&Field| field.previous.is_some() || (table.is_versioned() && field.role == Role::Overwritten);
    let mut compared = table.fields.iter().filter(is_compared).map(|field| &field.column);
    match compared
        .find(|column| table.spec.distribute_by.is_some() && !column.ty.compares_exactly() && !column.ty.is("json"))
    {
        Some(column) => Err(Error::invalid_job(
            "target.distribute_by",
            format!("`{}` is {}, which Citus cannot compare while it updates a row", column.name, column.ty),
        )
        .hint("Cast the column to text in a `derive` step.")),
        None => Ok(()),
    }
}

/// `same_source` says whether the last load read the same table, if there was one.
fn fields(
    job: &Job,
    outputs: &[Output],
    roles: &Roles,
    known: &[Option<&KnownColumn>],
    evolution: &mut Evolution,
    same_source: Option<bool>,
    found: &Found,
) -> Result<Vec<Field>> {
    let (mut fields, loaded_before, has_rows) = (Vec::new(), same_source.is_some(), found.rows > 0);
    for (output, role, known) in itertools::izip!(outputs, &roles.each, known) {
        let given = &output.column;
        // A name that differs from another output's only by case is a column of its own.
        let is_own = |at: &usize, evolution: &Evolution| {
            let name = &evolution.shape.columns[*at].name;
            *name == given.name || outputs.iter().all(|other| other.column.name != *name)
        };
        let place = evolution.place(&given.name).filter(|at| is_own(at, evolution));
        let at = match place {
            Some(at) => at,
            None if loaded_before && *role != Role::Key => {
                evolution.notes.push(format!("column `{}` was added", given.name));
                evolution.add(Column::new(&given.name, given.ty.clone()));
                evolution.shape.columns.len() - 1
            }
            None => return Err(lacks(&evolution.shape, given)),
        };
        if let Some(known) = known {
            evolution.retype(at, &known.ty, &given.ty)?;
        }
        let column = evolution.shape.columns[at].clone();
        if column.generated {
            let computed = format!("`{}` is a generated column, so cannot be loaded", column.name);
            return Err(Error::invalid_job("target.table", computed).hint("Leave it out with `source.exclude`."));
        }
        let mut previous = None;
        if job.target.strategy == Strategy::Scd3 && *role == Role::Tracked {
            let wanted = Column::new(roles::previous_name(&given.name, outputs)?, column.ty.clone());
            let exact = evolution.shape.columns.iter().find(|column| column.name == wanted.name).cloned();
            previous = match exact.or_else(|| {
                evolution.place(&wanted.name).filter(|_| place.is_some()).map(|at| evolution.shape.columns[at].clone())
            }) {
                None if loaded_before => {
                    evolution.add(wanted.clone());
                    Some(wanted)
                }
                None => return Err(lacks(&evolution.shape, &wanted)),
                found => found,
            };
        }
        let numbers = known.and_then(|known| known.number.zip(given.number)).filter(|_| same_source == Some(true));
        let is_replaced = numbers.is_some_and(|(was, now)| was != now);
        // Remembered events still differ in a column that was overwritten.
        let was_untracked =
            |known: &KnownColumn| !known.compared || (known.overwritten && job.source.rows == Rows::Events);
        let is_owed = |known: &KnownColumn| known.fill_owed || (*role == Role::Tracked && was_untracked(known));
        let stale = is_replaced || place.is_none() || known.is_none_or(is_owed);
        let fills = stale && loaded_before && has_rows && *role != Role::Key;
        let filled_by = known.and_then(|known| known.filled_by).filter(|_| has_rows && !fills);
        let is_unfinished = filled_by.is_some_and(|run_id| found.unfinished_fills.contains(&run_id));
        let lags = is_unfinished && role.needs_fill() && job.source.rows == Rows::State;
        fields.push(Field { column, given: given.clone(), role: *role, fills, filled_by, lags, previous });
    }
    Ok(fields)
}

fn lacks(shape: &Shape, column: &Column) -> Error {
    Error::invalid_job("target.table", format!("{} has no column `{}`", shape.title(), column.name))
        .hint(format!("Add `{}` to it, or leave the column out with `source.exclude`.", column.definition()))
}

fn remember(output: &Output, field: &Field, was: Option<&KnownColumn>) -> KnownColumn {
    let earlier = was.iter().flat_map(|was| was.source_names.iter().map(String::as_str));
    KnownColumn {
        name: output.column.name.clone(),
        ty: output.column.ty.clone(),
        number: output.column.number,
        source_names: earlier.chain(output.source()).unique().map(str::to_owned).collect(),
        keys_of: output.keys_of.clone(),
        compared: matches!(field.role, Role::Key | Role::Tracked | Role::Overwritten),
        fill_owed: field.fills,
        filled_by: field.filled_by,
        overwritten: field.role == Role::Overwritten,
    }
}

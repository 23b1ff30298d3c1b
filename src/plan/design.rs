//! A job resolved against its source and target: all that a plan needs before the source is read.

use super::target::{Fit, Found, create};
use super::transform::{Context, Output};
use super::{Action, Run};
use crate::error::{Error, Result};
use crate::model::batch::{Marks, Scope};
use crate::model::shape::{Column, Shape};
use crate::spec::{Job, MethodName, Rows, Step, Strategy};

#[derive(Clone)]
pub struct Design {
    /// With renamed columns under their names of today.
    pub job: Job,
    pub source: Shape,
    pub context: Context,
    pub outputs: Vec<Output>,
    pub fit: Fit,
    /// Counted only as far as `Found::MANY`.
    pub target_rows: i64,
    /// The job, as it is now, has never run against this table.
    pub is_new_to_target: bool,
    /// The table that remembers the target's events, unless there is none or the target has started afresh.
    pub memory: Option<Shape>,
    /// The target is new, and logical replication may pass its rows on as they are written.
    pub may_be_replicated: bool,
}

impl Design {
    pub fn read(&self) -> Vec<Column> {
        self.context.read.iter().map(|(column, _)| column.clone()).collect()
    }

    /// What makes the target, empty and without its indexes.
    pub fn creation(&self) -> Result<Vec<Action>> {
        create::table(&self.fit.table, &self.fit.table.shape.columns)
    }

    pub(super) fn output(&self, column: &Column) -> &Output {
        let given = &self.fit.table.field(column).given;
        self.outputs.iter().find(|output| output.column.name == given.name).expect("each field is an output")
    }

    /// The target's column that copies this one of the source.
    pub(super) fn copy_of(&self, source_column: &str, field: &str) -> Result<&Column> {
        let name = &self.source.column(source_column, field)?.name;
        let at = self.outputs.iter().position(|output| output.source() == Some(name));
        at.map(|at| &self.fit.table.fields[at].column).ok_or_else(|| {
            Error::invalid_job(
                field,
                format!("`{name}` must reach the target unchanged, to tell which rows a run speaks for"),
            )
            .hint("Keep the column through every step, or compute it in `source.query`.")
        })
    }

    /// The source columns that become the key unchanged. Empty if there is no key, or it is computed.
    pub fn source_key(&self) -> Vec<String> {
        let sources = self.fit.table.key.iter().map(|column| self.output(column).source().map(str::to_owned));
        sources.collect::<Option<_>>().unwrap_or_default()
    }

    /// The source columns by which a rejected row is read again.
    pub fn retry_by(&self) -> Result<Vec<String>> {
        let extract = &self.job.extract;
        let (names, field) = match (extract.method, self.job.target.strategy) {
            _ if !extract.regroup.is_empty() => (&extract.regroup[..], "extract.regroup"),
            (MethodName::Window, Strategy::Replace) => (extract.column.as_slice(), "extract.column"),
            _ => return Ok(self.source_key()),
        };
        names
            .iter()
            .map(|name| self.copy_of(name, field).and_then(|_| Ok(self.source.column(name, field)?.name.clone())))
            .collect()
    }

    /// The source column that finds a rejected row again if its key cannot, because that is computed or NULL.
    pub(super) fn revisit_by(&self) -> Result<Option<&Column>> {
        let Job { extract, target, .. } = &self.job;
        let is_by_key = extract.regroup.is_empty() && target.strategy != Strategy::Replace;
        let name = extract.column.as_ref().filter(|_| is_by_key);
        name.map(|name| self.source.column(name, "extract.column")).transpose()
    }

    /// Whether the source's constraints show that no key is NULL or comes twice.
    pub(super) fn key_is_proven(&self) -> bool {
        let (table, key) = (&self.fit.table, self.source_key());
        let multiplies = |step: &Step| match step {
            Step::Join(join) => join.pick.is_empty(),
            // An expression may return a set.
            Step::Derive(_) | Step::Aggregate(_) | Step::Sql(_) => true,
            _ => false,
        };
        let never_null =
            |name: &String| self.source.columns.iter().any(|column| column.name == *name && column.not_null);
        self.source.keys().any(|unique| unique.iter().all(|name| key.contains(name)))
            && key.iter().all(never_null)
            && table.key.iter().all(|column| table.field(column).given.ty == column.ty)
            && !self.job.transform.iter().any(multiplies)
    }

    /// Whether the target takes the source's rows byte for byte.
    pub(super) fn is_straight_copy(&self) -> bool {
        let same = |((read, _), field): (&(Column, _), &super::target::Field)| {
            read.wire_type() == field.column.ty && field.is_as_given()
        };
        let unshaped =
            self.job.transform.is_empty() && self.job.checks.is_empty() && self.job.source.rows == Rows::State;
        unshaped && self.context.read.iter().zip(&self.fit.table.fields).all(same)
    }

    /// Whether a new table can take the rows as they arrive.
    pub(super) fn streams(&self, run: &Run) -> bool {
        let target = &self.job.target;
        let computes = target.effective.is_some() || target.key_step.is_some();
        self.loads_in_one_pass(run) && self.is_straight_copy() && !computes
    }

    /// Whether a new table can take the rows unchecked: its unique index, built afterwards, finds a repeated key.
    pub(super) fn loads_in_one_pass(&self, run: &Run) -> bool {
        let target = &self.job.target;
        let is_plain =
            target.partition.is_none() && target.distribute_by.is_none() && self.job.source.rows == Rows::State;
        run.request.writes() && !self.fit.exists && is_plain && run.batch.marks == Marks::default()
    }

    /// Whether the steps' joins are likely to be worth a stage that parallel workers can read.
    pub(super) fn joins_in_parallel(&self, run: &Run) -> bool {
        let joins = !(self.context.joined.is_empty() && self.context.dimensions.is_empty());
        joins && self.target_rows == 0 && run.request.writes() && self.job.target.distribute_by.is_none()
    }

    /// Whether a read of everything would be sifted, for which it must come sorted by key.
    pub fn may_sift(&self) -> bool {
        let table = &self.fit.table;
        self.target_rows >= Found::MANY
            && self.fit.alterations.is_empty()
            && table.spec.strategy != Strategy::Replace
            && table.spec.distribute_by.is_none()
            && self.is_straight_copy()
            && self.key_is_proven()
    }

    pub(super) fn sifts(&self, run: &Run) -> bool {
        run.binary && run.batch.scope == Scope::Everything && run.batch.marks == Marks::default() && self.may_sift()
    }
}

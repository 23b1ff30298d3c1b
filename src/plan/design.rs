//! A job resolved against its source and target: all that a plan needs before the source is read.

use std::collections::BTreeSet;

use super::action::Action;
use super::output::Output;
use super::target::{Field, Fit, Sequence, create, indexes};
use super::transform::Context;
use crate::error::{Error, Result};
use crate::model::mask::Masks;
use crate::model::shape::{Column, Shape};
use crate::model::short_cuts::ShortCuts;
use crate::spec::{Job, Rows, Step, Strategy};

#[derive(Clone)]
pub struct Design {
    /// With renamed columns under their names of today.
    pub job: Job,
    /// With its masked columns as they arrive.
    pub source: Shape,
    pub masks: Masks,
    /// The application's log, under `log_table`.
    pub log: Option<Shape>,
    pub context: Context,
    pub outputs: Vec<Output>,
    pub fit: Fit,
    pub short_cuts: ShortCuts,
    /// Counted only as far as `ShortCuts::MANY_ROWS`.
    pub target_rows: i64,
    pub sequence: Option<Sequence>,
    /// The job, as it is now, has never run against this table.
    pub is_new_to_target: bool,
    /// The table that remembers the target's events, unless there is none or the target has started afresh.
    pub events: Option<Shape>,
    /// See `Checkpoint::indexed_by`.
    pub indexed_by: Option<Vec<String>>,
    /// The target is new, and logical replication may pass its rows on as they are written.
    pub may_be_replicated: bool,
    /// The target, or those of its partitions, that a publication wants a replica identity of.
    pub unidentified: Vec<String>,
}

impl Design {
    pub fn read(&self) -> Vec<Column> {
        self.context.read.iter().map(|(column, _)| column.clone()).collect()
    }

    pub fn labels(&self) -> BTreeSet<i32> {
        self.context.read.iter().flat_map(|(column, _)| &column.labels).copied().collect()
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
    pub fn copy_of(&self, source_column: &str, field: &str) -> Result<&Column> {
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

    /// The source columns that become these unchanged, unless a step computes one of them.
    pub(super) fn sources_of<'a>(&self, columns: impl IntoIterator<Item = &'a Column>) -> Option<Vec<String>> {
        columns.into_iter().map(|column| self.output(column).source().map(str::to_owned)).collect()
    }

    /// The source columns that become the key unchanged. Empty if there is no key, or it is computed.
    pub fn source_key(&self) -> Vec<String> {
        self.sources_of(&self.fit.table.key).unwrap_or_default()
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
        self.short_cuts.allowed()
            && self.source.is_unique_by(&key)
            && key.iter().all(never_null)
            && table.key.iter().all(|column| table.field(column).given.ty == column.ty)
            && !self.job.transform.iter().any(multiplies)
    }

    /// Whether the target's indexes show that no key has two current versions.
    pub(super) fn current_row_is_proven(&self) -> bool {
        let fit = &self.fit;
        let is_settled = fit.alterations.is_empty() && fit.edited_key.is_none() && fit.table.former_key.is_empty();
        self.short_cuts.allowed() && is_settled && indexes::allows_one_open_version(&fit.table)
    }

    /// Whether the target takes the source's rows byte for byte.
    pub(super) fn is_straight_copy(&self) -> bool {
        let same =
            |((read, _), field): (&(Column, _), &Field)| read.wire_type() == field.column.ty && field.is_as_given();
        let unshaped =
            self.job.transform.is_empty() && self.job.checks.is_empty() && self.job.source.rows == Rows::State;
        unshaped && self.context.read.iter().zip(&self.fit.table.fields).all(same)
    }

    /// Whether a read of everything would be sifted, for which it must come sorted by key.
    pub fn may_sift(&self) -> bool {
        let table = &self.fit.table;
        self.short_cuts.pay_for(self.target_rows)
            && self.fit.alterations.is_empty()
            && self.fit.rewrites.is_empty()
            // The source would sort by the clear values.
            && !self.masks.covers_any(&self.source_key())
            && !self.fit.is_rekeying()
            && !table.fields.iter().any(Field::is_newly_overwritten)
            && table.spec.strategy != Strategy::Replace
            && table.spec.distribute_by.is_none()
            && self.is_straight_copy()
            && self.key_is_proven()
    }
}

//! What a job would now make differently of the rows that its remembered events came from.

use itertools::Itertools;

use crate::model::layout::Dating;
use crate::model::shape::{Column, Kind};
use crate::plan::design::Design;
use crate::spec::{Step, formula};
use crate::sql::Axis;
use crate::sql::fragment::names_in;

/// Whether a column gets other values.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Recomputed {
    No,
    /// The edit is to SQL that may as well leave it alone. Only the rows can tell.
    Perhaps,
    Yes,
}

#[derive(Clone, Copy)]
pub struct JobEdit<'a> {
    design: &'a Design,
    pub was: &'a Dating,
}

impl<'a> JobEdit<'a> {
    /// `None` if no events are remembered.
    pub fn of(design: &'a Design) -> Option<Self> {
        Some(Self { design, was: design.events.as_ref().and(design.fit.layout.dating.as_ref())? })
    }

    pub fn is_rezoned(self) -> bool {
        self.was.timezone != self.design.job.extract.zone()
    }

    fn reads_elsewhere(self) -> bool {
        let source = &self.design.job.source;
        (&self.was.table, &self.was.query) != (&source.table, &source.query)
    }

    /// The part of the job to name in a refusal.
    pub fn field(self) -> &'static str {
        match () {
            () if self.reads_elsewhere() => "source",
            () if self.is_rezoned() => "extract.timezone",
            () => "transform",
        }
    }

    pub fn recomputes(self, column: &Column) -> Recomputed {
        let (design, field) = (self.design, self.design.fit.table.field(column));
        let [was, now] = [&self.was.transform, &design.job.transform].map(|steps| formula(steps, &field.given.name));
        let is_copy = design.output(column).source().is_some();
        let is_edited = was != now && !(is_copy && was.is_empty());
        let is_sql = |step: &&Step| matches!(step, Step::Sql(_));
        let [plain_was, plain_now] = [&was, &now].map(|steps| steps.iter().filter(|step| !is_sql(step)).collect_vec());
        // A formula takes in whatever a `sql` step mentions, needed or not.
        let is_opaque = was.iter().chain(&now).any(|step| is_sql(&step));
        let is_moved_into_sql = is_opaque && (plain_was.is_empty() || plain_now.is_empty());
        match () {
            () if field.stored_as.is_none() => Recomputed::Yes,
            () if is_edited && plain_was != plain_now && !is_moved_into_sql => Recomputed::Yes,
            () if is_edited || self.reads_elsewhere() => Recomputed::Perhaps,
            () if self.is_rezoned() && self.may_depend_on_zone(column) => Recomputed::Perhaps,
            () => Recomputed::No,
        }
    }

    /// Any cast between a local time and an instant goes by the job's zone.
    fn may_depend_on_zone(self, column: &Column) -> bool {
        let (design, table) = (self.design, &self.design.fit.table);
        let is_time = matches!(column.ty.axis(), Some(Axis::Date | Axis::LocalTime | Axis::Instant));
        let is_stored_in_source = design.job.source.query.is_none() && design.source.kind != Kind::View;
        let is_computed = design.output(column).source().is_none()
            || table.field(column).given.ty.axis() != column.ty.axis()
            || !is_stored_in_source && column.ty.axis() == Some(Axis::Instant);
        is_computed && (is_time || !table.key.contains(column))
    }

    /// Whether the steps may now drop rows that they let through before.
    pub fn drops_other_rows(self) -> bool {
        let was = sieves(&self.was.transform);
        sieves(&self.design.job.transform).iter().any(|sieve| !was.contains(sieve))
    }
}

/// Each step that can drop a row, with the steps that feed it.
fn sieves<'a>(steps: &'a [Step]) -> Vec<(&'a Step, Vec<Step>)> {
    let sieve = |(at, step): (usize, &'a Step)| {
        let inputs = match step {
            Step::Filter(condition) => names_in(condition).collect_vec(),
            Step::Sql(sql) => names_in(sql.query()).collect(),
            Step::Join(join) if step.drops_rows() => join.on.keys().cloned().collect(),
            Step::Latest(latest) => latest.by.clone(),
            _ => return None,
        };
        Some((step, inputs.iter().flat_map(|name| formula(&steps[..at], name)).collect()))
    };
    steps.iter().enumerate().filter_map(sieve).collect()
}

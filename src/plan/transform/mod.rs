//! A job's steps and checks as one query with a CTE per step.

mod chain;
mod checks;
mod fields;
mod groups;
mod join;
mod lookup;
mod own_sql;
mod rejects;

pub use chain::{Chain, Origin, Purpose, Settled, Strand};
pub use lookup::Dimension;
pub use rejects::Retry;

use std::collections::HashMap;

use crate::error::{Error, Result};
use crate::model::shape::{Column, Shape};
use crate::spec::{Job, MethodName, Step};

/// What compiling a job's steps needs to know of the warehouse. Maps are by the step's place.
#[derive(Clone, Default)]
pub struct Context {
    /// The source's columns, each with the type that it lands in.
    pub read: Vec<(Column, crate::sql::ColumnType)>,
    pub joined: HashMap<usize, Shape>,
    pub dimensions: HashMap<usize, Dimension>,
    /// The columns of each `sql` step, with the place of the input column that each passes on unchanged.
    pub answers: HashMap<usize, Vec<(String, Option<usize>)>>,
}

/// A column of the last step.
#[derive(Clone)]
pub struct Output {
    /// Its number is that of the source column which it copies.
    pub column: Column,
    pub origin: Origin,
    /// The job whose surrogate keys it holds.
    pub keys_of: Option<String>,
}

impl Output {
    /// The source column that it copies.
    pub fn source(&self) -> Option<&str> {
        match &self.origin {
            Origin::Source(name) => Some(name),
            Origin::Step(..) => None,
        }
    }
}

impl Chain<'_> {
    /// Adds those of the job's first `count` steps that the rows have yet to go through.
    pub fn steps(mut self, count: usize) -> Result<Self> {
        let job = self.job;
        for (at, step) in job.transform.iter().enumerate().take(count).skip(self.at) {
            self.enter(at, step);
            if let Some(by) = step.groups_by() {
                refuse_partial_groups(&self, by)?;
            }
            for mut by in step.windows() {
                by.retain(|name| self.find(name).is_ok());
                refuse_partial_groups(&self, &by)?;
            }
            match step {
                Step::Derive(columns) => fields::derive(&mut self, columns),
                Step::Filter(condition) => fields::filter(&mut self, condition),
                Step::Select(columns) => fields::select(&mut self, columns),
                Step::Rename(names) => fields::rename(&mut self, names),
                Step::Defaults(values) => fields::defaults(&mut self, values),
                Step::Bucket(bucket) => fields::bucket(&mut self, bucket),
                Step::Join(join) => join::join(&mut self, join),
                Step::Latest(latest) => groups::latest(&mut self, latest),
                Step::Aggregate(aggregate) => groups::aggregate(&mut self, aggregate),
                Step::Pivot(pivot) => groups::pivot(&mut self, pivot),
                Step::RunningTotal(total) => groups::running_total(&mut self, total),
                Step::Lookup(lookup) => lookup::lookup(&mut self, lookup),
                Step::Sql(sql) => own_sql::query(&mut self, sql),
            }?;
            self.at += 1;
        }
        Ok(self)
    }
}

/// The source columns by whose values an incremental run reads whole groups.
fn read_whole_by(job: &Job) -> &[String] {
    match job.extract.method {
        MethodName::Window if job.extract.regroup.is_empty() => job.extract.column.as_slice(),
        _ => &job.extract.regroup,
    }
}

fn refuse_partial_groups(chain: &Chain, by: &[String]) -> Result<()> {
    let grouped = by.iter().map(|name| chain.find(name)).collect::<Result<Vec<_>>>()?;
    let read: Vec<Column> = chain.context.read.iter().map(|(column, _)| column.clone()).collect();
    for name in read_whole_by(chain.job) {
        let column = crate::sql::find_name(name, &read, |column| &column.name);
        if !grouped
            .iter()
            .any(|strand| column.is_some_and(|column| strand.origin == Origin::Source(column.name.clone())))
        {
            let partial =
                format!("looks across rows that differ in `{name}`, but an incremental run reads only some of them");
            return Err(Error::invalid_job(&chain.field, partial)
                .hint("Group or partition by the column as the source has it, or set `extract.regroup` to columns that the step groups by."));
        }
    }
    Ok(())
}

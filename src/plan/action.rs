//! One named statement, and what its outcome means to the run.

use super::partitions::Partitions;
use crate::error::Error;
use crate::model::report::{RunsOn, Statement};
use crate::sql::comment;

/// How many offending keys an error shows.
pub const SHOWN_KEYS: usize = 5;

#[derive(Clone)]
pub struct Action {
    pub name: String,
    pub sql: String,
    pub effect: Effect,
    /// The field of the job that is at fault if the warehouse refuses it.
    pub field: Option<String>,
}

#[derive(Clone)]
pub enum Effect {
    /// Makes or drops a relation, and has no query plan.
    Define,
    /// Builds an index, which no statement needs in order to compile.
    Index,
    /// Gathers statistics, which a run can do without.
    Analyze,
    Execute,
    /// Writes the rows of a query to a new table.
    Settle,
    /// Takes the source's rows into the stage.
    Stage,
    /// Takes the source's rows straight into the target, each after its number if they are `numbered`.
    Stream {
        numbered: bool,
    },
    /// Reads the target's live rows, on a connection of its own, for the next `Stage` to sift the source's by.
    Sieve(Vec<usize>),
    /// Adds rows to the target.
    Insert,
    /// Each row written is a new key.
    Load,
    /// Each row written is a reject.
    Reject,
    /// Any row returned fails the run with this error, and is quoted in it.
    Refuse(Error),
    /// Returns a count of rows, of which this is said.
    Warn(String),
    /// Returns the start, end and name of each partition to create.
    Partition(Partitions),
    /// Returns a `Tally`.
    Tally,
    /// Returns the number of live rows. It runs only when the delete guard needs that.
    Guard,
    /// Returns a change, a row and its differing columns.
    Sample,
}

impl Action {
    pub fn new(name: &str, purpose: &str, sql: String) -> Self {
        Self {
            name: name.to_owned(),
            sql: format!("-- {}\n{sql}", comment(purpose)),
            effect: Effect::Execute,
            field: None,
        }
    }

    pub fn define(name: &str, purpose: &str, sql: String) -> Self {
        Self::new(name, purpose, sql).with(Effect::Define)
    }

    pub fn insert(purpose: &str, sql: String) -> Self {
        Self::new("insert", purpose, sql).with(Effect::Insert)
    }

    pub fn index(name: &str, purpose: &str, sql: String) -> Self {
        Self::new(name, purpose, sql).with(Effect::Index)
    }

    pub fn with(self, effect: Effect) -> Self {
        Self { effect, ..self }
    }

    pub fn blaming(self, field: String) -> Self {
        Self { field: Some(field), ..self }
    }

    pub fn statement(&self) -> Statement {
        Statement {
            name: self.name.clone(),
            runs_on: RunsOn::Warehouse,
            sql: self.sql.clone(),
            rows: None,
            duration_ms: None,
            plan: None,
        }
    }
}

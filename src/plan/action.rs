//! One named statement, and what its outcome means to the run.

use crate::error::Error;
use crate::model::mask::Spelling;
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
    pub scratch: Option<Scratch>,
}

/// How a statement bears on a scratch relation, which a later batch of the run may find there already.
#[derive(Clone)]
pub enum Scratch {
    /// It makes this table, and fills it from the query if there is one.
    Table(String, Option<String>),
    /// It puts this table on Citus's workers.
    Placing(String),
    View(String, String),
    /// It drops those that a commit would not.
    Clearing,
}

#[derive(Clone)]
pub enum Effect {
    /// Makes or drops a relation, and has no query plan.
    Define,
    /// Builds an index, which no statement needs in order to compile.
    Index,
    /// Builds an index that a run can do without, if it does not own the table.
    Aid,
    /// Gathers statistics, which a run can do without.
    Analyze,
    /// The same for the target, if the run has changed many of its rows.
    Reanalyze,
    Execute,
    /// Writes the rows of a query to a new table.
    Settle,
    /// Takes the source's list of changed rows, which comes ahead of the rows themselves.
    ListChanges,
    /// Returns the units that those rows have left, which the next `Stage` reads as well.
    FormerUnits,
    /// Takes the source's rows into the stage.
    Stage,
    /// Adds rows to the stage that are in the warehouse already.
    Restage,
    /// Takes the source's rows straight into the target, numbering them from `first_key` if it has a surrogate key.
    Stream {
        first_key: Option<i64>,
    },
    /// Reads the target's live rows, on a connection of its own, for the next `Stage` to sift the source's by.
    Sieve {
        key: Vec<usize>,
        erased: Vec<Screening>,
    },
    /// Adds rows to the target.
    Insert,
    /// Each row written is a new key.
    Load,
    /// Each row written is in the journal. It is skipped if too many rows change.
    Journal,
    /// Each row written is a reject.
    Reject,
    /// Any row returned fails the run with this error, and is quoted in it.
    Refuse(Error),
    /// If it returns a row, or fails on a value, this read cannot settle the target, for this reason.
    /// The run starts over and reads everything.
    Doubt(&'static str),
    /// Returns a count of these things, of which this is said, and perhaps some of their values.
    Warn {
        noun: &'static str,
        fault: String,
    },
    /// Returns the start, end and name of each partition to create.
    Partition,
    /// Returns a `Tally`.
    Tally,
    /// Returns the number of live rows. It runs only when the delete guard needs that.
    Guard,
    /// Returns a change, a row and its differing columns.
    Sample,
    /// Returns each `ErasedKey` of this erasure that captured changes may hold again.
    Recaptured(i64),
}

/// An erasure, by the places of its key and its columns among a row's fields.
#[derive(Clone)]
pub struct Screening {
    pub erasure_id: i64,
    pub key: usize,
    pub spelling: Spelling,
    /// `None` for whole rows.
    pub columns: Option<Vec<usize>>,
}

impl Action {
    pub fn new(name: &str, purpose: &str, sql: String) -> Self {
        Self {
            name: name.to_owned(),
            sql: format!("-- {}\n{sql}", comment(purpose)),
            effect: Effect::Execute,
            field: None,
            scratch: None,
        }
    }

    /// For a table with no primary key, which a publication would keep from being updated.
    pub fn identify(table: &str) -> Self {
        let sql = format!("ALTER TABLE {table} REPLICA IDENTITY FULL");
        Self::define("identify_rows", "Let logical replication follow its updates and deletes.", sql)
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

    /// Fails the run with `error` if `sql` returns a row.
    pub fn refuse(name: &str, purpose: &str, sql: String, error: Error) -> Self {
        Self::new(name, purpose, sql).with(Effect::Refuse(error))
    }

    pub fn on(self, scratch: Scratch) -> Self {
        Self { scratch: Some(scratch), ..self }
    }

    /// The same step by other means.
    pub fn restated(&self, sql: &str) -> Self {
        Self { sql: format!("{}\n{sql}", self.sql.lines().next().unwrap_or_default()), ..self.clone() }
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

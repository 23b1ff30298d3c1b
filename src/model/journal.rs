//! What a target's writers note for the jobs that follow it, and how far those have followed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sqlx::FromRow;

use super::shape::{Column, Shape, Storage};

/// The most rows that a target's journal holds, each changed row counting twice. Older turns give way to newer ones.
pub const MOST_JOURNALED: i64 = 1_000_000;

/// Where a target's journal stands.
#[derive(Clone, Debug, Default, FromRow)]
pub struct Journal {
    /// The table's first target, under which it is kept for all slices.
    #[sqlx(rename = "journal_id")]
    pub id: i64,
    /// How many transactions have changed the target's rows.
    pub turn: i64,
    /// The columns that its followers want to know of.
    pub watched: Vec<String>,
}

impl Journal {
    /// Those that the table has.
    pub fn columns<'a>(&self, shape: &'a Shape) -> Vec<&'a Column> {
        shape.columns.iter().filter(|column| self.watched.contains(&column.name)).collect()
    }
}

/// The turns of a target after `seen`, up to and including `last`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Turns {
    pub target_id: i64,
    pub seen: i64,
    pub last: i64,
}

/// The tables that a job depends on, as of a load. Stored as JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Seen {
    /// By the id of each target that it needs.
    pub turns: BTreeMap<i64, i64>,
    /// By the step that reads each, and its name.
    pub tables: BTreeMap<String, Sighting>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sighting {
    pub storage: Storage,
    /// Of the rows of a table that no job loads.
    pub digest: Option<String>,
}

/// The source's rows that have one of `values` in these of its columns must be read again.
#[derive(Clone, Debug)]
pub struct Revisit {
    pub columns: Vec<Column>,
    /// As PostgreSQL prints them.
    pub values: Vec<Vec<Option<String>>>,
}

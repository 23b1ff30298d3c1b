//! Answers to questions about sources, targets and past runs.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::row::ShownRow;
use crate::sql::TableName;

/// The server that answered a connection test.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Server {
    /// Such as `PostgreSQL 15.4`.
    pub version: String,
    pub database: String,
    pub user: String,
    pub standby: bool,
    pub tls: bool,
    /// What stands in the way of `method: replication`. Empty if the server is ready for it.
    #[serde(default)]
    pub replication_needs: Vec<Need>,
}

impl Server {
    pub fn of_files(kind: &str, place: String, tls: bool) -> Self {
        let replication_needs = vec![Need::new("files have no log", "Use `method: files`.")];
        Self { version: kind.to_owned(), database: place, user: String::new(), standby: false, tls, replication_needs }
    }
}

/// Something that a server lacks.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Need {
    pub problem: String,
    /// The statement or setting that mends it.
    pub remedy: String,
}

impl Need {
    pub fn new(problem: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { problem: problem.into(), remedy: remedy.into() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SourceTable {
    pub name: TableName,
    /// `table` or `view`, or `files` for those whose names differ only in their numbers.
    pub kind: String,
    pub estimated_rows: Option<i64>,
}

/// How far a job has read.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CheckpointView {
    /// The next run reads from here: a column's value, a window's end or a snapshot. NULL before the first is safe.
    pub position: Option<String>,
    /// A later position, which waits for the source transactions that were open at the time.
    pub pending: Option<String>,
    pub run_id: i64,
    pub saved_at: DateTime<Utc>,
}

/// Captured changes that a `trigger` job has yet to load.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Backlog {
    pub changes: i64,
    /// The age of the oldest.
    pub age_seconds: Option<f64>,
    /// The size of the change table, which all jobs on the source table share.
    pub bytes: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Reject {
    /// Orders a run's rejects, and serves as the paging cursor.
    pub id: i64,
    pub check: String,
    #[schema(value_type = Object)]
    pub row: ShownRow,
}

/// One version of a business key, oldest first.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Version {
    /// The surrogate key.
    pub key: Option<i64>,
    pub valid_from: Option<String>,
    /// NULL while the version is open, whatever the target's `open_end`.
    pub valid_to: Option<String>,
    pub current: bool,
    pub deleted: bool,
    pub run_id: Option<i64>,
    /// The row's own columns, each as PostgreSQL prints it.
    #[schema(value_type = Object)]
    pub row: Map<String, Value>,
    /// What differs from the version before.
    pub changes: Vec<ColumnChange>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ColumnChange {
    pub column: String,
    pub from: Option<String>,
    pub to: Option<String>,
}

/// What reverting a run would do to its target.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RevertEffect {
    pub rows_removed: i64,
    pub rows_restored: i64,
}

/// Something that a job's next run does besides loading what has changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Cost {
    /// Such as `reads everything`, `creates the table` or `adds a column`.
    pub effect: String,
    /// Why, or to what.
    pub detail: Option<String>,
}

impl Cost {
    pub fn new(effect: &str, detail: impl Into<Option<String>>) -> Self {
        Self { effect: effect.to_owned(), detail: detail.into() }
    }
}

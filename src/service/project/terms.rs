//! What is asked of `POST /v1/apply`, and what it answers.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::error::{Code, Error};
use crate::model::answers::Cost;
use crate::spec::{Connection, Job};

#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ProjectRequest {
    /// By name.
    #[serde(default)]
    #[schema(value_type = IndexMap<String, Connection>)]
    pub connections: IndexMap<String, Value>,
    /// By name.
    #[serde(default)]
    #[schema(value_type = IndexMap<String, Job>)]
    pub jobs: IndexMap<String, Value>,
    /// Jobs to delete, if they exist.
    #[serde(default)]
    pub delete: Vec<String>,
    /// Delete every job that `jobs` leaves out.
    #[serde(default)]
    pub prune: bool,
    /// Check and report, but save nothing.
    #[serde(default)]
    pub dry_run: bool,
    /// Ask no source. Costs are then only those that the catalog shows.
    #[serde(default)]
    pub no_check: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Applied {
    pub dry_run: bool,
    /// The connections; the jobs, each after those that it needs; other jobs that follow a rename; and the deleted.
    pub items: Vec<AppliedEntry>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct AppliedEntry {
    pub kind: EntryKind,
    pub name: String,
    pub change: Change,
    /// If it is `renamed`: the name that it had.
    pub renamed_from: Option<String>,
    /// From what was saved, if anything was.
    pub differences: Vec<Difference>,
    /// Of the job's next run.
    pub costs: Vec<Cost>,
    /// What could not be checked.
    pub note: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum EntryKind {
    Connection,
    Job,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Created,
    Updated,
    Renamed,
    Unchanged,
    Deleted,
}

crate::spec::display_as_written!(EntryKind, Change);

/// A field's value before and after, with null for none. A password or `notify.url` shows as `***`.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Difference {
    /// Such as `target.track`.
    pub field: String,
    pub from: Value,
    pub to: Value,
}

/// What is wrong with one connection or job.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Mistake {
    pub kind: EntryKind,
    pub name: String,
    pub code: Code,
    pub detail: String,
    pub hint: Option<String>,
    /// Counted from the connection or job.
    pub field: Option<String>,
}

impl Mistake {
    pub(super) fn new(kind: EntryKind, name: &str, error: Error) -> Self {
        Self {
            kind,
            name: name.to_owned(),
            code: error.code,
            detail: error.text(true),
            hint: error.hint,
            field: error.field,
        }
    }

    pub(super) fn in_job(name: &str, error: Error) -> Self {
        Self::new(EntryKind::Job, name, error)
    }

    pub fn error(&self) -> Error {
        Error { hint: self.hint.clone(), field: self.field.clone(), ..Error::new(self.code, &self.detail) }
    }
}

/// Why nothing was saved.
pub struct Refusal {
    /// The first of the mistakes, if there are any.
    pub error: Box<Error>,
    pub mistakes: Vec<Mistake>,
}

impl Refusal {
    pub(super) fn unless_empty(mistakes: Vec<Mistake>) -> Result<(), Self> {
        let Some(first) = mistakes.first() else { return Ok(()) };
        // The detail may quote rows, which must stay out of the log.
        let (message, values) = (format!("{} `{}`", first.kind, first.name), Some(first.detail.clone()));
        Err(Self { error: Box::new(Error { message, values, ..first.error() }), mistakes })
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self { error: Box::new(error), mistakes: Vec::new() }
    }
}

impl From<sqlx::Error> for Refusal {
    fn from(cause: sqlx::Error) -> Self {
        Error::from(cause).into()
    }
}

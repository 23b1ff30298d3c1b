//! What a run has done so far. The load writes it; its worker reads it at any time.

use std::sync::{Arc, Mutex, PoisonError};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::erasure::Erased;
use super::files::FileRead;
use super::lineage::Trace;
use super::row::ShownRow;

#[derive(Clone, Debug, Default)]
pub struct Report {
    pub phase: Phase,
    pub rows: Counts,
    pub warnings: Vec<Warning>,
    pub statements: Vec<Statement>,
    /// Dry runs and `verify`: some of the rows that would change.
    pub samples: Vec<Sample>,
    pub files: Vec<FileRead>,
    pub erased: Vec<Erased>,
    /// Whether the load is to fill in `trace`, once it has described its tables.
    pub wants_trace: bool,
    pub trace: Option<Arc<Trace>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Warning {
    /// Free of row values, so any role may see it.
    Plain(String),
    Quoting {
        message: String,
        values: String,
    },
}

impl Warning {
    pub fn text(&self, with_values: bool) -> String {
        match self {
            Self::Quoting { message, values } if with_values => format!("{message}: {values}"),
            Self::Plain(message) | Self::Quoting { message, .. } => message.clone(),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Progress(Arc<Mutex<Report>>);

impl Progress {
    pub fn update<T>(&self, change: impl FnOnce(&mut Report) -> T) -> T {
        change(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn report(&self) -> Report {
        self.update(|report| report.clone())
    }

    pub fn trace(&self, trace: impl FnOnce() -> Trace) {
        if self.update(|report| report.wants_trace) {
            let trace = Arc::new(trace());
            self.update(|report| report.trace = Some(trace));
        }
    }

    pub fn enter(&self, phase: Phase) {
        self.update(|report| report.phase = phase);
    }

    pub fn warn(&self, warning: impl Into<String>) {
        let warning = Warning::Plain(warning.into());
        self.update(|report| report.warnings.extend((!report.warnings.contains(&warning)).then_some(warning)));
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    #[default]
    Preparing,
    Reading,
    Comparing,
    Writing,
}

/// `read` counts rows received, `rejected` rows set aside. The others count keys, or for `replace` rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Counts {
    pub read: i64,
    pub inserted: i64,
    pub updated: i64,
    pub deleted: i64,
    pub unchanged: i64,
    pub rejected: i64,
}

impl Counts {
    pub fn changed(&self) -> i64 {
        self.inserted + self.updated + self.deleted
    }

    pub fn since(self, earlier: Self) -> Self {
        Self {
            read: self.read - earlier.read,
            inserted: self.inserted - earlier.inserted,
            updated: self.updated - earlier.updated,
            deleted: self.deleted - earlier.deleted,
            unchanged: self.unchanged - earlier.unchanged,
            rejected: self.rejected - earlier.rejected,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RunsOn {
    Source,
    Warehouse,
}

/// One statement, as planned or as executed. Its text holds no row's values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Statement {
    pub name: String,
    pub runs_on: RunsOn,
    /// Starts with a `--` comment that says what it is for, and has no closing semicolon.
    pub sql: String,
    /// Once executed: the rows that it wrote or returned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows: Option<i64>,
    /// Once executed: how long it took.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<f64>,
    /// With `?explain=true`: the database's plan.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<String>,
}

/// A row that a run would change.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Sample {
    /// `new`, `changed`, `corrected`, `completed`, `returning` or `deleted`.
    pub change: String,
    #[schema(value_type = Object)]
    pub row: ShownRow,
    /// The columns that differ from the target's.
    pub columns: Vec<String>,
}

crate::spec::display_as_written!(Phase, RunsOn);

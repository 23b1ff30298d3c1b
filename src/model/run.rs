//! A run as users see it.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::erasure::Erased;
use super::files::FileRead;
use super::report::{Counts, Phase, Sample};
use super::task::{Mode, RunRequest, TimeRange};
use crate::error::{Code, Error};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Run {
    pub id: i64,
    pub job: String,
    /// The revision of the job that the latest attempt used.
    pub revision: Option<i32>,
    pub mode: Mode,
    pub dry_run: bool,
    pub force: bool,
    pub window: Option<TimeRange>,
    /// With `mode: revert`, the run that this one undoes.
    pub reverts: Option<i64>,
    pub origin: Origin,
    /// The tick of the schedule that queued the run.
    pub scheduled_for: Option<DateTime<Utc>>,
    /// The name of the token that asked for the run.
    pub requested_by: Option<String>,
    pub status: Status,
    /// What a running run is doing.
    pub phase: Option<Phase>,
    /// 0 until the run first starts.
    pub attempt: i32,
    pub cancel_requested: bool,
    pub queued_at: DateTime<Utc>,
    /// When a run that met a passing fault is tried again.
    pub retry_at: Option<DateTime<Utc>>,
    pub started_at: Option<DateTime<Utc>>,
    pub finished_at: Option<DateTime<Utc>>,
    /// While running: so far.
    pub rows: Counts,
    pub warnings: Vec<String>,
    /// Dry runs and `verify`: some of the rows that would change. Empty for the role `viewer`.
    pub samples: Vec<Sample>,
    /// The files that it has read, in order. Lists of runs, and webhooks, leave them out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<FileRead>,
    /// With `mode: erase`: where values went, or in a dry run would go.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub erased: Vec<Erased>,
    pub error: Option<RunError>,
    pub failed_attempts: Vec<FailedAttempt>,
}

impl Run {
    /// Whether its counts are of changes that the target now holds.
    pub fn wrote(&self) -> bool {
        self.status == Status::Succeeded && !self.dry_run && self.mode != Mode::Verify
    }

    /// Whether it is a load that has changed rows of the target.
    pub fn changed_rows(&self) -> bool {
        self.wrote() && self.mode.reads() && self.rows.changed() > 0
    }

    pub fn request(&self) -> RunRequest {
        RunRequest { mode: self.mode, dry_run: self.dry_run, force: self.force, window: self.window }
    }

    pub fn kind(&self) -> String {
        self.request().kind()
    }

    /// From the first start to the end, or to `now`.
    pub fn seconds(&self, now: DateTime<Utc>) -> Option<f64> {
        Some((self.finished_at.unwrap_or(now) - self.started_at?).as_seconds_f64().max(0.0))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Queued,
    Running,
    Succeeded,
    Failed,
    Cancelled,
}

impl Status {
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }
}

/// What queued a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Request,
    Schedule,
    Reconcile,
    After,
    Continuous,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RunError {
    pub code: Code,
    pub message: String,
    pub hint: Option<String>,
    /// The job's field at fault.
    pub field: Option<String>,
}

impl RunError {
    pub fn new(error: Error, with_values: bool) -> Self {
        Self { code: error.code, message: error.text(with_values), hint: error.hint, field: error.field }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct FailedAttempt {
    pub attempt: i32,
    pub failed_at: DateTime<Utc>,
    pub error: RunError,
}

crate::spec::display_as_written!(Status, Origin);

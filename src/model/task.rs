//! What a worker is asked to do.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::error::{Code, Error, Result};
use crate::spec::{Job, MethodName, Moment};

/// One attempt at one run.
#[derive(Clone, Debug)]
pub struct Task {
    pub run_id: i64,
    pub attempt: i32,
    pub job_name: String,
    pub job: Job,
    pub request: RunRequest,
    /// With `Mode::Revert`, the run to undo.
    pub reverts: Option<i64>,
}

/// The id of a dry run whose job need not be saved. No run has it, so nothing is recorded under it.
pub const REHEARSAL: i64 = 0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// The job's extract.
    #[default]
    Load,
    /// Read and compare everything.
    Full,
    /// A full comparison that writes nothing, and fails with `drift` if a row would change.
    Verify,
    /// Undoes another run. Asked for through that run's `revert` route.
    Revert,
    /// Takes keys out of all history. Asked for through the job's `erase` route.
    Erase,
    /// Lets them back in. Asked for through its `unerase` route.
    Unerase,
}

impl Mode {
    pub fn is_erasure(self) -> bool {
        matches!(self, Self::Erase | Self::Unerase)
    }

    /// Whether it reads the job's source.
    pub fn reads(self) -> bool {
        matches!(self, Self::Load | Self::Full | Self::Verify)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RunRequest {
    pub mode: Mode,
    /// Count and sample what would change, and change nothing.
    pub dry_run: bool,
    /// Pass the delete guard.
    pub force: bool,
    /// `window` jobs: load this range, leaving the checkpoint where it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window: Option<TimeRange>,
}

/// `[from, to)`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TimeRange {
    pub from: Moment,
    pub to: Moment,
}

impl RunRequest {
    pub fn validate(&self, job: &Job) -> Result<()> {
        let refuse = |field, message| Err(Error::new(Code::InvalidRequest, message).at(field));
        let zone = job.extract.zone();
        match self.window {
            _ if self.mode == Mode::Revert => refuse("mode", "to revert a run, POST to /v1/runs/{id}/revert"),
            _ if self.mode.is_erasure() => refuse("mode", "to erase keys, POST to /v1/jobs/{name}/erase"),
            Some(_) if job.extract.method != MethodName::Window => {
                refuse("window", "only a `window` job takes a range")
            }
            Some(_) if self.mode == Mode::Full => {
                refuse("window", "`mode: full` reads every window, so takes no range")
            }
            Some(range) if range.from.in_zone(zone) >= range.to.in_zone(zone) => {
                refuse("window", "`from` must be before `to`")
            }
            _ => Ok(()),
        }
    }

    /// In a word or two.
    pub fn kind(&self) -> String {
        match self.mode {
            mode if mode.is_erasure() && self.dry_run => format!("dry {mode}"),
            _ if self.dry_run => "dry run".into(),
            _ if self.window.is_some() => "backfill".into(),
            Mode::Full => "full load".into(),
            mode => mode.to_string(),
        }
    }

    /// Whether the run may change the target, the checkpoint or the source.
    pub fn writes(&self) -> bool {
        !self.dry_run && self.mode != Mode::Verify
    }
}

crate::spec::display_as_written!(Mode);

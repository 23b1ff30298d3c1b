//! How far a job has read, and of what. Stored as JSON: a new field needs a default.

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::journal::Seen;
use super::position::{Position, SourceMark};
use super::shape::Storage;
use crate::spec::{Check, Extract, Job, MethodName, OnSchemaChange, Renames, Rows, Source, Step, Strategy, Target};

/// A checkpoint belongs to one source table, one target table and one job definition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub definition: Option<Definition>,
    pub target: Storage,
    pub target_has_rows: bool,
    pub source: SourceMark,
    /// The `ReadUnit::columns` for which the target's row index is up to date, if it is.
    #[serde(default)]
    pub indexed_by: Option<Vec<String>>,
    /// When a run last read everything, or else first took note of that.
    #[serde(default)]
    pub read_in_full_at: Option<DateTime<Utc>>,
    /// For a job that deletes its log's entries, which run of the warehouse's server held the checkpoint.
    #[serde(default)]
    pub warehouse_uptime: Option<String>,
    /// The `Column::labels` of all that is read.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub labels: BTreeSet<i32>,
    #[serde(default)]
    pub seen: Seen,
    /// Why the next run must read everything.
    pub void: Option<String>,
}

impl Checkpoint {
    /// From when a load of `job` reads everything, if it is reconciled by default.
    pub fn reconcile_due(&self, job: &Job) -> Option<DateTime<Utc>> {
        job.reconcile_due(self.source.is_blind, self.read_in_full_at?)
    }

    /// Whether it differs from `earlier` only in which file was read last, and when.
    pub fn is_only_a_later_file_than(&self, earlier: &Self) -> bool {
        let mut rewound = Self { read_in_full_at: earlier.read_in_full_at, ..self.clone() };
        if let (Position::Files(own), Position::Files(other)) = (&mut rewound.source.position, &earlier.source.position)
        {
            own.last.clone_from(&other.last);
        }
        rewound == *earlier
    }

    /// The method that has captured states for the history since, if `job` has another, which cannot load them.
    pub fn abandoned_capture(&self, job: &Job) -> Option<MethodName> {
        let Definition { source, extract, target, .. } = self.definition.as_ref()?;
        let has_history = target.strategy == Strategy::Scd2 && job.target.strategy == Strategy::Scd2;
        // Events stay in the source, and groups are only ever loaded as they are now.
        let takes_states = extract.method.captures() && extract.regroup.is_empty() && source.rows == Rows::State;
        (has_history && takes_states && extract.method != job.extract.method).then_some(extract.method)
    }
}

/// The parts of a job that decide what its target holds. They are kept as the job file has them and compared by
/// meaning, so that no change to how they are written out can pass for an edit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    source: Source,
    #[serde(default)]
    extract: Extract,
    #[serde(default)]
    transform: Vec<Step>,
    #[serde(default)]
    checks: Vec<Check>,
    target: Target,
}

impl Definition {
    pub fn of(job: &Job) -> Self {
        let Job { source, extract, transform, checks, target, .. } = job.clone();
        Self { source, extract, transform, checks, target }
    }

    pub fn steps(&self) -> &[Step] {
        &self.transform
    }

    /// A dimension's new name is no edit.
    pub fn follow(&mut self, renames: &Renames) {
        renames.follow_in_steps(&mut self.transform);
    }

    /// The first part whose edit may change what the target should hold.
    pub fn edited_since(&self, earlier: Option<&Self>) -> Option<&'static str> {
        let Some(earlier) = earlier else { return Some("definition") };
        let extract = |of: &Self| Extract {
            lookback: None,
            install: None,
            retain: None,
            reconcile: None,
            settle: None,
            ..of.extract.clone()
        };
        let target = |of: &Self| Target {
            max_delete_ratio: None,
            on_schema_change: OnSchemaChange::default(),
            indexes: Vec::new(),
            undo: None,
            ..of.target.clone()
        };
        let edits = [
            ("checks", self.checks != earlier.checks),
            ("extract", extract(self) != extract(earlier)),
            ("source", self.source != earlier.source),
            ("target", target(self) != target(earlier)),
            ("transform", self.transform != earlier.transform),
        ];
        edits.into_iter().find_map(|(part, is_edited)| is_edited.then_some(part))
    }
}

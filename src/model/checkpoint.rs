//! How far a job has read, and of what. Stored as JSON: a new field needs a default.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::shape::Storage;
use crate::spec::Job;

/// A checkpoint belongs to one source table, one target table and one job definition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub definition: Definition,
    pub target: Storage,
    pub target_has_rows: bool,
    pub source: SourceMark,
    /// The rejected rows' keys or groups, as text, to read again.
    pub retry: Vec<Vec<Option<String>>>,
    /// For rejected rows without a usable key: their values in the watermark or window column.
    #[serde(default)]
    pub revisit: Vec<String>,
    /// Why the next run must read everything.
    pub void: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourceMark {
    /// Changes when the database is restored, failed over or replaced.
    pub server: String,
    /// Only ever rises on one server.
    pub age: u64,
    pub storage: Storage,
    pub position: Position,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Position {
    /// The method needs no memory, or has yet to make one.
    None,
    Watermark {
        fence: Fence,
        /// Rows at the safe position that were written before this transaction id have been read.
        ties: Option<u64>,
    },
    Window(Fence),
    Log {
        fence: Fence,
        storage: Storage,
        /// The log's lowest id, which moves when the application purges it.
        oldest: Option<String>,
    },
    Capture(CaptureMark),
}

/// A position that is safe only once the transactions that were open when it was taken have ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Fence {
    /// What the positions measure. They mean nothing on another column or calendar.
    pub on: String,
    pub safe: Option<String>,
    pub pending: Option<Pending>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pending {
    pub position: String,
    pub transactions: Vec<String>,
    pub since: DateTime<Utc>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CaptureMark {
    /// Which captured changes have been read.
    pub read: String,
    /// The triggers and the table's layout at the time, in the source's own terms.
    pub installation: Value,
}

impl Position {
    /// The safe and the pending position, for people.
    pub fn shown(&self) -> (Option<String>, Option<String>) {
        match self {
            Self::None => (None, None),
            Self::Capture(mark) => (Some(format!("snapshot {}", mark.read)), None),
            Self::Watermark { fence, .. } | Self::Window(fence) | Self::Log { fence, .. } => {
                (fence.safe.clone(), fence.pending.as_ref().map(|pending| pending.position.clone()))
            }
        }
    }
}

/// A digest of each part of a job that decides what its target holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Definition(BTreeMap<String, String>);

impl Definition {
    pub fn of(job: &Job) -> Self {
        let part = |name: &str, mut value: Value, harmless: &[&str]| {
            if let Some(fields) = value.as_object_mut() {
                fields.retain(|field, _| !harmless.contains(&field.as_str()));
            }
            (name.to_owned(), hex::encode(&Sha256::digest(value.to_string())[..8]))
        };
        Self(BTreeMap::from([
            part("source", json!(job.source), &[]),
            part("extract", json!(job.extract), &["lookback", "install", "retain", "reconcile"]),
            part("transform", json!(job.transform), &[]),
            part("checks", json!(job.checks), &[]),
            part("target", json!(job.target), &["max_delete_ratio", "on_schema_change", "indexes", "undo"]),
        ]))
    }

    pub fn edited_since(&self, earlier: &Self) -> Option<&str> {
        self.0.iter().find(|(part, digest)| earlier.0.get(*part) != Some(digest)).map(|(part, _)| part.as_str())
    }
}

//! How far a source has been read, in each extract method's own terms. Stored as JSON: a new field needs a default.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::files::FilesMark;
use super::inbox::LoggedColumn;
use super::shape::Storage;
use crate::sql::ColumnType;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourceMark {
    /// Changes when the database is restored, failed over or replaced.
    pub server: String,
    /// Only ever rises on one server.
    pub age: u64,
    pub storage: Storage,
    pub position: Position,
    /// The source can change in a way that the method does not see.
    #[serde(default)]
    pub is_blind: bool,
    #[serde(default)]
    pub uptime: Option<Uptime>,
}

impl SourceMark {
    /// Once rows have been loaded by another method, states captured before would follow newer ones.
    pub fn overtaken(self) -> Self {
        match self.position {
            Position::Capture(_) | Position::Inbox(_) => Self { position: Position::None, ..self },
            _ => self,
        }
    }
}

/// A stretch of a server's life in which it can have lost or gone back on nothing. Neither its identity nor its
/// transaction ids show a crash, or a restore from a copy of its files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Uptime {
    pub started: String,
    /// Changes with each recovery from a crash, which need not restart the server.
    pub recovered: Option<String>,
    /// How far its write-ahead log had been written.
    pub log_position: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Position {
    /// The method keeps no position, or has yet to take one.
    None,
    Watermark {
        fence: Fence,
        /// Rows at the safe position that were written before this transaction id have been read.
        ties: Option<u64>,
        /// Where rows do not show their writer: a digest of those at the safe position, as they were read.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        digest: Option<String>,
    },
    Window(Fence),
    Log {
        fence: Fence,
        storage: Storage,
        /// The log's lowest id, which moves when the application purges it.
        oldest: Option<String>,
    },
    Capture(CaptureMark),
    Inbox(InboxMark),
    /// The ledger has the rest.
    Files(FilesMark),
}

/// A position that is safe only once the transactions that were open when it was taken have ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Fence {
    /// What the positions measure. They mean nothing on another column or calendar.
    pub on: String,
    pub safe: Option<String>,
    pub pending: Option<PendingPosition>,
    /// Since everything was last read, `safe` has passed sessions that may have been in one query all along. These are
    /// the ones that still may be.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overtaken: Option<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PendingPosition {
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

/// The catalog's own SQL reads `capture` and `read`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InboxMark {
    pub capture: i32,
    /// Of the job's claim. What was kept for other wants may lack changes.
    #[serde(default)]
    pub edition: Option<i64>,
    /// Every transaction before this position is loaded.
    pub read: i64,
    /// Since this position, the table has changed only as the log says.
    pub whole_since: i64,
    /// These change when the table, or a partition, may have been out of the log's sight.
    pub stamp: String,
    pub parts: BTreeMap<String, String>,
    pub columns: Vec<MarkedColumn>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MarkedColumn {
    pub logged: LoggedColumn,
    pub number: Option<i16>,
    pub ty: ColumnType,
}

impl Position {
    /// The safe and the pending position, for people.
    pub fn shown(&self) -> (Option<String>, Option<String>) {
        match self {
            Self::None => (None, None),
            Self::Capture(mark) => (Some(format!("snapshot {}", mark.read)), None),
            Self::Inbox(mark) => (Some(format!("log position {}", mark.read)), None),
            Self::Files(mark) => (mark.last.clone(), None),
            Self::Watermark { fence, .. } | Self::Window(fence) | Self::Log { fence, .. } => {
                (fence.safe.clone(), fence.pending.as_ref().map(|pending| pending.position.clone()))
            }
        }
    }
}

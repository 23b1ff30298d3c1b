//! What is known of a source's files.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::shape::Column;
use crate::spec::FileType;

/// A file as a run has taken it.
#[derive(Clone, Debug, PartialEq, sqlx::FromRow)]
pub struct LedgerEntry {
    /// Its path beneath the connection's folder.
    pub name: String,
    pub bytes: i64,
    /// Changes whenever the file is written. For as long as it stays, the file need not be opened.
    pub version: String,
    /// `None` if it was passed over unread.
    pub sha256: Option<String>,
    /// The files before it may have rows that were overtaken in a way that no file shows now, so are not read again.
    pub is_barrier: bool,
    /// It is a loaded file that was moved, and takes no place in the order.
    pub is_copy: bool,
}

/// What a run has to tell the ledger.
#[derive(Default)]
pub struct LedgerChanges {
    /// Each takes the place of any entry with its name.
    pub entries: Vec<LedgerEntry>,
    pub forgotten: Vec<String>,
}

/// A file that a run has read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FileRead {
    /// Its path beneath the connection's folder.
    pub name: String,
    pub bytes: i64,
    pub sha256: String,
    pub rows: i64,
    /// What `extract.dated_by` makes of its name.
    pub dated: Option<DateTime<Utc>>,
}

/// Stored as JSON: a new field needs a default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FilesMark {
    pub last: Option<String>,
    /// Every column that a file has had, in the order in which they came.
    pub columns: Vec<FileColumn>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileColumn {
    pub name: String,
    /// As the files have it, if they say.
    pub ty: Option<FileType>,
    /// The last file lacked it.
    #[serde(default)]
    pub is_absent: bool,
}

/// A row's `SEQUENCE` in a `Landing` has its file's place among the batch's above these bits, and its own below.
pub const ROW_BITS: u32 = 40;

/// Rows that need the warehouse's judgement before they are staged. They come in `columns`, `SEQUENCE`, and the batch's
/// marks but `GONE`.
#[derive(Clone, Debug)]
pub struct Landing {
    /// Those to stage, and then any that only `source.deleted_when` needs.
    pub columns: Vec<Column>,
    /// A key, or a group, keeps only the rows of the last file that has it.
    pub is_netted: bool,
    /// The place and the name of each file that has come after later ones.
    pub late: Vec<(usize, String)>,
    /// The places of the files that are read only for their keys.
    pub unstaged: Vec<usize>,
}

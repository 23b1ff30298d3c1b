//! What an extract hands to a strategy. Neither knows anything else of the other.

use chrono::{DateTime, Utc};

use super::files::Landing;
use super::inbox::Images;

/// A staged row with this set says that its key, or its group, was looked for. It is not itself loaded.
pub const GONE: &str = "dw_gone";
/// When the source's row took this state.
pub const SEEN_AT: &str = "dw_seen_at";
/// Orders the earlier states of a key. NULL on the state that is true now.
pub const SEQUENCE: &str = "dw_sequence";
/// The row's key has an earlier state in the stage. Only a short cut notes this.
pub const HAS_PAST: &str = "dw_has_past";
/// Why a row is set aside. It is neither loaded nor taken for a delete.
pub const VERDICT: &str = "dw_verdict";

/// A digest of the row's values in `ReadUnit::followed_by`, staged as a `uuid`.
pub const ROW_ID: &str = "dw_row_id";

/// The verdict on a row whose window has not closed. It is no reject.
pub const NOT_DUE: &str = "dw_not_due";
/// The verdict on a row with a value that PostgreSQL cannot hold.
pub const BAD_VALUE: &str = "bad_value";

#[derive(Clone, Debug)]
pub struct Batch {
    pub scope: Scope,
    /// Which of the columns named above follow the source's own in each row, in that order.
    pub marks: Marks,
    /// The source's clock when it was read.
    pub read_at: DateTime<Utc>,
    /// The places in `SEQUENCE`, and the times, at which the whole table was emptied.
    pub truncations: Vec<(i64, DateTime<Utc>)>,
    /// Whether the rows read stand for all that the target should hold.
    pub complete: bool,
    /// The rows with a `SEQUENCE` are row images that have yet to be netted: one that is `GONE` is what a row was
    /// before a transaction, and any other is what a row was after it. A transaction's images share their `SEQUENCE`.
    pub signed: bool,
    /// Rows that are in the warehouse already, and join those that were read.
    pub images: Option<Images>,
    pub landing: Option<Landing>,
    /// `read_at` is what a file's name says, and nothing shows that the target's history is older.
    pub may_predate: bool,
    /// It was to be everything, but some rows can no longer be read.
    pub has_gap: bool,
}

impl Batch {
    /// Plain rows, which stand for only a part of the target.
    pub fn new(scope: Scope, read_at: DateTime<Utc>) -> Self {
        let (marks, truncations, complete, signed, images, landing, may_predate, has_gap) = Default::default();
        Self { scope, marks, read_at, truncations, complete, signed, images, landing, may_predate, has_gap }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Marks {
    pub gone: bool,
    pub seen_at: bool,
    pub sequence: bool,
    pub row_id: bool,
    pub verdict: bool,
}

impl Marks {
    pub fn and(self, more: Self) -> Self {
        Self {
            gone: self.gone || more.gone,
            seen_at: self.seen_at || more.seen_at,
            sequence: self.sequence || more.sequence,
            row_id: self.row_id || more.row_id,
            verdict: self.verdict || more.verdict,
        }
    }

    /// Names and types.
    pub fn columns(self) -> Vec<(&'static str, &'static str)> {
        let all = [
            (self.gone, GONE, "boolean"),
            (self.seen_at, SEEN_AT, "timestamptz"),
            (self.sequence, SEQUENCE, "bigint"),
            (self.row_id, ROW_ID, "uuid"),
            (self.verdict, VERDICT, "text"),
        ];
        all.into_iter().filter(|(present, ..)| *present).map(|(_, name, ty)| (name, ty)).collect()
    }

    pub fn names(self) -> Vec<&'static str> {
        self.columns().into_iter().map(|(name, _)| name).collect()
    }
}

/// The part of the table that a read speaks for. A live target row inside it with no row read is deleted.
#[derive(Clone, Debug, PartialEq)]
pub enum Scope {
    Everything,
    /// The source is known to have nothing new, and sends no rows.
    Nothing,
    /// The keys of the staged rows.
    Keys,
    /// The rows that share these source columns' values with a staged row.
    Groups(Vec<String>),
    /// `[from, to)` on a source column, as PostgreSQL reads them. `revisits` adds that column's other staged values.
    Range {
        column: String,
        from: Option<String>,
        to: String,
        revisits: bool,
    },
}

/// An instant as a constant in the warehouse's SQL.
pub fn instant(at: DateTime<Utc>) -> String {
    format!("timestamptz '{}'", at.format("%F %T%.6f+00"))
}

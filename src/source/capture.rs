//! What `trigger` needs of a database: a change table that triggers fill, and a record of who reads it.

mod reads;
mod scrub;
mod unknown;

use std::time::Duration;

use async_trait::async_trait;
use chrono::{DateTime, Utc};

pub use self::reads::{Reads, is_in_conditions, mentions, mentions_whole_row};
pub use self::scrub::{Scrub, Scrubbed, lacks_grant};
pub use self::unknown::Unknown;
use super::log::Log;
use super::scan::Scan;
use super::session::{Session, Snapshot};
use crate::error::Result;
use crate::model::answers::Backlog;
use crate::model::position::{CaptureMark, SourceMark};
use crate::model::report::Progress;
use crate::model::shape::Shape;
use crate::spec::CaptureSettings;
use crate::sql::Predicate;

/// Reasons why the changes do not tell the whole story.
pub const RESTORED: &str = "the source database was restored, or lost in a crash what had been read";
pub const PRUNED: &str = "the changes since the checkpoint were pruned or not captured";
pub const NEW_COLUMN: &str = "the job reads a column that was not being captured";

/// Why a DBA's script stops. A column that triggers ceased to copy unnoticed would pass for NULL.
pub const STALE_SCRIPT: &str = "the triggers have changed since this script was printed: print it again";

/// All that one kind of database implements.
pub trait Driver: Session + Capture + Log {}

impl<T: Session + Capture + Log> Driver for T {}

#[async_trait]
pub trait Capture {
    /// Takes the read's snapshot, and says what was captured since the request's position.
    /// With `writes`, first installs the triggers and registers the reader, if need be.
    async fn captured(
        &mut self,
        scan: &Scan<'_>,
        trigger: CaptureSettings,
        writes: bool,
        progress: &Progress,
    ) -> Result<Captured>;

    /// The source's clock, if one round trip can show that `captured` would find no change and nothing to mend.
    async fn is_at_rest(
        &mut self,
        _scan: &Scan<'_>,
        _trigger: CaptureSettings,
        _previous: &SourceMark,
        _progress: &Progress,
    ) -> Result<Option<DateTime<Utc>>> {
        Ok(None)
    }

    /// Leaves a lasting witness of `read` in the source, unless `captured` has. Call it once the rows are read, and before
    /// they are committed.
    async fn vouch(&mut self, _reader: &str, _trigger: CaptureSettings, _read: &CaptureMark) -> Result<()> {
        Ok(())
    }

    /// Records that the reader has committed up to `read`, and prunes what no reader needs.
    async fn acknowledge(
        &mut self,
        reader: &str,
        trigger: CaptureSettings,
        read: &CaptureMark,
        keep: Option<Keep<'_>>,
    ) -> Result<()>;

    /// False if the login surely cannot install triggers on the table. It changes nothing, and locks nothing.
    async fn may_install(&mut self, table: &Shape) -> Result<bool>;

    async fn backlog(&mut self, read: &CaptureMark) -> Result<Option<Backlog>>;

    /// All or nothing. A table that is not captured has nothing to scrub.
    async fn scrub(&mut self, table: &Shape, scrub: &Scrub<'_>) -> Result<Scrubbed>;

    /// Stops keeping for the reader the changes that it has loaded, and deletes those that no other needs.
    /// It counts all that the reader has loaded, also those that stay.
    async fn discard(&mut self, table: &Shape, reader: &str, writes: bool) -> Result<Scrubbed>;

    async fn release(&mut self, reader: &str, table: Option<&Shape>) -> Result<()>;

    async fn prune(&mut self) -> Result<()>;
}

/// Changes that a reader has loaded, but would need again after a revert.
#[derive(Clone, Copy)]
pub struct Keep<'a> {
    /// If this is missing, pruned or of another installation, all that is still there is kept.
    pub since: Option<&'a CaptureMark>,
    pub duration: Duration,
}

pub struct Captured {
    pub snapshot: Snapshot,
    /// `None` while nothing is installed that serves the job.
    pub mark: Option<CaptureMark>,
    /// What would install or mend the triggers, where that is still to be done. Each has a name.
    pub scripts: Vec<(&'static str, String)>,
    /// Why the changes do not tell the whole story.
    pub gap: Option<String>,
    /// The unread row images, if they can be had.
    pub images: Option<Images>,
    /// The table may change with no trace that a run could notice.
    pub is_blind: bool,
}

impl Captured {
    pub fn nothing(snapshot: Snapshot) -> Self {
        Self { snapshot, mark: None, scripts: Vec::new(), gap: None, images: None, is_blind: false }
    }
}

#[derive(Default)]
pub struct Images {
    /// The table's columns, then `dw_transaction`, `dw_sign` (positive after a change, negative before it),
    /// `dw_id` (rising for any one row) and `dw_at`.
    pub all: String,
    /// With this, `all` also has `dw_doubt`, which is true of an image that cannot be loaded. The states among those
    /// that meet this condition are to be rejected. It takes a read of everything.
    pub doubtful: Option<Predicate>,
    /// Where that is less work, the same in two parts.
    pub by_key: Option<ImagesByKey>,
    /// The place among the changes, and the time, of each `TRUNCATE`.
    pub truncations: Vec<(i64, DateTime<Utc>)>,
    /// The times of the states that are left out because they no longer read as the rows that they were.
    pub undecodable: Vec<DateTime<Utc>>,
}

/// Most keys change once between two runs, and of those a read needs no more than the key and the time.
pub struct ImagesByKey {
    /// Each changed key, with `dw_at`, and `dw_repeats`, which is NULL if it changed only once.
    pub keys: String,
    /// The images of the other keys. It reads the query above under the name `KEYS`.
    pub repeated: String,
}

impl ImagesByKey {
    pub const KEYS: &str = "dw_keys";
}

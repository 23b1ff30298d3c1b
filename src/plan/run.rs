//! The particulars of one run.

use std::collections::BTreeMap;

use crate::model::batch::{Batch, instant};
use crate::model::journal::Turns;
use crate::model::task::RunRequest;

#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub id: i64,
    pub request: &'a RunRequest,
    pub batch: &'a Batch,
    /// The rows come in `COPY`'s binary format, not as text.
    pub binary: bool,
    /// The source lists its changed rows before it sends any.
    pub lists_changes: bool,
    /// By the place of each lookup whose dimension may have changed.
    pub members: &'a BTreeMap<usize, Members>,
    /// Set if the run loads several batches, one after the other.
    pub series: Option<Series>,
}

/// A batch's place in its run.
#[derive(Clone, Copy)]
pub struct Series {
    pub earlier: Earlier,
    pub is_first: bool,
    pub is_last: bool,
    /// The run is a dry one. It writes all the same, for the later batches to see, and takes it all back.
    pub is_trial: bool,
    /// `Kept::layout`, if the batch before has kept its rows.
    pub kept: Option<u64>,
}

/// What the batches before this one have done to the target.
#[derive(Clone, Copy, PartialEq)]
pub enum Earlier {
    Nothing,
    /// They found it empty, so a revert needs no old rows.
    FirstLoad,
    Changes,
}

/// Whose rows may have to be re-pointed.
#[derive(Clone, Copy, PartialEq)]
pub enum Members {
    All,
    ChangedIn(Turns),
}

impl Run<'_> {
    pub fn read_at(&self) -> String {
        instant(self.batch.read_at)
    }

    pub fn earlier(&self) -> Earlier {
        self.series.map_or(Earlier::Nothing, |series| series.earlier)
    }

    pub fn is_trial(&self) -> bool {
        self.series.is_some_and(|series| series.is_trial)
    }

    /// Whether the target is as the run leaves it once this batch is loaded.
    pub fn is_last(&self) -> bool {
        self.series.is_none_or(|series| series.is_last)
    }

    /// Whether it could start over and read more than it has.
    pub fn can_read_more(&self) -> bool {
        !self.batch.complete && self.request.window.is_none()
    }
}

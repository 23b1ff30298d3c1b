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

    /// Whether it could start over and read more than it has.
    pub fn can_read_more(&self) -> bool {
        !self.batch.complete && self.request.window.is_none()
    }
}

//! Where a snapshot lies among the inbox's positions.

use std::ops::Range;

use sqlx::PgPool;

use crate::catalog::captures::Capture;
use crate::catalog::inbox;
use crate::error::Result;
use crate::source::log::Horizon;
use crate::sql::Predicate;

/// A continuous run takes at most about this many images, so that a long backlog is loaded in steps that last.
const PORTION: u32 = 250_000;

pub struct Span {
    pub capture: Capture,
    /// The images before this position are to be loaded.
    pub end: i64,
    /// A position before the snapshot, and what else it does not show. `None` if it may lie past `end`.
    snapshot: Option<(i64, Predicate)>,
}

pub struct Cut {
    /// The snapshot shows all of the table's transactions before this position.
    pub shown: i64,
    /// It shows no other.
    pub is_exact: bool,
}

impl Span {
    /// It reaches past the snapshot.
    pub fn new(capture: Capture, (settled, horizon): (u64, &Horizon), shift: i64) -> Self {
        let snapshot = Some((settled.cast_signed() + shift, horizon.is_unseen.clone()));
        Self { capture, end: horizon.end.cast_signed() + shift, snapshot }
    }

    /// A portion of the images in `arrived`, wherever the snapshot is.
    pub async fn at_hand(pool: &PgPool, capture: Capture, arrived: Range<i64>) -> Result<Self> {
        Ok(Self { end: inbox::end_of_first(pool, capture.id, &arrived, PORTION).await?, capture, snapshot: None })
    }

    /// Commits show a moment after they are logged, and not always in that order.
    pub async fn cut(&self, pool: &PgPool) -> Result<Option<Cut>> {
        // A transaction between an earlier start and the end of a gap could be in neither the snapshot nor the inbox.
        let snapshot = self.snapshot.as_ref().filter(|(start, _)| *start >= self.capture.complete_from);
        let Some((start, is_unseen)) = snapshot else { return Ok(None) };
        let (hidden, seen) = inbox::straddle(pool, self.capture.id, &(*start..self.end), is_unseen).await?;
        let shown = hidden.unwrap_or(self.end);
        Ok(Some(Cut { shown, is_exact: seen < Some(shown) }))
    }
}

//! Where a snapshot lies among the inbox's positions.

use std::ops::Range;

use sqlx::PgPool;

use crate::catalog::captures::Capture;
use crate::catalog::inbox;
use crate::error::Result;
use crate::source::log::Horizon;
use crate::sql::Predicate;

pub struct Span {
    pub capture: Capture,
    /// The snapshot was taken after the first of these, and before the last.
    pub range: Range<i64>,
    is_unseen: Predicate,
}

pub struct Cut {
    /// The snapshot shows all of the table's transactions before this position.
    pub shown: i64,
    /// It shows no other.
    pub is_exact: bool,
}

impl Span {
    pub fn new(capture: Capture, (settled, horizon): (u64, &Horizon), shift: i64) -> Self {
        let range = settled.cast_signed() + shift..horizon.end.cast_signed() + shift;
        Self { capture, range, is_unseen: horizon.is_unseen.clone() }
    }

    /// Commits show a moment after they are logged, and not always in that order.
    pub async fn cut(&self, pool: &PgPool) -> Result<Cut> {
        let (hidden, seen) = inbox::straddle(pool, self.capture.id, &self.range, &self.is_unseen).await?;
        let shown = hidden.unwrap_or(self.range.end);
        Ok(Cut { shown, is_exact: seen < Some(shown) })
    }
}

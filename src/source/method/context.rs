//! What every extract method starts from, and whether it can trust the last run's position.

use crate::error::Result;
use crate::model::position::Position;
use crate::model::report::Progress;
use crate::source::log::Feed;
use crate::source::scan::Scan;
use crate::source::session::{Footing, RowsOf, Session, Snapshot};
use crate::sql::Predicate;

/// A run, or an outline of one, about to read.
pub struct ReadContext<'a> {
    pub scan: &'a Scan<'a>,
    /// False for an outline, which reads no row and so moves no fence.
    pub runs: bool,
    pub progress: &'a Progress,
    pub feed: &'a Feed,
}

impl<'a> ReadContext<'a> {
    pub fn position(&self) -> Option<&'a Position> {
        self.scan.request.previous.map(|previous| &previous.position)
    }

    /// `earlier`, the method's own part of the previous position, unless the source is no longer what it was then.
    pub fn trusted<T>(&self, earlier: Option<T>, snapshot: &Snapshot) -> Option<T> {
        let previous = self.scan.request.previous?;
        match snapshot.break_with(previous) {
            Some(why) => self.distrust(&why),
            None if earlier.is_some() => return earlier,
            None if previous.position == Position::None || self.scan.request.everything => {}
            None => self.distrust("the checkpoint was taken in another way"),
        }
        None
    }

    /// The same for a fenced position, which only the source's own past vouches for.
    pub fn still_fenced<T>(&self, earlier: Option<T>, snapshot: &Snapshot, footing: &Footing) -> Option<T> {
        let earlier = self.trusted(earlier, snapshot)?;
        if !footing.follows(self.scan.request.previous?) {
            self.distrust("the source has crashed, or has been restarted and may have been restored");
            return None;
        }
        Some(earlier)
    }

    /// Whether a partition has brought rows that were never written to the table. `unread` narrows them down.
    pub async fn gained_rows(
        &self,
        session: &mut dyn Session,
        snapshot: &Snapshot,
        unread: &Predicate,
    ) -> Result<bool> {
        let previous = self.scan.request.previous.filter(|_| self.runs);
        let parts = previous.map(|previous| snapshot.storage.parts_added_since(&previous.storage)).unwrap_or_default();
        let among = RowsOf { from: &self.scan.from, condition: unread };
        let gained = !parts.is_empty() && session.may_hold_rows(&parts, among).await?;
        if gained {
            self.distrust("the source has a new partition that holds rows");
        }
        Ok(gained)
    }

    pub fn distrust(&self, why: &str) {
        self.progress.warn(format!("everything is read, because {why}"));
    }
}

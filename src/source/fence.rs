//! A position becomes safe only once the transactions that were open when it was taken have ended.
//!
//! The order is what counts: take the position, then list what is open, then take the read's snapshot.

use std::time::Duration;

use chrono::{DateTime, Utc};
use itertools::Itertools;

use super::extractor::Request;
use super::point::Point;
use super::session::{Open, SESSION, Session, TRANSACTION};
use crate::error::Result;
use crate::model::position::{Fence, PendingPosition};
use crate::model::report::Progress;

/// Waiting this long for short transactions is cheaper than reading their rows again.
const PAUSES_MS: [u64; 5] = [1, 3, 6, 15, 35];

/// How many transactions a session whose statements are hidden is taken to run in one go, at most.
const LONGEST_SCRIPT: u64 = 20;

/// A position that may become the checkpoint, and the open transactions that stand in its way.
pub struct FenceProbe {
    pub candidate: Option<Point>,
    /// What the candidate waits for. `None` if that is unknown.
    blockers: Option<Vec<String>>,
    /// What the earlier pending position still waits for.
    earlier_blockers: Option<Vec<String>>,
    at: DateTime<Utc>,
    /// Why no open transaction shows, if none does.
    pub unfenced: Option<&'static str>,
    /// How old a position must be to become safe. Time stands in for a fence where there is none.
    pub wait: Duration,
}

impl FenceProbe {
    /// Leaves a fence where it is.
    pub fn skipped(at: DateTime<Utc>) -> Self {
        Self { candidate: None, blockers: None, earlier_blockers: None, at, unfenced: None, wait: Duration::ZERO }
    }

    pub async fn take(
        session: &mut dyn Session,
        request: Request<'_>,
        earlier: Option<&Fence>,
        candidate: Option<Point>,
        at: DateTime<Utc>,
    ) -> Result<Self> {
        let probe = Self { candidate, ..Self::skipped(at) };
        let (mut blockers, unfenced) = match session.open_transactions(request.own_transaction).await? {
            Open::Listed(open) => (open, None),
            Open::Hidden(why) => (Vec::new(), Some(why)),
            Open::Unknown => return Ok(probe),
        };
        let pending = earlier.and_then(|fence| fence.pending.as_ref());
        let earlier_blockers = pending.map(|pending| {
            let going_on = pending.transactions.iter().filter(|name| blockers.iter().any(|now| may_follow(name, now)));
            still_open(&pending.transactions, &blockers).into_iter().chain(going_on.cloned()).collect_vec()
        });
        let is_blocked = earlier_blockers.as_ref().is_some_and(|open| !open.is_empty());
        if !is_blocked && candidate > Point::stored(earlier.and_then(|fence| fence.safe.as_ref())) {
            for pause in PAUSES_MS {
                if blockers.is_empty() {
                    break;
                }
                tokio::time::sleep(Duration::from_millis(pause)).await;
                if let Open::Listed(open) = session.open_transactions(request.own_transaction).await? {
                    blockers = still_open(&blockers, &open);
                }
            }
        }
        Ok(Self { blockers: Some(blockers), earlier_blockers, unfenced, ..probe })
    }

    /// The fence that holds once the rows of the snapshot that followed this probe are loaded.
    pub fn advance(&self, mut fence: Fence, progress: &Progress) -> Fence {
        if let Some(why) = self.unfenced {
            progress.warn(format!("{why}, so only `extract.lookback` covers a transaction that commits late"));
        }
        if let (Some(pending), Some(open)) = (&mut fence.pending, &self.earlier_blockers) {
            pending.transactions.clone_from(open);
            if open.is_empty() && (self.wait.is_zero() || pending.since + self.wait <= self.at) {
                fence.safe = fence.pending.take().map(|pending| pending.position);
            } else if !open.is_empty() {
                progress.warn(format!(
                    "the checkpoint has been pending since {}, behind an open transaction in the source ({}); \
                     rows are read again until it ends",
                    pending.since.format("%F %T UTC"),
                    open.iter().take(5).join(", ")
                ));
            }
        }
        let Some(candidate) = self.candidate else { return fence };
        let position = candidate.to_string();
        // Going back is always safe. An older pending position is kept, so that a busy source still makes progress.
        let is_clear = self.blockers.as_ref().is_some_and(Vec::is_empty) && self.wait.is_zero();
        if Some(candidate) <= Point::stored(fence.safe.as_ref()) || is_clear {
            return Fence { safe: Some(position), pending: None, ..fence };
        }
        let pending =
            self.blockers.clone().map(|transactions| PendingPosition { position, transactions, since: self.at });
        Fence { pending: fence.pending.or(pending), ..fence }
    }
}

/// Each transaction of a query with several has the `now()` of the first. Where a session's query is hidden, its name
/// ends in `/` and a count of its transactions, and those that follow closely may be of the same query.
fn may_follow(listed: &str, now: &str) -> bool {
    let [listed, now] = [listed, now].map(|name| {
        let (session, count) = name.rsplit_once('/').filter(|_| name.starts_with(SESSION))?;
        Some((session, count.parse::<u64>().ok()?))
    });
    listed
        .zip(now)
        .is_some_and(|((was, first), (is, count))| was == is && (first + 1..first + LONGEST_SCRIPT).contains(&count))
}

/// What is left of `listed`, given what is open `now`.
fn still_open(listed: &[String], now: &[String]) -> Vec<String> {
    let may_go_on = listed.iter().any(|name| name.starts_with(SESSION) && !now.contains(name));
    now.iter().filter(|name| listed.contains(name) || (may_go_on && name.starts_with(TRANSACTION))).cloned().collect()
}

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

/// A session whose queries are hidden is waited for until it is seen between two, or has run this many transactions.
/// One that is never idle would otherwise hold the checkpoint for good.
const LONGEST_WAIT: u64 = 20;

/// A position that may become the checkpoint, and the open transactions that stand in its way.
pub struct FenceProbe {
    pub candidate: Option<Point>,
    /// What the candidate waits for. `None` if that is unknown.
    blockers: Option<Vec<String>>,
    /// What the earlier pending position still waits for.
    earlier_blockers: Option<Vec<String>>,
    /// What becomes of `Fence::overtaken`.
    overtaken: Option<Vec<String>>,
    at: DateTime<Utc>,
    /// Why no open transaction shows, if none does.
    pub unfenced: Option<&'static str>,
    /// How old a position must be to become safe. Time stands in for a fence where there is none.
    pub wait: Duration,
    /// The candidate could not be held to the column's sequence.
    pub lacks_sequence: bool,
}

impl FenceProbe {
    /// Leaves a fence where it is.
    pub fn skipped(at: DateTime<Utc>) -> Self {
        Self {
            candidate: None,
            blockers: None,
            earlier_blockers: None,
            overtaken: None,
            at,
            unfenced: None,
            wait: Duration::ZERO,
            lacks_sequence: false,
        }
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
        // Only a time is shared by the transactions of one query.
        let follows = !matches!(candidate, Some(Point::Integer(_)));
        let left = |listed: &[String], now: &[String]| {
            let going_on = listed.iter().filter(|name| follows && transactions_since(name, now) > 0);
            still_open(listed, now).into_iter().chain(going_on.cloned()).unique().collect_vec()
        };
        let (pending, mut open) = (earlier.and_then(|fence| fence.pending.as_ref()), blockers.clone());
        let mut waiting = pending.map(|pending| left(&pending.transactions, &open)).unwrap_or_default();
        let is_new = candidate > Point::stored(earlier.and_then(|fence| fence.safe.as_ref()));
        for pause in PAUSES_MS {
            let may_rest = waiting.iter().any(|name| transactions_since(name, &open) > 0);
            if !(may_rest || (waiting.is_empty() && is_new && !blockers.is_empty())) {
                break;
            }
            tokio::time::sleep(Duration::from_millis(pause)).await;
            if let Open::Listed(now) = session.open_transactions(request.own_transaction).await? {
                (blockers, waiting, open) = (left(&blockers, &now), left(&waiting, &now), now);
            }
        }
        let (restless, waiting): (Vec<_>, Vec<_>) =
            waiting.into_iter().partition(|name| transactions_since(name, &open) >= LONGEST_WAIT);
        let mut overtaken = earlier.and_then(|fence| fence.overtaken.as_ref()).map(|names| left(names, &open));
        if !restless.is_empty() {
            let names = restless.into_iter().chain(overtaken.unwrap_or_default());
            overtaken =
                Some(names.unique_by(|name| hidden(name).map_or(&**name, |(session, _)| session).to_owned()).collect());
        }
        // A read of everything finds what those queries wrote, once they have ended.
        let overtaken = overtaken.filter(|names| !(request.everything && names.is_empty()));
        Ok(Self { blockers: Some(blockers), earlier_blockers: pending.map(|_| waiting), overtaken, unfenced, ..probe })
    }

    /// Whether a row may have been committed behind `fence`, as `advance` has left it.
    pub fn may_leak(&self, fence: &Fence) -> bool {
        self.unfenced.is_some() || fence.overtaken.is_some()
    }

    /// The fence that holds once the rows of the snapshot that followed this probe are loaded.
    pub fn advance(&self, mut fence: Fence, progress: &Progress) -> Fence {
        if let Some(why) = self.unfenced {
            progress.warn(format!(
                "{why}, so a transaction that commits later than `extract.lookback` covers is loaded only when its rows \
                 are read again"
            ));
        }
        if self.blockers.is_some() {
            if fence.overtaken.is_none() && self.overtaken.is_some() {
                progress.warn(
                    "a session of the source is never idle, and the login cannot see whether it is running one long \
                     query, so the job needs reconciling; a login in `pg_read_all_stats` would not",
                );
            }
            fence.overtaken.clone_from(&self.overtaken);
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

/// Where a session's query is hidden, its name ends in `/` and a count of its transactions.
fn hidden(name: &str) -> Option<(&str, u64)> {
    let (session, count) = name.rsplit_once('/').filter(|_| name.starts_with(SESSION))?;
    Some((session, count.parse().ok()?))
}

/// How far such a session has gone on, if it is `now` in a later transaction. That may be of the same query, and so have
/// the same `now()`.
fn transactions_since(listed: &str, now: &[String]) -> u64 {
    let Some((session, first)) = hidden(listed) else { return 0 };
    let counts = now.iter().filter_map(|name| hidden(name)).filter(|(other, _)| *other == session);
    counts.map(|(_, count)| count.saturating_sub(first)).max().unwrap_or(0)
}

/// What is left of `listed`, given what is open `now`.
fn still_open(listed: &[String], now: &[String]) -> Vec<String> {
    let may_go_on = listed.iter().any(|name| name.starts_with(SESSION) && !now.contains(name));
    now.iter().filter(|name| listed.contains(name) || (may_go_on && name.starts_with(TRANSACTION))).cloned().collect()
}

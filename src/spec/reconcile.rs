//! When an incremental job reads everything, to find what its method cannot see.

use chrono::{DateTime, TimeDelta, Utc};
use sha2::{Digest, Sha256};

use super::extract::{MethodName, Reconcile};
use super::job::{Job, Rows};
use super::schedule::Cron;
use super::target::{OnDelete, Strategy};

const DAY: TimeDelta = TimeDelta::days(1);

/// `is_blind` says that the job's source has a blind spot, which only a run can tell.
impl Job {
    pub fn runs_by_itself(&self) -> bool {
        self.schedule.is_some() || !self.after.is_empty()
    }

    /// The extra run is in `mode: full`, which would delete what a window's source has purged. A load does not.
    fn reconciles_at_night(&self) -> bool {
        self.runs_by_itself() && self.extract.method != MethodName::Window
    }

    /// Whether the job is reconciled daily without having asked for it.
    pub fn reconciles_by_default(&self, is_blind: bool) -> bool {
        let deletes = self.target.on_delete != OnDelete::Ignore && self.source.rows == Rows::State;
        self.extract.reconcile.is_none()
            && match self.extract.method {
                MethodName::Full | MethodName::Upstream | MethodName::Files => false,
                MethodName::Watermark => is_blind || deletes || !self.extract.regroup.is_empty(),
                MethodName::Window => is_blind && self.target.strategy != Strategy::Replace,
                MethodName::Trigger | MethodName::Replication | MethodName::LogTable => is_blind,
            }
    }

    /// The next tick of the reconcile schedule. A cron follows the schedule's time zone, or failing that the extract's.
    pub fn next_reconcile(&self, name: &str, is_blind: bool, now: DateTime<Utc>) -> Option<DateTime<Utc>> {
        let zone = self.schedule.as_ref().and_then(|schedule| schedule.timezone).unwrap_or(self.extract.zone());
        match &self.extract.reconcile {
            Some(Reconcile::At(cron)) => cron.next(now, zone),
            _ if self.reconciles_at_night() && self.reconciles_by_default(is_blind) => night_of(name).next(now, zone),
            _ => None,
        }
    }

    /// From when a load reads everything, given when one last did. A job with an extra run waits a day longer, and
    /// so gets here only if it is paused and run by request, or its reconcile run has failed.
    pub fn reconcile_due(&self, is_blind: bool, read_in_full_at: DateTime<Utc>) -> Option<DateTime<Utc>> {
        let wait = if self.reconciles_at_night() { DAY * 2 } else { DAY };
        self.reconciles_by_default(is_blind).then_some(read_in_full_at + wait)
    }
}

/// A minute between midnight and six that follows from the name, so that jobs do not all read everything at once.
fn night_of(name: &str) -> Cron {
    let digest = Sha256::digest(name);
    let minute = u16::from_be_bytes([digest[0], digest[1]]) % (6 * 60);
    Cron::try_from(format!("{} {} * * *", minute % 60, minute / 60)).expect("a time of day")
}

//! How jobs are doing: which are failing, late or at work.

use std::ops::Range;

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use super::access::Caller;
use super::state::Service;
use crate::catalog::activity;
pub use crate::catalog::activity::{Pulse, Span};
use crate::error::Result;

/// How long a load may be due, and not under way, before its job counts as late.
const GRACE: TimeDelta = TimeDelta::minutes(10);

/// Most pressing first. A job may be in several.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Failing,
    Late,
    Running,
    Queued,
    Paused,
    Healthy,
    New,
}

crate::spec::display_as_written!(Standing);

impl Pulse {
    pub fn is(&self, standing: Standing, now: DateTime<Utc>) -> bool {
        match standing {
            Standing::Failing => self.failed_run.is_some(),
            Standing::Late => self.late_since(now).is_some(),
            Standing::Running => self.running_run.is_some(),
            Standing::Queued => self.waiting_since.is_some(),
            Standing::Paused => self.job.paused,
            Standing::Healthy | Standing::New => self.standing(now) == standing,
        }
    }

    pub fn standing(&self, now: DateTime<Utc>) -> Standing {
        let notable = [Standing::Failing, Standing::Late, Standing::Running, Standing::Queued, Standing::Paused];
        let otherwise = if self.job.last_success_at.is_some() { Standing::Healthy } else { Standing::New };
        notable.into_iter().find(|standing| self.is(*standing, now)).unwrap_or(otherwise)
    }

    /// When the load that has yet to happen fell due.
    pub fn late_since(&self, now: DateTime<Utc>) -> Option<DateTime<Utc>> {
        let loaded = self.job.last_success_at.unwrap_or(self.job.created_at);
        let schedule = self.job.definition.schedule.as_ref().filter(|_| !self.job.paused && now - loaded > GRACE);
        let tick = schedule.and_then(|schedule| schedule.next(loaded, loaded));
        let due = [tick, self.waiting_since].into_iter().flatten().min()?;
        (self.running_run.is_none() && now - due > GRACE).then_some(due)
    }
}

impl Service {
    /// Of every job, in order of name.
    pub async fn pulses(&self, caller: &Caller) -> Result<Vec<Pulse>> {
        let mut pulses = activity::pulses(&self.pool, None).await?;
        pulses.iter_mut().for_each(|pulse| caller.censor_job(&mut pulse.job.definition));
        Ok(pulses)
    }

    pub async fn pulse(&self, caller: &Caller, name: &str) -> Result<Pulse> {
        match activity::pulses(&self.pool, Some(&[name])).await?.pop() {
            Some(mut pulse) => {
                caller.censor_job(&mut pulse.job.definition);
                Ok(pulse)
            }
            None => Err(super::jobs::no_such_job(&mut *self.pool.acquire().await?, name).await),
        }
    }

    /// Each job's newest `count` runs, oldest first.
    pub async fn recent_spans(&self, _: &Caller, jobs: &[&str], count: i64) -> Result<Vec<Span>> {
        activity::recent(&self.pool, jobs, count).await
    }

    /// The `limit` longest runs of a period, of the jobs whose name holds `search`.
    pub async fn longest_spans(
        &self,
        _: &Caller,
        period: &Range<DateTime<Utc>>,
        search: &str,
        limit: i64,
    ) -> Result<Vec<Span>> {
        activity::longest(&self.pool, period, search, limit).await
    }
}

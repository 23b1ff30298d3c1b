//! How jobs are doing: which are failing, late or at work.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use super::access::Caller;
use super::links::Links;
use super::state::Service;
pub use crate::catalog::activity::{Pulse, Span};
use crate::catalog::{self, activity};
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
    pub async fn links(&self, _: &Caller) -> Result<Arc<Links>> {
        self.lookups.links.current(&self.pool).await
    }

    /// Those of `jobs` that need a job which has changed rows since their last load.
    pub async fn stale(&self, _: &Caller, jobs: &[&Pulse]) -> Result<HashSet<String>> {
        let jobs: Vec<_> = jobs.iter().map(|Pulse { job, .. }| (&*job.name, &job.definition)).collect();
        let needs = catalog::journal::needs(&self.pool, &jobs).await?;
        Ok(needs.into_iter().filter(|needs| needs.stale).map(|needs| needs.job).collect())
    }

    /// In seconds, of those of `jobs` that replicate or are continuous.
    pub async fn lags(&self, _: &Caller, jobs: &[&str]) -> Result<HashMap<String, f64>> {
        catalog::looks::lags(&self.pool, jobs).await
    }

    pub async fn span(&self, _: &Caller, run_id: i64) -> Result<Span> {
        activity::span(&self.pool, run_id).await
    }

    /// Of the jobs in `names`, or of all, in order of name.
    pub async fn pulses(&self, caller: &Caller, names: Option<&[&str]>) -> Result<Vec<Pulse>> {
        let mut pulses = activity::pulses(&self.pool, names).await?;
        pulses.iter_mut().for_each(|pulse| caller.censor_job(&mut pulse.job.definition));
        Ok(pulses)
    }

    pub async fn pulse(&self, caller: &Caller, name: &str) -> Result<Pulse> {
        match self.pulses(caller, Some(&[name])).await?.pop() {
            Some(pulse) => Ok(pulse),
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

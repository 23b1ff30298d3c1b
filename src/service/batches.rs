//! Running a selection of jobs by one request.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout};
use utoipa::ToSchema;

use super::access::{Caller, Role};
use super::page::{Page, Paging};
use super::runs::{CANCEL_PATIENCE, LOOK_AGAIN};
use super::state::Service;
use crate::catalog::batches::{self, Member, Submission};
pub use crate::catalog::batches::{Batch, BatchRun};
use crate::catalog::jobs::Record;
use crate::catalog::{self, queue};
use crate::error::{Code, Error, Result};
use crate::model::task::{Mode, RunRequest, TimeRange};
use crate::spec::{Named, Roster};

/// Every run's end is news, and a batch may have thousands.
const LOOK_AT_MOST_EVERY: Duration = Duration::from_millis(20);

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct BatchRequest {
    /// Each is a name, a pattern or `tag:NAME`. `+` before it adds all that it needs, and after it all that needs it.
    pub select: Vec<String>,
    #[serde(default)]
    pub mode: Mode,
    #[serde(default)]
    pub dry_run: bool,
    #[serde(default)]
    pub force: bool,
    pub window: Option<TimeRange>,
}

impl Service {
    /// Returns the batch's id. A repeated `idempotency_key` gives the batch that it first made.
    pub async fn start_batch(
        &self,
        caller: &Caller,
        asked: BatchRequest,
        idempotency_key: Option<&str>,
    ) -> Result<i64> {
        caller.require(Role::Operator)?;
        let BatchRequest { select, mode, dry_run, force, window } = asked;
        let (request, requested_by) = (&RunRequest { mode, dry_run, force, window }, caller.name.as_deref());
        self.submit_batch(&Submission { selectors: &select, request, retries: None, requested_by, idempotency_key })
            .await
    }

    /// Starts a batch of the jobs that did not succeed in batch `id`.
    pub async fn retry_batch(&self, caller: &Caller, id: i64, idempotency_key: Option<&str>) -> Result<i64> {
        caller.require(Role::Operator)?;
        let Batch { status, request, runs, .. } = self.batch(id).await?;
        if matches!(&*status, "running" | "succeeded") {
            return Err(Error::new(
                Code::Conflict,
                format!("batch {id} has nothing to retry: its status is `{status}`"),
            ));
        }
        let known: HashSet<_> = catalog::jobs::names(&self.pool).await?.into_iter().collect();
        let jobs = runs.into_iter().filter(|run| run.status != "succeeded").map(|run| run.job);
        let selectors = &jobs.filter(|job| known.contains(job)).collect_vec();
        if selectors.is_empty() {
            let deleted = format!("batch {id} has nothing to retry: the jobs that did not succeed have been deleted");
            return Err(Error::new(Code::Conflict, deleted));
        }
        let (request, requested_by) = (&request, caller.name.as_deref());
        self.submit_batch(&Submission { selectors, request, retries: Some(id), requested_by, idempotency_key }).await
    }

    /// The jobs that a batch would run, each after those that it needs.
    pub async fn selection(&self, _: &Caller, selectors: &[String]) -> Result<Vec<String>> {
        let records = catalog::jobs::list(&self.pool, None, None).await?;
        Ok(Roster::new(select(&records, selectors)?).sorted().into_iter().map(|(name, _)| name.to_owned()).collect())
    }

    async fn submit_batch(&self, submission: &Submission<'_>) -> Result<i64> {
        // A repeat is answered even if its selectors would pick nothing by now.
        if let Some(id) = self.repeated(submission).await? {
            return Ok(id);
        }
        let records = catalog::jobs::list(&self.pool, None, None).await?;
        let jobs = select(&records, submission.selectors)?;
        for (name, job) in &jobs {
            let blame = |error: Error| Error { message: format!("job `{name}`: {}", error.message), ..error };
            submission.request.validate(job).map_err(blame)?;
        }
        let mut tx = catalog::begin(&self.pool).await?;
        let id = batches::submit(&mut tx, submission, &members(jobs, submission.request)).await?;
        tx.commit().await?;
        match id {
            Some(id) => Ok(id),
            None => {
                self.repeated(submission).await?.ok_or_else(|| Error::new(Code::Conflict, "the key has just expired"))
            }
        }
    }

    async fn repeated(&self, submission: &Submission<'_>) -> Result<Option<i64>> {
        let Some(id) = batches::by_key(&self.pool, submission.idempotency_key).await? else { return Ok(None) };
        let first = self.batch(id).await?;
        if (&*first.select, &first.request, first.retries)
            != (submission.selectors, submission.request, submission.retries)
        {
            return Err(Error::new(Code::Conflict, format!("batch {id} has this key, for another request"))
                .at("Idempotency-Key"));
        }
        Ok(Some(id))
    }

    pub async fn batch(&self, id: i64) -> Result<Batch> {
        let found = batches::list(&self.pool, id, 1).await?.pop().filter(|batch| batch.id == id);
        found.ok_or_else(|| no_such_batch(id))
    }

    /// Each job after those that it needs. The cursor is the number of jobs to pass over.
    pub async fn batch_runs(&self, _: &Caller, id: i64, paging: &Paging) -> Result<Page<BatchRun>> {
        batches::has_ended(&self.pool, id).await?.ok_or_else(|| no_such_batch(id))?;
        let (first, fetch) = (paging.number()?.unwrap_or(0).max(0), paging.fetch()?);
        let runs = batches::runs(&self.pool, id, first, fetch).await?;
        Ok(Page::cut(runs, fetch, |_| (first + fetch - 1).to_string()))
    }

    /// The batch once it has ended, or as it is after `patience`.
    pub async fn wait_for_batch(&self, _: &Caller, id: i64, patience: Duration) -> Result<Batch> {
        let (deadline, mut news) = (Instant::now() + patience, self.signals.about_any_run());
        loop {
            news.mark_unchanged();
            let left = deadline.saturating_duration_since(Instant::now());
            if left.is_zero() || self.signals.closing.is_cancelled() {
                break;
            }
            if batches::has_ended(&self.pool, id)
                .await
                .map_or_else(|error| !error.passing, |ended| ended != Some(false))
            {
                break;
            }
            sleep(LOOK_AT_MOST_EVERY).await;
            self.signals.closing.run_until_cancelled(timeout(left.min(LOOK_AGAIN), news.changed())).await;
        }
        self.batch(id).await
    }

    /// Newest first.
    pub async fn batches(&self, _: &Caller, paging: &Paging) -> Result<Page<Batch>> {
        let found = batches::list(&self.pool, last_of(paging)?, paging.fetch()?).await?;
        Ok(Page::cut(found, paging.fetch()?, |batch| batch.id.to_string()))
    }

    /// The same, without their runs.
    pub async fn batch_summaries(&self, _: &Caller, paging: &Paging) -> Result<Page<Batch>> {
        let found = batches::summaries(&self.pool, last_of(paging)?, paging.fetch()?).await?;
        Ok(Page::cut(found, paging.fetch()?, |batch| batch.id.to_string()))
    }

    pub async fn cancel_batch(&self, caller: &Caller, id: i64) -> Result<Batch> {
        caller.require(Role::Operator)?;
        let mut tx = catalog::begin(&self.pool).await?;
        let runs = batches::cancel(&mut tx, id).await?;
        tx.commit().await?;
        for run in runs {
            queue::cancel(&self.pool, run).await?;
        }
        let batch = self.wait_for_batch(caller, id, CANCEL_PATIENCE).await?;
        if matches!(&*batch.status, "succeeded" | "failed") {
            return Err(Error::new(Code::Conflict, format!("batch {id} has already {}", batch.status)));
        }
        tracing::info!(batch_id = id, by = caller.name, "cancel requested");
        Ok(batch)
    }
}

fn select<'a>(records: &'a [Record], selectors: &[String]) -> Result<Vec<Named<'a>>> {
    let paused: HashSet<_> = records.iter().filter(|record| record.paused).map(|record| &*record.name).collect();
    let all = Roster::new(records.iter().map(|record| (&*record.name, &record.definition)));
    all.select(selectors, |name| paused.contains(name))
}

fn last_of(paging: &Paging) -> Result<i64> {
    Ok(paging.number()?.map_or(i64::MAX, |before| before.saturating_sub(1)))
}

fn no_such_batch(id: i64) -> Error {
    Error::new(Code::NotFound, format!("there is no batch {id}"))
}

/// Runs that write nothing wait for no other.
fn members<'a>(jobs: Vec<Named<'a>>, request: &RunRequest) -> Vec<Member<'a>> {
    let roster = Roster::new(jobs);
    let (mut members, mut places) = (Vec::<Member>::new(), HashMap::new());
    for (place, (name, job)) in roster.sorted().into_iter().enumerate() {
        let needs = roster.needs(job).into_iter().filter(|_| request.writes());
        let earlier: Vec<usize> = needs.filter_map(|(needed, _)| places.get(needed).copied()).collect();
        earlier.iter().for_each(|needed| members[*needed].dependants.push(place));
        members.push(Member { job: name, place, dependants: Vec::new(), awaited: earlier.len() });
        places.insert(name, place);
    }
    members
}

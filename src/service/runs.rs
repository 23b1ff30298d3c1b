//! Starting, following, cancelling and reverting runs.

use std::time::Duration;

use tokio::time::Instant;

use super::access::{Caller, Role};
use super::page::{Page, Paging};
use super::questions::Script;
use super::state::Service;
use crate::catalog;
use crate::catalog::queue::{self, Submission};
use crate::catalog::runs::Filter;
use crate::error::{Code, Error, Result};
use crate::model::answers::{Reject, RevertEffect};
use crate::model::run::{Run, Status};
use crate::model::task::{Mode, RunRequest};

/// How often a long poll looks, in case a notification was lost.
pub(super) const LOOK_AGAIN: Duration = Duration::from_secs(2);
/// A worker that is alive stops well within this.
pub(super) const CANCEL_PATIENCE: Duration = Duration::from_secs(2);

impl Service {
    /// Returns the run's id. A repeated `idempotency_key` gives the run that it first made.
    pub async fn start(
        &self,
        caller: &Caller,
        job: &str,
        request: &RunRequest,
        idempotency_key: Option<&str>,
    ) -> Result<i64> {
        caller.require(Role::Operator)?;
        request.validate(&self.job_record(job).await?.definition)?;
        self.submit(&Submission { job, request, reverts: None, requested_by: caller.name.as_deref(), idempotency_key })
            .await
    }

    pub async fn run(&self, caller: &Caller, id: i64) -> Result<Run> {
        let found = self.lookups.runs.ask(id).await?;
        found.get(&id).ok_or_else(|| no_such_run(id))?.clone().into_run(caller.sees_values())
    }

    /// The run once it has ended, or as it is after `patience`. Holds no database connection meanwhile.
    pub async fn wait_for(&self, caller: &Caller, id: i64, patience: Duration) -> Result<Run> {
        let deadline = Instant::now() + patience;
        let mut news = self.signals.about_run(id);
        loop {
            let run = self.run(caller, id).await;
            let left = deadline.saturating_duration_since(Instant::now());
            let settled = run.as_ref().map_or_else(|error| !error.passing, |run| run.status.is_final());
            if settled || left.is_zero() || self.signals.closing.is_cancelled() {
                return run;
            }
            self.signals.closing.run_until_cancelled(news.wait(left.min(LOOK_AGAIN))).await;
        }
    }

    /// Newest first.
    pub async fn runs(
        &self,
        caller: &Caller,
        job: Option<&str>,
        status: Option<Status>,
        paging: &Paging,
    ) -> Result<Page<Run>> {
        let filter = Filter { job, status, before: paging.number()?, limit: paging.fetch()? };
        let runs = catalog::runs::list(&self.pool, &filter, caller.sees_values()).await?;
        Ok(Page::cut(runs, filter.limit, |run| run.id.to_string()))
    }

    pub async fn run_sql(&self, caller: &Caller, id: i64) -> Result<Script> {
        let statements = catalog::runs::statements(&self.pool, id).await?.ok_or_else(|| no_such_run(id))?;
        Ok(Script { statements: caller.censor_statements(statements) })
    }

    pub async fn rejects(&self, caller: &Caller, id: i64, paging: &Paging) -> Result<Page<Reject>> {
        caller.require(Role::Operator)?;
        self.run(caller, id).await?;
        let rejects = self.loader.rejects(id, paging.number()?, paging.fetch()?).await?;
        Ok(Page::cut(rejects, paging.fetch()?, |reject| reject.id.to_string()))
    }

    pub async fn cancel(&self, caller: &Caller, id: i64) -> Result<Run> {
        caller.require(Role::Operator)?;
        queue::cancel(&self.pool, id).await?;
        let run = self.wait_for(caller, id, CANCEL_PATIENCE).await?;
        if matches!(run.status, Status::Succeeded | Status::Failed) {
            return Err(Error::new(Code::Conflict, format!("run {id} has already {}", run.status)));
        }
        tracing::info!(run_id = id, job = run.job, by = caller.name, "cancel requested");
        Ok(run)
    }

    /// The run, and what reverting it would do; `Code::Conflict` if it cannot be reverted now.
    pub async fn revert_effect(&self, caller: &Caller, id: i64) -> Result<(Run, RevertEffect)> {
        caller.require(Role::Operator)?;
        let run = self.run(caller, id).await?;
        let refuse = |reason: String| Err(Error::new(Code::Conflict, format!("run {id} cannot be reverted: {reason}")));
        if run.status != Status::Succeeded {
            return refuse(format!("its status is `{}`, so it has changed nothing", run.status));
        }
        if let Some((revert, false)) = queue::revert_of(&self.pool, id).await? {
            return refuse(format!("run {revert} is about to do so"));
        }
        let Some(job) = catalog::jobs::find(&self.pool, &run.job).await? else {
            return refuse(format!("its job `{}` was deleted", run.job));
        };
        let effect = self.loader.in_turn(None, self.loader.revert_effect(&job.name, &job.definition, id)).await?;
        Ok((run, effect))
    }

    /// The run that has reverted this one, or is about to.
    pub async fn revert_of(&self, _: &Caller, id: i64) -> Result<Option<i64>> {
        Ok(queue::revert_of(&self.pool, id).await?.map(|(revert, _)| revert))
    }

    /// Returns the id of the run that reverts.
    pub async fn revert(&self, caller: &Caller, id: i64, idempotency_key: Option<&str>) -> Result<i64> {
        let (run, _) = self.revert_effect(caller, id).await?;
        self.submit(&Submission {
            job: &run.job,
            request: &RunRequest { mode: Mode::Revert, ..RunRequest::default() },
            reverts: Some(id),
            requested_by: caller.name.as_deref(),
            idempotency_key,
        })
        .await
    }

    async fn submit(&self, submission: &Submission<'_>) -> Result<i64> {
        if let Some(id) = queue::submit(&self.pool, submission).await? {
            self.signals.call_worker();
            return Ok(id);
        }
        self.submitted(submission).await
    }

    /// The run that had the idempotency key of a submission which was not taken.
    pub(super) async fn submitted(&self, submission: &Submission<'_>) -> Result<i64> {
        match queue::submitted(&self.pool, submission.job, submission.idempotency_key).await? {
            Some((id, request)) if request == *submission.request => Ok(id),
            Some((id, _)) => {
                Err(Error::new(Code::Conflict, format!("run {id} has this key, for another request"))
                    .at("Idempotency-Key"))
            }
            None => Err(super::outcome::not_found("job", submission.job, [])),
        }
    }
}

fn no_such_run(id: i64) -> Error {
    Error::new(Code::NotFound, format!("there is no run {id}"))
}

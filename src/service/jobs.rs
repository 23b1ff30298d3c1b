//! Saving, reading, pausing and deleting jobs.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sqlx::PgConnection;
use utoipa::ToSchema;

use super::access::{Caller, Role};
use super::connections;
use super::edits::{self, SOURCE_PATIENCE, plan_ticks};
use super::outcome::{Saved, not_found, some_of};
use super::page::{Page, Paging};
use super::state::Service;
use crate::catalog::jobs::Record;
pub use crate::catalog::jobs::Revision;
use crate::catalog::journal::Needs;
use crate::catalog::{self, queue};
use crate::error::{Code, Error, Result};
pub use crate::load::suggest::job_name;
use crate::model::answers::{Backlog, CheckpointView};
use crate::model::run::Run;
use crate::spec::{HistoryFidelity, Job, MethodName, Roster};
use crate::sql::TableName;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct JobView {
    pub name: String,
    pub revision: i32,
    /// The body of the `PUT`, without the fields that have their default.
    pub definition: Job,
    pub history_fidelity: HistoryFidelity,
    pub paused: bool,
    /// The jobs that it names in `after`, looks up, joins or reads.
    pub needs: Vec<String>,
    /// One of those has changed rows since this job's last load.
    pub stale: bool,
    /// The next tick of `schedule` or `reconcile`.
    pub next_run_at: Option<DateTime<Utc>>,
    /// When the job next reads everything. One that runs only by request does so in its first load from then on.
    pub next_reconcile_at: Option<DateTime<Utc>>,
    /// Dry runs, verifications and reverts do not count.
    pub last_success_at: Option<DateTime<Utc>>,
    pub last_run: Option<Run>,
    /// For a `replication` or a continuous job: for how long a committed change may have been waiting to be loaded.
    pub lag_seconds: Option<f64>,
    /// Only in the reply to `GET /v1/jobs/{name}`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<CheckpointView>,
    /// Only in the reply to `GET /v1/jobs/{name}`, for a `trigger` job whose source answers within two seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backlog: Option<Backlog>,
}

impl JobView {
    pub(super) fn new(record: Record, last_run: Option<Run>, Needs { needs, stale, .. }: Needs) -> Self {
        Self {
            needs,
            stale,
            next_run_at: record.next_tick(),
            next_reconcile_at: record.next_reconcile_at.filter(|_| !record.paused).or(record.reconcile_due_at),
            name: record.name,
            revision: record.revision,
            history_fidelity: record.definition.history_fidelity(),
            definition: record.definition,
            paused: record.paused,
            last_success_at: record.last_success_at,
            last_run,
            lag_seconds: None,
            checkpoint: None,
            backlog: None,
        }
    }
}

impl Service {
    pub async fn jobs(&self, caller: &Caller, paging: &Paging) -> Result<Page<JobView>> {
        let fetch = paging.limit.map(|_| paging.fetch()).transpose()?;
        let records = catalog::jobs::list(&self.pool, paging.cursor.as_deref(), fetch).await?;
        Ok(Page::cut(self.views(caller, records).await?, fetch.unwrap_or(i64::MAX), |job| job.name.clone()))
    }

    pub async fn job(&self, caller: &Caller, name: &str) -> Result<JobView> {
        let mut job = self.job_in_brief(caller, name).await?;
        job.checkpoint = self.loader.checkpoint(name).await?.map(|checkpoint| caller.censor_checkpoint(checkpoint));
        job.backlog = self.backlog(name, &job.definition).await;
        Ok(job)
    }

    /// Without the checkpoint and the backlog.
    pub async fn job_in_brief(&self, caller: &Caller, name: &str) -> Result<JobView> {
        let record = self.job_record(name).await?;
        Ok(self.views(caller, vec![record]).await?.remove(0))
    }

    pub async fn revisions(&self, caller: &Caller, name: &str, paging: &Paging) -> Result<Page<Revision>> {
        self.job_record(name).await?;
        let mut revisions = catalog::jobs::revisions(&self.pool, name, paging.number()?, paging.fetch()?).await?;
        revisions.iter_mut().for_each(|saved| caller.censor_job(&mut saved.definition));
        Ok(Page::cut(revisions, paging.fetch()?, |saved| saved.revision.to_string()))
    }

    /// The definition that a run went by, unless its job has been deleted.
    pub async fn definition_of(&self, caller: &Caller, run: &Run) -> Result<Option<Job>> {
        let Some(revision) = run.revision else { return Ok(None) };
        let found = catalog::jobs::revisions(&self.pool, &run.job, Some(i64::from(revision) + 1), 1).await?.pop();
        let is_its_own =
            |saved: &Revision| saved.revision == revision && run.finished_at.is_none_or(|end| saved.saved_at <= end);
        let mut job = found.filter(is_its_own).map(|saved| saved.definition);
        job.iter_mut().for_each(|job| caller.censor_job(job));
        Ok(job)
    }

    pub async fn save_job(&self, caller: &Caller, name: &str, body: &Value) -> Result<(Saved, JobView)> {
        caller.require(Role::Admin)?;
        let job = self.read_job(name, body)?;
        let saved = match job.renamed_from {
            // A rename edits other jobs too.
            Some(_) => self.apply_one(caller, name, job).await?,
            None => self.save_alone(caller, name, job).await?,
        };
        Ok((saved, self.job_in_brief(caller, name).await?))
    }

    /// Reads only the jobs that this one has to do with.
    async fn save_alone(&self, caller: &Caller, name: &str, job: Job) -> Result<Saved> {
        let mut tx = catalog::begin_edit(&self.pool).await?;
        check_among_others(&mut tx, name, &job).await?;
        let before = catalog::jobs::lock(&mut tx, name).await?;
        let changed = before.as_ref().is_none_or(|before| !before.definition.is_written_as(&job));
        if changed {
            catalog::jobs::save(&mut tx, name, &job, caller.name.as_deref()).await?;
            catalog::jobs::set_after(&mut tx, name, &job.after).await?;
            plan_ticks(&mut tx, name, &job, before.as_ref()).await?;
        }
        tx.commit().await?;
        let saved = if before.is_some() { Saved::Replaced } else { Saved::Created };
        if changed {
            tracing::info!(job = name, by = caller.name, "job saved");
            self.release(Vec::from_iter(before.map(|before| (before, Some(job))))).await;
        }
        Ok(saved)
    }

    pub async fn delete_job(&self, caller: &Caller, name: &str) -> Result<()> {
        caller.require(Role::Admin)?;
        let mut tx = catalog::begin_edit(&self.pool).await?;
        let record = lock(&mut tx, name).await?;
        let mut jobs = catalog::jobs::definitions(&mut tx).await?;
        let is_followed = |table: &TableName| table.resembles(&record.definition.target.table);
        let depends =
            |job: &Job| job.named_jobs().any(|needed| needed == name) || job.upstream().is_some_and(is_followed);
        jobs.retain(|(other, job)| other != name && depends(job));
        if !jobs.is_empty() {
            let names: Vec<_> = jobs.into_iter().map(|(other, _)| other).collect();
            return Err(Error::new(Code::Conflict, format!("`{name}` is needed by {}", some_of(&names))).hint(
                "Take it out of their `after` and their lookups, and give them another method than `upstream`.",
            ));
        }
        if let Some((run, _)) = queue::any_running(&mut *tx, &[name]).await? {
            return Err(edits::in_progress(run, name));
        }
        edits::delete(&mut tx, name).await?;
        tx.commit().await?;
        tracing::info!(job = name, by = caller.name, "job deleted");
        self.release(vec![(record, None)]).await;
        Ok(())
    }

    /// A paused job starts no run by itself, and does not make up for the ticks that it sat out.
    pub async fn set_paused(&self, caller: &Caller, name: &str, paused: bool) -> Result<JobView> {
        caller.require(Role::Operator)?;
        let mut tx = catalog::begin(&self.pool).await?;
        let record = lock(&mut tx, name).await?;
        catalog::jobs::set_paused(&mut tx, name, paused).await?;
        if paused {
            queue::cancel_waiting(&mut tx, name, false, "the job was paused").await?;
        } else if record.paused {
            plan_ticks(&mut tx, name, &record.definition, None).await?;
        }
        tx.commit().await?;
        tracing::info!(job = name, by = caller.name, "job {}", if paused { "paused" } else { "resumed" });
        self.job_in_brief(caller, name).await
    }

    pub(super) async fn job_record(&self, name: &str) -> Result<Record> {
        let mut conn = self.pool.acquire().await?;
        match catalog::jobs::find(&mut *conn, name).await? {
            Some(record) => Ok(record),
            None => Err(no_such_job(&mut conn, name).await),
        }
    }

    pub(super) async fn backlog(&self, name: &str, job: &Job) -> Option<Backlog> {
        if job.extract.method != MethodName::Trigger {
            return None;
        }
        tokio::time::timeout(SOURCE_PATIENCE, self.loader.backlog(name, job)).await.ok()?.ok()?
    }

    async fn views(&self, caller: &Caller, records: Vec<Record>) -> Result<Vec<JobView>> {
        let names: Vec<_> = records.iter().map(|record| &*record.name).collect();
        let runs = catalog::runs::newest(&self.pool, &names, caller.sees_values()).await?;
        let mut runs: HashMap<_, _> = runs.into_iter().map(|run| (run.job.clone(), run)).collect();
        let lags = catalog::looks::lags(&self.pool, &names).await?;
        let jobs: Vec<_> = records.iter().map(|record| (&*record.name, &record.definition)).collect();
        let needs = catalog::journal::needs(&self.pool, &jobs).await?;
        let mut needs: HashMap<_, _> = needs.into_iter().map(|needs| (needs.job.clone(), needs)).collect();
        let views = records.into_iter().map(|mut record| {
            caller.censor_job(&mut record.definition);
            let last_run = runs.remove(&record.name);
            let needs = needs.remove(&record.name).unwrap_or_default();
            JobView { lag_seconds: lags.get(&record.name).copied(), ..JobView::new(record, last_run, needs) }
        });
        Ok(views.collect())
    }
}

pub(super) async fn check_among_others(conn: &mut PgConnection, name: &str, job: &Job) -> Result<()> {
    connections::named(conn, &job.source.connection).await.map_err(|error| match error.code {
        Code::NotFound => Error { code: Code::InvalidJob, ..error }.at("source.connection"),
        _ => error,
    })?;
    let among = |saved: Vec<(String, Job)>| {
        job.validate_among(name, &Roster::new(saved.iter().map(|(other, job)| (&**other, job))))
    };
    match among(catalog::jobs::related(conn, name, job).await?) {
        // Only all of the jobs tell which name was meant.
        Err(_) => among(catalog::jobs::definitions(conn).await?),
        sound => sound,
    }
}

async fn lock(conn: &mut PgConnection, name: &str) -> Result<Record> {
    match catalog::jobs::lock(conn, name).await? {
        Some(record) => Ok(record),
        None => Err(no_such_job(conn, name).await),
    }
}

pub(super) async fn no_such_job(conn: &mut PgConnection, name: &str) -> Error {
    let known = catalog::jobs::names(conn).await.unwrap_or_default();
    not_found("job", name, known.iter().map(String::as_str))
}

//! The record of runs: reading it, adding a success to it, and forgetting its oldest part.

use std::collections::HashMap;
use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::Deserialize;
use sqlx::types::Json;
use sqlx::{FromRow, PgConnection, PgExecutor, QueryBuilder};

use super::codec::{json, variant};
use crate::error::{Code, Error, Result};
use crate::model::erasure::Erased;
use crate::model::files::FileRead;
use crate::model::report::{Counts, Report, Sample, Statement, Warning};
use crate::model::run::{FailedAttempt, Run, RunError, Status};
use crate::model::task::{RunRequest, Task};

const SELECT: &str = "
    SELECT id, job, revision, origin, scheduled_for, requested_by, request, reverts, status, run.attempt,
           cancel_requested, queued_at, retry_at, started_at, finished_at, warnings, samples, erased, error, failed_attempts,
           lease.phase, coalesce(lease.counts, run.counts) AS counts
      FROM siltline.runs AS run
      LEFT JOIN siltline.leases AS lease ON lease.run_id = run.id AND run.status = 'running'";

#[derive(Clone, FromRow)]
pub struct Record {
    id: i64,
    job: String,
    revision: Option<i32>,
    origin: String,
    scheduled_for: Option<DateTime<Utc>>,
    requested_by: Option<String>,
    request: Json<RunRequest>,
    reverts: Option<i64>,
    status: String,
    phase: Option<String>,
    attempt: i32,
    cancel_requested: bool,
    queued_at: DateTime<Utc>,
    retry_at: Option<DateTime<Utc>>,
    started_at: Option<DateTime<Utc>>,
    finished_at: Option<DateTime<Utc>>,
    counts: Option<Json<Counts>>,
    warnings: Json<Vec<Warning>>,
    samples: Json<Vec<Sample>>,
    erased: Option<Json<Vec<Erased>>>,
    /// Only `find_all` reads them.
    #[sqlx(default)]
    files: Option<Json<Vec<FileRead>>>,
    error: Option<Json<Error>>,
    failed_attempts: Vec<Json<Fault>>,
}

#[derive(Clone, Deserialize)]
struct Fault {
    attempt: i32,
    failed_at: DateTime<Utc>,
    error: Error,
}

impl Record {
    pub fn into_run(self, with_values: bool) -> Result<Run> {
        let failed_attempts = self.failed_attempts.into_iter().map(|Json(fault)| FailedAttempt {
            attempt: fault.attempt,
            failed_at: fault.failed_at,
            error: RunError::new(fault.error, with_values),
        });
        Ok(Run {
            id: self.id,
            job: self.job,
            revision: self.revision,
            mode: self.request.mode,
            dry_run: self.request.dry_run,
            force: self.request.force,
            window: self.request.window,
            reverts: self.reverts,
            origin: variant(&self.origin)?,
            scheduled_for: self.scheduled_for,
            requested_by: self.requested_by,
            status: variant(&self.status)?,
            phase: self.phase.as_deref().map(variant).transpose()?,
            attempt: self.attempt,
            cancel_requested: self.cancel_requested,
            queued_at: self.queued_at,
            retry_at: self.retry_at,
            started_at: self.started_at,
            finished_at: self.finished_at,
            rows: self.counts.unwrap_or_default().0,
            warnings: self.warnings.iter().map(|warning| warning.text(with_values)).collect(),
            samples: if with_values { self.samples.0 } else { Vec::new() },
            files: self.files.map(|Json(files)| files).unwrap_or_default(),
            erased: self.erased.map(|Json(erased)| erased).unwrap_or_default(),
            error: self.error.map(|Json(error)| RunError::new(error, with_values)),
            failed_attempts: failed_attempts.collect(),
        })
    }
}

/// Which runs to list.
#[derive(Default)]
pub struct Filter<'a> {
    pub job: Option<&'a str>,
    pub status: Option<Status>,
    pub before: Option<i64>,
    pub limit: i64,
}

pub async fn find(db: impl PgExecutor<'_>, id: i64, with_values: bool) -> Result<Option<Run>> {
    let mut query = QueryBuilder::new(SELECT);
    let record = query.push(" WHERE id = ").push_bind(id).build_query_as::<Record>().fetch_optional(db).await?;
    record.map(|record| record.into_run(with_values)).transpose()
}

pub async fn find_all(db: impl PgExecutor<'_>, ids: &[i64]) -> Result<HashMap<i64, Record>> {
    let mut query = QueryBuilder::new(SELECT.replacen("SELECT", "SELECT files,", 1));
    let records = query.push(" WHERE id = ANY (").push_bind(ids).push(")").build_query_as::<Record>().fetch_all(db);
    Ok(records.await?.into_iter().map(|record| (record.id, record)).collect())
}

/// Newest first.
pub async fn list(db: impl PgExecutor<'_>, filter: &Filter<'_>, with_values: bool) -> Result<Vec<Run>> {
    let mut query = QueryBuilder::new(SELECT);
    query.push(" WHERE id < ").push_bind(filter.before.unwrap_or(i64::MAX));
    if let Some(job) = filter.job {
        // An array keeps the planner from walking the primary key in search of a rare job.
        query.push(" AND job = ANY (").push_bind([job]).push(")");
    }
    if let Some(status) = filter.status {
        // As a constant, the status can pick a partial index.
        query.push(" AND status = ").push(crate::sql::literal(&status.to_string()));
    }
    query.push(if filter.job.is_some() { " ORDER BY job DESC, id DESC" } else { " ORDER BY id DESC" });
    let records = query.push(" LIMIT ").push_bind(filter.limit).build_query_as::<Record>().fetch_all(db).await?;
    records.into_iter().map(|record| record.into_run(with_values)).collect()
}

/// The newest run of each of `jobs`.
pub async fn newest(db: impl PgExecutor<'_>, jobs: &[&str], with_values: bool) -> Result<Vec<Run>> {
    let mut query = QueryBuilder::new(SELECT);
    query.push(
        " WHERE id = ANY (ARRAY(
              SELECT (SELECT id FROM siltline.runs WHERE job = ANY (ARRAY[name]) ORDER BY job DESC, id DESC LIMIT 1)
                FROM unnest(",
    );
    let records = query.push_bind(jobs).push(") AS name))").build_query_as::<Record>().fetch_all(db).await?;
    records.into_iter().map(|record| record.into_run(with_values)).collect()
}

pub async fn statements(db: impl PgExecutor<'_>, id: i64) -> Result<Option<Vec<Statement>>> {
    let query = sqlx::query_scalar("SELECT statements FROM siltline.runs WHERE id = $1");
    Ok(query.bind(id).fetch_optional(db).await?.map(|Json(statements)| statements))
}

/// The id that the next run is likely to get.
pub async fn next_id(db: impl PgExecutor<'_>) -> Result<i64> {
    Ok(sqlx::query_scalar("SELECT coalesce(max(id), 0) + 1 FROM siltline.runs").fetch_one(db).await?)
}

/// The last statement of a load's transaction. An error means that the claim is lost, and nothing may commit.
pub async fn succeed(conn: &mut PgConnection, task: &Task, report: &Report) -> Result<()> {
    let done = sqlx::query(
        "UPDATE siltline.runs
            SET status = 'succeeded', finished_at = clock_timestamp(),
                counts = $3::json, warnings = $4::json, statements = $5::json, samples = $6::json, files = $7::json, erased = $8::json
          WHERE id = $1 AND attempt = $2 AND status = 'running' AND NOT cancel_requested",
    )
    .bind(task.run_id)
    .bind(task.attempt)
    .bind(json(&report.rows))
    .bind(json(&report.warnings))
    .bind(json(&report.statements))
    .bind(json(&report.samples))
    .bind((!report.files.is_empty()).then(|| json(&report.files)))
    .bind((!report.erased.is_empty()).then(|| json(&report.erased)))
    .execute(conn)
    .await?;
    claimed(done.rows_affected())
}

/// Keeps the run from being cancelled until the transaction ends.
pub async fn hold(conn: &mut PgConnection, task: &Task) -> Result<()> {
    let query = sqlx::query(
        "SELECT FROM siltline.runs WHERE id = $1 AND attempt = $2 AND status = 'running' AND NOT cancel_requested
            FOR NO KEY UPDATE",
    );
    claimed(query.bind(task.run_id).bind(task.attempt).execute(conn).await?.rows_affected())
}

fn claimed(runs: u64) -> Result<()> {
    match runs {
        0 => Err(Error::new(Code::WorkerLost, "the run was cancelled or taken over before it could commit")),
        _ => Ok(()),
    }
}

/// Whether a continuous schedule has queued it.
pub async fn is_continuous(conn: &mut PgConnection, id: i64) -> Result<bool> {
    let query = sqlx::query_scalar("SELECT EXISTS (SELECT FROM siltline.runs WHERE id = $1 AND origin = 'continuous')");
    Ok(query.bind(id).fetch_one(conn).await?)
}

/// Deletes up to `limit` runs that ended more than `keep` ago, sparing each job's last success. Returns how many.
pub async fn forget(db: impl PgExecutor<'_>, keep: Duration, limit: i64) -> Result<u64> {
    let query = sqlx::query(
        "DELETE FROM siltline.runs WHERE id = ANY (ARRAY(
             SELECT id FROM siltline.runs
              WHERE finished_at < now() - $1 AND id NOT IN (SELECT last_success_run_id FROM siltline.jobs)
              ORDER BY finished_at LIMIT $2 FOR UPDATE SKIP LOCKED))",
    );
    Ok(query.bind(keep).bind(limit).execute(db).await?.rows_affected())
}

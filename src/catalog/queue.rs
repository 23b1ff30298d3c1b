//! A run's way through the queue. Each step is one guarded statement.

use std::time::Duration;

use sqlx::types::Json;
use sqlx::{FromRow, PgConnection, PgExecutor, PgPool};

use super::codec::{json, variant};
use crate::error::{Code, Error, Result};
use crate::model::report::{Counts, Phase, Report};
use crate::model::run::Status;
use crate::model::task::{RunRequest, Task};

/// How long a worker may be silent before its run is taken over.
const LEASE: Duration = Duration::from_secs(12);
/// The same once its backend is gone: just long enough for a live worker to give the reason itself.
const GRACE: Duration = Duration::from_millis(1500);

pub struct Submission<'a> {
    pub job: &'a str,
    pub request: &'a RunRequest,
    pub reverts: Option<i64>,
    pub requested_by: Option<&'a str>,
    pub idempotency_key: Option<&'a str>,
}

/// The new run's id. `None` if the job is gone, or the idempotency key is taken.
pub async fn submit(db: impl PgExecutor<'_>, submission: &Submission<'_>) -> Result<Option<i64>> {
    let query = sqlx::query_scalar(
        "INSERT INTO siltline.runs (job, origin, request, reverts, requested_by, idempotency_key)
         SELECT name, 'request', $2, $3, $4, $5 FROM siltline.jobs WHERE name = $1 FOR KEY SHARE
         ON CONFLICT DO NOTHING
         RETURNING id",
    )
    .bind(submission.job)
    .bind(Json(submission.request))
    .bind(submission.reverts)
    .bind(submission.requested_by)
    .bind(submission.idempotency_key);
    Ok(query.fetch_optional(db).await?)
}

/// The run that first used an idempotency key, and what it asked for.
pub async fn submitted(db: impl PgExecutor<'_>, job: &str, key: Option<&str>) -> Result<Option<(i64, RunRequest)>> {
    let query = sqlx::query_as("SELECT id, request FROM siltline.runs WHERE job = $1 AND idempotency_key = $2");
    Ok(query.bind(job).bind(key).fetch_optional(db).await?.map(|(id, Json(request))| (id, request)))
}

/// Takes the next run for this very connection, whose end is then the end of the claim, and names it after the run.
/// Runs that read one of the `avoided` connections are passed over.
pub async fn claim(conn: &mut PgConnection, avoided: &[String]) -> Result<Option<Task>> {
    let claimed = sqlx::query_as("SELECT * FROM siltline.claim_run($1)").bind(avoided).fetch_all(conn).await?.pop();
    Ok(claimed.map(|(run_id, attempt, job_name, Json(job), Json(request), reverts)| Task {
        run_id,
        attempt,
        job_name,
        job,
        request,
        reverts,
    }))
}

#[derive(Clone, Copy)]
pub struct Attempt {
    pub run_id: i64,
    pub number: i32,
}

/// Extends the lease and publishes progress. Says whether the worker should go on.
pub async fn renew(db: impl PgExecutor<'_>, attempt: Attempt, phase: Phase, rows: Counts) -> Result<bool> {
    let query = sqlx::query_scalar(
        "WITH lease AS (
             UPDATE siltline.leases SET renewed_at = clock_timestamp(), phase = $3, counts = $4::json
              WHERE run_id = $1 AND attempt = $2
             RETURNING backend_pid, backend_start)
         SELECT EXISTS (
             SELECT FROM siltline.runs
              WHERE id = $1 AND attempt = $2 AND NOT cancel_requested
                -- After its commit, a run may still be tidying its source.
                AND (status = 'succeeded' OR status = 'running' AND EXISTS (
                         SELECT FROM lease, pg_stat_get_activity(lease.backend_pid) AS backend
                          WHERE backend.backend_start = lease.backend_start)))",
    );
    Ok(query.bind(attempt.run_id).bind(attempt.number).bind(phase.to_string()).bind(json(&rows)).fetch_one(db).await?)
}

/// If the attempt's backend and the `others` that it opened all wait for the daemon: a text that changes when any of
/// them hears from it.
pub async fn standstill(db: impl PgExecutor<'_>, attempt: Attempt, others: &[i32]) -> Result<Option<String>> {
    let query = sqlx::query_scalar(
        "SELECT CASE WHEN bool_and(wait_event_type IS NOT DISTINCT FROM 'Client') IS NOT FALSE
                     THEN concat(max(state_change), ' ', sum(bytes_processed)) END
           FROM pg_stat_activity LEFT JOIN pg_stat_progress_copy USING (pid)
          WHERE pid = ANY ($3) OR pid = (SELECT backend_pid FROM siltline.leases WHERE run_id = $1 AND attempt = $2)",
    );
    Ok(query.bind(attempt.run_id).bind(attempt.number).bind(others).fetch_one(db).await?)
}

/// Ends an attempt that did not succeed: the run is cancelled, waits for a retry, or fails. With no `fault` it is
/// handed back, which costs no retry. `None` if the attempt had ended already, as when only a COMMIT's reply was lost.
pub async fn end(pool: &PgPool, attempt: Attempt, fault: Option<&Error>, report: &Report) -> Result<Option<Status>> {
    // First, because the backend may hold the lock on the run's row.
    sqlx::query(
        "SELECT pg_terminate_backend(backend.pid)
           FROM siltline.leases AS lease, pg_stat_get_activity(lease.backend_pid) AS backend
          WHERE run_id = $1 AND attempt = $2 AND backend.backend_start = lease.backend_start
            AND backend.application_name = 'siltline run ' || run_id",
    )
    .bind(attempt.run_id)
    .bind(attempt.number)
    .execute(pool)
    .await?;
    let status: Option<String> = sqlx::query_scalar(
        "WITH outcome AS (
             SELECT run.id,
                    CASE WHEN cancel_requested THEN 'cancelled'
                         WHEN $3::json IS NULL OR $4 AND cardinality(failed_attempts) < job.retries THEN 'queued'
                         ELSE 'failed' END AS status
               FROM siltline.runs AS run
               LEFT JOIN siltline.jobs AS job ON job.name = run.job
              WHERE run.id = $1 AND attempt = $2 AND status = 'running'
                FOR NO KEY UPDATE OF run)
         UPDATE siltline.runs AS run
            SET status = outcome.status,
                error = CASE outcome.status WHEN 'failed' THEN $3::json WHEN 'cancelled' THEN $6::json END,
                finished_at = CASE WHEN outcome.status <> 'queued' THEN clock_timestamp() END,
                retry_at = CASE WHEN outcome.status = 'queued' AND $5 THEN clock_timestamp()
                           + interval '1 second' * least(4 ^ least(cardinality(failed_attempts), 5), 600) END,
                failed_attempts = CASE WHEN $3::json IS NULL OR cancel_requested THEN failed_attempts
                                  ELSE failed_attempts || json_build_object(
                                      'attempt', attempt, 'failed_at', clock_timestamp(), 'error', $3::json) END,
                counts = $7::json, warnings = $8::json, statements = $9::json, samples = $10::json
           FROM outcome
          WHERE run.id = outcome.id
         RETURNING run.status",
    )
    .bind(attempt.run_id)
    .bind(attempt.number)
    .bind(fault.map(json))
    .bind(fault.is_some_and(|fault| fault.passing))
    .bind(fault.is_some_and(|fault| fault.code != Code::WorkerLost))
    .bind(cancellation("the run was cancelled"))
    .bind(json(&report.rows))
    .bind(json(&report.warnings))
    .bind(json(&report.statements))
    .bind(json(&report.samples))
    .fetch_all(pool)
    .await?
    .pop();
    status.as_deref().map(variant).transpose()
}

/// The attempts whose worker is dead, frozen or cut off, each with its job. Also clears away spent leases.
pub async fn abandoned(db: impl PgExecutor<'_>) -> Result<Vec<(Attempt, String)>> {
    let query = sqlx::query_as(
        "WITH spent AS (
             DELETE FROM siltline.leases AS lease
              WHERE renewed_at < now() - $1
                AND NOT EXISTS (SELECT FROM siltline.runs WHERE id = lease.run_id AND status = 'running'))
         SELECT run.id, run.attempt, run.job
           FROM siltline.runs AS run
           LEFT JOIN siltline.leases AS lease ON lease.run_id = run.id
          WHERE run.status = 'running'
            AND (lease.run_id IS NULL
                 OR renewed_at < now() - $1
                 OR renewed_at < now() - $2 AND NOT EXISTS (
                        SELECT FROM pg_stat_get_activity(lease.backend_pid) AS backend
                         WHERE backend.backend_start = lease.backend_start))",
    );
    let rows = query.bind(LEASE).bind(GRACE).fetch_all(db).await?;
    Ok(rows.into_iter().map(|(run_id, number, job)| (Attempt { run_id, number }, job)).collect())
}

/// Ends a queued run, or tells a running one's worker to. From here on the run cannot commit.
pub async fn cancel(db: impl PgExecutor<'_>, id: i64) -> Result<()> {
    let query = sqlx::query(
        "UPDATE siltline.runs
            SET cancel_requested = true, retry_at = NULL,
                status = CASE status WHEN 'queued' THEN 'cancelled' ELSE status END,
                error = CASE status WHEN 'queued' THEN $2::json END,
                finished_at = CASE status WHEN 'queued' THEN clock_timestamp() END
          WHERE id = $1 AND finished_at IS NULL
         RETURNING pg_notify('siltline_runs', id::text)",
    );
    query.bind(id).bind(cancellation("the run was cancelled")).execute(db).await?;
    Ok(())
}

/// Cancels a job's queued runs: those that it queued by itself and, if `requested_too`, the others.
pub async fn cancel_waiting(conn: &mut PgConnection, job: &str, requested_too: bool, reason: &str) -> Result<()> {
    let query = sqlx::query(
        "UPDATE siltline.runs
            SET status = 'cancelled', error = $3::json, finished_at = clock_timestamp(), retry_at = NULL
          WHERE job = $1 AND status = 'queued' AND ($2 OR origin <> 'request')",
    );
    query.bind(job).bind(requested_too).bind(cancellation(reason)).execute(conn).await?;
    Ok(())
}

fn cancellation(reason: &str) -> String {
    json(&Error::new(Code::Cancelled, reason))
}

/// A run of one of `jobs` that is in progress, with its job.
pub async fn any_running(db: impl PgExecutor<'_>, jobs: &[&str]) -> Result<Option<(i64, String)>> {
    let query = sqlx::query_as("SELECT id, job FROM siltline.runs WHERE job = ANY ($1) AND status = 'running' LIMIT 1");
    Ok(query.bind(jobs).fetch_optional(db).await?)
}

/// The run that is to revert this one, and whether it has.
pub async fn revert_of(db: impl PgExecutor<'_>, id: i64) -> Result<Option<(i64, bool)>> {
    let query = sqlx::query_as(
        "SELECT id, status = 'succeeded' FROM siltline.runs
          WHERE job = (SELECT job FROM siltline.runs WHERE id = $1) AND id > $1 AND reverts = $1
            AND status IN ('queued', 'running', 'succeeded')
          LIMIT 1",
    );
    Ok(query.bind(id).fetch_optional(db).await?)
}

#[derive(FromRow)]
pub struct Depth {
    pub queued: i64,
    pub running: i64,
    pub longest_wait_seconds: f64,
    pub webhooks: i64,
}

pub async fn depth(db: impl PgExecutor<'_>) -> Result<Depth> {
    let query = sqlx::query_as(
        "SELECT count(*) AS queued,
                coalesce(extract(epoch FROM now() - min(queued_at)), 0)::float8 AS longest_wait_seconds,
                (SELECT count(*) FROM siltline.runs WHERE status = 'running') AS running,
                (SELECT count(*) FROM siltline.webhooks) AS webhooks
           FROM siltline.runs WHERE status = 'queued'",
    );
    Ok(query.fetch_one(db).await?)
}

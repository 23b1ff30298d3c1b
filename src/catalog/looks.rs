//! Continuous jobs: when each is looked at, how far each lags, and how many of their runs are kept.

use std::collections::HashMap;
use std::time::Duration;

use chrono::{DateTime, Utc};
use sqlx::{PgExecutor, PgPool};

use super::jobs::Record;
use crate::error::Result;

/// Of the runs that one job's continuous loading has queued.
const KEPT_RUNS: i64 = 1000;

/// That the job `job` is continuous, and that a run of it may be queued. After a failure it waits, the longer the more
/// have come in a row.
macro_rules! is_free {
    () => {
        "job.is_continuous AND NOT job.paused
         AND NOT EXISTS (SELECT FROM siltline.runs WHERE runs.job = job.name AND status = 'queued')
         AND NOT EXISTS (SELECT FROM siltline.runs WHERE runs.job = job.name AND status = 'running')
         AND (SELECT max(finished_at) + least(count(*) ^ 3, 600) * interval '1 s' > clock_timestamp()
                FROM (SELECT finished_at FROM siltline.runs
                       WHERE runs.job = job.name AND id > job.last_success_run_id AND revision = job.revision
                         AND loads AND status IN ('failed', 'cancelled')
                       ORDER BY id DESC LIMIT 9) AS failures) IS NOT TRUE"
    };
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Backlog {
    #[default]
    None,
    /// Only jobs that are not free have changes waiting.
    Held,
    Queued,
}

/// Queues a run of each free job that has changes waiting in the inbox.
pub async fn queue_for_inbox(pool: &PgPool) -> Result<Backlog> {
    let query = sqlx::query_as(concat!(
        "SELECT name, ",
        is_free!(),
        " FROM siltline.jobs AS job
         WHERE job.is_continuous AND NOT job.paused
           AND (SELECT oldest_at IS NOT NULL OR has_gap FROM siltline.unloaded WHERE name = job.name)"
    ));
    let behind: Vec<(String, bool)> = query.fetch_all(pool).await?;
    if behind.is_empty() {
        return Ok(Backlog::None);
    }
    let free = Vec::from_iter(behind.into_iter().filter_map(|(name, is_free)| is_free.then_some(name)));
    Ok(if queue(pool, &free).await? { Backlog::Queued } else { Backlog::Held })
}

/// Queues a run of each of these that is still free, and says whether any is. The run's own commit makes that durable.
pub async fn queue(pool: &PgPool, names: &[String]) -> Result<bool> {
    if names.is_empty() {
        return Ok(false);
    }
    let mut tx = super::begin(pool).await?;
    let lock = "SELECT name, set_config('synchronous_commit', 'off', true) FROM siltline.jobs
                 WHERE name = ANY ($1) FOR NO KEY UPDATE SKIP LOCKED";
    let locked: Vec<String> = sqlx::query_scalar(lock).bind(names).fetch_all(&mut *tx).await?;
    let query = sqlx::query(concat!(
        r#"INSERT INTO siltline.runs (job, origin, request)
           SELECT name, 'continuous', '{"mode": "load", "dry_run": false, "force": false}'
             FROM siltline.jobs AS job WHERE name = ANY ($1) AND "#,
        is_free!()
    ));
    let queued = query.bind(locked).execute(&mut *tx).await?.rows_affected();
    tx.commit().await?;
    Ok(queued > 0)
}

/// Whether a run of the job has been reverted since its last load.
pub async fn is_reverted(db: impl PgExecutor<'_>, job: &str) -> Result<bool> {
    let query = sqlx::query_scalar(
        "SELECT EXISTS (SELECT FROM siltline.runs
                         WHERE job = $1 AND id > (SELECT last_success_run_id FROM siltline.jobs WHERE name = $1)
                           AND reverts IS NOT NULL AND status = 'succeeded')",
    );
    Ok(query.bind(job).fetch_one(db).await?)
}

/// Up to `limit` jobs that are due for a look, longest due first. No one else takes them for `lease`.
pub async fn claim(db: impl PgExecutor<'_>, limit: i64, lease: Duration) -> Result<Vec<Record>> {
    let query = sqlx::query_as(concat!(
        "WITH claimed AS (
             INSERT INTO siltline.looks (job, due_at)
             SELECT name, clock_timestamp() + $2
               FROM siltline.jobs AS job LEFT JOIN siltline.looks AS look ON look.job = job.name
              WHERE (due_at > clock_timestamp()) IS NOT TRUE AND ",
        is_free!(),
        "     ORDER BY due_at NULLS FIRST LIMIT $1
             ON CONFLICT (job) DO UPDATE SET due_at = excluded.due_at WHERE looks.due_at <= clock_timestamp()
             RETURNING job)
         SELECT jobs.* FROM siltline.jobs JOIN claimed ON job = name"
    ));
    Ok(query.bind(limit).bind(lease).fetch_all(db).await?)
}

/// Ends a look. `quiet_at` is when it began, if it found nothing.
pub async fn rest(db: impl PgExecutor<'_>, job: &str, pause: Duration, quiet_at: Option<DateTime<Utc>>) -> Result<()> {
    let query = sqlx::query(
        "UPDATE siltline.looks SET due_at = clock_timestamp() + $2, quiet_at = coalesce($3, quiet_at) WHERE job = $1",
    );
    query.bind(job).bind(pause).bind(quiet_at).execute(db).await?;
    Ok(())
}

/// For those of `names` that read the inbox or are continuous: for how many seconds a change may have been waiting.
/// A stream that is idle reports only every few seconds, so that much is no lag.
pub async fn lags(db: impl PgExecutor<'_>, names: &[&str]) -> Result<HashMap<String, f64>> {
    let query = sqlx::query_as(
        "SELECT name, round(greatest(extract(epoch FROM clock_timestamp() - since), 0), 3)::float8
           FROM siltline.jobs AS job LEFT JOIN siltline.unloaded USING (name),
                LATERAL (SELECT CASE
                    WHEN current_at IS NULL OR has_gap IS NOT FALSE
                    THEN greatest(created_at, (SELECT quiet_at FROM siltline.looks WHERE looks.job = name),
                                  (SELECT started_at FROM siltline.runs WHERE id = last_success_run_id))
                    ELSE least(oldest_at, CASE WHEN current_at < now() - interval '15 s' THEN current_at END)
                    END) AS waiting (since)
          WHERE name = ANY ($1) AND (is_continuous OR definition #>> '{extract,method}' = 'replication')",
    );
    Ok(query.bind(names).fetch_all(db).await?.into_iter().collect())
}

/// Forgets the older runs that continuous loading has queued, here or downstream, and the way back to them.
/// One stays if it failed, owes a webhook, or was the first to reject some row.
pub async fn thin_runs(pool: &PgPool) -> Result<()> {
    let query = sqlx::query_as(
        "WITH RECURSIVE busy (name) AS (
             SELECT name FROM siltline.jobs WHERE is_continuous
              UNION
             SELECT job FROM siltline.dependencies JOIN busy ON upstream = name)
         SELECT name, id
           FROM busy, LATERAL (SELECT id FROM siltline.runs WHERE job = name AND origin IN ('continuous', 'after')
                                ORDER BY job, id DESC OFFSET $1 LIMIT 1) AS newest_spare",
    );
    let spare: Vec<(String, i64)> = query.bind(KEPT_RUNS).fetch_all(pool).await?;
    for (job, last) in spare {
        let query = sqlx::query(
            "WITH barred AS (DELETE FROM siltline.undo WHERE job = $1 AND run_id <= $2),
                  firsts AS (
                      SELECT run_id
                        FROM (SELECT run_id, upper(ids) AS next, max(upper(ids)) OVER (
                                         ORDER BY run_id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS known
                                FROM siltline.rejections
                               WHERE target_id = (SELECT id FROM siltline.targets WHERE job = $1)) AS rejecting
                       WHERE (next <= known) IS NOT TRUE)
             DELETE FROM siltline.runs
              WHERE job = $1 AND id <= $2 AND origin IN ('continuous', 'after') AND status = 'succeeded'
                AND id NOT IN (TABLE firsts) AND id NOT IN (SELECT run_id FROM siltline.webhooks)
                AND id <> (SELECT last_success_run_id FROM siltline.jobs WHERE name = $1)",
        );
        query.bind(job).bind(last).execute(pool).await?;
    }
    Ok(())
}

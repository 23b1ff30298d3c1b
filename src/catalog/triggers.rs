//! What starts a run without a request: the ticks of a schedule, and the success of the jobs in `after`.

use chrono::{DateTime, Utc};
use sqlx::types::Json;
use sqlx::{PgConnection, PgExecutor};

use super::jobs::Record;
use crate::error::Result;
use crate::model::run::Origin;
use crate::model::task::{Mode, RunRequest};

/// The jobs that have a tick due or news from upstream. Takes no lock, so the answer is a hint.
pub async fn candidates(db: impl PgExecutor<'_>, limit: i64) -> Result<Vec<String>> {
    let query = sqlx::query_scalar(
        "SELECT name FROM siltline.jobs
          WHERE NOT paused
            AND (least(next_load_at, next_reconcile_at) <= now() OR name IN (SELECT name FROM siltline.jobs_with_news))
          ORDER BY priority DESC, least(next_load_at, next_reconcile_at), name
          LIMIT $1",
    );
    Ok(query.bind(limit).fetch_all(db).await?)
}

/// Those of `names` that no other daemon is seeing to, as they are now.
pub async fn lock(conn: &mut PgConnection, names: &[String]) -> Result<Vec<Record>> {
    let query = sqlx::query_as(
        "SELECT * FROM siltline.jobs WHERE name = ANY ($1) AND NOT paused ORDER BY name FOR NO KEY UPDATE SKIP LOCKED",
    );
    Ok(query.bind(names).fetch_all(conn).await?)
}

pub async fn set_next_ticks(
    conn: &mut PgConnection,
    job: &str,
    load: Option<DateTime<Utc>>,
    reconcile: Option<DateTime<Utc>>,
) -> Result<()> {
    let query = sqlx::query("UPDATE siltline.jobs SET next_load_at = $2, next_reconcile_at = $3 WHERE name = $1");
    query.bind(job).bind(load).bind(reconcile).execute(conn).await?;
    Ok(())
}

/// Whether all of a locked job's `after` have succeeded since it last looked. If so, it now has.
pub async fn take_news(conn: &mut PgConnection, job: &str) -> Result<bool> {
    let query = sqlx::query(
        "UPDATE siltline.dependencies AS dependency
            SET seen_run_id = upstream.last_success_run_id
           FROM siltline.jobs AS upstream
          WHERE dependency.job = $1 AND upstream.name = dependency.upstream
            AND EXISTS (SELECT FROM siltline.jobs_with_news WHERE name = $1)",
    );
    Ok(query.bind(job).execute(conn).await?.rows_affected() > 0)
}

/// Queues a run of a locked job, unless one of the same origin is waiting.
pub async fn fire(conn: &mut PgConnection, job: &str, origin: Origin, tick: Option<DateTime<Utc>>) -> Result<()> {
    let mode = if origin == Origin::Reconcile { Mode::Full } else { Mode::Load };
    sqlx::query(
        "INSERT INTO siltline.runs (job, origin, scheduled_for, request)
         SELECT $1, $2, $3, $4
          WHERE NOT EXISTS (SELECT FROM siltline.runs WHERE job = $1 AND status = 'queued' AND origin = $2)",
    )
    .bind(job)
    .bind(origin.to_string())
    .bind(tick)
    .bind(Json(RunRequest { mode, ..RunRequest::default() }))
    .execute(conn)
    .await?;
    Ok(())
}

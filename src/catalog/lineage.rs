//! The outbox of OpenLineage events: a row for each run, from its start until its end has been told.

use std::time::Duration;

use sqlx::{FromRow, PgConnection, PgExecutor};

use super::queue::Attempt;
use crate::error::Result;
use crate::sql::TableName;

/// A start waits this long for its datasets, and an end this long for a worker that has gone silent.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(FromRow)]
pub struct Owed {
    pub run_id: i64,
    pub uuid: String,
    pub job: String,
    /// As JSON.
    pub datasets: Option<String>,
    /// Its start has been told.
    pub is_started: bool,
    pub has_ended: bool,
    /// Counting this one.
    pub attempts: i32,
}

/// As with the claim, the load's own commit makes this durable.
pub async fn open(conn: &mut PgConnection, attempt: Attempt, job: &str) -> Result<()> {
    let query = sqlx::query(
        "INSERT INTO siltline.lineage (run_id, held_by, job, due_at)
         SELECT $1, $2, $3, now() + $4 FROM set_config('synchronous_commit', 'off', true)
         ON CONFLICT (run_id) DO UPDATE SET held_by = $2",
    );
    query.bind(attempt.run_id).bind(attempt.number).bind(job).bind(PATIENCE).execute(conn).await?;
    Ok(())
}

/// Notes what the attempt has come to know. With `is_final`, the run's end need wait no longer.
pub async fn describe(db: impl PgExecutor<'_>, attempt: Attempt, datasets: Option<&str>, is_final: bool) -> Result<()> {
    let query = sqlx::query(
        "UPDATE siltline.lineage
            SET datasets = coalesce($3::json, datasets), held_by = CASE WHEN NOT $4 THEN held_by END,
                due_at = CASE attempts WHEN 0 THEN now() ELSE due_at END
           FROM set_config('synchronous_commit', 'off', true)
          WHERE run_id = $1 AND held_by = $2",
    );
    query.bind(attempt.run_id).bind(attempt.number).bind(datasets).bind(is_final).execute(db).await?;
    Ok(())
}

/// Takes up to `limit` runs that have an event to send, which fall due again after `hold` unless they are settled.
pub async fn take_due(db: impl PgExecutor<'_>, limit: i64, hold: Duration) -> Result<Vec<Owed>> {
    let query = sqlx::query_as(
        "WITH due AS MATERIALIZED (
             SELECT run_id, has_ended
               FROM siltline.lineage AS owed,
                    LATERAL (SELECT finished_at IS NOT NULL AND NOT EXISTS (
                                        SELECT FROM siltline.leases
                                         WHERE run_id = id AND attempt = held_by AND renewed_at > now() - $3)
                               FROM siltline.runs WHERE id = owed.run_id OFFSET 0) AS run (has_ended)
              WHERE due_at <= now() AND (has_ended OR NOT is_started)
              ORDER BY due_at LIMIT $1 FOR UPDATE OF owed SKIP LOCKED)
         UPDATE siltline.lineage AS owed SET attempts = attempts + 1, due_at = now() + $2
           FROM due WHERE owed.run_id = due.run_id
         RETURNING owed.run_id, uuid::text, job, datasets::text, is_started, has_ended, attempts",
    );
    Ok(query.bind(limit).bind(hold).bind(PATIENCE).fetch_all(db).await?)
}

pub async fn postpone(db: impl PgExecutor<'_>, owed: &Owed, delay: Duration) -> Result<()> {
    let query = sqlx::query(
        "UPDATE siltline.lineage SET is_started = $2, attempts = $3, due_at = now() + $4 WHERE run_id = $1",
    );
    query.bind(owed.run_id).bind(owed.is_started).bind(owed.attempts).bind(delay).execute(db).await?;
    Ok(())
}

pub async fn remove(db: impl PgExecutor<'_>, run_id: i64) -> Result<()> {
    sqlx::query("DELETE FROM siltline.lineage WHERE run_id = $1").bind(run_id).execute(db).await?;
    Ok(())
}

/// The tables that these jobs have loaded, in their order.
pub async fn targets(db: impl PgExecutor<'_>, jobs: &[&str]) -> Result<Vec<TableName>> {
    let query = sqlx::query_as(
        "SELECT schema_name, table_name FROM siltline.targets WHERE job = ANY ($1)
          GROUP BY 1, 2 ORDER BY min(array_position($1, job))",
    );
    let found: Vec<(String, String)> = query.bind(jobs).fetch_all(db).await?;
    Ok(found.iter().map(|(schema, name)| TableName::new(schema, name)).collect())
}

pub async fn database(db: impl PgExecutor<'_>) -> Result<String> {
    Ok(sqlx::query_scalar("SELECT current_database()::text").fetch_one(db).await?)
}

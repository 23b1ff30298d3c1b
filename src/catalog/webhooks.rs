//! The outbox of webhooks. A run's end adds to it in the same transaction.

use std::time::Duration;

use sqlx::{FromRow, PgExecutor};

use crate::error::Result;

#[derive(FromRow)]
pub struct Delivery {
    pub run_id: i64,
    pub url: String,
    /// Counting this one.
    pub attempts: i32,
}

/// Takes up to `limit` deliveries, which fall due again after `hold` unless they are settled.
pub async fn take_due(db: impl PgExecutor<'_>, limit: i64, hold: Duration) -> Result<Vec<Delivery>> {
    let query = sqlx::query_as(
        "UPDATE siltline.webhooks SET attempts = attempts + 1, due_at = now() + $2
          WHERE run_id = ANY (ARRAY(
                    SELECT run_id FROM siltline.webhooks WHERE due_at <= now()
                     ORDER BY due_at LIMIT $1 FOR UPDATE SKIP LOCKED))
         RETURNING run_id, url, attempts",
    );
    Ok(query.bind(limit).bind(hold).fetch_all(db).await?)
}

pub async fn postpone(db: impl PgExecutor<'_>, run_id: i64, delay: Duration) -> Result<()> {
    let query = sqlx::query("UPDATE siltline.webhooks SET due_at = now() + $2 WHERE run_id = $1");
    query.bind(run_id).bind(delay).execute(db).await?;
    Ok(())
}

pub async fn remove(db: impl PgExecutor<'_>, run_id: i64) -> Result<()> {
    sqlx::query("DELETE FROM siltline.webhooks WHERE run_id = $1").bind(run_id).execute(db).await?;
    Ok(())
}

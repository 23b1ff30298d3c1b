//! The rows that runs have set aside. A load's own SQL writes them.

use std::time::Duration;

use sqlx::types::Json;
use sqlx::{PgConnection, PgExecutor};

use crate::error::Result;
use crate::model::answers::Reject;
use crate::model::row::ShownRow;

pub async fn list(db: impl PgExecutor<'_>, run_id: i64, after_id: Option<i64>, limit: i64) -> Result<Vec<Reject>> {
    let query = sqlx::query_as(
        "SELECT id, check_name, content FROM siltline.rejects WHERE run_id = $1 AND id > $2 ORDER BY id LIMIT $3",
    );
    let rows = query.bind(run_id).bind(after_id.unwrap_or(0)).bind(limit).fetch_all(db).await?;
    Ok(rows.into_iter().map(|(id, check, Json(ShownRow(row)))| Reject { id, check, row }).collect())
}

/// How many rows each check has set aside, most first.
pub async fn counts(conn: &mut PgConnection, run_id: i64) -> Result<Vec<(String, i64)>> {
    let query = sqlx::query_as(
        "SELECT check_name, count(*) FROM siltline.rejects WHERE run_id = $1 GROUP BY check_name ORDER BY 2 DESC, 1",
    );
    Ok(query.bind(run_id).fetch_all(conn).await?)
}

/// The positions at which the rows without a usable key are to be read again.
pub async fn revisits(conn: &mut PgConnection, run_id: i64, limit: i64) -> Result<Vec<String>> {
    let query = sqlx::query_scalar(
        "SELECT DISTINCT revisit FROM siltline.rejects WHERE run_id = $1 AND revisit IS NOT NULL ORDER BY 1 LIMIT $2",
    );
    Ok(query.bind(run_id).bind(limit).fetch_all(conn).await?)
}

/// The keys or groups by which the other rows are.
pub async fn retries(conn: &mut PgConnection, run_id: i64, limit: i64) -> Result<Vec<Vec<Option<String>>>> {
    let query = sqlx::query_scalar(
        "SELECT DISTINCT retry FROM siltline.rejects WHERE run_id = $1 AND retry IS NOT NULL ORDER BY 1 LIMIT $2",
    );
    Ok(query.bind(run_id).bind(limit).fetch_all(conn).await?)
}

/// Deletes those of the runs that ended more than `keep` ago, or are forgotten.
pub async fn forget(db: impl PgExecutor<'_>, keep: Duration) -> Result<()> {
    let query = sqlx::query(
        "DELETE FROM siltline.rejects AS reject
          WHERE NOT EXISTS (SELECT FROM siltline.runs WHERE id = reject.run_id AND finished_at >= now() - $1)",
    );
    query.bind(keep).execute(db).await?;
    Ok(())
}

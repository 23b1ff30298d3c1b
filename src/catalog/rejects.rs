//! The rows that runs have set aside. A load's own SQL writes them.

use chrono::{DateTime, Utc};
use sqlx::types::Json;
use sqlx::{PgConnection, PgExecutor};

use crate::error::Result;
use crate::model::answers::Reject;
use crate::model::batch::BAD_VALUE;
use crate::model::row::clipped_row;
use crate::sql::built;

pub async fn list(db: impl PgExecutor<'_>, run_id: i64, after_id: Option<i64>, limit: i64) -> Result<Vec<Reject>> {
    let query = sqlx::query_as(built(format!(
        "SELECT id, check_name, coalesce({}, content)
           FROM (SELECT * FROM siltline.run_rejects WHERE run_id = $1 AND id > $2 ORDER BY id LIMIT $3) AS page ORDER BY id",
        clipped_row("content")
    )));
    let rows = query.bind(run_id).bind(after_id.unwrap_or(0)).bind(limit).fetch_all(db).await?;
    Ok(rows.into_iter().map(|(id, check, Json(row))| Reject { id, check, row }).collect())
}

/// How many rows each check has set aside, most first.
pub async fn counts(conn: &mut PgConnection, run_id: i64) -> Result<Vec<(String, i64)>> {
    let query = sqlx::query_as(
        "SELECT check_name, count(*) FROM siltline.run_rejects WHERE run_id = $1 GROUP BY check_name ORDER BY 2 DESC, 1",
    );
    Ok(query.bind(run_id).fetch_all(conn).await?)
}

/// A captured state that cannot be decoded is known only by its time. Its text may hold columns that the job excludes.
pub async fn record_undecodable(
    conn: &mut PgConnection,
    run_id: i64,
    target_id: i64,
    times: &[DateTime<Utc>],
) -> Result<()> {
    let query = sqlx::query(
        "WITH added AS (
             INSERT INTO siltline.rejects (target_id, check_name, content)
             SELECT $2, $3, json_build_object('captured_at', at) FROM unnest($4::timestamptz[]) AS at
             RETURNING id)
         INSERT INTO siltline.rejections SELECT $1, $2, range_agg(int8range(id, id, '[]')) FROM added",
    );
    query.bind(run_id).bind(target_id).bind(BAD_VALUE).bind(times).execute(conn).await?;
    Ok(())
}

/// A run's rejects, to be `put_back` once the transaction that found them is taken back.
pub async fn take_out(conn: &mut PgConnection, run_id: i64) -> Result<Option<String>> {
    let query = sqlx::query_scalar(
        "SELECT json_agg(reject ORDER BY id)::text FROM siltline.run_rejects AS reject WHERE run_id = $1",
    );
    Ok(query.bind(run_id).fetch_one(conn).await?)
}

pub async fn put_back(conn: &mut PgConnection, run_id: i64, target_id: i64, rejects: &str) -> Result<()> {
    let query = sqlx::query(
        "WITH added AS (
             INSERT INTO siltline.rejects (target_id, check_name, content, key, unit)
             SELECT $2, check_name, content, key, unit FROM json_populate_recordset(NULL::siltline.rejects, $3::json)
             RETURNING id)
         INSERT INTO siltline.rejections SELECT $1, $2, range_agg(int8range(id, id, '[]')) FROM added",
    );
    query.bind(run_id).bind(target_id).bind(rejects).execute(conn).await?;
    Ok(())
}

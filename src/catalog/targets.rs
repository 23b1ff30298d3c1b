//! What is remembered of each target table: its columns, its keys, and how far its job has read.

use chrono::{DateTime, Utc};
use sqlx::types::Json;
use sqlx::{FromRow, PgConnection, PgExecutor};

use super::json;
use crate::error::Result;
use crate::model::checkpoint::Checkpoint;
use crate::model::layout::Layout;
use crate::sql::TableName;

#[derive(Clone, Default, FromRow)]
pub struct Memory {
    #[sqlx(json(nullable))]
    pub layout: Option<Layout>,
    #[sqlx(json(nullable))]
    pub checkpoint: Option<Checkpoint>,
    pub highest_key: i64,
}

/// Another job's checkpoint is left out.
pub async fn find(conn: &mut PgConnection, table: &TableName, job: &str) -> Result<Memory> {
    let query = sqlx::query_as(
        "SELECT layout, CASE WHEN job = $3 THEN checkpoint END AS checkpoint, highest_key
           FROM siltline.targets WHERE schema_name = $1 AND table_name = $2",
    );
    Ok(query.bind(&table.schema).bind(&table.name).bind(job).fetch_optional(conn).await?.unwrap_or_default())
}

pub async fn save(conn: &mut PgConnection, table: &TableName, job: &str, run_id: i64, memory: &Memory) -> Result<()> {
    // Reading `left_behind` makes the job leave its former target before it takes this one.
    sqlx::query(
        "WITH left_behind AS (
             UPDATE siltline.targets SET job = NULL
              WHERE job = $3 AND (schema_name, table_name) <> ($1, $2) RETURNING 1)
         INSERT INTO siltline.targets (schema_name, table_name, job, layout, checkpoint, highest_key, run_id, saved_at)
         SELECT $1, $2, $3, $4::json, $5::json, $6, $7, clock_timestamp() FROM (SELECT count(*) FROM left_behind) AS done
             ON CONFLICT (schema_name, table_name) DO UPDATE
            SET job = excluded.job, layout = excluded.layout, checkpoint = excluded.checkpoint,
                highest_key = excluded.highest_key, run_id = excluded.run_id, saved_at = excluded.saved_at",
    )
    .bind(&table.schema)
    .bind(&table.name)
    .bind(job)
    .bind(memory.layout.as_ref().map(json))
    .bind(memory.checkpoint.as_ref().map(json))
    .bind(memory.highest_key)
    .bind(run_id)
    .execute(conn)
    .await?;
    Ok(())
}

/// A job's checkpoint, with the run that saved it and the time.
pub async fn checkpoint(db: impl PgExecutor<'_>, job: &str) -> Result<Option<(Checkpoint, i64, DateTime<Utc>)>> {
    let query = sqlx::query_as(
        "SELECT checkpoint, run_id, saved_at FROM siltline.targets WHERE job = $1 AND checkpoint IS NOT NULL",
    );
    let found = query.bind(job).fetch_optional(db).await?;
    Ok(found.map(|(Json(checkpoint), run_id, saved_at)| (checkpoint, run_id, saved_at)))
}

/// A column that holds a dimension's surrogate keys.
#[derive(FromRow)]
pub struct KeyHolder {
    pub job: String,
    pub schema_name: String,
    pub table_name: String,
    pub column_name: String,
    pub run_id: i64,
}

pub async fn key_holders(conn: &mut PgConnection, dimension: &str) -> Result<Vec<KeyHolder>> {
    let query = sqlx::query_as(
        "SELECT job, schema_name, table_name, known ->> 'name' AS column_name, run_id
           FROM siltline.targets, json_array_elements(layout -> 'columns') AS known
          WHERE known ->> 'keys_of' = $1 AND job IS NOT NULL",
    );
    Ok(query.bind(dimension).fetch_all(conn).await?)
}

/// The name by which sources know a job of this warehouse.
pub async fn reader(db: impl PgExecutor<'_>, job: &str) -> Result<String> {
    Ok(sqlx::query_scalar("SELECT id || '/' || $1 FROM siltline.installation").bind(job).fetch_one(db).await?)
}

//! The runs that can be reverted.

use std::time::Duration;

use sqlx::{FromRow, PgConnection};

use super::json;
use crate::error::Result;
use crate::model::checkpoint::Checkpoint;
use crate::model::layout::Layout;
use crate::plan::undo::Recipe;

#[derive(FromRow)]
pub struct Undo {
    pub run_id: i64,
    /// `None` if the job keeps no undo.
    #[sqlx(json(nullable))]
    pub recipe: Option<Recipe>,
    pub rows_added: i64,
    /// As they were before the run.
    #[sqlx(json(nullable))]
    pub layout: Option<Layout>,
    #[sqlx(json(nullable))]
    pub checkpoint: Option<Checkpoint>,
}

pub async fn save(conn: &mut PgConnection, job: &str, undo: &Undo) -> Result<()> {
    sqlx::query(
        "INSERT INTO siltline.undo (run_id, job, recipe, rows_added, layout, checkpoint)
         VALUES ($1, $2, $3::json, $4, $5::json, $6::json)",
    )
    .bind(undo.run_id)
    .bind(job)
    .bind(undo.recipe.as_ref().map(json))
    .bind(undo.rows_added)
    .bind(undo.layout.as_ref().map(json))
    .bind(undo.checkpoint.as_ref().map(json))
    .execute(conn)
    .await?;
    Ok(())
}

/// That of the job's newest run which changed rows and is not reverted.
pub async fn newest(conn: &mut PgConnection, job: &str) -> Result<Option<Undo>> {
    let query = sqlx::query_as("SELECT * FROM siltline.undo WHERE job = $1 ORDER BY run_id DESC LIMIT 1");
    Ok(query.bind(job).fetch_optional(conn).await?)
}

pub async fn exists(conn: &mut PgConnection, run_id: i64) -> Result<bool> {
    let query = sqlx::query_scalar("SELECT EXISTS (SELECT FROM siltline.undo WHERE run_id = $1)");
    Ok(query.bind(run_id).fetch_one(conn).await?)
}

/// False if it had expired. Its rows follow at the next `forget`.
pub async fn take(conn: &mut PgConnection, run_id: i64) -> Result<bool> {
    let query = sqlx::query("DELETE FROM siltline.undo WHERE run_id = $1");
    Ok(query.bind(run_id).execute(conn).await?.rows_affected() > 0)
}

/// Deletes what is older than `keep`, and the rows that no record needs.
pub async fn forget(conn: &mut PgConnection, keep: Duration) -> Result<()> {
    sqlx::query("DELETE FROM siltline.undo WHERE saved_at < now() - $1").bind(keep).execute(&mut *conn).await?;
    // Hopping from run to run in the index spares a scan of the rows that stay.
    sqlx::query(
        "WITH RECURSIVE kept (run_id) AS (
             SELECT min(run_id) FROM siltline.undo_rows
              UNION ALL
             SELECT (SELECT min(run_id) FROM siltline.undo_rows WHERE run_id > kept.run_id)
               FROM kept WHERE run_id IS NOT NULL)
         DELETE FROM siltline.undo_rows
          WHERE run_id = ANY (ARRAY(SELECT run_id FROM kept EXCEPT SELECT run_id FROM siltline.undo))",
    )
    .execute(conn)
    .await?;
    Ok(())
}

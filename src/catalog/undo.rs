//! The runs that can be reverted.

use sqlx::types::Json;
use sqlx::{FromRow, PgConnection};

use super::codec::json;
use crate::error::Result;
use crate::model::checkpoint::Checkpoint;
use crate::model::layout::Layout;
use crate::model::position::SourceMark;
use crate::model::recipe::Recipe;

#[derive(FromRow)]
pub struct Undo {
    pub run_id: i64,
    /// `None` if the job keeps no undo.
    #[sqlx(json(nullable))]
    pub recipe: Option<Recipe>,
    pub rows_added: i64,
    /// The run took files, and changed no row.
    pub is_quiet: bool,
    /// As they were before the run.
    #[sqlx(json(nullable))]
    pub layout: Option<Layout>,
    #[sqlx(json(nullable))]
    pub checkpoint: Option<Checkpoint>,
}

pub async fn save(conn: &mut PgConnection, job: &str, target_id: i64, undo: &Undo) -> Result<()> {
    sqlx::query(
        "INSERT INTO siltline.undo (run_id, job, recipe, rows_added, layout, checkpoint, target_id, is_quiet)
         VALUES ($1, $2, $3::json, $4, $5::json, $6::json, $7, $8)",
    )
    .bind(undo.run_id)
    .bind(job)
    .bind(undo.recipe.as_ref().map(json))
    .bind(undo.rows_added)
    .bind(undo.layout.as_ref().map(json))
    .bind(undo.checkpoint.as_ref().map(json))
    .bind(target_id)
    .bind(undo.is_quiet)
    .execute(conn)
    .await?;
    Ok(())
}

/// That of the job's newest run which is not reverted, and has changed rows or is `run_id`.
pub async fn newest(conn: &mut PgConnection, job: &str, run_id: i64) -> Result<Option<Undo>> {
    let query = sqlx::query_as(
        "SELECT * FROM siltline.undo WHERE job = $1 AND (NOT is_quiet OR run_id = $2) ORDER BY run_id DESC LIMIT 1",
    );
    Ok(query.bind(job).bind(run_id).fetch_optional(conn).await?)
}

/// Of the target's runs that have one, oldest first.
pub async fn recipes(conn: &mut PgConnection, target_id: i64) -> Result<Vec<(i64, Recipe)>> {
    let query = sqlx::query_as(
        "SELECT run_id, recipe FROM siltline.undo WHERE target_id = $1 AND recipe IS NOT NULL ORDER BY run_id",
    );
    Ok(query
        .bind(target_id)
        .fetch_all(conn)
        .await?
        .into_iter()
        .map(|(run_id, Json(recipe))| (run_id, recipe))
        .collect())
}

/// Of the target's runs that have changed rows, oldest first.
pub async fn of_writers(conn: &mut PgConnection, target_id: i64) -> Result<Vec<(i64, Option<Recipe>)>> {
    let query = sqlx::query_as(
        "SELECT run_id, recipe FROM siltline.undo WHERE target_id = $1 AND NOT is_quiet ORDER BY run_id",
    );
    let runs: Vec<(i64, Option<Json<Recipe>>)> = query.bind(target_id).fetch_all(conn).await?;
    Ok(runs.into_iter().map(|(run_id, recipe)| (run_id, recipe.map(|Json(recipe)| recipe))).collect())
}

pub async fn exists(conn: &mut PgConnection, run_id: i64) -> Result<bool> {
    let query = sqlx::query_scalar("SELECT EXISTS (SELECT FROM siltline.undo WHERE run_id = $1)");
    Ok(query.bind(run_id).fetch_one(conn).await?)
}

/// With those of the job's later runs. False if it had expired. Its rows follow at the next `stores::expire`.
pub async fn take(conn: &mut PgConnection, job: &str, run_id: i64) -> Result<bool> {
    let query = sqlx::query_scalar("DELETE FROM siltline.undo WHERE job = $1 AND run_id >= $2 RETURNING run_id");
    Ok(query.bind(job).bind(run_id).fetch_all(conn).await?.contains(&run_id))
}

/// The earliest position in its source that reverts could take the job back to. A run without a recipe bars the way.
pub async fn oldest_position(conn: &mut PgConnection, job: &str) -> Result<Option<SourceMark>> {
    let query = sqlx::query_scalar(
        "SELECT checkpoint -> 'source' FROM siltline.undo
          WHERE job = $1 AND checkpoint -> 'source' -> 'position' -> 'capture' IS NOT NULL
            AND run_id > (SELECT coalesce(max(run_id), 0) FROM siltline.undo WHERE job = $1 AND recipe IS NULL)
          ORDER BY run_id LIMIT 1",
    );
    Ok(query.bind(job).fetch_optional(conn).await?.map(|Json(position)| position))
}

/// The target has gained this many columns since the run kept its first rows.
pub async fn pad(conn: &mut PgConnection, run_id: i64, columns: usize) -> Result<()> {
    let query = sqlx::query(
        "UPDATE siltline.undo_rows
            SET images = ARRAY(SELECT left(image, -1) || repeat(',', $2) || ')' FROM unnest(images) AS image)
          WHERE run_id = $1 AND images IS NOT NULL AND $2 > 0",
    );
    query.bind(run_id).bind(columns as i32).execute(conn).await?;
    Ok(())
}

//! What the catalog holds of a column that is newly masked.

use indexmap::IndexMap;
use serde_json::Value;
use serde_json::value::RawValue;
use sqlx::types::Json;
use sqlx::{FromRow, PgConnection};

use super::codec::json;
use super::undo::Undo;
use crate::error::Result;
use crate::model::layout::Layout;

#[derive(FromRow)]
pub struct Reject {
    pub id: i64,
    /// Raw, so that no other value is rounded.
    pub content: Json<IndexMap<String, Box<RawValue>>>,
    pub key: Option<Vec<Option<String>>>,
    pub unit: Option<Value>,
}

/// That of the table which the job loaded last.
pub async fn last_layout(conn: &mut PgConnection, job: &str) -> Result<Option<Layout>> {
    let query = sqlx::query_scalar("SELECT layout FROM siltline.targets WHERE job = $1 AND layout IS NOT NULL");
    Ok(query.bind(job).fetch_optional(conn).await?.map(|Json(layout)| layout))
}

/// The other jobs whose targets were masked under another key.
pub async fn under_other_keys(conn: &mut PgConnection, job: &str, fingerprint: &str) -> Result<Vec<String>> {
    let query = sqlx::query_scalar(
        "SELECT job FROM siltline.targets WHERE job <> $1 AND layout ->> 'mask_key' <> $2 ORDER BY job",
    );
    Ok(query.bind(job).bind(fingerprint).fetch_all(conn).await?)
}

/// Oldest first. The lock keeps them from expiring.
pub async fn undos(conn: &mut PgConnection, target_id: i64) -> Result<Vec<Undo>> {
    let query = sqlx::query_as("SELECT * FROM siltline.undo WHERE target_id = $1 ORDER BY run_id FOR UPDATE");
    Ok(query.bind(target_id).fetch_all(conn).await?)
}

pub async fn amend_undo(conn: &mut PgConnection, undo: &Undo) -> Result<()> {
    let query = sqlx::query("UPDATE siltline.undo SET recipe = $2::json, layout = $3::json WHERE run_id = $1");
    let query = query.bind(undo.run_id).bind(undo.recipe.as_ref().map(json)).bind(undo.layout.as_ref().map(json));
    query.execute(conn).await?;
    Ok(())
}

/// Deletes the undo of the runs up to `run_id`, and at once all rows that no undo needs.
pub async fn forget_undo(conn: &mut PgConnection, target_id: i64, run_id: i64) -> Result<()> {
    let query = sqlx::query(
        "WITH forgotten AS (DELETE FROM siltline.undo WHERE target_id = $1 AND run_id <= $2)
         DELETE FROM siltline.undo_rows
          WHERE target_id = $1 AND run_id NOT IN (SELECT run_id FROM siltline.undo WHERE target_id = $1 AND run_id > $2)",
    );
    query.bind(target_id).bind(run_id).execute(conn).await?;
    Ok(())
}

/// The next of the target's rejects, and of those that the job's runs found before it had one.
pub async fn rejects(conn: &mut PgConnection, (job, target_id): (&str, i64), after: i64) -> Result<Vec<Reject>> {
    let query = sqlx::query_as(
        "SELECT id, content, key, unit
           FROM siltline.rejects
          WHERE id > $3
            AND (target_id = $2
                 OR coalesce(target_id, 0) = 0
                    AND id <@ (SELECT range_agg(ids) FROM siltline.rejections JOIN siltline.runs ON runs.id = run_id WHERE job = $1))
          ORDER BY id LIMIT 1000",
    );
    Ok(query.bind(job).bind(target_id).bind(after).fetch_all(conn).await?)
}

pub async fn amend_rejects(conn: &mut PgConnection, amended: &[Reject], deleted: &[i64]) -> Result<()> {
    let query = sqlx::query(
        "WITH deleted AS (DELETE FROM siltline.rejects WHERE id = ANY ($5))
         UPDATE siltline.rejects
            SET content = amended.content::json, unit = amended.unit::jsonb,
                key = CASE WHEN rejects.key IS NOT NULL THEN ARRAY(SELECT json_array_elements_text(amended.key::json)) END
           FROM unnest($1::bigint[], $2::text[], $3::text[], $4::text[]) AS amended (id, content, key, unit)
          WHERE rejects.id = amended.id",
    );
    let each = |text: fn(&Reject) -> Option<String>| amended.iter().map(text).collect::<Vec<_>>();
    let query = query.bind(amended.iter().map(|reject| reject.id).collect::<Vec<_>>());
    let query = query.bind(each(|reject| Some(json(&reject.content.0))));
    let query = query.bind(each(|reject| reject.key.as_ref().map(json)));
    query.bind(each(|reject| reject.unit.as_ref().map(json))).bind(deleted).execute(conn).await?;
    Ok(())
}

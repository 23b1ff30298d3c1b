//! Erasures that are asked for, and those that are in force. A plan's own SQL writes and reads their keys.

use sqlx::PgConnection;
use sqlx::types::Json;

use crate::error::Result;
use crate::model::erasure::Extent;
use crate::spec::Job;
use crate::sql::TableName;

pub async fn request(
    conn: &mut PgConnection,
    run_id: i64,
    keys: &[Vec<String>],
    columns: Option<&[String]>,
) -> Result<()> {
    let query = sqlx::query("INSERT INTO siltline.erasure_requests VALUES ($1, $2, $3)");
    query.bind(run_id).bind(Json(keys)).bind(columns).execute(conn).await?;
    Ok(())
}

/// The columns, and whether all keys are meant.
pub async fn requested(conn: &mut PgConnection, run_id: i64) -> Result<(Option<Vec<String>>, bool)> {
    let query = sqlx::query_as("SELECT columns, keys = '[]' FROM siltline.erasure_requests WHERE run_id = $1");
    Ok(query.bind(run_id).fetch_one(conn).await?)
}

/// The id of the job's erasure of this extent, which is made if need be. A target with no id yet has 0.
pub async fn enter(conn: &mut PgConnection, job: &str, target_id: i64, extent: &Extent) -> Result<i64> {
    let query = sqlx::query_scalar(
        "WITH known AS (
             SELECT id FROM siltline.erasures WHERE job = $1 AND target_ids = array_remove(ARRAY[$2], 0) AND extent = $3 LIMIT 1
         ), added AS (
             INSERT INTO siltline.erasures (job, target_ids, extent)
             SELECT $1, array_remove(ARRAY[$2], 0), $3 WHERE NOT EXISTS (TABLE known)
             RETURNING id)
         TABLE known UNION ALL TABLE added",
    );
    Ok(query.bind(job).bind(target_id).bind(Json(extent)).fetch_one(conn).await?)
}

/// The secret, and the first 16 bytes of the digests of up to `most` of the erasure's keys.
pub async fn half_digests(conn: &mut PgConnection, id: i64, most: i64) -> Result<(Vec<u8>, Vec<u8>)> {
    let query = sqlx::query_as(
        "SELECT secret, (SELECT coalesce(string_agg(substr(digest, 1, 16), ''), '')
                           FROM (SELECT digest FROM siltline.erased_keys WHERE erasure_id = $1 LIMIT $2) AS keys)
           FROM siltline.erasure_secret",
    );
    Ok(query.persistent(false).bind(id).bind(most).fetch_one(conn).await?)
}

/// Makes erasures bind the job and its target alike, whichever of the two they came with.
pub async fn bind(conn: &mut PgConnection, ids: &[i64], job: &str, target_id: i64) -> Result<()> {
    let query = sqlx::query(
        "UPDATE siltline.erasures SET job = coalesce(job, $2), target_ids = array_remove(target_ids, $3) || $3
          WHERE id = ANY ($1) AND (job IS NULL OR $3 <> ALL (target_ids))",
    );
    query.bind(ids).bind(job).bind(target_id).execute(conn).await?;
    Ok(())
}

pub async fn restate(conn: &mut PgConnection, id: i64, extent: &Extent) -> Result<()> {
    sqlx::query("UPDATE siltline.erasures SET extent = $2 WHERE id = $1")
        .bind(id)
        .bind(Json(extent))
        .execute(conn)
        .await?;
    Ok(())
}

/// Loads pay for an erasure even if it has no key left.
pub async fn drop_empty(conn: &mut PgConnection, ids: &[i64]) -> Result<()> {
    let query = sqlx::query(
        "DELETE FROM siltline.erasures
          WHERE id = ANY ($1) AND NOT EXISTS (SELECT FROM siltline.erased_keys WHERE erasure_id = id)",
    );
    query.bind(ids).execute(conn).await?;
    Ok(())
}

/// The targets of this name whose table is gone, and has not just been given another name.
pub async fn dropped_targets(conn: &mut PgConnection, table: &TableName) -> Result<Vec<i64>> {
    let query = sqlx::query_scalar(
        "SELECT id FROM siltline.targets
          WHERE (lower(schema_name), lower(table_name)) = (lower(coalesce($1, 'public')), lower($2))
            AND to_regclass(format('%I.%I', schema_name, table_name)) IS NULL
            AND NOT EXISTS (SELECT FROM pg_class WHERE oid::text = checkpoint -> 'target' ->> 'id')",
    );
    Ok(query.bind(&table.schema).bind(&table.name).fetch_all(conn).await?)
}

/// The earlier definitions, with their jobs' names, whose text has the table's name or the job's.
pub async fn former_mentions(conn: &mut PgConnection, table: &TableName, job: &str) -> Result<Vec<(String, Job)>> {
    let query = sqlx::query_as(
        "SELECT job, revisions.definition FROM siltline.revisions JOIN siltline.jobs ON name = job
          WHERE revisions.revision < jobs.revision
            AND (strpos(lower(revisions.definition::text), lower($1)) > 0 OR strpos(revisions.definition::text, $2) > 0)",
    );
    let found = query.bind(&table.name).bind(job).fetch_all(conn).await?;
    Ok(found.into_iter().map(|(name, Json(job))| (name, job)).collect())
}

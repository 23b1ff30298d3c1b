//! The files that each target has taken. It commits with their rows.

use itertools::Itertools;
use sqlx::PgConnection;

use crate::error::Result;
use crate::model::files::{LedgerChanges, LedgerEntry};

pub async fn entries(conn: &mut PgConnection, target_id: i64) -> Result<Vec<LedgerEntry>> {
    let query = sqlx::query_as("SELECT * FROM siltline.ledger WHERE target_id = $1 AND settled_by IS NULL");
    Ok(query.bind(target_id).fetch_all(conn).await?)
}

pub async fn change(conn: &mut PgConnection, target_id: i64, run_id: i64, changes: &LedgerChanges) -> Result<()> {
    let LedgerChanges { entries, forgotten } = changes;
    if entries.is_empty() && forgotten.is_empty() {
        return Ok(());
    }
    // Under IS TRUE the list is hashed, whatever the statistics say.
    sqlx::query(
        "WITH replaced AS (
             UPDATE siltline.ledger SET settled_by = $2
              WHERE target_id = $1 AND settled_by IS NULL AND (name IN (SELECT unnest($3::text[] || $9::text[]))) IS TRUE)
         INSERT INTO siltline.ledger (target_id, run_id, name, bytes, version, sha256, is_barrier, is_copy)
         SELECT $1, $2, * FROM unnest($3::text[], $4::bigint[], $5::text[], $6::text[], $7::boolean[], $8::boolean[])",
    )
    .bind(target_id)
    .bind(run_id)
    .bind(entries.iter().map(|entry| &*entry.name).collect_vec())
    .bind(entries.iter().map(|entry| entry.bytes).collect_vec())
    .bind(entries.iter().map(|entry| &*entry.version).collect_vec())
    .bind(entries.iter().map(|entry| entry.sha256.as_deref()).collect_vec())
    .bind(entries.iter().map(|entry| entry.is_barrier).collect_vec())
    .bind(entries.iter().map(|entry| entry.is_copy).collect_vec())
    .bind(forgotten)
    .execute(conn)
    .await?;
    Ok(())
}

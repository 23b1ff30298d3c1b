//! The units that a job must work out again, whatever its checkpoint says.

use serde_json::Value;
use sqlx::PgConnection;

use crate::error::Result;
use crate::model::unit::{MOST_UNITS, Pending, ReadUnit};

/// `None` if they are too many, or `unit` cannot name one of them, so that only a read of everything will do.
pub async fn open(conn: &mut PgConnection, target_id: i64, unit: &ReadUnit) -> Result<Option<Vec<Pending>>> {
    let query = sqlx::query_scalar(
        "SELECT DISTINCT unit FROM siltline.pending WHERE target_id = $1 AND settled_by IS NULL LIMIT $2",
    );
    let stored: Vec<Value> = query.bind(target_id).bind(MOST_UNITS as i64 + 1).fetch_all(conn).await?;
    let pending = |stored: &Value| match stored {
        Value::String(position) => Some(Pending::Position(position.clone())),
        _ if unit.by.is_empty() => None,
        named => {
            let values = unit.by.iter().map(|name| Some(named.get(name)?.as_str().map(str::to_owned)));
            values.collect::<Option<_>>().map(Pending::Unit)
        }
    };
    Ok(stored.iter().map(pending).collect::<Option<Vec<_>>>().filter(|pending| pending.len() <= MOST_UNITS))
}

/// Whether a group is noted for the sake of a rejected row that has left it.
pub async fn has_strays(conn: &mut PgConnection, target_id: i64) -> Result<bool> {
    let query = sqlx::query_scalar(
        "SELECT EXISTS (SELECT FROM siltline.pending WHERE target_id = $1 AND settled_by IS NULL AND asked_by IS NOT NULL)",
    );
    Ok(query.bind(target_id).fetch_one(conn).await?)
}

/// Adds the units of the rows that a run has rejected. If it `read_pending`, it has settled the others.
pub async fn follow_rejects(conn: &mut PgConnection, target_id: i64, run_id: i64, read_pending: bool) -> Result<()> {
    // NOT IN is always hashed, whatever the statistics say.
    let query = sqlx::query(
        "WITH rejected AS (
             SELECT DISTINCT unit FROM siltline.run_rejects WHERE run_id = $2 AND unit IS NOT NULL
         ), settled AS (
             UPDATE siltline.pending SET settled_by = $2
              WHERE $3 AND target_id = $1 AND settled_by IS NULL AND asked_by IS DISTINCT FROM $2
                AND unit NOT IN (SELECT unit FROM rejected))
         INSERT INTO siltline.pending (target_id, unit)
         SELECT $1, unit FROM rejected
          WHERE unit NOT IN (SELECT unit FROM siltline.pending WHERE target_id = $1 AND settled_by IS NULL)",
    );
    query.bind(target_id).bind(run_id).bind(read_pending).execute(conn).await?;
    Ok(())
}

//! Saved connections. The built-in one is not among them.

use sqlx::types::Json;
use sqlx::{PgConnection, PgExecutor};

use super::codec::json;
use crate::error::Result;
use crate::spec::Connection;

pub async fn find(conn: &mut PgConnection, name: &str) -> Result<Option<Connection>> {
    let query = sqlx::query_scalar("SELECT definition FROM siltline.connections WHERE name = $1");
    Ok(query.bind(name).fetch_optional(conn).await?.map(|Json(connection)| connection))
}

pub async fn all(db: impl PgExecutor<'_>) -> Result<Vec<(String, Connection)>> {
    let rows = sqlx::query_as("SELECT name, definition FROM siltline.connections ORDER BY name").fetch_all(db).await?;
    Ok(rows.into_iter().map(|(name, Json(connection))| (name, connection)).collect())
}

pub async fn save(conn: &mut PgConnection, name: &str, connection: &Connection) -> Result<()> {
    sqlx::query(
        "INSERT INTO siltline.connections (name, definition, max_concurrent_runs) VALUES ($1, $2::json, $3)
         ON CONFLICT (name) DO UPDATE
            SET definition = excluded.definition, max_concurrent_runs = excluded.max_concurrent_runs",
    )
    .bind(name)
    .bind(json(connection))
    .bind(connection.max_concurrent_runs.map(i32::from))
    .execute(conn)
    .await?;
    Ok(())
}

pub async fn delete(conn: &mut PgConnection, name: &str) -> Result<()> {
    sqlx::query("DELETE FROM siltline.connections WHERE name = $1").bind(name).execute(conn).await?;
    Ok(())
}

/// The jobs that read from a connection.
pub async fn readers(conn: &mut PgConnection, name: &str) -> Result<Vec<String>> {
    let query = sqlx::query_scalar("SELECT name FROM siltline.jobs WHERE connection = $1 ORDER BY name");
    Ok(query.bind(name).fetch_all(conn).await?)
}

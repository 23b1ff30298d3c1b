//! The dashboard's sessions, by the digests of their cookies.

use std::time::Duration;

use sqlx::PgExecutor;

use crate::error::Result;

/// Also forgets those that have expired.
pub async fn begin(db: impl PgExecutor<'_>, digest: &[u8], token: &[u8], lifetime: Duration) -> Result<()> {
    let query = sqlx::query(
        "WITH expired AS (DELETE FROM siltline.sessions WHERE expires_at <= now())
         INSERT INTO siltline.sessions VALUES ($1, $2, now() + $3)",
    );
    query.bind(digest).bind(token).bind(lifetime).execute(db).await?;
    Ok(())
}

/// The digest of the token that began it, unless it has ended.
pub async fn token(db: impl PgExecutor<'_>, digest: &[u8]) -> Result<Option<Vec<u8>>> {
    let query = sqlx::query_scalar("SELECT token FROM siltline.sessions WHERE digest = $1 AND expires_at > now()");
    Ok(query.bind(digest).fetch_optional(db).await?)
}

pub async fn end(db: impl PgExecutor<'_>, digest: &[u8]) -> Result<()> {
    sqlx::query("DELETE FROM siltline.sessions WHERE digest = $1").bind(digest).execute(db).await?;
    Ok(())
}

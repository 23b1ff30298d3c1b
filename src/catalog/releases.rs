//! What edited and deleted jobs may still hold in their sources. A trigger on `siltline.jobs` notes each with its edit.

use sqlx::{FromRow, PgExecutor};

use crate::error::Result;
use crate::spec::{Connection, Job};

#[derive(FromRow)]
pub struct Release {
    pub id: i64,
    pub job: String,
    pub reader: String,
    #[sqlx(json)]
    pub definition: Job,
    /// As it is now, or was when it was last seen. `None` is the warehouse itself.
    #[sqlx(json(nullable))]
    pub connection: Option<Connection>,
    /// Its connection was deleted long ago, so there is no mending it.
    pub is_hopeless: bool,
}

/// Those that are due, each put off for longer than the last time, in case this attempt fails too.
/// A run that began before the edit could still take what is given up, so it is waited for.
pub async fn claim(db: impl PgExecutor<'_>) -> Result<Vec<Release>> {
    let query = sqlx::query_as(
        "WITH due AS (
             SELECT id, (SELECT saved.definition FROM siltline.connections AS saved
                          WHERE name = release.definition -> 'source' ->> 'connection') AS saved
               FROM siltline.releases AS release
              WHERE due_at <= now()
                AND NOT EXISTS (SELECT FROM siltline.runs
                                 WHERE job = release.job AND status = 'running' AND started_at <= noted_at)
                FOR UPDATE SKIP LOCKED)
         UPDATE siltline.releases AS release
            SET connection = coalesce(saved, connection),
                due_at = now() + least(interval '5 s' + (now() - noted_at) / 4, interval '10 min')
           FROM due
          WHERE release.id = due.id
         RETURNING release.id, job, reader, definition, connection,
                   saved IS NULL AND connection IS NOT NULL AND noted_at < now() - interval '30 days' AS is_hopeless",
    );
    Ok(query.fetch_all(db).await?)
}

pub async fn forget(db: impl PgExecutor<'_>, id: i64) -> Result<()> {
    sqlx::query("DELETE FROM siltline.releases WHERE id = $1").bind(id).execute(db).await?;
    Ok(())
}

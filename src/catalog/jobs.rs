//! Saved jobs and their revisions.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sqlx::types::Json;
use sqlx::{FromRow, PgConnection, PgExecutor};
use utoipa::ToSchema;

use super::codec::json;
use crate::error::Result;
use crate::spec::{Job, Tie};

#[derive(Clone, FromRow)]
pub struct Record {
    pub name: String,
    /// Its own part of the name by which sources know it. It outlasts a rename.
    pub reader: String,
    #[sqlx(json)]
    pub definition: Job,
    pub revision: i32,
    pub paused: bool,
    pub last_success_run_id: i64,
    pub next_load_at: Option<DateTime<Utc>>,
    pub next_reconcile_at: Option<DateTime<Utc>>,
    /// From when a load reads everything, as of the last one.
    pub reconcile_due_at: Option<DateTime<Utc>>,
    pub last_success_at: Option<DateTime<Utc>>,
    pub created_at: DateTime<Utc>,
}

impl Record {
    pub fn next_tick(&self) -> Option<DateTime<Utc>> {
        [self.next_load_at, self.next_reconcile_at].into_iter().flatten().min().filter(|_| !self.paused)
    }
}

#[derive(Clone, Debug, FromRow, Serialize, Deserialize, ToSchema)]
pub struct Revision {
    pub revision: i32,
    #[sqlx(json)]
    pub definition: Job,
    pub saved_at: DateTime<Utc>,
    /// The name of the token that saved it.
    pub saved_by: Option<String>,
}

pub async fn definition(conn: &mut PgConnection, name: &str) -> Result<Option<Job>> {
    Ok(find(conn, name).await?.map(|job| job.definition))
}

pub async fn definitions(conn: &mut PgConnection) -> Result<Vec<(String, Job)>> {
    let rows = sqlx::query_as("SELECT name, definition FROM siltline.jobs ORDER BY name").fetch_all(conn).await?;
    Ok(rows.into_iter().map(|(name, Json(job))| (name, job)).collect())
}

/// Those that `job` may clash with or refers to, and its chains of `after` if one leads back to it.
pub async fn related(conn: &mut PgConnection, name: &str, job: &Job) -> Result<Vec<(String, Job)>> {
    let query = sqlx::query_as(
        "WITH RECURSIVE earlier (name) AS (
             SELECT unnest($3::text[]) WHERE EXISTS (SELECT FROM siltline.dependencies WHERE upstream = $1)
              UNION
             SELECT upstream FROM siltline.dependencies JOIN earlier ON job = earlier.name)
         SELECT name, definition FROM siltline.jobs
          WHERE ties && $2 OR name = ANY (ARRAY(SELECT name FROM earlier WHERE $1 IN (SELECT name FROM earlier)))
          ORDER BY name",
    );
    let rows = query.bind(name).bind(texts(job.sought_ties(name))).bind(&job.after).fetch_all(conn).await?;
    Ok(rows.into_iter().map(|(name, Json(job))| (name, job)).collect())
}

fn texts<'a>(ties: impl Iterator<Item = Tie<'a>>) -> Vec<String> {
    ties.map(|tie| tie.to_string()).collect()
}

pub async fn names(db: impl PgExecutor<'_>) -> Result<Vec<String>> {
    Ok(sqlx::query_scalar("SELECT name FROM siltline.jobs").fetch_all(db).await?)
}

pub async fn find(db: impl PgExecutor<'_>, name: &str) -> Result<Option<Record>> {
    Ok(sqlx::query_as("SELECT * FROM siltline.jobs WHERE name = $1").bind(name).fetch_optional(db).await?)
}

pub async fn find_by_reader(db: impl PgExecutor<'_>, reader: &str) -> Result<Option<Record>> {
    Ok(sqlx::query_as("SELECT * FROM siltline.jobs WHERE reader = $1").bind(reader).fetch_optional(db).await?)
}

/// The name by which sources know a job of this warehouse, or will once it is saved.
pub async fn reader(db: impl PgExecutor<'_>, name: &str) -> Result<String> {
    let query = sqlx::query_scalar("SELECT id || '/' || siltline.reader_of($1) FROM siltline.installation");
    Ok(query.bind(name).fetch_one(db).await?)
}

/// The same for a `Record::reader`, whose job may be gone.
pub async fn full_reader(db: impl PgExecutor<'_>, reader: &str) -> Result<String> {
    Ok(sqlx::query_scalar("SELECT id || '/' || $1 FROM siltline.installation").bind(reader).fetch_one(db).await?)
}

/// Changes with each edit of a job or a connection.
pub async fn edition(db: impl PgExecutor<'_>) -> Result<Vec<u8>> {
    let query = sqlx::query_scalar(
        "SELECT sha256(convert_to(concat(
                    ARRAY(SELECT (name, revision, extract(epoch FROM created_at))::text FROM siltline.jobs ORDER BY name),
                    ARRAY(SELECT name || definition FROM siltline.connections ORDER BY name)), 'UTF8'))",
    );
    Ok(query.fetch_one(db).await?)
}

/// Keeps the scheduler and the workers from the job until the transaction ends. A load in progress is no obstacle.
pub async fn lock(conn: &mut PgConnection, name: &str) -> Result<Option<Record>> {
    let query = sqlx::query_as("SELECT * FROM siltline.jobs WHERE name = $1 FOR NO KEY UPDATE");
    Ok(query.bind(name).fetch_optional(conn).await?)
}

/// As `lock`, for those of `names` that exist.
pub async fn lock_all(conn: &mut PgConnection, names: &[&str]) -> Result<Vec<Record>> {
    let query = sqlx::query_as("SELECT * FROM siltline.jobs WHERE name = ANY ($1) ORDER BY name FOR NO KEY UPDATE");
    Ok(query.bind(names).fetch_all(conn).await?)
}

/// In order of name.
pub async fn list(db: impl PgExecutor<'_>, after: Option<&str>, limit: Option<i64>) -> Result<Vec<Record>> {
    let query =
        sqlx::query_as("SELECT * FROM siltline.jobs WHERE $1::text IS NULL OR name > $1 ORDER BY name LIMIT $2");
    Ok(query.bind(after).bind(limit).fetch_all(db).await?)
}

/// Makes `job` the newest revision. `set_after` must follow, once all that it names are saved.
pub async fn save(conn: &mut PgConnection, name: &str, job: &Job, author: Option<&str>) -> Result<()> {
    let events = job.notify.iter().flat_map(|notify| &notify.events).map(ToString::to_string);
    sqlx::query(
        "WITH saved AS (
             INSERT INTO siltline.jobs AS job
                    (name, definition, revision, connection, priority, retries, notify_url, notify_events, ties)
             VALUES ($1, $2::json, 1, $3, $4, $5, $6, $7, $9)
             ON CONFLICT (name) DO UPDATE
                SET definition = $2::json, revision = job.revision + 1, connection = $3, priority = $4, retries = $5,
                    notify_url = $6, notify_events = $7, ties = $9, reconcile_due_at = NULL
             RETURNING name, revision, definition)
         INSERT INTO siltline.revisions (job, revision, definition, saved_by)
         SELECT name, revision, definition, $8 FROM saved",
    )
    .bind(name)
    .bind(json(job))
    .bind(&job.source.connection)
    .bind(job.priority)
    .bind(i32::from(job.retries()))
    .bind(job.notify.as_ref().map(|notify| &notify.url))
    .bind(events.collect::<Vec<_>>())
    .bind(author)
    .bind(texts(job.ties(name)))
    .execute(&mut *conn)
    .await?;
    super::origins::note(conn, name, job).await
}

/// A new dependency waits for the next success: saving a job starts nothing.
pub async fn set_after(conn: &mut PgConnection, name: &str, after: &[String]) -> Result<()> {
    sqlx::query(
        "WITH dropped AS (DELETE FROM siltline.dependencies WHERE job = $1 AND upstream <> ALL ($2))
         INSERT INTO siltline.dependencies (job, upstream, seen_run_id)
         SELECT $1, name, last_success_run_id FROM siltline.jobs WHERE name = ANY ($2)
         ON CONFLICT DO NOTHING",
    )
    .bind(name)
    .bind(after)
    .execute(conn)
    .await?;
    Ok(())
}

/// Notes what a load has found out about the job's need of reconciling. A tick that is planned stands.
pub async fn plan_reconcile(
    conn: &mut PgConnection,
    name: &str,
    tick: Option<DateTime<Utc>>,
    due: Option<DateTime<Utc>>,
) -> Result<()> {
    let query = sqlx::query(
        "UPDATE siltline.jobs
            SET next_reconcile_at = CASE WHEN $2::timestamptz IS NOT NULL THEN coalesce(next_reconcile_at, $2) END,
                reconcile_due_at = $3
          WHERE name = $1 AND definition -> 'extract' -> 'reconcile' IS NULL
            AND (next_reconcile_at IS NULL, reconcile_due_at) IS DISTINCT FROM ($2 IS NULL, $3)",
    );
    query.bind(name).bind(tick).bind(due).execute(conn).await?;
    Ok(())
}

pub async fn set_paused(conn: &mut PgConnection, name: &str, paused: bool) -> Result<()> {
    sqlx::query("UPDATE siltline.jobs SET paused = $2 WHERE name = $1").bind(name).bind(paused).execute(conn).await?;
    Ok(())
}

pub async fn delete(conn: &mut PgConnection, name: &str) -> Result<()> {
    sqlx::query("DELETE FROM siltline.jobs WHERE name = $1").bind(name).execute(conn).await?;
    Ok(())
}

/// Newest first.
pub async fn revisions(db: impl PgExecutor<'_>, name: &str, before: Option<i64>, limit: i64) -> Result<Vec<Revision>> {
    let query = sqlx::query_as(
        "SELECT * FROM siltline.revisions
          WHERE job = $1 AND ($2::bigint IS NULL OR revision < $2)
          ORDER BY revision DESC LIMIT $3",
    );
    Ok(query.bind(name).bind(before).bind(limit).fetch_all(db).await?)
}

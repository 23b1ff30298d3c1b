//! The streams of sources' logs: who holds each, and how far it has come.

use chrono::{DateTime, Utc};
use serde_json::Value;
use sqlx::{FromRow, PgConnection, PgExecutor};

use super::codec::json;
use crate::error::{Error, Result};
use crate::spec::Connection;

#[derive(Clone, FromRow)]
pub struct Stream {
    pub id: i32,
    pub connection: String,
    /// As it was last used. `None` is the warehouse itself.
    #[sqlx(json(nullable))]
    pub definition: Option<Connection>,
    /// As it is now, unless it is built in or deleted.
    #[sqlx(json(nullable))]
    pub saved: Option<Connection>,
    pub revision: i64,
    pub served: i64,
    pub life: Option<String>,
    pub position: i64,
    pub shift: i64,
    pub bookmark: Option<Value>,
    #[sqlx(json(nullable))]
    pub error: Option<Error>,
    pub failed_at: Option<DateTime<Utc>>,
    pub current_at: DateTime<Utc>,
    pub now: DateTime<Utc>,
}

impl Stream {
    /// How far the source's log has been read, in its own terms.
    pub fn place(&self) -> u64 {
        (self.position - self.shift).cast_unsigned()
    }

    /// What reaches the source.
    pub fn way(&self) -> Option<&Connection> {
        self.saved.as_ref().or(self.definition.as_ref())
    }
}

macro_rules! columns {
    () => {
        "*, (SELECT definition FROM siltline.connections WHERE name = connection) AS saved, clock_timestamp() AS now"
    };
}

pub async fn find(db: impl PgExecutor<'_>, connection: &str) -> Result<Option<Stream>> {
    let query = sqlx::query_as(concat!("SELECT ", columns!(), " FROM siltline.streams WHERE connection = $1"));
    Ok(query.bind(connection).fetch_optional(db).await?)
}

/// Keeps readers from coming or going until the transaction ends.
pub async fn lock(conn: &mut PgConnection, id: i32) -> Result<Option<Stream>> {
    let query = sqlx::query_as(concat!("SELECT ", columns!(), " FROM siltline.streams WHERE id = $1 FOR UPDATE"));
    Ok(query.bind(id).fetch_optional(conn).await?)
}

/// The streams that no daemon holds.
pub async fn vacant(db: impl PgExecutor<'_>) -> Result<Vec<(i32, String)>> {
    let query = sqlx::query_as(
        "SELECT id, connection FROM siltline.streams
          WHERE id NOT IN (SELECT objid::integer FROM pg_locks
                            WHERE locktype = 'advisory' AND classid = hashtext('siltline stream')::oid AND objsubid = 2
                              AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))",
    );
    Ok(query.fetch_all(db).await?)
}

/// Takes a stream for as long as this connection lasts, which the warehouse ends if the daemon freezes. What a source is
/// told to forget must not be lost here in a crash, so commits are flushed.
pub async fn hold(conn: &mut PgConnection, id: i32) -> Result<bool> {
    let settings = "SET idle_session_timeout = '15s'; SET idle_in_transaction_session_timeout = '15s';
                    SET statement_timeout = '60s'; SET default_transaction_isolation = 'read committed';
                    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";
    sqlx::raw_sql(settings).execute(&mut *conn).await?;
    let query = sqlx::query_scalar("SELECT pg_try_advisory_lock(hashtext('siltline stream'), $1)");
    Ok(query.bind(id).fetch_one(conn).await?)
}

/// Notes that the stream is not in its log, and why if it has failed.
pub async fn interrupt(conn: &mut PgConnection, id: i32, fault: Option<&Error>) -> Result<()> {
    let query = sqlx::query(
        "UPDATE siltline.streams
            SET life = NULL, error = coalesce($2::json, error),
                failed_at = CASE WHEN $2::json IS NULL THEN failed_at ELSE clock_timestamp() END
          WHERE id = $1",
    );
    query.bind(id).bind(fault.map(json)).execute(conn).await?;
    Ok(())
}

pub async fn redefine(conn: &mut PgConnection, id: i32, definition: Option<&Connection>) -> Result<()> {
    let query = sqlx::query("UPDATE siltline.streams SET definition = $2::json WHERE id = $1");
    query.bind(id).bind(definition.map(json)).execute(conn).await?;
    Ok(())
}

/// How far a stream has come.
#[derive(Clone, Default)]
pub struct Headway {
    pub life: Option<String>,
    pub served: i64,
    pub position: i64,
    pub shift: i64,
    pub bookmark: Option<Value>,
    /// When the last transaction committed. `None` if the source has nothing more.
    pub at: Option<DateTime<Utc>>,
}

/// Commits with the images that it speaks for. `has_changes` says whether there are any.
pub async fn advance(conn: &mut PgConnection, id: i32, to: &Headway, has_changes: bool) -> Result<Stream> {
    let query = sqlx::query_as(concat!(
        "UPDATE siltline.streams
            SET life = $2, served = $3, position = $4, shift = $5, bookmark = $6::json, error = NULL, failed_at = NULL,
                current_at = coalesce($7, clock_timestamp())
          WHERE id = $1
         RETURNING CASE WHEN $8 THEN pg_notify('siltline_streams', '')::text END AS told, ",
        columns!()
    ));
    let query = query.bind(id).bind(&to.life).bind(to.served).bind(to.position).bind(to.shift);
    Ok(query.bind(to.bookmark.as_ref().map(json)).bind(to.at).bind(has_changes).fetch_one(conn).await?)
}

/// Asks the stream's holder to commit as soon as it has come to `place`.
pub async fn want(db: impl PgExecutor<'_>, id: i32, place: u64) -> Result<()> {
    // A notification commits with no wait for the disk.
    sqlx::query("SELECT pg_notify('siltline_streams', $1)").bind(format!("{id} {place}")).execute(db).await?;
    Ok(())
}

pub async fn delete(conn: &mut PgConnection, id: i32) -> Result<()> {
    sqlx::query("DELETE FROM siltline.streams WHERE id = $1").bind(id).execute(conn).await?;
    Ok(())
}

pub async fn all(db: impl PgExecutor<'_>) -> Result<Vec<Stream>> {
    Ok(sqlx::query_as(concat!("SELECT ", columns!(), " FROM siltline.streams")).fetch_all(db).await?)
}

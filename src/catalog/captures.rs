//! The tables whose changes are kept in the inbox, and the jobs that read each.

use std::time::Duration;

use sqlx::types::Json;
use sqlx::{FromRow, PgConnection, PgExecutor, PgPool};

use super::access::begin;
use crate::error::Result;
use crate::model::inbox::Wants;
use crate::spec::{Job, MethodName};
use crate::sql::TableName;

/// A job's claim on a table's changes.
pub struct Claim<'a> {
    /// See `jobs::Record::reader`.
    pub reader: &'a str,
    pub connection: &'a str,
    /// What the log calls the table.
    pub relation: &'a str,
    pub table: &'a TableName,
    pub wants: &'a Wants,
    pub retain: Duration,
}

#[derive(FromRow)]
pub struct Capture {
    pub id: i32,
    pub complete_from: i64,
    pub gap: Option<String>,
    /// Whether the claim is on record as it stands.
    pub is_claimed: bool,
    /// Tells this spell of the claim's wants from any earlier one. `None` if others are on record.
    pub edition: Option<i64>,
}

/// The capture that the reader has, if that is of the claim's table.
pub async fn find(db: impl PgExecutor<'_>, claim: &Claim<'_>) -> Result<Option<Capture>> {
    let query = sqlx::query_as(
        "SELECT captures.id, complete_from, gap, (source_table, wants, retain) = ($4, $5, $6) AS is_claimed,
                CASE WHEN wants = $5 THEN edition END AS edition
           FROM siltline.capture_readers
           JOIN siltline.captures ON captures.id = capture_id
           JOIN siltline.streams ON streams.id = stream_id
          WHERE reader = $1 AND connection = $2 AND relation = $3",
    );
    let query = query.bind(claim.reader).bind(claim.connection).bind(claim.relation).bind(claim.table.to_string());
    Ok(query.bind(Json(claim.wants)).bind(claim.retain).fetch_optional(db).await?)
}

pub async fn complete_from(db: impl PgExecutor<'_>, id: i32) -> Result<i64> {
    Ok(sqlx::query_scalar("SELECT complete_from FROM siltline.captures WHERE id = $1").bind(id).fetch_one(db).await?)
}

/// Puts a claim on record, with a stream and a capture for it if need be.
pub async fn claim(pool: &PgPool, claim: &Claim<'_>) -> Result<()> {
    let mut tx = begin(pool).await?;
    let query = sqlx::query_as(
        "INSERT INTO siltline.streams (connection, definition)
         VALUES ($1, (SELECT definition FROM siltline.connections WHERE name = $1))
         ON CONFLICT (connection) DO UPDATE SET revision = streams.revision
         RETURNING id, position, revision",
    );
    let (stream_id, position, revision): (i32, i64, i64) = query.bind(claim.connection).fetch_one(&mut *tx).await?;
    let query = sqlx::query(
        "WITH capture AS (
             INSERT INTO siltline.captures (stream_id, relation) VALUES ($1, $2)
             ON CONFLICT (stream_id, relation) DO UPDATE SET gap = captures.gap
             RETURNING id)
         INSERT INTO siltline.capture_readers AS reader SELECT $3, id, $4, $5, $6, $7, $8 FROM capture
         ON CONFLICT (reader) DO UPDATE
         SET capture_id = excluded.capture_id, source_table = excluded.source_table, wants = excluded.wants,
             retain = excluded.retain,
             since = CASE reader.capture_id WHEN excluded.capture_id THEN reader.since ELSE excluded.since END,
             edition = CASE WHEN (reader.capture_id, reader.wants) = (excluded.capture_id, excluded.wants)
                            THEN reader.edition ELSE excluded.edition END",
    );
    let query = query.bind(stream_id).bind(claim.relation).bind(claim.reader).bind(claim.table.to_string());
    query.bind(Json(claim.wants)).bind(claim.retain).bind(position).bind(revision).execute(&mut *tx).await?;
    Ok(tx.commit().await?)
}

/// A capture as its stream sees it.
#[derive(FromRow)]
pub struct Subject {
    pub id: i32,
    pub relation: String,
    /// Those of each reader.
    #[sqlx(json)]
    pub wants: Vec<Wants>,
    /// How many of its layouts no longer mean what they did.
    pub amendments: i64,
}

pub async fn of_stream(conn: &mut PgConnection, stream_id: i32) -> Result<Vec<Subject>> {
    let query = sqlx::query_as(
        "SELECT id, relation, to_jsonb(ARRAY(SELECT wants FROM siltline.capture_readers WHERE capture_id = id)) AS wants,
                (SELECT count(*) FROM siltline.inbox_layouts
                  WHERE capture_id = captures.id AND columns ->> 'is_amended' = 'true') AS amendments
           FROM siltline.captures WHERE stream_id = $1",
    );
    Ok(query.bind(stream_id).fetch_all(conn).await?)
}

/// Those of each reader of a capture.
pub async fn wants(db: impl PgExecutor<'_>, id: i32) -> Result<Vec<Wants>> {
    let query = sqlx::query_scalar("SELECT wants FROM siltline.capture_readers WHERE capture_id = $1");
    Ok(query.bind(id).fetch_all(db).await?.into_iter().map(|Json(wants)| wants).collect())
}

/// Notes that all of a stream's captures lack changes before `position`.
pub async fn lose(conn: &mut PgConnection, stream_id: i32, position: i64, why: &str) -> Result<()> {
    let query = sqlx::query("UPDATE siltline.captures SET complete_from = $2, gap = $3 WHERE stream_id = $1");
    query.bind(stream_id).bind(position).bind(why).execute(conn).await?;
    Ok(())
}

/// Takes captures from their stream, which is locked.
pub async fn retire(conn: &mut PgConnection, ids: &[i32]) -> Result<()> {
    sqlx::query("UPDATE siltline.captures SET stream_id = NULL WHERE id = ANY ($1)").bind(ids).execute(conn).await?;
    Ok(())
}

/// Drops the claims of jobs that have been edited to read something else. A run that began before is waited for.
pub async fn dismiss_readers(pool: &PgPool) -> Result<()> {
    let query = sqlx::query_as(
        "SELECT reader, job.revision, stream.connection, to_json(source_table), job.definition
           FROM siltline.capture_readers
           JOIN siltline.jobs AS job USING (reader)
           JOIN siltline.captures ON captures.id = capture_id
           JOIN siltline.streams AS stream ON stream.id = stream_id
          WHERE (job.connection, job.definition #>> '{source,table}', job.definition #>> '{extract,method}')
                    IS DISTINCT FROM (stream.connection, source_table, 'replication')",
    );
    type Edited = (String, i32, String, Json<TableName>, Json<Job>);
    let edited: Vec<Edited> = query.fetch_all(pool).await?;
    for (reader, revision, connection, Json(table), Json(Job { source, extract, .. })) in edited {
        let is_same = source.connection == connection && source.table.is_some_and(|now| now.resembles(&table));
        if is_same && extract.method == MethodName::Replication {
            continue;
        }
        let query = sqlx::query(
            "DELETE FROM siltline.capture_readers USING siltline.jobs
              WHERE capture_readers.reader = $1 AND jobs.reader = $1 AND revision = $2
                AND NOT EXISTS (SELECT FROM siltline.runs WHERE job = name AND status = 'running')",
        );
        query.bind(reader).bind(revision).execute(pool).await?;
    }
    Ok(())
}

//! Writing to the inbox, asking what it holds, and pruning it.

use std::ops::Range;

use chrono::{DateTime, Utc};
use sqlx::types::Json;
use sqlx::{FromRow, PgConnection, PgExecutor, PgPool};

use super::codec::json;
use crate::error::Result;
use crate::model::inbox::{Entry, Layout};
use crate::sql::binary::{HEADER, TRAILER};
use crate::sql::{Predicate, built};

const PRUNE_AT_ONCE: i64 = 100_000;
/// How far back a commit is looked for that is in the log, and has yet to show: it waits for a standby, say.
const RECENT_IMAGES: u32 = 10_000;

/// `rows` are whole rows in `COPY`'s binary format, with the table's columns in their order.
pub async fn append(conn: &mut PgConnection, rows: &[u8]) -> Result<()> {
    let mut copy = conn.copy_in_raw("COPY siltline.inbox FROM STDIN (FORMAT binary)").await?;
    copy.send([HEADER, rows, TRAILER].concat()).await?;
    copy.finish().await?;
    Ok(())
}

/// The warehouse's encoding, if that lacks some characters.
pub async fn narrow_encoding(db: impl PgExecutor<'_>) -> Result<Option<String>> {
    let query = "SELECT name FROM current_setting('server_encoding') AS name WHERE name NOT IN ('UTF8', 'SQL_ASCII')";
    Ok(sqlx::query_scalar(query).fetch_optional(db).await?)
}

pub async fn add_layout(conn: &mut PgConnection, capture_id: i32, id: i64, layout: &Layout) -> Result<()> {
    let query = sqlx::query(
        "INSERT INTO siltline.inbox_layouts SELECT id, $2, $3::json FROM siltline.captures WHERE id = $1 ON CONFLICT DO NOTHING",
    );
    query.bind(capture_id).bind(id).bind(json(layout)).execute(conn).await?;
    Ok(())
}

pub async fn layouts(db: impl PgExecutor<'_>, capture_id: i32) -> Result<Vec<(i64, Layout)>> {
    let query = sqlx::query_as("SELECT id, columns FROM siltline.inbox_layouts WHERE capture_id = $1 ORDER BY id");
    Ok(query.bind(capture_id).fetch_all(db).await?.into_iter().map(|(id, Json(layout))| (id, layout)).collect())
}

pub async fn lock_layout(conn: &mut PgConnection, capture_id: i32, id: i64) -> Result<Layout> {
    let query =
        sqlx::query_scalar("SELECT columns FROM siltline.inbox_layouts WHERE (capture_id, id) = ($1, $2) FOR UPDATE");
    let Json(layout) = query.bind(capture_id).bind(id).fetch_one(conn).await?;
    Ok(layout)
}

pub async fn amend_layout(conn: &mut PgConnection, capture_id: i32, id: i64, layout: &Layout) -> Result<()> {
    let query = sqlx::query("UPDATE siltline.inbox_layouts SET columns = $3::json WHERE (capture_id, id) = ($1, $2)");
    query.bind(capture_id).bind(id).bind(json(layout)).execute(conn).await?;
    Ok(())
}

/// An image's position and ordinal, and one of its values.
pub type Cell = (i64, i64, Option<String>);

/// The values in `slot` of a layout's next images.
pub async fn cells(
    conn: &mut PgConnection,
    (capture_id, layout_id): (i32, i64),
    slot: usize,
    (position, ordinal): (i64, i64),
    limit: i64,
) -> Result<Vec<Cell>> {
    let query = sqlx::query_as(
        "SELECT position, ordinal, image[$3] FROM siltline.inbox
          WHERE capture_id = $1 AND layout_id = $2 AND (capture_id, position, ordinal) > ($1, $4, $5)
          ORDER BY capture_id, position, ordinal LIMIT $6",
    );
    let query = query.bind(capture_id).bind(layout_id).bind(slot as i32).bind(position).bind(ordinal);
    Ok(query.bind(limit).fetch_all(conn).await?)
}

/// Puts `hashes` in the new slot `to`, with the flags of the slot `from`, which is then emptied if it `blanks`.
pub async fn mask_cells(
    conn: &mut PgConnection,
    capture_id: i32,
    (from, blanks): (usize, bool),
    to: Option<usize>,
    hashes: Vec<Cell>,
) -> Result<()> {
    let query = sqlx::query(
        "UPDATE siltline.inbox
            SET image = image[:$2 - 1] || CASE WHEN $3 THEN NULL ELSE image[$2] END || image[$2 + 1:]
                        || CASE WHEN $4 IS NOT NULL THEN ARRAY[hash] END,
                unsent = CASE WHEN $2 = ANY (unsent) AND $4 IS NOT NULL THEN unsent || $4 ELSE unsent END,
                flawed = CASE WHEN $2 = ANY (flawed) AND $4 IS NOT NULL THEN flawed || $4 ELSE flawed END
           FROM unnest($5::bigint[], $6::bigint[], $7::text[]) AS masked (position, ordinal, hash)
          WHERE (capture_id, inbox.position, inbox.ordinal) = ($1, masked.position, masked.ordinal)",
    );
    let (positions, ordinals, hashes): (Vec<_>, Vec<_>, Vec<_>) = hashes.into_iter().collect();
    let query = query.bind(capture_id).bind(from as i16).bind(blanks).bind(to.map(|to| to as i16));
    query.bind(positions).bind(ordinals).bind(hashes).execute(conn).await?;
    Ok(())
}

/// That a row of the inbox is of this capture, and in this range of positions.
pub fn within(capture_id: i32, range: &Range<i64>) -> String {
    format!("capture_id = {capture_id} AND position >= {} AND position < {}", range.start, range.end)
}

/// Entries that are alike in all but their values. Each truncation stands alone, as does each note.
#[derive(FromRow)]
pub struct Kind {
    kind: i16,
    pub layout_id: i64,
    pub unsent: Vec<i16>,
    pub flawed: Vec<i16>,
    /// Of the last of them.
    pub position: i64,
    pub ordinal: i64,
    pub at: DateTime<Utc>,
    /// A break's reason, or a partition's id.
    pub note: Option<String>,
}

impl Kind {
    pub fn entry(&self) -> Entry {
        Entry::ALL.into_iter().find(|entry| *entry as i16 == self.kind).unwrap_or(Entry::Break)
    }
}

/// These are planned for their very range: the inbox grows faster than its statistics follow.
async fn ask<T>(pool: &PgPool, sql: String) -> Result<Vec<T>>
where
    T: for<'r> FromRow<'r, sqlx::postgres::PgRow>,
{
    let sql = format!("SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL jit = off; {sql}");
    Ok(sqlx::raw_sql(built(sql)).fetch_all(pool).await?.iter().map(T::from_row).collect::<sqlx::Result<_>>()?)
}

pub async fn contents(pool: &PgPool, capture_id: i32, range: &Range<i64>) -> Result<Vec<Kind>> {
    let sql = format!(
        "SELECT ascii(kind::text)::smallint AS kind, layout_id, coalesce(unsent, '{{}}') AS unsent, coalesce(flawed, '{{}}') AS flawed,
                max(position) AS position, max(ordinal) AS ordinal, max(at) AS at,
                CASE WHEN kind IN ('B', 'P') THEN image[1] END AS note
           FROM siltline.inbox WHERE {}
          GROUP BY kind, layout_id, unsent, flawed, note, CASE kind WHEN 'T' THEN position END",
        within(capture_id, range)
    );
    ask(pool, sql).await
}

/// The first position that a snapshot may not show, and the last that it may. The snapshot lies in `range`, and
/// `is_unseen` tells by an `xid` where there is one.
pub async fn straddle(
    pool: &PgPool,
    capture_id: i32,
    range: &Range<i64>,
    is_unseen: &Predicate,
) -> Result<(Option<i64>, Option<i64>)> {
    let sql = format!(
        "SELECT min(position) FILTER (WHERE CASE WHEN xid IS NULL THEN position >= {start} ELSE {is_unseen} END),
                max(position) FILTER (WHERE xid IS NULL OR NOT ({is_unseen}))
           FROM (SELECT position, xid FROM siltline.inbox WHERE {within}
                  UNION ALL
                 (SELECT position, xid FROM siltline.inbox WHERE capture_id = {capture_id} AND position < {start}
                   ORDER BY capture_id DESC, position DESC LIMIT {RECENT_IMAGES})) AS recent",
        start = range.start,
        within = within(capture_id, range),
    );
    Ok(ask(pool, sql).await?.pop().unwrap_or_default())
}

/// The end of the transaction that holds the `count`th image in `range`, or else the range's own.
pub async fn end_of_first(pool: &PgPool, capture_id: i32, range: &Range<i64>, count: u32) -> Result<i64> {
    let within = within(capture_id, range);
    let sql =
        format!("SELECT position + 1 FROM siltline.inbox WHERE {within} ORDER BY position OFFSET {count} LIMIT 1");
    Ok(ask(pool, sql).await?.pop().map_or(range.end, |(end,)| end))
}

/// The rows of a SELECT of one array of text.
pub async fn values(pool: &PgPool, select: String) -> Result<Vec<Vec<Option<String>>>> {
    let rows: Vec<(Vec<Option<String>>,)> = ask(pool, select).await?;
    Ok(rows.into_iter().map(|(values,)| values).collect())
}

/// When each state arose that meets `condition`.
pub async fn times(pool: &PgPool, condition: &Predicate, limit: usize) -> Result<Vec<DateTime<Utc>>> {
    let sql = format!("SELECT at FROM siltline.inbox WHERE kind IN ('I', 'U') AND {condition} LIMIT {limit}");
    Ok(ask::<(DateTime<Utc>,)>(pool, sql).await?.into_iter().map(|(at,)| at).collect())
}

/// Deletes what every reader has loaded and cannot revert, or has left unread for its `retain`.
/// A reader's loss is on record before any of its images goes.
pub async fn prune(pool: &PgPool) -> Result<()> {
    let query = sqlx::query_as(
        "WITH readers AS (
             SELECT capture_id, retain,
                    coalesce((SELECT siltline.inbox_position(checkpoint, capture_id) FROM siltline.targets WHERE job = name),
                             since) AS loaded,
                    (SELECT siltline.inbox_position(checkpoint, capture_id) FROM siltline.undo
                      WHERE job = name AND siltline.inbox_position(checkpoint, capture_id) IS NOT NULL
                        AND run_id > coalesce((SELECT max(run_id) FROM siltline.undo WHERE job = name AND recipe IS NULL), 0)
                      ORDER BY run_id LIMIT 1) AS revertible
               FROM siltline.capture_readers JOIN siltline.jobs USING (reader)
         ), needs AS (
             SELECT capture_id, min(CASE
                        WHEN (SELECT at FROM siltline.inbox WHERE capture_id = readers.capture_id AND position >= loaded
                               ORDER BY capture_id, position LIMIT 1) < now() - retain
                        THEN coalesce((SELECT position FROM siltline.inbox
                                        WHERE capture_id = readers.capture_id AND position >= loaded AND at >= now() - retain
                                        ORDER BY capture_id, position LIMIT 1),
                                      (SELECT max(position) + 1 FROM siltline.inbox WHERE capture_id = readers.capture_id))
                        ELSE least(loaded, revertible) END) AS position
               FROM readers GROUP BY capture_id
         ), due AS (
             SELECT id, pruned_to, (SELECT max(position) + 1 FROM siltline.inbox
                                     WHERE capture_id = id AND position >= pruned_to AND position < needs.position) AS up_to
               FROM siltline.captures JOIN needs ON capture_id = id
         ), noted AS (
             UPDATE siltline.captures
                SET complete_from = up_to, gap = 'changes were left unread for longer than `extract.retain`, or could not be kept for a revert'
               FROM due WHERE captures.id = due.id AND up_to > complete_from)
         SELECT id, pruned_to, up_to FROM due WHERE up_to IS NOT NULL
          UNION ALL
         SELECT id, pruned_to, 9223372036854775807 FROM siltline.captures WHERE stream_id IS NULL",
    );
    let due: Vec<(i32, i64, i64)> = query.fetch_all(pool).await?;
    for (id, from, to) in due {
        let some = "DELETE FROM siltline.inbox WHERE ctid = ANY (ARRAY(
                        SELECT ctid FROM siltline.inbox WHERE capture_id = $1 AND position >= $2 AND position < $3 LIMIT $4))";
        let delete = || sqlx::query(some).bind(id).bind(from).bind(to).bind(PRUNE_AT_ONCE).execute(pool);
        while delete().await?.rows_affected() == PRUNE_AT_ONCE.cast_unsigned() {}
        let done = match to {
            i64::MAX => "DELETE FROM siltline.captures WHERE id = $1 AND pruned_to < $2",
            _ => "UPDATE siltline.captures SET pruned_to = $2 WHERE id = $1 AND pruned_to < $2",
        };
        sqlx::query(done).bind(id).bind(to).execute(pool).await?;
    }
    Ok(())
}

//! Who reads a change table and how far they have got, and so what may be pruned or removed.

use std::time::Duration;

use serde_json::json;

use super::installation::{Installation, SCHEMA};
use crate::error::Result;
use crate::model::shape::Shape;
use crate::source::capture::Reads;
use crate::source::postgres::link::Link;
use crate::source::postgres::snapshot::{Visibility, is_true};
use crate::source::session::field;
use crate::source::syntax::Row;
use crate::sql::{ident, literal, render};

/// A reader that finds nothing still renews its record this often, so as not to pass for absent, and to give up what no
/// revert needs any more.
const RENEWAL: &str = "least(interval '10 min', retain / 10)";

/// What each reader of a capture has on record as reading.
pub struct Readers {
    pub own: Reads,
    pub others: Vec<Reads>,
}

impl Readers {
    pub async fn of(link: &mut Link, installation: &Installation, table: &Shape, reader: &str) -> Result<Self> {
        let sql = Self::query(&installation.changes(table), reader, installation.has_columns);
        Ok(Self::from_rows(&if installation.has_readers { link.run(&sql).await? } else { Vec::new() }))
    }

    pub fn query(changes: &str, reader: &str, has_columns: bool) -> String {
        let ((reads, join), [reader, changes]) = (noted_reads(has_columns), [reader, changes].map(literal));
        format!("SELECT reader = {reader}, {reads} FROM {SCHEMA}.readers {join} WHERE changes = {changes}")
    }

    pub fn from_rows(rows: &[Row]) -> Self {
        let mut readers = Self { own: Reads::EVERYTHING, others: Vec::new() };
        for row in rows {
            let reads = Reads::stored(row[1].as_deref());
            if is_true(row, 0) { readers.own = reads } else { readers.others.push(reads) }
        }
        readers
    }
}

/// What a row of `readers` reads, and the join that this takes.
pub fn noted_reads(has_columns: bool) -> (&'static str, String) {
    match has_columns {
        true => ("reads", format!("LEFT JOIN {SCHEMA}.columns USING (changes, reader)")),
        false => ("NULL::text", String::new()),
    }
}

pub struct Registration<'a> {
    pub changes: &'a str,
    pub reader: &'a str,
    pub retain: Duration,
}

impl Registration<'_> {
    fn condition(&self) -> String {
        format!("changes = {} AND reader = {}", literal(self.changes), literal(self.reader))
    }

    /// The snapshot since which every change is still there. `None` if none is being kept for this reader.
    pub async fn retained(&self, link: &mut Link, now: &Visibility) -> Result<Option<Visibility>> {
        let sql =
            format!("SELECT coalesce(kept_from, read_to), read_to FROM {SCHEMA}.readers WHERE {}", self.condition());
        let row = link.run(&sql).await?.pop();
        // A position in the future was restored from another server.
        let local = row.filter(|row| field::<Visibility>(row, 1).is_ok_and(|read| read.end <= now.end));
        Ok(local.and_then(|row| field(&row, 0).ok()))
    }

    /// The condition that the reader has advanced to `read`.
    pub fn rests_at(&self, read: &Visibility) -> String {
        format!("EXISTS (SELECT FROM {SCHEMA}.readers WHERE {} AND read_to::text = '{read}')", self.condition())
    }

    /// The condition that `advance` has work to do even if the reader stays where it is.
    pub fn needs_upkeep(&self) -> String {
        let retain = format!("interval '{} s'", self.retain.as_secs());
        render!(
            "
            EXISTS (SELECT FROM {SCHEMA}.readers
                     WHERE changes = {changes}
                       AND (reader = {reader} AND (seen_at < now() - {RENEWAL} OR retain <> {retain})
                            OR kept_until < now()
                            OR {is_overdue}))",
            SCHEMA,
            RENEWAL,
            changes = literal(self.changes),
            reader = literal(self.reader),
            retain,
            is_overdue = is_overdue(self.changes),
        )
    }

    /// Keeps the changes from now on, and gives up any other table that once had this one's name.
    pub async fn register(&self, link: &mut Link, reads: Option<&Reads>) -> Result<()> {
        let (changes, reader, retain) = (literal(self.changes), literal(self.reader), self.retain.as_secs());
        let columns = reads.map(|reads| {
            format!(
                "DELETE FROM {SCHEMA}.columns WHERE reader = {reader};
                 INSERT INTO {SCHEMA}.columns VALUES ({changes}, {reader}, {})",
                literal(&json!(reads).to_string())
            )
        });
        let sql = format!(
            "DELETE FROM {SCHEMA}.readers
              WHERE reader = {reader}
                AND (split_part(changes, '@', 1) <> {changes} OR read_to IS NULL
                     OR pg_snapshot_xmax(read_to) > pg_snapshot_xmax(pg_current_snapshot()));
             INSERT INTO {SCHEMA}.readers (changes, reader, read_to, retain)
             VALUES ({changes}, {reader}, pg_current_snapshot(), interval '{retain} s') ON CONFLICT DO NOTHING;
             {}",
            columns.unwrap_or_default()
        );
        link.run(&sql).await.map(drop)
    }

    /// Moves the reader on to `read`, if `provided` holds. `keep` says since when, and for how long, the changes before
    /// that must stay. What is already pruned cannot be promised again.
    pub async fn advance(
        &self,
        link: &mut Link,
        read: &Visibility,
        provided: &str,
        keep: Option<(Option<Visibility>, Duration)>,
    ) -> Result<()> {
        const RETAINED: &str = "coalesce(kept_from, read_to)";
        let kept_from = match &keep {
            None => "NULL".to_owned(),
            Some((None, _)) => RETAINED.to_owned(),
            Some((Some(since), _)) => format!(
                "CASE WHEN pg_snapshot_xmax({RETAINED}) <= pg_snapshot_xmax('{since}')
                       AND NOT EXISTS (SELECT FROM pg_snapshot_xip('{since}') AS running
                                        WHERE pg_visible_in_snapshot(running, {RETAINED}))
                      THEN '{since}' ELSE {RETAINED} END"
            ),
        };
        let kept_until = keep
            .map_or_else(|| "NULL".to_owned(), |(_, duration)| format!("now() + interval '{} s'", duration.as_secs()));
        let update = format!(
            "UPDATE {SCHEMA}.readers SET read_to = {read}, seen_at = now(), retain = interval '{} s',
                    kept_from = {kept_from}, kept_until = {kept_until}
              WHERE {} AND pg_snapshot_xmax(read_to) <= pg_snapshot_xmax({read}) AND {provided};",
            self.retain.as_secs(),
            self.condition(),
            read = literal(&read.to_string()),
        );
        prune(link, self.changes, &update).await
    }
}

/// Pruning and scrubbing a change table exclude each other.
pub fn locking(changes: &str) -> String {
    format!("SELECT pg_advisory_xact_lock(hashtext('{SCHEMA}'), hashtext({}))", literal(changes))
}

/// That a row of `readers` has left a change unread for longer than its `retain`.
fn is_overdue(changes: &str) -> String {
    render!(
        "
        CASE WHEN seen_at < now() - retain THEN EXISTS (
             SELECT FROM {SCHEMA}.{table} WHERE NOT pg_visible_in_snapshot(xid, read_to) AND at < now() - retain) END",
        SCHEMA,
        table = ident(changes),
    )
}

/// Runs `first`, gives up on readers that are overdue, and deletes the changes that no reader needs.
/// Losing this in a crash only keeps changes for longer, so it does not wait for the disk.
pub async fn prune(link: &mut Link, changes: &str, first: &str) -> Result<()> {
    let (name, table) = (literal(changes), format!("{SCHEMA}.{}", ident(changes)));
    let (lock, is_overdue) = (locking(changes), is_overdue(changes));
    let sql = format!(
        "BEGIN READ WRITE; SET LOCAL synchronous_commit = off;
         {lock};
         {first}
         UPDATE {SCHEMA}.readers SET kept_from = NULL, kept_until = NULL WHERE changes = {name} AND kept_until < now();
         UPDATE {SCHEMA}.readers SET read_to = NULL, kept_from = NULL
          WHERE changes = {name} AND {is_overdue};
         WITH needed AS MATERIALIZED (
             SELECT coalesce(kept_from, read_to) AS since FROM {SCHEMA}.readers WHERE changes = {name} AND read_to IS NOT NULL)
         DELETE FROM {table}
          WHERE xid >= '0'
            AND xid < coalesce((SELECT pg_snapshot_xmax(since) FROM needed ORDER BY 1 LIMIT 1), pg_current_xact_id())
            AND NOT EXISTS (SELECT FROM needed WHERE NOT pg_visible_in_snapshot(xid, since));
         -- Only a change restored from another server can be in the future.
         DELETE FROM {table} WHERE xid BETWEEN pg_snapshot_xmax(pg_current_snapshot()) AND '9223372036854775807';
         COMMIT"
    );
    link.run(&sql).await.map(drop)
}

pub async fn are_writable(link: &mut Link) -> Result<bool> {
    is_writable(link, "readers").await
}

async fn is_writable(link: &mut Link, table: &str) -> Result<bool> {
    let sql = format!(
        "SELECT FROM pg_class WHERE relname = '{table}' AND relnamespace = to_regnamespace('{SCHEMA}')
            AND has_schema_privilege(relnamespace, 'USAGE') AND has_table_privilege(oid, 'DELETE')
            AND NOT pg_is_in_recovery()"
    );
    Ok(!link.run(&sql).await?.is_empty())
}

/// What deletes all record of the readers that meet `condition`.
pub async fn forgetting(link: &mut Link, condition: &str) -> Result<String> {
    let delete = |table| format!("DELETE FROM {SCHEMA}.{table} WHERE {condition};");
    Ok(delete("readers") + &if is_writable(link, "columns").await? { delete("columns") } else { String::new() })
}

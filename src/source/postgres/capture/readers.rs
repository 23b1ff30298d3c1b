//! Who reads a change table and how far they have got, and so what may be pruned or removed.

use std::time::Duration;

use itertools::Itertools;

use super::installation::{REMOVABLE, SCHEMA, briefly_locking};
use crate::error::Result;
use crate::source::postgres::link::Link;
use crate::source::postgres::snapshot::{Visibility, is_true};
use crate::source::session::field;
use crate::sql::{ident, literal};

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

    /// Keeps the changes from now on, and gives up any other table that once had this one's name.
    pub async fn register(&self, link: &mut Link) -> Result<()> {
        let (changes, reader, retain) = (literal(self.changes), literal(self.reader), self.retain.as_secs());
        let sql = format!(
            "BEGIN READ WRITE;
             DELETE FROM {SCHEMA}.readers
              WHERE reader = {reader}
                AND (changes <> {changes} OR read_to IS NULL
                     OR pg_snapshot_xmax(read_to) > pg_snapshot_xmax(pg_current_snapshot()));
             INSERT INTO {SCHEMA}.readers (changes, reader, read_to, retain)
             VALUES ({changes}, {reader}, pg_current_snapshot(), interval '{retain} s') ON CONFLICT DO NOTHING;
             COMMIT"
        );
        link.run(&sql).await.map(drop)
    }

    /// Moves the reader on to `read`. `keep` says since when, and for how long, the changes before that must stay.
    /// What is already pruned cannot be promised again.
    pub async fn advance(
        &self,
        link: &mut Link,
        read: &Visibility,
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
              WHERE {} AND pg_snapshot_xmax(read_to) <= pg_snapshot_xmax({read});",
            self.retain.as_secs(),
            self.condition(),
            read = literal(&read.to_string()),
        );
        prune(link, self.changes, &update).await
    }
}

/// Runs `first`, gives up on readers that are overdue, and deletes the changes that no reader needs.
/// Losing this in a crash only keeps changes for longer, so it does not wait for the disk.
pub async fn prune(link: &mut Link, changes: &str, first: &str) -> Result<()> {
    let (name, table) = (literal(changes), format!("{SCHEMA}.{}", ident(changes)));
    let sql = format!(
        "BEGIN READ WRITE; SET LOCAL synchronous_commit = off;
         SELECT pg_advisory_xact_lock(hashtext('{SCHEMA}'), hashtext({name}));
         {first}
         UPDATE {SCHEMA}.readers SET kept_from = NULL, kept_until = NULL WHERE changes = {name} AND kept_until < now();
         UPDATE {SCHEMA}.readers SET read_to = NULL, kept_from = NULL
          WHERE changes = {name} AND CASE WHEN seen_at < now() - retain THEN EXISTS (
                SELECT FROM {table} WHERE NOT pg_visible_in_snapshot(xid, read_to) AND at < now() - retain) END;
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
    let sql = format!(
        "SELECT FROM pg_class WHERE relname = 'readers' AND relnamespace = to_regnamespace('{SCHEMA}')
            AND has_schema_privilege(relnamespace, 'USAGE') AND has_table_privilege(oid, 'DELETE')
            AND NOT pg_is_in_recovery()"
    );
    Ok(!link.run(&sql).await?.is_empty())
}

/// Removes each capture of siltline's own that has lost its table or its last reader, and prunes the others.
pub async fn sweep(link: &mut Link) -> Result<()> {
    let captures = format!(
        "SELECT proname,
                pg_has_role(proowner, 'USAGE') AND obj_description(pg_proc.oid, 'pg_proc') = {}
                AND NOT (EXISTS (SELECT FROM pg_trigger WHERE tgfoid = pg_proc.oid)
                         AND EXISTS (SELECT FROM {SCHEMA}.readers WHERE changes = proname)),
                has_table_privilege(pg_class.oid, 'DELETE')
           FROM pg_proc LEFT JOIN pg_class ON (relname, relnamespace) = (proname, pronamespace)
          WHERE pronamespace = to_regnamespace('{SCHEMA}')",
        literal(REMOVABLE)
    );
    let (abandoned, others): (Vec<_>, Vec<_>) = link.run(&captures).await?.into_iter().partition(|row| is_true(row, 1));
    for capture in others.iter().filter(|row| is_true(row, 2)) {
        prune(link, &field::<String>(capture, 0)?, "").await?;
    }
    for capture in &abandoned {
        let name: String = field(capture, 0)?;
        // The function goes first, and takes the triggers with it.
        let removal = format!(
            "BEGIN READ WRITE; SET LOCAL lock_timeout = '500ms';
             DROP FUNCTION {table}() CASCADE; DROP TABLE IF EXISTS {table};
             DELETE FROM {SCHEMA}.readers WHERE changes = {}; COMMIT",
            literal(&name),
            table = format!("{SCHEMA}.{}", ident(&name)),
        );
        briefly_locking(link, &removal).await?;
    }
    if abandoned.is_empty() || !others.is_empty() {
        return Ok(());
    }
    // A schema that a DBA made for a role that cannot make one stays.
    let ours = format!(
        "SELECT FROM pg_namespace
          WHERE nspname = '{SCHEMA}' AND pg_has_role(nspowner, 'USAGE') AND has_database_privilege(current_database(), 'CREATE')
            AND (SELECT count(*) FROM pg_depend WHERE refclassid = 'pg_namespace'::regclass AND refobjid = pg_namespace.oid) = 1"
    );
    if link.run(&ours).await?.into_iter().exactly_one().is_ok() {
        link.run(&format!("BEGIN READ WRITE; DROP TABLE {SCHEMA}.readers; DROP SCHEMA {SCHEMA}; COMMIT")).await?;
    }
    Ok(())
}

//! Taking erased values out of a table's captured changes, and giving up those that were kept for a revert.

use std::cmp::Reverse;

use itertools::Itertools;
use serde_json::json;

use super::functions::LABEL;
use super::installation::{Installation, SCHEMA, stem};
use super::installed::Installed;
use super::places::{Eras, Places, Sought};
use super::readers::{self, locking};
use super::rewriting::{KEYS, Rewriting};
use crate::error::{Code, Error, Result};
use crate::model::shape::{Column, Shape};
use crate::source::capture::{Reads, Scrub, Scrubbed, lacks_grant};
use crate::source::postgres::link::Link;
use crate::source::postgres::snapshot::{Visibility, is_true};
use crate::source::session::{field, only, passing};
use crate::sql::{ident, literal, render};

/// The change table of a table, or of one that it has replaced.
struct ChangeTable {
    name: String,
    /// The table whose changes it has, if that is still there.
    captured: Option<u32>,
    login: String,
    may_read: bool,
    may_delete: bool,
    may_update: bool,
}

pub async fn scrub(link: &mut Link, table: &Shape, scrub: &Scrub<'_>) -> Result<Scrubbed> {
    let Some(key) = scrub.key_in(&table.columns) else { return Ok(Scrubbed::default()) };
    let installation = Installation::of(link, table).await?;
    let change_tables = ChangeTable::all(link, table, &installation).await?;
    if change_tables.is_empty() {
        return Ok(Scrubbed::default());
    }
    let access = if scrub.writes { "READ WRITE" } else { "READ ONLY" };
    link.run(&format!("BEGIN ISOLATION LEVEL READ COMMITTED {access}")).await?;
    let scrubbing = Scrubbing { table, scrub, key, has_columns: installation.has_columns };
    let outcome = scrubbing.all(link, &change_tables).await;
    match &outcome {
        Ok(scrubbed) => drop(link.run(if scrubbed.is_shared { "ROLLBACK" } else { "COMMIT" }).await?),
        Err(error) if error.code == Code::SourceUnavailable => {}
        Err(_) => drop(link.run("ROLLBACK").await),
    }
    let outcome = outcome.map_err(|error| Error { values: None, ..error });
    excuse_removal(link, table, &change_tables, outcome).await
}

/// The capture of a table that was replaced may be swept away at any time. Another attempt does without it.
async fn excuse_removal<T>(link: &mut Link, table: &Shape, listed: &[ChangeTable], outcome: Result<T>) -> Result<T> {
    if outcome.as_ref().is_err_and(|error| error.code == Code::SourceError) {
        let installation = Installation::of(link, table).await?;
        if ChangeTable::all(link, table, &installation).await?.len() < listed.len() {
            return Err(passing("a change table was removed just as it was to be scrubbed"));
        }
    }
    outcome
}

pub async fn discard(link: &mut Link, table: &Shape, reader: &str, writes: bool) -> Result<Scrubbed> {
    let installation = Installation::of(link, table).await?;
    let change_tables = ChangeTable::all(link, table, &installation).await?;
    let outcome = discard_from(link, &change_tables, reader, writes).await;
    if outcome.as_ref().is_err_and(|error| error.code == Code::SourceError) {
        link.run("ROLLBACK").await?;
    }
    excuse_removal(link, table, &change_tables, outcome).await
}

async fn discard_from(link: &mut Link, change_tables: &[ChangeTable], reader: &str, writes: bool) -> Result<Scrubbed> {
    let mut discarded = Scrubbed::default();
    for changes in change_tables {
        let (name, reader) = (literal(&changes.name), literal(reader));
        let loaded = render!(
            "
            WITH others AS MATERIALIZED (
                SELECT CASE WHEN kept_until >= now() THEN coalesce(kept_from, read_to) ELSE read_to END AS since
                  FROM {SCHEMA}.readers WHERE changes = {name} AND reader <> {reader})
            SELECT count(*), bool_or(EXISTS (SELECT FROM others WHERE NOT pg_visible_in_snapshot(xid, since)))
              FROM {changes}
             WHERE pg_visible_in_snapshot(xid, (SELECT read_to FROM {SCHEMA}.readers
                                                 WHERE changes = {name} AND reader = {reader}))",
            changes = changes.sql(),
            SCHEMA,
            name,
            reader,
        );
        let row = only(link.run(&loaded).await?)?;
        discarded.changes += field::<i64>(&row, 0)?;
        discarded.is_shared |= is_true(&row, 1);
        if !changes.may_delete {
            return Err(changes.lacks("DELETE"));
        }
        if writes {
            // Unlike other pruning, this must not be lost in a crash.
            let release = format!(
                "SET LOCAL synchronous_commit = on;
                 UPDATE {SCHEMA}.readers SET kept_from = NULL, kept_until = NULL WHERE changes = {name} AND reader = {reader};"
            );
            readers::prune(link, &changes.name, &release).await?;
        }
    }
    Ok(discarded)
}

impl ChangeTable {
    /// In the order in which they are locked. A function from before there were labels goes by its name.
    async fn all(link: &mut Link, table: &Shape, installation: &Installation) -> Result<Vec<Self>> {
        let sql = render!(
            "
            SELECT relname, CASE WHEN relname = {own} THEN {oid}::oid ELSE captured END, current_user,
                   has_schema_privilege(relnamespace, 'USAGE') AND has_table_privilege(pg_class.oid, 'SELECT'),
                   has_table_privilege(pg_class.oid, 'DELETE'), has_table_privilege(pg_class.oid, 'UPDATE')
              FROM pg_class
              LEFT JOIN pg_proc ON (proname, pronamespace, pronargs) = (relname, relnamespace, 0)
              LEFT JOIN LATERAL (SELECT tgrelid FROM pg_trigger WHERE tgfoid = pg_proc.oid AND tgparentid = 0 LIMIT 1)
                     AS triggers (captured) ON true
             WHERE relnamespace = to_regnamespace('{SCHEMA}') AND relkind = 'r'
               AND (relname = {own}
                    OR coalesce(substring(prosrc FROM '(?n)^{LABEL}(.*)$')::jsonb -> 'table' = {name},
                                captured IS NULL AND relname ~ '^{stem}_[0-9]+$'))
             ORDER BY relname",
            own = literal(&installation.changes(table)),
            oid = literal(&table.storage.id),
            name = literal(&json!(table.name).to_string()),
            stem = stem(table),
            SCHEMA,
            LABEL,
        );
        let found = |row| {
            let (name, captured, login) = (field(row, 0)?, field(row, 1).ok(), field(row, 2)?);
            let [may_read, may_delete, may_update] = [3, 4, 5].map(|place| is_true(row, place));
            let found = Self { name, captured, login, may_read, may_delete, may_update };
            if found.may_read { Ok(found) } else { Err(found.lacks("SELECT, UPDATE, DELETE")) }
        };
        link.run(&sql).await?.iter().map(found).collect()
    }

    fn sql(&self) -> String {
        format!("{SCHEMA}.{}", ident(&self.name))
    }

    fn lacks(&self, privileges: &str) -> Error {
        let login = ident(&self.login);
        let usage = if self.may_read { String::new() } else { format!("GRANT USAGE ON SCHEMA {SCHEMA} TO {login}; ") };
        lacks_grant(&format!("{usage}GRANT {privileges} ON {} TO {login}", self.sql()))
    }
}

struct Scrubbing<'a> {
    table: &'a Shape,
    scrub: &'a Scrub<'a>,
    key: Vec<&'a Column>,
    has_columns: bool,
}

impl Scrubbing<'_> {
    async fn all(&self, link: &mut Link, change_tables: &[ChangeTable]) -> Result<Scrubbed> {
        // Bound, the keys stay out of the statements that the server shows and logs.
        sqlx::query("SELECT set_config($1, $2, true) IS NULL, set_config('TimeZone', $3, true)")
            .bind(KEYS)
            .bind(json!(self.scrub.values).to_string())
            .bind(self.scrub.zone.name())
            .execute(link.conn())
            .await
            .map_err(Error::source)?;
        let (mut all, mut refusal) = (Scrubbed::default(), None);
        for changes in change_tables {
            let (scrubbed, lacking) = self.one(link, changes).await?;
            all.changes += scrubbed.changes;
            all.is_shared |= scrubbed.is_shared;
            refusal = refusal.or(lacking);
        }
        refusal.filter(|_| !all.is_shared).map_or(Ok(all), Err)
    }

    /// Also says if the login may not do what it takes.
    async fn one(&self, link: &mut Link, changes: &ChangeTable) -> Result<(Scrubbed, Option<Error>)> {
        if self.scrub.writes {
            link.run(&locking(&changes.name)).await?;
        }
        let others = self.other_readers(link, changes).await?;
        let is_read = others.iter().any(|reads| self.scrub.concerns(self.table, reads));
        let now: Visibility = field(&only(link.run("SELECT pg_current_snapshot()").await?)?, 0)?;
        let (eras, since) = self.positions(link, changes, &now).await?;
        // What commits from here on may have another layout. Only a change restored from elsewhere is in the future.
        let condition = format!(
            "{} AND (pg_visible_in_snapshot(xid, '{now}') OR xid >= (SELECT pg_snapshot_xmax(pg_current_snapshot())))",
            since.map_or_else(|| "true".to_owned(), |since| since.unseen())
        );
        let writes = self.scrub.writes && !is_read;
        let rewriting = Rewriting {
            changes: &changes.sql(),
            condition: &condition,
            eras: &eras,
            places: &self.places(link, changes, &eras, &condition).await?,
            key: &self.key,
            blanks: self.scrub.columns.is_some(),
            deletes: writes && changes.may_delete,
            updates: writes && changes.may_update,
        };
        let row = only(link.run(&rewriting.sql()).await?)?;
        let (deleted, updated, doubtful): (i64, i64, i64) = (field(&row, 0)?, field(&row, 1)?, field(&row, 2)?);
        let is_denied = (deleted > 0 && !changes.may_delete) || (updated > 0 && !changes.may_update);
        // A stand-in takes every column with it.
        let is_shared = (is_read && deleted + updated > 0) || (!others.is_empty() && doubtful > 0);
        Ok((Scrubbed { changes: deleted + updated, is_shared }, is_denied.then(|| changes.lacks("UPDATE, DELETE"))))
    }

    /// What each reads that has not asked for this, and for which changes are being kept.
    async fn other_readers(&self, link: &mut Link, changes: &ChangeTable) -> Result<Vec<Reads>> {
        let (reads, join) = readers::noted_reads(self.has_columns);
        let sql = format!(
            "SELECT reader, {reads} FROM {SCHEMA}.readers {join} WHERE changes = {} AND read_to IS NOT NULL",
            literal(&changes.name)
        );
        let rows = link.run(&sql).await?;
        let others = rows.iter().filter(|row| !row[0].as_ref().is_some_and(|name| self.scrub.readers.contains(name)));
        Ok(others.map(|row| Reads::stored(row[1].as_deref())).collect())
    }

    /// The snapshots that the source knows, and the one to start from if it is of the source's own past.
    async fn positions(
        &self,
        link: &mut Link,
        changes: &ChangeTable,
        now: &Visibility,
    ) -> Result<(Eras, Option<Visibility>)> {
        let sql = format!(
            "SELECT changes, position FROM {SCHEMA}.readers, LATERAL (VALUES (read_to), (kept_from)) AS known (position)
              WHERE split_part(changes, '@', 1) = {} AND position IS NOT NULL",
            literal(&changes.name)
        );
        let position = |row| Ok::<_, Error>((field(row, 0)?, field(row, 1)?));
        let known: Vec<(String, Visibility)> = link.run(&sql).await?.iter().map(position).try_collect()?;
        let since = self.scrub.since.and_then(Installed::of).filter(|(installed, since)| {
            let offer = format!("{}@{}", installed.changes, installed.history.as_deref().unwrap_or_default());
            known.iter().any(|(name, offered)| *name == offer && since.precedes(offered))
        });
        let since = since.map(|(_, since)| since);
        let past = known.into_iter().map(|(_, position)| position).chain(since.clone()).filter(|at| at.precedes(now));
        Ok((Eras(past.sorted_by_key(|position| Reverse(position.end)).dedup().collect()), since))
    }

    /// A partition that has gone has none: its columns may have been in any order.
    async fn places(
        &self,
        link: &mut Link,
        changes: &ChangeTable,
        eras: &Eras,
        condition: &str,
    ) -> Result<Vec<Places>> {
        let Some(captured) = changes.captured else { return Ok(Vec::new()) };
        let kinds = render!(
            "
            SELECT CASE WHEN part = 0 OR (SELECT relkind FROM pg_class WHERE oid = {captured}) <> 'p' THEN {captured}::oid
                        WHEN part IN (SELECT relid FROM pg_partition_tree({captured})) THEN part END,
                   part, era
              FROM (SELECT DISTINCT part, {era} AS era FROM {changes} WHERE {condition}) AS kinds",
            era = eras.sql(),
            changes = changes.sql(),
            captured,
            condition,
        );
        let key = self.key.iter().map(|column| column.name.as_str()).collect_vec();
        let erased = self.scrub.erased_in(&self.table.columns).into_iter().map(|column| &*column.name).collect_vec();
        let has_lost_one = self.scrub.columns.is_some_and(|names| erased.len() < names.len());
        let (sought, mut places) = (Sought { key: &key, erased: &erased, has_lost_one }, Vec::new());
        for kind in link.run(&kinds).await? {
            if let (Ok(relation), Ok(part)) = (field(&kind, 0), field(&kind, 1)) {
                places.extend(sought.places(link, relation, part, eras, field(&kind, 2)?).await?);
            }
        }
        Ok(places)
    }
}

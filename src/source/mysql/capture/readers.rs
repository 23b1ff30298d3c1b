//! Who reads a change table and how far they have got, and so what may be pruned or removed.
//! Whatever writes here holds the capture's lock.

use std::time::Duration;

use itertools::Itertools;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::installation::{Installation, REMOVABLE, briefly_locking};
use super::objects::Objects;
use super::ranges::change_ranges;
use crate::error::Result;
use crate::source::capture::Reads;
use crate::source::mysql::describe::name_in;
use crate::source::mysql::fault::{DENIED, MISSING, is_among, refused};
use crate::source::mysql::link::{Link, is_true};
use crate::source::mysql::syntax::literal;
use crate::source::session::{field, only};

pub struct Reader<'a> {
    objects: &'a Objects,
    id: String,
}

/// A reader for which changes are being kept.
pub struct Registration {
    /// Tells this registration from an earlier one, after which changes were pruned unread or the source was restored.
    pub since: String,
    /// Every batch after this one is still there.
    pub retained: u64,
    /// No checkpoint of this reader can lie beyond it.
    pub offered: u64,
}

impl<'a> Reader<'a> {
    pub fn new(objects: &'a Objects, name: &str) -> Self {
        Self { objects, id: literal(&id_of(name)) }
    }

    pub async fn registration(&self, link: &mut Link) -> Result<Option<Registration>> {
        let sql = format!(
            "SELECT registered_at, coalesce(kept_from, read_to), offered_to FROM {}
              WHERE reader = {} AND read_to IS NOT NULL",
            self.objects.readers(),
            self.id
        );
        let Some(row) = link.run(&sql).await?.pop() else { return Ok(None) };
        Ok(Some(Registration { since: field(&row, 0)?, retained: field(&row, 1)?, offered: field(&row, 2)? }))
    }

    /// Keeps the changes from now on.
    pub async fn register(&self, writer: &mut Link, retain: Duration) -> Result<()> {
        let last = last_batch(writer, self.objects).await?;
        let sql = format!(
            "REPLACE INTO {} (reader, registered_at, offered_to, read_to, retain_seconds, seen_at)
             VALUES ({}, utc_timestamp(6), {last}, {last}, {}, utc_timestamp(6))",
            self.objects.readers(),
            self.id,
            retain.as_secs()
        );
        writer.run(&sql).await.map(drop)
    }

    /// Disowns the positions that were offered so far, whose numbers a restored source will give out again.
    pub async fn renew(&self, writer: &mut Link) -> Result<()> {
        let readers = self.objects.readers();
        writer
            .run(&format!("UPDATE {readers} SET registered_at = utc_timestamp(6) WHERE reader = {}", self.id))
            .await
            .map(drop)
    }

    /// What this reader has on record as reading, and what each of the others has.
    pub async fn reads(&self, link: &mut Link, installation: &Installation<'_>) -> Result<(Reads, Vec<Reads>)> {
        let (mut own, mut others) = (Reads::EVERYTHING, Vec::new());
        let (noted, join) = noted_reads(self.objects, installation);
        let sql = format!("SELECT reader = {}, {noted} FROM {} {join}", self.id, self.objects.readers());
        for row in if installation.has_readers { link.run(&sql).await? } else { Vec::new() } {
            let reads = Reads::stored(row[1].as_deref());
            if is_true(&row, 0) { own = reads } else { others.push(reads) }
        }
        Ok((own, others))
    }

    pub async fn record(&self, writer: &mut Link, reads: &Reads) -> Result<()> {
        let (columns, reads) = (self.objects.columns(), literal(&json!(reads).to_string()));
        writer.run(&format!("REPLACE INTO {columns} VALUES ({}, {reads})", self.id)).await.map(drop)
    }

    /// Gives the next batch's number to the changes that `snapshot` is the first to see.
    /// Answers with the position that stands for all that it sees.
    pub async fn number(&self, snapshot: &mut Link, writer: &mut Link) -> Result<u64> {
        let last = last_batch(writer, self.objects).await?;
        writer.run("START TRANSACTION").await?;
        let assignment = format!("dw_batch = {}", last + 1);
        let any =
            change_ranges(&self.objects.changes(), "dw_batch IS NULL", Some(&assignment), snapshot, writer).await?;
        let (readers, position) = (self.objects.readers(), last + u64::from(any));
        writer.run(&format!("UPDATE {readers} SET offered_to = {position} WHERE reader = {}; COMMIT", self.id)).await?;
        Ok(position)
    }

    /// Moves the reader on to `read`. `keep` says after which batch, and for how long, the changes before that must
    /// stay. What is already pruned cannot be promised again.
    pub async fn advance(
        &self,
        writer: &mut Link,
        (read, registered): (u64, &str),
        retain: Duration,
        keep: Option<(u64, Duration)>,
    ) -> Result<()> {
        // Assignments take effect in order, so these must come before that of `read_to`.
        let keeping = match keep {
            Some((since, duration)) => format!(
                "kept_from = greatest(coalesce(kept_from, read_to), {since}),
                 kept_until = utc_timestamp() + INTERVAL {} SECOND",
                duration.as_secs()
            ),
            None => "kept_from = NULL, kept_until = NULL".to_owned(),
        };
        let sql = format!(
            "UPDATE {} SET {keeping}, read_to = {read}, seen_at = utc_timestamp(6), retain_seconds = {}
              WHERE reader = {} AND registered_at = {} AND {read} BETWEEN read_to AND offered_to",
            self.objects.readers(),
            retain.as_secs(),
            self.id,
            literal(registered)
        );
        writer.run(&sql).await.map(drop)
    }

    /// How many of the changes this reader has loaded, and whether another still needs any of those.
    pub async fn loaded(&self, link: &mut Link) -> Result<(i64, bool)> {
        let (changes, readers, id) = (self.objects.changes(), self.objects.readers(), &self.id);
        let sql = format!(
            "SELECT count(*),
                    max(dw_batch) > (SELECT min(if(kept_until >= utc_timestamp(), coalesce(kept_from, read_to), read_to))
                                       FROM {readers} WHERE reader <> {id})
               FROM {changes} WHERE dw_batch <= (SELECT read_to FROM {readers} WHERE reader = {id})"
        );
        let row = only(link.run(&sql).await?)?;
        Ok((field(&row, 0)?, is_true(&row, 1)))
    }

    pub async fn stop_keeping(&self, writer: &mut Link) -> Result<()> {
        let (readers, id) = (self.objects.readers(), &self.id);
        writer
            .run(&format!("UPDATE {readers} SET kept_from = NULL, kept_until = NULL WHERE reader = {id}"))
            .await
            .map(drop)
    }

    pub async fn forget(&self, writer: &mut Link) -> Result<()> {
        let delete = |table| format!("DELETE FROM {table} WHERE reader = {}", self.id);
        writer.run(&delete(self.objects.readers())).await?;
        match writer.try_run(&delete(self.objects.columns())).await {
            Err(cause) if is_among(&cause, &DENIED) || is_among(&cause, &MISSING) => Ok(()),
            outcome => outcome.map(drop).map_err(refused),
        }
    }
}

fn id_of(name: &str) -> String {
    hex::encode(Sha256::digest(name))
}

/// What a row of the readers' table reads, and the join that this takes.
fn noted_reads(objects: &Objects, installation: &Installation<'_>) -> (&'static str, String) {
    match installation.has_columns {
        true => ("noted", format!("LEFT JOIN {} USING (reader)", objects.columns())),
        false => ("NULL", String::new()),
    }
}

/// What each reads that is not among `names`, and for which changes are being kept.
pub async fn reads_of_others(
    link: &mut Link,
    objects: &Objects,
    installation: &Installation<'_>,
    names: &[String],
) -> Result<Vec<Reads>> {
    let ((noted, join), ids) = (noted_reads(objects, installation), names.iter().map(|name| id_of(name)).collect_vec());
    let sql = format!("SELECT reader, {noted} FROM {} {join} WHERE read_to IS NOT NULL", objects.readers());
    let rows = if installation.has_readers { link.run(&sql).await? } else { Vec::new() };
    let others = rows.iter().filter(|row| !row[0].as_ref().is_some_and(|id| ids.contains(id)));
    Ok(others.map(|row| Reads::stored(row[1].as_deref())).collect())
}

pub async fn last_batch(link: &mut Link, objects: &Objects) -> Result<u64> {
    let sql = format!(
        "SELECT greatest((SELECT coalesce(max(dw_batch), 0) FROM {}), (SELECT coalesce(max(offered_to), 0) FROM {}))",
        objects.changes(),
        objects.readers()
    );
    field(&only(link.run(&sql).await?)?, 0)
}

/// The changes that come after a position.
pub fn after(position: &str) -> String {
    format!("(dw_batch > {position} OR dw_batch IS NULL)")
}

/// Gives up on readers that are overdue, and deletes the changes that no reader needs.
pub async fn prune(objects: &Objects, link: &mut Link, writer: &mut Link) -> Result<()> {
    let (changes, readers) = (objects.changes(), objects.readers());
    let cutoff = "utc_timestamp(6) - INTERVAL retain_seconds SECOND";
    // A write that looked at the change table would wait for the application's open transactions.
    let overdue = format!(
        "SELECT reader FROM {readers}
          WHERE CASE WHEN seen_at < {cutoff} AND read_to IS NOT NULL
                     THEN EXISTS (SELECT 1 FROM {changes} WHERE {} AND dw_at < {cutoff}) END",
        after("read_to")
    );
    let overdue = link.run(&overdue).await?.into_iter().flatten().flatten().map(|id| literal(&id));
    let needed = format!(
        "UPDATE {readers} SET kept_from = NULL, kept_until = NULL WHERE kept_until < utc_timestamp();
         UPDATE {readers} SET kept_from = NULL, read_to = NULL WHERE reader IN ({});
         SELECT min(coalesce(kept_from, read_to)) FROM {readers}",
        overdue.chain(["NULL".to_owned()]).join(", ")
    );
    let needed = field::<u64>(&only(writer.run(&needed).await?)?, 0).ok();
    let unneeded = needed.map_or_else(|| "true".to_owned(), |needed| format!("dw_batch <= {needed}"));
    writer.run("START TRANSACTION").await?;
    change_ranges(&changes, &unneeded, None, link, writer).await?;
    writer.run("COMMIT").await.map(drop)
}

/// Each capture that the account can see, and whether it is siltline's own to remove.
pub async fn captures(link: &mut Link) -> Result<Vec<(Objects, bool)>> {
    let sql = format!(
        "SELECT table_schema, table_name, table_comment = {} FROM information_schema.tables
          WHERE table_name LIKE 'siltline\\_%\\_changes'",
        literal(REMOVABLE)
    );
    let capture = |row| Some((Objects::from_changes(&name_in(row).ok()?)?, is_true(row, 2)));
    Ok(link.run(&sql).await?.iter().filter_map(capture).collect())
}

/// Whether the capture is whole, and the account may keep its books.
pub async fn is_writable(objects: &Objects, writer: &mut Link) -> Result<bool> {
    let trial = [objects.readers(), objects.changes()].map(|table| format!("EXPLAIN DELETE FROM {table} WHERE false"));
    match writer.try_run(&trial.join("; ")).await {
        Err(cause) if is_among(&cause, &DENIED) || is_among(&cause, &MISSING) => Ok(false),
        rows => rows.map(|_| true).map_err(refused),
    }
}

/// Removes a capture that has lost its last reader or its table.
pub async fn remove_if_abandoned(objects: &Objects, writer: &mut Link) -> Result<()> {
    let in_use = format!(
        "SELECT EXISTS (SELECT 1 FROM {}) AND EXISTS (SELECT 1 FROM information_schema.triggers WHERE {})",
        objects.readers(),
        objects.own_triggers()
    );
    if is_true(&only(writer.run(&in_use).await?)?, 0) {
        return Ok(());
    }
    for statement in objects.dropping_code().into_iter().chain(objects.dropping_trial()) {
        briefly_locking(writer, &statement).await?;
    }
    briefly_locking(
        writer,
        &format!("DROP TABLE IF EXISTS {}, {}, {}", objects.columns(), objects.changes(), objects.readers()),
    )
    .await?;
    Ok(())
}

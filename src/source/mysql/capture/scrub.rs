//! Taking erased values out of a table's captured changes, and giving up those that were kept for a revert.
//!
//! Each image is a row of its own. They are found by a plain read and written by id, which waits for no open transaction.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::installation::Installation;
use super::installed::Installed;
use super::objects::Objects;
use super::ranges::change_ranges;
use super::readers::{self, Reader, after};
use super::triggers::{NO_IMAGE, PARTIAL};
use crate::error::{Error, Result};
use crate::model::shape::{Column, Shape};
use crate::source::capture::{Scrub, Scrubbed, lacks_grant};
use crate::source::mysql::fault::{DENIED, is_among, refused};
use crate::source::mysql::link::Link;
use crate::source::mysql::syntax::{MySqlSyntax, ident, literal};
use crate::source::mysql::types::Declared;
use crate::source::session::{field, only};
use crate::source::syntax::{Row, Syntax};
use crate::sql::{Predicate, TableName, all};

/// Each statement must fit `max_allowed_packet`.
const KEY_BYTES_PER_SCAN: usize = 1 << 20;
const IDS_PER_WRITE: usize = 10_000;

/// What is to become of some rows of a change table. Without an assignment they go.
struct Edit {
    changes: String,
    ids: BTreeSet<u64>,
    assignment: Option<String>,
}

/// If this fails, `writer` must be dropped: that undoes its work and frees its locks.
pub async fn scrub(link: &mut Link, writer: &mut Link, table: &Shape, scrub: &Scrub<'_>) -> Result<Scrubbed> {
    let Some(key) = scrub.key_in(&table.columns) else { return Ok(Scrubbed::default()) };
    let (captures, mut edits, mut is_shared) = (captures(link, table).await?, Vec::new(), false);
    for objects in &captures {
        objects.lock(writer).await?;
        let installation = Installation::of(link, table, objects).await?;
        if installation.stored.is_empty() {
            continue;
        }
        let scrubbing = Scrubbing { table, scrub, key: &key, objects, installation: &installation };
        let [named, nameless] = scrubbing.edits(link).await.map_err(|error| Error { values: None, ..error })?;
        if named.ids.is_empty() && nameless.ids.is_empty() {
            continue;
        }
        let others = readers::reads_of_others(link, objects, &installation, scrub.readers).await?;
        // A partial image is lost to every reader.
        is_shared |= others.iter().any(|reads| scrub.concerns(table, reads) || !nameless.ids.is_empty());
        require_privileges(writer, objects).await?;
        edits.extend([named, nameless]);
    }
    if scrub.writes && !is_shared {
        writer.run("START TRANSACTION").await?;
        for Edit { changes, ids, assignment } in &edits {
            for ids in ids.iter().collect_vec().chunks(IDS_PER_WRITE) {
                let condition = format!("dw_id IN ({})", ids.iter().join(", "));
                change_ranges(changes, &condition, assignment.as_deref(), link, writer).await?;
            }
        }
        writer.run("COMMIT").await?;
    }
    for objects in &captures {
        objects.unlock(writer).await?;
    }
    Ok(Scrubbed { changes: edits.iter().map(|edit| edit.ids.len() as i64).sum(), is_shared })
}

pub async fn discard(
    link: &mut Link,
    writer: &mut Link,
    table: &Shape,
    reader: &str,
    writes: bool,
) -> Result<Scrubbed> {
    let mut discarded = Scrubbed::default();
    for objects in captures(link, table).await? {
        objects.lock(writer).await?;
        let installation = Installation::of(link, table, &objects).await?;
        if installation.has_readers && !installation.stored.is_empty() {
            require_privileges(writer, &objects).await?;
            let reader = Reader::new(&objects, reader);
            let (changes, is_shared) = reader.loaded(link).await?;
            discarded.changes += changes;
            discarded.is_shared |= is_shared;
            if writes {
                reader.stop_keeping(writer).await?;
                readers::prune(&objects, link, writer).await?;
            }
        }
        objects.unlock(writer).await?;
    }
    Ok(discarded)
}

/// The table's capture, and any that it had under an earlier name, in the order in which they are locked.
async fn captures(link: &mut Link, table: &Shape) -> Result<Vec<Objects>> {
    let Some(name) = &table.name else { return Ok(Vec::new()) };
    let own = Objects::of(name);
    let sql = format!(
        "SELECT trigger_name FROM information_schema.triggers
          WHERE event_object_schema = {} AND event_object_table = {} AND trigger_name LIKE 'siltline\\_%\\_insert'",
        literal(&own.schema),
        literal(&name.name)
    );
    let of_trigger = |trigger: String| {
        Objects::from_changes(&TableName::new(&own.schema, &format!("{}_changes", trigger.strip_suffix("_insert")?)))
    };
    let earlier = link.run(&sql).await?.into_iter().flatten().flatten().filter_map(of_trigger);
    Ok(earlier.chain([own.clone()]).sorted_by_key(Objects::changes).dedup().collect())
}

async fn require_privileges(writer: &mut Link, objects: &Objects) -> Result<()> {
    let changes = objects.changes();
    let trial =
        format!("EXPLAIN DELETE FROM {changes} WHERE false; EXPLAIN UPDATE {changes} SET dw_sign = 0 WHERE false");
    match writer.try_run(&trial).await {
        Err(cause) if is_among(&cause, &DENIED) => {
            let account: String = field(&only(writer.run("SELECT current_user()").await?)?, 0)?;
            let (user, host) = account.rsplit_once('@').unwrap_or((&account, "%"));
            Err(lacks_grant(&format!("GRANT SELECT, UPDATE, DELETE ON {changes} TO {}@{}", ident(user), ident(host))))
        }
        outcome => outcome.map(drop).map_err(refused),
    }
}

struct Scrubbing<'a> {
    table: &'a Shape,
    scrub: &'a Scrub<'a>,
    key: &'a [&'a Column],
    objects: &'a Objects,
    installation: &'a Installation<'a>,
}

impl Scrubbing<'_> {
    /// For the images of the erased rows, and for those whose key was not copied, which may be anyone's. Those lose the
    /// values too, and become partial, so that a run which meets one reads everything.
    async fn edits(&self, link: &mut Link) -> Result<[Edit; 2]> {
        let (changes, stored) = (self.objects.changes(), &self.installation.stored);
        // The copy of a column that the table has lost may be an erased one's, under its earlier name.
        let is_erased = |copy: &&Column| {
            self.scrub.columns.is_none()
                || self.scrub.erased_in(stored).contains(copy)
                || !self.table.columns.iter().any(|column| column.name == copy.name)
        };
        let erased = stored.iter().filter(is_erased).map(|copy| ident(&copy.name)).collect_vec();
        let blanking = erased.iter().map(|name| format!("{name} = NULL")).join(", ");
        let has_values = Predicate::any(erased.iter().map(|name| format!("{name} IS NOT NULL")));
        let scope = all![format!("dw_sign <> {NO_IMAGE}"), has_values, self.unscrubbed(link).await?];
        let has_key = self.key.iter().all(|column| stored.iter().any(|copy| copy.name == column.name));
        let is_lacking = |column: &&Column| {
            all![
                format!("{} IS NULL", ident(&column.name)),
                (!column.not_null).then(|| format!("dw_sign % {PARTIAL} = 0"))
            ]
        };
        let is_nameless = if has_key { Predicate::any(self.key.iter().map(is_lacking)) } else { Predicate::TRUE };
        let (nameless, mut named) = (ids(link, &changes, all![&scope, is_nameless]).await?, BTreeSet::new());
        for is_named in if has_key { self.conditions() } else { Vec::new() } {
            named.extend(ids(link, &changes, all![&scope, is_named]).await?.difference(&nameless));
        }
        let marking = format!("{blanking}, dw_sign = if(dw_sign % {PARTIAL} = 0, dw_sign, dw_sign * {PARTIAL})");
        Ok([
            Edit { changes: changes.clone(), ids: named, assignment: self.scrub.columns.map(|_| blanking) },
            Edit { changes, ids: nameless, assignment: Some(marking) },
        ])
    }

    /// The changes after `since`, if the source offered that position under a registration that still stands.
    async fn unscrubbed(&self, link: &mut Link) -> Result<Option<String>> {
        let is_ours = |(installed, _): &(Installed, u64)| installed.objects == *self.objects;
        let since = self.scrub.since.and_then(Installed::of).filter(is_ours).filter(|_| self.installation.has_readers);
        let Some((installed, batch)) = since else { return Ok(None) };
        let sql = format!(
            "SELECT 1 FROM {} WHERE CAST(registered_at AS CHAR) = {} AND offered_to >= {batch}",
            self.objects.readers(),
            literal(&installed.registered)
        );
        Ok(link.run(&sql).await?.pop().map(|_| after(&batch.to_string())))
    }

    /// That an image has one of the keys, in parts. `IN` finds no NULL, so keys go by where they have one.
    fn conditions(&self) -> Vec<Predicate> {
        let nulls = |row: &&Row| row.iter().map(Option::is_none).collect_vec();
        let mut conditions = Vec::new();
        for (nulls, rows) in self.scrub.values.iter().into_group_map_by(nulls) {
            let columns = |are_null| self.key.iter().zip(&nulls).filter(move |(_, is_null)| **is_null == are_null);
            let are_null = Predicate::all(columns(true).map(|(column, _)| format!("{} IS NULL", ident(&column.name))));
            let copies = columns(false).map(|(column, _)| comparable(column)).join(", ");
            let tuple = |row: &&Row| {
                let values =
                    row.iter().zip(self.key).filter_map(|(value, column)| Some(given(value.as_ref()?, column)));
                format!("({})", values.format(", "))
            };
            let tuples = rows.iter().map(tuple).collect_vec();
            let longest = tuples.iter().map(String::len).max().unwrap_or(1);
            for tuples in tuples.chunks((KEY_BYTES_PER_SCAN / longest).max(1)) {
                let is_among = (!copies.is_empty()).then(|| format!("({copies}) IN ({})", tuples.join(", ")));
                conditions.push(all![&are_null, is_among]);
            }
        }
        conditions
    }
}

async fn ids(link: &mut Link, changes: &str, condition: Predicate) -> Result<BTreeSet<u64>> {
    let rows = link.run(&format!("SELECT dw_id FROM {changes} {}", condition.clause())).await?;
    rows.iter().map(|row| field(row, 0)).collect()
}

/// Text goes by its bytes, as it does in a load: to the warehouse, `ab` and `AB` are two keys.
fn comparable(column: &Column) -> String {
    match Declared::of(column).collation {
        Some(_) => format!("CAST(CONVERT({} USING utf8mb4) AS BINARY)", ident(&column.name)),
        None => ident(&column.name),
    }
}

fn given(value: &str, column: &Column) -> String {
    match Declared::of(column).collation {
        Some(_) => format!("x'{}'", hex::encode(value)),
        None => MySqlSyntax.constant(Some(value), column),
    }
}

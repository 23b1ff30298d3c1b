//! Cleaning up exactly the log rows that a read saw.
//!
//! MySQL cannot share a snapshot, and a write by condition would wait for the application's open transactions and then
//! take their rows too. So the snapshot lists the rows' keys, and another connection finds each row by its key.

use chrono::Offset;
use futures_util::TryStreamExt;
use itertools::Itertools;

use super::fault::refused;
use super::link::{Link, texts};
use super::server::{self, Flavour};
use super::syntax::{MySqlSyntax, ident};
use crate::error::{Error, Result};
use crate::model::shape::{Column, IndexShape, Kind, Shape};
use crate::source::session::LogCleanup;
use crate::source::syntax::{Row, Syntax, value_name};

const ROWS_PER_STATEMENT: usize = 500;

/// The index by which rows are found, and its columns.
pub fn key_of(log: &Shape) -> Result<(&IndexShape, Vec<&Column>)> {
    let key = log.keys().next().filter(|_| log.kind == Kind::Table);
    let Some(index) = log.indexes.iter().find(|index| index.unique && Some(&index.columns[..]) == key) else {
        let message = format!("to be cleaned up, {} must be an InnoDB table with a primary key", log.title());
        return Err(Error::invalid_job("extract.cleanup", message));
    };
    Ok((index, index.columns.iter().map(|name| log.column(name, "extract.table")).try_collect()?))
}

pub async fn apply(cleanup: &LogCleanup, flavour: Flavour, snapshot: &mut Link, writer: &mut Link) -> Result<()> {
    let ((index, key), log) = (key_of(&cleanup.log)?, &cleanup.from);
    // The session's clock shows UTC.
    let offset = server::now(writer).await?.with_timezone(&cleanup.zone).offset().fix().local_minus_utc();
    let shift = if cleanup.zoneless_mark { format!(" + INTERVAL {offset} SECOND") } else { String::new() };
    let equal = |(place, column): (usize, &&Column)| format!("{} = {}", ident(&column.name), value_name(place + 1));
    let (index, equal) = (ident(&index.name), key.iter().enumerate().map(equal).join(" AND "));
    // Given a condition instead of a join, the server may still choose to scan the table.
    let statement = |keys: &[Row]| {
        let keys = MySqlSyntax.constants(&key, keys);
        let rows = format!("({keys}) AS dw_seen STRAIGHT_JOIN {log} FORCE INDEX ({index}) ON {equal}");
        match &cleanup.assignment {
            Some(assignment) => format!("UPDATE {rows} SET {assignment}{shift}"),
            None => format!("DELETE {log} FROM {rows}"),
        }
    };
    let select =
        format!("SELECT {} FROM {log} WHERE {}", key.iter().copied().map(as_text).join(", "), cleanup.condition);
    // What is locked is left to the next run, because the application could queue behind a clean-up that waits.
    let least = if flavour == Flavour::MariaDb { 0 } else { 1 };
    for link in [&mut *writer, snapshot] {
        link.run(&format!("SET lock_wait_timeout = {least}, innodb_lock_wait_timeout = {least}")).await?;
    }
    let mut keys = snapshot.stream(&select).try_chunks(ROWS_PER_STATEMENT);
    while let Some(chunk) = keys.try_next().await.map_err(|failure| refused(failure.1))? {
        let chunk: Vec<_> = chunk.iter().map(texts).try_collect().map_err(refused)?;
        writer.run(&statement(&chunk)).await?;
    }
    drop(keys);
    snapshot.run("SET lock_wait_timeout = DEFAULT, innodb_lock_wait_timeout = DEFAULT").await.map(drop)
}

/// In a form that `constants` takes.
fn as_text(column: &Column) -> String {
    let name = ident(&column.name);
    if column.ty.is("bytea") { format!("hex({name})") } else { MySqlSyntax.wire(&name, column) }
}

//! Changing exactly the rows that one connection sees, through another.
//!
//! MySQL cannot share a snapshot, and a write by condition would wait for the application's open transactions and then
//! take their rows too. So each row is found by its key.

use futures_util::TryStreamExt;
use itertools::Itertools;

use super::fault::refused;
use super::link::{Link, texts};
use super::syntax::{MySqlSyntax, ident};
use crate::error::Result;
use crate::model::shape::Column;
use crate::source::session::Row;
use crate::source::syntax::Syntax;
use crate::source::wanted::value_name;

const ROWS_PER_STATEMENT: usize = 500;

pub struct Rows<'a> {
    pub table: &'a str,
    /// A unique index, and its columns, none of which may be NULL.
    pub index: &'a str,
    pub key: &'a [&'a Column],
    pub condition: &'a str,
}

impl Rows<'_> {
    /// Makes the `assignment` in each row that `reader` sees, or without one deletes it. Says whether there was any.
    pub async fn change(&self, reader: &mut Link, writer: &mut Link, assignment: Option<&str>) -> Result<bool> {
        let (table, index) = (self.table, ident(self.index));
        let equal = |(place, column): (usize, &&Column)| format!("{} = {}", ident(&column.name), value_name(place + 1));
        let equal = self.key.iter().enumerate().map(equal).join(" AND ");
        // Given a condition instead of a join, the server may still choose to scan the table.
        let statement = |keys: &[Row]| {
            let keys = MySqlSyntax.constants(self.key, keys);
            let rows = format!("({keys}) AS dw_seen STRAIGHT_JOIN {table} FORCE INDEX ({index}) ON {equal}");
            assignment.map_or_else(|| format!("DELETE {table} FROM {rows}"), |set| format!("UPDATE {rows} SET {set}"))
        };
        let key = self.key.iter().map(|column| as_text(column)).join(", ");
        let select = format!("SELECT {key} FROM {table} WHERE {}", self.condition);
        let (mut keys, mut any) = (reader.stream(&select).try_chunks(ROWS_PER_STATEMENT), false);
        while let Some(chunk) = keys.try_next().await.map_err(|failure| refused(failure.1))? {
            let chunk: Vec<_> = chunk.iter().map(texts).try_collect().map_err(refused)?;
            writer.run(&statement(&chunk)).await?;
            any = true;
        }
        drop(keys);
        reader.busy = false;
        Ok(any)
    }
}

/// In a form that `constants` takes.
fn as_text(column: &Column) -> String {
    let name = ident(&column.name);
    if column.ty.is("bytea") { format!("hex({name})") } else { MySqlSyntax.wire(&name, column) }
}

//! Changing exactly the rows that one connection sees, through another.
//!
//! MySQL cannot share a snapshot, and a write by condition would wait for the application's open transactions and then
//! take their rows too. So each row is found by its key.

use futures_util::TryStreamExt;
use itertools::Itertools;

use super::fault::refused;
use super::link::{Link, texts};
use super::syntax::{MySqlSyntax, constant, ident};
use crate::error::Result;
use crate::model::shape::Column;
use crate::source::session::Row;
use crate::source::syntax::Syntax;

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
        let action = match assignment {
            Some(assignment) => format!("UPDATE {table} FORCE INDEX ({index}) SET {assignment}"),
            None => format!("DELETE {table} FROM {table} FORCE INDEX ({index})"),
        };
        let key = self.key.iter().map(|column| as_text(column)).join(", ");
        let select = format!("SELECT {key} FROM {table} WHERE {}", self.condition);
        let (mut keys, mut any) = (reader.stream(&select).try_chunks(ROWS_PER_STATEMENT), false);
        while let Some(chunk) = keys.try_next().await.map_err(|failure| refused(failure.1))? {
            let chunk: Vec<_> = chunk.iter().map(texts).try_collect().map_err(refused)?;
            writer.run(&format!("{action} WHERE {}", self.among(&chunk))).await?;
            any = true;
        }
        drop(keys);
        reader.busy = false;
        Ok(any)
    }

    fn among(&self, keys: &[Row]) -> String {
        if let [column] = self.key {
            let values = keys.iter().map(|key| constant(key[0].as_deref(), column)).join(", ");
            return format!("{} IN ({values})", ident(&column.name));
        }
        let equal = |(column, value): (&&Column, &Option<String>)| {
            format!("{} = {}", ident(&column.name), constant(value.as_deref(), column))
        };
        keys.iter().map(|key| self.key.iter().zip(key).map(equal).join(" AND ")).join(" OR ")
    }
}

/// In a form that [`constant`] takes.
fn as_text(column: &Column) -> String {
    let name = ident(&column.name);
    if column.ty.is("bytea") { format!("hex({name})") } else { MySqlSyntax.wire(&name, column) }
}

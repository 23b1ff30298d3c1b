//! One key's versions.

use super::target::Table;
use crate::model::row::clipped;
use crate::model::shape::Column;
use crate::spec::Bookkeeping::{self, Deleted, Key, RunId, ValidFrom, ValidTo};
use crate::sql::{Predicate, literal, render, wrapped};

/// The row's own columns.
pub fn own_columns(table: &Table) -> Vec<&Column> {
    let is_book = |column: &Column| Bookkeeping::ALL.iter().any(|book| table.book(*book) == Some(column));
    table.shape.columns.iter().filter(|column| !is_book(column)).collect()
}

/// Returns surrogate key, start, end, current, deleted, run and an array of the own columns, oldest first.
pub fn versions(table: &Table, key: &[String]) -> String {
    let number = |book| {
        table
            .book(book)
            .filter(|column| column.ty.is_number())
            .map_or_else(|| "NULL".to_owned(), |column| column.of("target"))
    };
    render!(
        "
        SELECT {surrogate}::bigint, to_json({start}) #>> '{whole}', to_json({end}) #>> '{whole}',
               {current}, {deleted}, {run_id}::bigint,
               ARRAY[{values}]
          FROM {table} AS target
         {filter}
         ORDER BY {order}",
        surrogate = number(Key),
        start = table.book(ValidFrom).map_or_else(|| "NULL::text".to_owned(), |from| from.of("target")),
        end = table.book(ValidTo).map_or_else(|| "NULL::text".to_owned(), |_| table.end_of("target")),
        whole = "{}",
        current = table.is_current("target"),
        deleted = table.flagged(Deleted, "target"),
        run_id = number(RunId),
        values = wrapped(own_columns(table).iter().map(|column| clipped(&format!("{}::text", column.of("target"))))),
        table = table.sql,
        filter = Predicate::all(table.key.iter().zip(key).map(|(column, value)| format!(
            "{} = {}",
            column.of("target"),
            literal(value)
        )))
        .clause(),
        order = table.version_order("target"),
    )
}

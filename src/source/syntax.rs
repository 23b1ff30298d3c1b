//! Where the SQL of one kind of database differs from another's.

use itertools::Itertools;

use super::extractor::Format;
use super::point::Point;
use crate::model::shape::Column;
use crate::sql::fragment::Dialect;
use crate::sql::{Axis, ColumnType, Predicate, TableName};

/// A row of a small answer, as the server prints it.
pub type Row = Vec<Option<String>>;

/// What a query of wanted values calls its nth column.
pub fn value_name(nth: usize) -> String {
    format!("dw_value_{nth}")
}

/// The condition that an integer or text type, if it has limits, can hold `value`.
pub fn fits(value: &str, ty: &ColumnType) -> Option<String> {
    let bits = [("smallint", 16), ("integer", 32), ("bigint", 64)].into_iter().find(|(name, _)| ty.is(name));
    match (bits, &ty.modifiers()[..]) {
        (Some((_, bits)), _) => {
            Some(format!("{value} BETWEEN {} AND {}", -1_i128 << (bits - 1), (1_i128 << (bits - 1)) - 1))
        }
        (_, [length]) if ty.is_text() => Some(format!("char_length({value}) <= {length}")),
        _ => None,
    }
}

pub trait Syntax: Sync {
    fn dialect(&self) -> Dialect;

    /// How the rows of an exported SELECT travel.
    fn format(&self) -> Format;

    fn ident(&self, name: &str) -> String;

    fn table(&self, table: &TableName) -> String {
        table.schema.iter().chain([&table.name]).map(|part| self.ident(part)).join(".")
    }

    /// `expression`, a value of `column`, in the form in which it travels.
    fn wire(&self, expression: &str, column: &Column) -> String;

    /// `expression`, a value of `from`, in a form that can be compared with `to` through its index.
    /// A value that does not fit becomes NULL: no row can have it.
    fn convert(&self, expression: &str, from: &Column, to: &Column) -> String;

    /// For a column whose `=` takes different values for equal: `expression` in a form that tells them apart.
    fn exact(&self, expression: &str, column: &Column) -> Option<String>;

    /// A digest of these values of these columns, which PostgreSQL takes for a `uuid`. Stored digests depend on it,
    /// so it must never change.
    fn row_id(&self, values: &[(String, &Column)]) -> String;

    /// A value of `column`, given as PostgreSQL prints it.
    fn constant(&self, value: Option<&str>, column: &Column) -> String;

    /// A query, on one line, that gives these rows under `value_name`s. Values are as PostgreSQL prints them.
    fn constants(&self, columns: &[&Column], rows: &[Row]) -> String;

    fn point(&self, point: Point) -> String;

    /// `expression` as text that [`Point`] reads.
    fn point_text(&self, expression: &str, axis: Axis) -> String;

    /// Whether `expression`, a value of a rising column, holds no position.
    fn unset(&self, expression: &str, column: &Column) -> Predicate {
        Predicate::any((!column.not_null).then(|| format!("{expression} IS NULL")))
    }

    /// A NULL that a UNION takes for this PostgreSQL type.
    fn null(&self, ty: &str) -> String;

    /// Whether a row's writer is no older than a snapshot's `horizon`, where rows say who wrote them.
    fn written_since(&self, alias: &str, horizon: u64) -> Option<String>;

    /// An aggregate that changes with `values` in the rows that meet `condition`, if the database has a cheap one.
    fn digest(&self, _values: &[String], _condition: &Predicate) -> Option<String> {
        None
    }

    /// The statement that sends a SELECT's rows.
    fn export(&self, select: &str) -> String;
}

//! PostgreSQL's SQL.

use itertools::Itertools;

use crate::model::shape::{Column, Portability};
use crate::source::extractor::Format;
use crate::source::point::Point;
use crate::source::syntax::{Row, Syntax, fits, value_name};
use crate::sql::fragment::Dialect;
use crate::sql::{Axis, Predicate, ident, literal, render};

pub struct PostgresSyntax;

impl Syntax for PostgresSyntax {
    fn dialect(&self) -> Dialect {
        Dialect::Postgres
    }

    fn format(&self) -> Format {
        Format::Binary
    }

    fn ident(&self, name: &str) -> String {
        ident(name)
    }

    /// A binary array names its element type, so one of domains needs the cast too.
    fn wire(&self, expression: &str, column: &Column) -> String {
        let wire = column.wire_type();
        let as_it_is = crate::sql::ColumnType::new(&column.declared) == wire;
        if as_it_is { expression.to_owned() } else { format!("{expression}::{wire}") }
    }

    fn convert(&self, expression: &str, from: &Column, to: &Column) -> String {
        let cast = to.ty.cast(expression, &from.ty);
        let limits = match () {
            () if from.ty == to.ty || from.ty.widens_to(&to.ty) => None,
            () if to.ty.is_text() => fits(&cast, &to.ty),
            // The cast would fail first.
            () => fits(expression, &to.ty).filter(|_| from.ty.is_number()),
        };
        limits.map_or_else(|| cast.clone(), |limits| format!("CASE WHEN {limits} THEN {cast} END"))
    }

    fn exact(&self, expression: &str, column: &Column) -> Option<String> {
        let loose = column.loose || column.portability == Portability::Extension("citext".to_owned());
        loose.then(|| format!("{expression}::text COLLATE \"C\""))
    }

    /// A row's text tells NULL from `''`, and stays the same when an integer or a string is given more room.
    fn row_id(&self, values: &[(String, &Column)]) -> String {
        let zoneless = |(value, column): &(String, &Column)| match column.ty.axis() {
            Some(Axis::Instant) => format!("{value} AT TIME ZONE 'UTC'"),
            _ => value.clone(),
        };
        let text = format!("ROW({})::text", values.iter().map(zoneless).join(", "));
        format!("encode(substr(sha256(convert_to({text}, 'UTF8')), 1, 16), 'hex')::uuid")
    }

    fn constant(&self, value: Option<&str>, column: &Column) -> String {
        let travelled = column.ty.as_amount();
        column.ty.cast(&format!("{}::{travelled}", value.map_or_else(|| "NULL".to_owned(), literal)), &travelled)
    }

    fn constants(&self, columns: &[&Column], rows: &[Row]) -> String {
        let value = |(value, column): (&Option<String>, &&Column)| self.constant(value.as_deref(), column);
        let rows = rows.iter().map(|row| format!("({})", row.iter().zip(columns).map(value).join(", "))).join(", ");
        format!("SELECT * FROM (VALUES {rows}) AS given ({})", (1..=columns.len()).map(value_name).join(", "))
    }

    fn point(&self, point: Point) -> String {
        match point {
            Point::Integer(_) => point.to_string(),
            Point::Date(_) => format!("date '{point}'"),
            Point::LocalTime(_) => format!("timestamp '{point}'"),
            Point::Instant(_) => format!("timestamptz '{point}'"),
        }
    }

    fn point_text(&self, expression: &str, axis: Axis) -> String {
        if axis == Axis::Instant {
            format!("({expression} AT TIME ZONE 'UTC') || '+00'")
        } else {
            expression.to_owned()
        }
    }

    fn null(&self, ty: &str) -> String {
        format!("NULL::{ty}")
    }

    fn written_since(&self, alias: &str, horizon: u64) -> Option<String> {
        Some(format!("age({alias}.xmin) <= age(xid '{}')", horizon % (1 << 32)))
    }

    fn digest(&self, values: &[String], condition: &Predicate) -> Option<String> {
        Some(format!("sum(hashtextextended(ROW({})::text, 0)) FILTER (WHERE {condition})", values.join(", ")))
    }

    fn export(&self, select: &str) -> String {
        render!("COPY (\n    {select}\n) TO STDOUT (FORMAT binary)", select)
    }
}

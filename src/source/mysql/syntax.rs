//! MySQL's SQL.

use itertools::Itertools;

use super::charset;
use super::types::{Declared, charset_of};
use crate::model::shape::Column;
use crate::source::extractor::Format;
use crate::source::point::Point;
use crate::source::syntax::{Row, Syntax, fits, value_name};
use crate::sql::fragment::Dialect;
use crate::sql::{Axis, Predicate, TableName, any};

pub struct MySqlSyntax;

pub fn ident(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// The table that `Syntax::table` spelt so. A query is none.
pub fn table_name(sql: &str) -> Option<TableName> {
    let (schema, name) = sql.strip_prefix('`')?.strip_suffix('`')?.split_once("`.`")?;
    Some(TableName::new(&schema.replace("``", "`"), &name.replace("``", "`")))
}

/// A string constant, on one line.
pub fn literal(text: &str) -> String {
    let escaped = text.replace('\\', r"\\").replace('\'', "''");
    format!("'{}'", escaped.replace('\0', r"\0").replace('\n', r"\n").replace('\r', r"\r"))
}

/// A value of `column`, given as PostgreSQL prints it.
fn constant(value: Option<&str>, column: &Column) -> String {
    let Some(value) = value else { return cast("NULL", column) };
    let plain = match Declared::of(column).family {
        "bit" => format!("conv({}, 2, 10)", literal(value)),
        "timestamp" => literal(&in_utc(value)),
        "inet4" | "inet6" => literal(value.split('/').next().unwrap_or(value)),
        _ if column.ty.is("bytea") => format!("unhex({})", literal(value.trim_start_matches(r"\x"))),
        _ => literal(value),
    };
    cast(&plain, column)
}

fn in_utc(instant: &str) -> String {
    let parsed = chrono::DateTime::parse_from_str(instant, "%F %T%.f%#z");
    parsed.map_or_else(|_| instant.to_owned(), |instant| instant.naive_utc().to_string())
}

/// `expression` in the type and collation of `column`, so that comparing the two loses no digit and can use an index.
fn cast(expression: &str, column: &Column) -> String {
    let declared = Declared::of(column);
    if let Some(collation) = declared.collation {
        return format!("CONVERT({expression} USING {}) COLLATE {collation}", charset_of(collation));
    }
    let ty = match declared.family {
        "decimal" if declared.modifiers.is_empty() => "DECIMAL(65,30)".to_owned(),
        "decimal" => format!("DECIMAL{}", declared.modifiers),
        "datetime" | "timestamp" => format!("DATETIME{}", declared.modifiers),
        "time" => "TIME(6)".to_owned(),
        family @ ("date" | "float" | "double" | "json" | "uuid" | "inet4" | "inet6") => family.to_uppercase(),
        _ if column.ty.is("bytea") => "BINARY".to_owned(),
        family if declared.unsigned || family == "bit" => "UNSIGNED".to_owned(),
        _ => "SIGNED".to_owned(),
    };
    format!("CAST({expression} AS {ty})")
}

impl Syntax for MySqlSyntax {
    fn dialect(&self) -> Dialect {
        Dialect::MySql
    }

    fn format(&self) -> Format {
        Format::Text
    }

    fn ident(&self, name: &str) -> String {
        ident(name)
    }

    fn wire(&self, expression: &str, column: &Column) -> String {
        let declared = Declared::of(column);
        if let Some(name) = declared.collation.map(charset_of).filter(|name| !charset::is_lossless(name)) {
            return charset::checked(expression, name);
        }
        match (declared.family, declared.length()) {
            ("bit", Some(length)) => format!("lpad(bin({expression} + 0), {length}, '0')"),
            ("bit", None) => format!("bin({expression} + 0)"),
            // By itself, a float prints only six digits.
            ("float", _) => format!("{expression} * 1e0"),
            _ => expression.to_owned(),
        }
    }

    fn convert(&self, expression: &str, from: &Column, to: &Column) -> String {
        if from.declared == to.declared {
            return expression.to_owned();
        }
        let (cast, declared) = (cast(expression, to), Declared::of(to));
        let limits = match (declared.family, declared.length()) {
            ("bit", Some(length)) => Some(format!("{cast} < {}", 1_u128 << length)),
            _ => fits(&cast, &to.ty),
        };
        limits.map_or_else(|| cast.clone(), |limits| format!("CASE WHEN {limits} THEN {cast} END"))
    }

    /// Even most binary collations ignore trailing spaces.
    fn exact(&self, expression: &str, column: &Column) -> Option<String> {
        Declared::of(column).collation.map(|_| format!("CAST({expression} AS BINARY)"))
    }

    /// The cast gives a value one spelling, whether it comes from the table, a change table, a log or a constant.
    fn row_id(&self, values: &[(String, &Column)]) -> String {
        let bytes = |(value, column): &(String, &Column)| {
            let all_digits = if Declared::of(column).family == "float" { " * 1e0" } else { "" };
            format!("hex(CAST({}{all_digits} AS BINARY))", cast(value, column))
        };
        format!("left(sha2(concat_ws(',', {}), 256), 32)", values.iter().map(bytes).join(", "))
    }

    fn constant(&self, value: Option<&str>, column: &Column) -> String {
        constant(value, column)
    }

    fn constants(&self, columns: &[&Column], rows: &[Row]) -> String {
        let named = |(place, (value, column)): (usize, (&Option<String>, &&Column))| {
            format!("{} AS {}", constant(value.as_deref(), column), value_name(place + 1))
        };
        let select = |row: &Row| format!("SELECT {}", row.iter().zip(columns).enumerate().map(named).join(", "));
        // The server recurses over a long union, so it gets short ones.
        let union = |rows: &[Row]| format!("SELECT * FROM ({}) AS given", rows.iter().map(select).join(" UNION ALL "));
        rows.chunks(100).map(union).join(" UNION ALL ")
    }

    /// The session's zone is UTC.
    fn point(&self, point: Point) -> String {
        match point {
            Point::Integer(_) => point.to_string(),
            Point::Date(_) => format!("DATE '{point}'"),
            Point::LocalTime(time) => format!("TIMESTAMP '{time}'"),
            Point::Instant(instant) => format!("TIMESTAMP '{}'", instant.naive_utc()),
        }
    }

    fn point_text(&self, expression: &str, axis: Axis) -> String {
        if axis == Axis::Instant { format!("concat({expression}, '+00')") } else { expression.to_owned() }
    }

    /// A zero date says no more of when a row changed than NULL does.
    fn unset(&self, expression: &str, column: &Column) -> Predicate {
        let null = (!column.not_null).then(|| format!("{expression} IS NULL"));
        let zero = column.ty.is_time().then(|| format!("{expression} = '0000-00-00'"));
        any![null, zero]
    }

    fn null(&self, _ty: &str) -> String {
        "NULL".to_owned()
    }

    fn written_since(&self, _alias: &str, _horizon: u64) -> Option<String> {
        None
    }

    fn export(&self, select: &str) -> String {
        select.to_owned()
    }
}

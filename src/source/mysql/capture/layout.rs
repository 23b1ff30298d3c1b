//! The change table's copies of a table's columns.

use crate::model::shape::{Column, Shape};
use crate::source::mysql::syntax::ident;
use crate::source::mysql::types::{self, Declared, charset_of};

/// Longer values are stored outside the row, whose size is limited.
const LONGEST_INLINE: u32 = 768;

pub fn definition(column: &Column) -> String {
    format!("{} {} NULL", ident(&column.name), stored_type(column))
}

/// The type of a column's copy in the change table.
pub fn stored_type(column: &Column) -> String {
    let declared = Declared::of(column);
    let long = declared.length().is_none_or(|length| length > LONGEST_INLINE);
    match (declared.family, declared.collation) {
        (family, Some(collation)) => {
            let ty = if long { "longtext".to_owned() } else { format!("{family}{}", declared.modifiers) };
            format!("{ty} CHARACTER SET {} COLLATE {collation}", charset_of(collation))
        }
        // MariaDB makes bytes of a BIT that meets a number in a UNION.
        ("bit" | "bigint", _) if declared.family == "bit" || declared.unsigned => "bigint unsigned".to_owned(),
        ("timestamp", _) => format!("datetime{}", declared.modifiers),
        ("varbinary", _) if long => "longblob".to_owned(),
        _ => column.declared.clone(),
    }
}

fn stored(column: &Column) -> Column {
    types::column(column.name.clone(), &stored_type(column), None)
}

/// What to store of a column of `row`. A TIMESTAMP would pass through the writer's zone, where it may be ambiguous.
pub fn copy_of(row: &str, column: &Column) -> String {
    let value = format!("{row}.{}", ident(&column.name));
    if Declared::of(column).family != "timestamp" {
        return value;
    }
    let utc = format!("TIMESTAMP '1970-01-01 00:00:00' + INTERVAL unix_timestamp({value}) * 1000000 MICROSECOND");
    format!("if(unix_timestamp({value}) > 0, {utc}, {value})")
}

/// Whether a column that was once `earlier` can hold all of those values still.
fn holds_values_of(column: &Column, earlier: &Column) -> bool {
    let (now, then) = (Declared::of(column), Declared::of(earlier));
    let widened = (earlier.ty == column.ty || earlier.ty.widens_to(&column.ty)) && then.family != "float";
    let keeps_characters =
        now.collation == then.collation || now.collation.is_some_and(|name| name.starts_with("utf8mb4"));
    column.declared == earlier.declared || (widened && keeps_characters && (then.unsigned || !now.unsigned))
}

/// Whether `column` can take over `copy` with all that it holds.
fn inherits(column: &Column, copy: &Column) -> bool {
    stored_type(column) == stored_type(copy) || holds_values_of(&stored(column), copy)
}

/// Whether what was copied of a column as it was `earlier` is still there, and means the same.
pub fn keeps_copies(column: &Column, earlier: &Column) -> bool {
    let is_instant = |column| Declared::of(column).family == "timestamp";
    is_instant(column) == is_instant(earlier) && holds_values_of(column, earlier) && inherits(column, &stored(earlier))
}

/// That the copy of a column would round `value`, which raises no error. It can once the column has been widened.
pub fn is_rounded(column: &Column, value: &str) -> Option<String> {
    let declared = Declared::of(column);
    match declared.family {
        "tinyint" | "smallint" | "mediumint" | "int" | "bigint" | "year" => Some(format!("{value} <> floor({value})")),
        "decimal" => {
            let scale = column.ty.modifiers().get(1).copied().unwrap_or(0);
            Some(format!("{value} <> round({value}, {scale})"))
        }
        "datetime" | "timestamp" | "time" => {
            let lacking = 6_u32.checked_sub(declared.length().unwrap_or(0)).filter(|digits| *digits > 0)?;
            Some(format!("microsecond({value}) % {} <> 0", 10_u32.pow(lacking)))
        }
        _ => None,
    }
}

/// What would turn `copies` into the columns of `table`, keeping what they hold wherever that still fits.
pub fn alterations(table: &Shape, copies: &[Column]) -> Vec<String> {
    let kept = |copy: &Column| table.columns.iter().any(|column| column.name == copy.name && inherits(column, copy));
    let dropped = copies.iter().filter(|copy| !kept(copy)).map(|copy| format!("DROP {}", ident(&copy.name)));
    let mended = |column: &Column| match copies.iter().find(|copy| copy.name == column.name && kept(copy)) {
        Some(copy) if stored_type(copy) == stored_type(column) => None,
        Some(_) => Some(format!("MODIFY {}", definition(column))),
        None => Some(format!("ADD {}", definition(column))),
    };
    dropped.chain(table.columns.iter().filter_map(mended)).collect()
}

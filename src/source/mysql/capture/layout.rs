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

/// What would turn `copies` into the columns of `table`, keeping what they hold wherever that still fits.
pub fn alterations(table: &Shape, copies: &[Column]) -> Vec<String> {
    let kept = |copy: &Column| {
        let fits = |column: &Column| stored_type(column) == stored_type(copy) || holds_values_of(&stored(column), copy);
        table.columns.iter().any(|column| column.name == copy.name && fits(column))
    };
    let dropped = copies.iter().filter(|copy| !kept(copy)).map(|copy| format!("DROP {}", ident(&copy.name)));
    let mended = |column: &Column| match copies.iter().find(|copy| copy.name == column.name && kept(copy)) {
        Some(copy) if stored_type(copy) == stored_type(column) => None,
        Some(_) => Some(format!("MODIFY {}", definition(column))),
        None => Some(format!("ADD {}", definition(column))),
    };
    dropped.chain(table.columns.iter().filter_map(mended)).collect()
}

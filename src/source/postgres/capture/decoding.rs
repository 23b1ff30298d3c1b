//! Reading an image as a row of its table.

use itertools::Itertools;

use super::layout::Layout;
use crate::model::shape::{Column, Shape};
use crate::source::capture::Reads;
use crate::source::scan::Scan;
use crate::sql::{ColumnType, lines, render};

/// One field of a row as text, with the comma or parenthesis before it.
pub const FIELD: &str = r#"'[(,]("(?:[^"]|"")*"|[^,)"]*)'"#;

/// The text that a match of `FIELD` stands for.
pub fn unquoted(field: &str) -> String {
    format!(
        r#"CASE WHEN {field} LIKE '"%' THEN regexp_replace(left(substr({field}, 2), -1), '(["\\])\1', '\1', 'g') ELSE nullif({field}, '') END"#
    )
}

pub fn is_domain(column: &Column) -> bool {
    ColumnType::new(&column.declared) != column.ty
}

/// The value of `column` in `image` without parsing the rest, if neither it nor a field before it can hold a comma or a quote.
pub fn cut_field(table: &Shape, column: &Column, image: &str) -> Option<String> {
    let is_bare = |column: &&Column| ["smallint", "integer", "bigint", "uuid"].iter().any(|name| column.ty.is(name));
    let place = table.columns.iter().take_while(is_bare).position(|own| own.name == column.name)? + 1;
    Some(format!("nullif(btrim(split_part({image}, ',', {place}), '()'), '')::{}", column.ty))
}

pub struct Decoder<'a> {
    scan: &'a Scan<'a>,
    /// The columns that images may hold no value of.
    blanks: Vec<&'a Column>,
    /// The text of one of those may be of another type.
    has_retyped: bool,
    /// A domain is not asked about NULL, which an erasure may have left.
    allows_nulls: bool,
}

impl<'a> Decoder<'a> {
    /// `earlier` is the table's layout when the images began.
    pub fn new(scan: &'a Scan<'a>, reads: &Reads, unknown: &[&Column], earlier: &Layout, allows_nulls: bool) -> Self {
        let table = scan.request.shape;
        let is_blank = |column: &&Column| !reads.includes(table, column) || unknown.contains(column);
        let blanks = table.columns.iter().filter(is_blank).collect_vec();
        Self { scan, has_retyped: blanks.iter().any(|column| earlier.is_retyped(column)), blanks, allows_nulls }
    }

    /// A domain may refuse the NULL that stands for a value which was not copied, and so fail a cast of the whole row.
    pub fn casts_whole_rows(&self) -> bool {
        !self.has_retyped && !self.allows_nulls && !self.blanks.iter().any(|column| is_domain(column))
    }

    /// A FROM item that gives `image` as `dw_row`.
    pub fn row(&self, image: &str) -> String {
        if self.casts_whole_rows() {
            return format!("CAST({image} AS {}) AS dw_row", self.scan.from);
        }
        let value = |(place, column): (usize, &Column)| match self.blanks.contains(&column) {
            true => format!("NULL::{} AS {}", column.ty, column.sql()),
            false if self.allows_nulls && is_domain(column) => format!(
                "CASE WHEN f[{place}] <> '' THEN CAST({} AS {})::{} END AS {}",
                unquoted(&format!("f[{place}]")),
                column.declared,
                column.ty,
                column.sql()
            ),
            false => format!("CAST({} AS {}) AS {}", unquoted(&format!("f[{place}]")), column.declared, column.sql()),
        };
        render!(
            "
            LATERAL (SELECT {values}
                       FROM (SELECT array_agg(parts[1]) FROM regexp_matches({image}, {FIELD}, 'g') AS parts) AS split (f)) AS dw_row",
            values = lines((1..).zip(&self.scan.request.shape.columns).map(value)),
            image,
            FIELD,
        )
    }
}

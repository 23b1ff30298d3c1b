//! Taking erased values out of a change table.

use super::reads::Reads;
use crate::error::{Code, Error};
use crate::model::position::CaptureMark;
use crate::model::shape::{Column, Shape};
use crate::source::syntax::Row;
use crate::sql::{Zone, find_name};

pub struct Scrub<'a> {
    /// The table's columns that name a row, and the values that the erased rows have there, as PostgreSQL prints them.
    pub key: &'a [String],
    pub values: &'a [Row],
    /// That of the job, in which those values were printed.
    pub zone: Zone,
    /// These become NULL in each image of such a row. With `None` the images go.
    pub columns: Option<&'a [String]>,
    /// The readers that have no more use for the values. If any other reads them, they stay.
    pub readers: &'a [String],
    /// The changes up to here have been scrubbed already.
    pub since: Option<&'a CaptureMark>,
    /// Otherwise they are only counted.
    pub writes: bool,
}

impl Scrub<'_> {
    /// `None` if no row is named: there are no values, or the table has lost part of the key.
    pub fn key_in<'a>(&self, columns: &'a [Column]) -> Option<Vec<&'a Column>> {
        let key: Option<Vec<_>> = self.key.iter().map(|name| find_name(name, columns, |column| &column.name)).collect();
        key.filter(|key| !key.is_empty() && !self.values.is_empty())
    }

    /// Those of `columns` that become NULL.
    pub fn erased_in<'a>(&self, columns: &'a [Column]) -> Vec<&'a Column> {
        self.columns.into_iter().flatten().filter_map(|name| find_name(name, columns, |column| &column.name)).collect()
    }

    /// Whether a reader of these columns would miss anything.
    pub fn concerns(&self, table: &Shape, reads: &Reads) -> bool {
        self.columns.is_none() || self.erased_in(&table.columns).iter().any(|column| reads.includes(table, column))
    }
}

pub fn lacks_grant(grant: &str) -> Error {
    Error::new(Code::SourceError, format!("erasing captured changes takes a privilege that the login lacks: {grant}"))
        .hint("Have a DBA run that in the source, and try again.")
}

#[derive(Default)]
pub struct Scrubbed {
    /// How many of the change table's rows have, or had, something to take out.
    pub changes: i64,
    /// They stay, for a reader that is not among `readers`.
    pub is_shared: bool,
}

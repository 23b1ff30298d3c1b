//! Taking erased values out of a change table.

use crate::model::position::CaptureMark;
use crate::source::syntax::Row;
use crate::sql::Zone;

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

#[derive(Default)]
pub struct Scrubbed {
    /// How many of the change table's rows have, or had, such an image.
    pub changes: i64,
    /// They stay, for a reader that is not among `readers`.
    pub is_shared: bool,
}

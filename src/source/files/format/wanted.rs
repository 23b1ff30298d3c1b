//! What a job expects of a file's columns, and where it finds them.

use itertools::Itertools;

use crate::error::Result;
use crate::source::files::cell::Sink;
use crate::source::files::limits;
use crate::source::files::opened::malformed;
use crate::spec::{FileFormat, FileType};

/// A column's folded name, and its type if the file says.
pub type Found = (String, Option<FileType>);

/// The columns to read, in order.
pub type Wanted<'a> = &'a [(String, FileType)];

/// All names are folded.
#[derive(Clone, Default)]
pub struct Expectation {
    pub format: FileFormat,
    /// The columns that the job names. Some may be made by its steps.
    pub named: Vec<String>,
    /// Those of them that no step could make.
    pub needed: Vec<String>,
    /// Those that earlier files had.
    pub known: Vec<String>,
    /// `source.columns`, which are also those of a file without a header.
    pub in_order: Vec<String>,
    pub excluded: Vec<String>,
}

impl Expectation {
    pub fn reads(&self, name: &String) -> bool {
        (self.in_order.is_empty() || self.in_order.contains(name)) && !self.excluded.contains(name)
    }
}

/// Refuses a file's columns unless each name, where it has one, means one of them.
pub fn check_names(names: &[String]) -> Result<()> {
    let named = || names.iter().filter(|name| !name.is_empty());
    if named().count() > limits::COLUMNS {
        return Err(limits::too_wide());
    }
    if named().any(|name| name.contains('\0')) {
        return Err(malformed("a column's name holds a NUL"));
    }
    match named().duplicates().next() {
        Some(twice) => Err(malformed(format!("two columns are named `{twice}`"))
            .hint("Rename one, or leave both out with `source.exclude`. Letter case and outer spaces do not count.")),
        None => Ok(()),
    }
}

/// Where each wanted column is among the file's.
pub fn places(names: &[String], wanted: Wanted, sink: &mut impl Sink) -> Result<Vec<Option<usize>>> {
    let places = wanted.iter().map(|(name, _)| names.iter().position(|own| own == name)).collect_vec();
    places.iter().positions(Option::is_none).try_for_each(|at| sink.lacks(at))?;
    Ok(places)
}

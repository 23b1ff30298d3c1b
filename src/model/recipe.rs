//! All that a revert needs to know of a run's job, which may be edited meanwhile. Stored as JSON.

use serde::{Deserialize, Serialize};

use super::shape::{Column, Shape};
use crate::spec::Slice;
use crate::sql::TableName;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recipe {
    pub table: TableName,
    /// Each column's definition. Rows are kept as text, which fits only the same columns.
    pub columns: Vec<String>,
    /// The columns whose old values are kept. With fewer than all, the run removed no row.
    pub kept: Vec<String>,
    pub key: Vec<String>,
    #[serde(default)]
    pub slice: Slice,
    pub surrogate: Option<String>,
    pub written: Written,
    /// Where the run remembered events.
    pub events: Option<TableName>,
    /// The run dated events anew, so one version may need the end that another has.
    #[serde(default)]
    pub redated: bool,
    /// The run loaded several batches, so may have removed a row that it had updated. It noted the keys of those.
    #[serde(default)]
    pub is_serial: bool,
}

/// How to tell the rows that the run wrote.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Written {
    /// This column holds the run's id.
    Stamped(String),
    /// All rows of the keys that were kept.
    OfKeys,
    Everything,
}

impl Recipe {
    pub fn definitions(shape: &Shape) -> Vec<String> {
        shape.columns.iter().map(Column::definition).collect()
    }

    /// The columns that it takes to put a row back.
    pub fn stored(shape: &Shape) -> Vec<&Column> {
        shape.columns.iter().filter(|column| !column.generated).collect()
    }
}

//! The columns that a job last loaded, by which the next run tells what changed. Stored as JSON.

use serde::{Deserialize, Serialize};

use crate::sql::{ColumnType, TableName};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    pub target: TableName,
    /// The source table that the columns' numbers belong to.
    pub source_id: String,
    pub columns: Vec<KnownColumn>,
    /// Columns that the source once had, which the job may go on naming.
    pub dropped: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KnownColumn {
    pub name: String,
    pub ty: ColumnType,
    /// The number of the source column that it copies.
    pub number: Option<i16>,
    /// The names that it had before, which the job may go on using.
    pub former_names: Vec<String>,
    /// Whether the target's current rows hold its latest values, so that a difference is a change.
    pub compared: bool,
    /// Added to the target by a run that did not get to fill it.
    pub fill_owed: bool,
}

impl Layout {
    pub fn column(&self, name: &str) -> Option<&KnownColumn> {
        self.columns.iter().find(|column| column.name == name)
    }
}

//! Every place outside a target where siltline keeps values of its rows. Whatever forgets rows goes through this list.

use crate::sql::TableName;

/// Each can be searched by target, and by the business key: as `key`, an array of text, unless this says otherwise.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Store {
    /// Rows as they were before a run. They are packed, and `keys` has the key of each of `images`, as text.
    Undo,
    /// A row that a step rejected before its key was made has only its `unit`.
    Rejects,
    /// The units to read again, by their source columns in `unit`.
    Pending,
    /// The keys that missed the fill of a column.
    Unfilled,
    /// A table for each target, with the target's own key columns.
    Events,
    /// A table for each target: the key or group in which each source row was last seen, as `unit`.
    RowIndex,
    /// What recent turns changed, in the columns that other jobs follow.
    Journal,
    /// The files that were loaded. It has their names, and no row's values.
    Ledger,
}

impl Store {
    pub const ALL: [Self; 8] = [
        Self::Undo,
        Self::Rejects,
        Self::Pending,
        Self::Unfilled,
        Self::Events,
        Self::RowIndex,
        Self::Journal,
        Self::Ledger,
    ];

    /// A table that all targets share has a column `target_id`.
    pub fn is_shared(self) -> bool {
        !matches!(self, Self::Events | Self::RowIndex)
    }

    pub fn table(self, target_id: i64) -> TableName {
        let name = match self {
            Self::Undo => "undo_rows".to_owned(),
            Self::Ledger => "ledger".to_owned(),
            Self::Rejects => "rejects".to_owned(),
            Self::Pending => "pending".to_owned(),
            Self::Unfilled => "unfilled".to_owned(),
            Self::Journal => "journal_rows".to_owned(),
            Self::Events => format!("events_{target_id}"),
            Self::RowIndex => format!("row_index_{target_id}"),
        };
        TableName::new("siltline", &name)
    }
}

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
    /// The samples, warnings and errors of a job's runs. They cannot be searched by key.
    Runs,
    /// Logged images of a source's rows, for all jobs that read its table.
    Inbox,
    /// The same from triggers. It lies in the source.
    ChangeTable,
}

impl Store {
    pub const ALL: [Self; 11] = [
        Self::Undo,
        Self::Rejects,
        Self::Pending,
        Self::Unfilled,
        Self::Events,
        Self::RowIndex,
        Self::Journal,
        Self::Ledger,
        Self::Runs,
        Self::Inbox,
        Self::ChangeTable,
    ];

    /// As an erasure reports it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Undo => "undo",
            Self::Rejects => "rejects",
            Self::Pending => "pending",
            Self::Unfilled => "unfilled",
            Self::Events => "events",
            Self::RowIndex => "row_index",
            Self::Journal => "journal",
            Self::Ledger => "ledger",
            Self::Runs => "runs",
            Self::Inbox => "inbox",
            Self::ChangeTable => "change_table",
        }
    }

    /// It is kept by target, and goes with that. The others have their own retention.
    pub fn is_of_target(self) -> bool {
        !matches!(self, Self::Runs | Self::Inbox | Self::ChangeTable)
    }

    /// A table that all targets share has a column `target_id`.
    pub fn is_shared(self) -> bool {
        !matches!(self, Self::Events | Self::RowIndex)
    }

    pub fn table(self, target_id: i64) -> TableName {
        let name = match self {
            Self::Undo | Self::Journal => format!("{}_rows", self.name()),
            _ if self.is_shared() => self.name().to_owned(),
            _ => format!("{}_{target_id}", self.name()),
        };
        TableName::new("siltline", &name)
    }
}

//! The table that a job writes, and what a change does to it.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::period::{Moment, Period};
use super::slice::Slice;
use super::written::is_default;
use crate::sql::TableName;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Target {
    /// Created if missing; an existing table is checked and used as it is.
    pub table: TableName,
    pub strategy: Strategy,
    /// The business key. Required, except for `replace`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub key: Vec<String>,
    /// Constant columns, which join the rows and the key. Jobs whose slices differ may share a table.
    #[serde(default, skip_serializing_if = "Slice::is_empty")]
    #[schema(value_type = Object)]
    pub slice: Slice,
    /// Columns whose change matters. Default: all that have no other role.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub track: Option<Vec<String>>,
    /// Columns corrected in place, on every version.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub overwrite: Vec<String>,
    /// Columns that keep their first value.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fixed: Vec<String>,
    /// The column that dates a change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effective: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_delete: OnDelete,
    /// `scd2`: how versions are told apart. Default: all three.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history: Option<Vec<History>>,
    /// `scd2`: `dw_key` is n × this + the version's ordinal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_step: Option<u32>,
    /// `dw_valid_to` of a current version: a date, a time or `infinity`. Default NULL.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub open_end: Option<String>,
    /// Other names for bookkeeping columns. `key: null` and `run_id: null` leave those out.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    #[schema(value_type = Object)]
    pub names: IndexMap<Bookkeeping, Option<String>>,
    /// The share of live rows that one run may delete. Default 0.5.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_delete_ratio: Option<f64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_schema_change: OnSchemaChange,
    /// Column values of the row whose `dw_key` is -1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub unknown_member: Option<IndexMap<String, Value>>,
    /// Lets lookups add placeholder rows.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inferred_members: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partition: Option<Partition>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub indexes: Vec<Index>,
    /// Keep what `revert` needs. Default true; false for `replace`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undo: Option<bool>,
    /// Citus: the distribution column, or `reference`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub distribute_by: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Strategy {
    Scd1,
    Scd2,
    Scd3,
    Replace,
    Append,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnDelete {
    #[default]
    Ignore,
    Close,
    Mark,
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum History {
    Dates,
    Flag,
    Version,
}

impl History {
    pub const ALL: [Self; 3] = [Self::Dates, Self::Flag, Self::Version];
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnSchemaChange {
    #[default]
    Evolve,
    Fail,
}

/// A column that siltline itself writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Bookkeeping {
    Key,
    ValidFrom,
    ValidTo,
    Current,
    Version,
    Deleted,
    Inferred,
    RunId,
}

impl Bookkeeping {
    pub const ALL: [Self; 8] = [
        Self::Key,
        Self::ValidFrom,
        Self::ValidTo,
        Self::Current,
        Self::Version,
        Self::Deleted,
        Self::Inferred,
        Self::RunId,
    ];
}

/// Range partitions, created as rows need them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Partition {
    pub column: String,
    pub every: Period,
}

/// An index on `columns` or on an `expression`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Index {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<String>,
    /// SQL, which may end in an operator class, as in `lower(name) text_pattern_ops`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expression: Option<String>,
    /// An index method, such as `brin`. Default `btree`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub using: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub unique: bool,
    #[serde(rename = "where", skip_serializing_if = "Option::is_none")]
    pub filter: Option<String>,
}

impl Target {
    /// A target with every default.
    pub fn new(table: TableName, strategy: Strategy) -> Self {
        serde_json::from_value(serde_json::json!({"table": table, "strategy": strategy})).expect("the rest is optional")
    }

    pub fn keeps(&self, history: History) -> bool {
        self.strategy == Strategy::Scd2 && self.history.as_ref().is_none_or(|kinds| kinds.contains(&history))
    }

    pub fn keeps_undo(&self) -> bool {
        self.undo.unwrap_or(self.strategy != Strategy::Replace)
    }

    /// Whether a row that the source lacks leaves the target's live rows.
    pub fn removes_rows(&self) -> bool {
        self.on_delete != OnDelete::Ignore || self.strategy == Strategy::Replace
    }

    pub fn max_delete_ratio(&self) -> f64 {
        self.max_delete_ratio.unwrap_or(0.5)
    }

    /// The column by which Citus spreads the rows, unless it copies them all to every node.
    pub fn distribution_column(&self) -> Option<&str> {
        self.distribute_by.as_deref().filter(|column| *column != "reference")
    }

    /// Whether the strategy and its settings call for this column, before `names` has its say.
    pub fn calls_for(&self, column: Bookkeeping) -> bool {
        match column {
            Bookkeeping::Key => matches!(self.strategy, Strategy::Scd1 | Strategy::Scd2 | Strategy::Scd3),
            Bookkeeping::ValidFrom => self.keeps(History::Dates) || self.strategy == Strategy::Scd3,
            Bookkeeping::ValidTo => self.keeps(History::Dates),
            Bookkeeping::Current => self.keeps(History::Flag),
            Bookkeeping::Version => self.keeps(History::Version),
            Bookkeeping::Deleted => self.on_delete == OnDelete::Mark,
            Bookkeeping::Inferred => self.inferred_members,
            Bookkeeping::RunId => true,
        }
    }

    /// The column's name in this target, if it has one.
    pub fn name_of(&self, column: Bookkeeping) -> Option<String> {
        let name = self.names.get(&column).cloned().unwrap_or_else(|| Some(format!("dw_{column}")));
        name.filter(|_| self.calls_for(column))
    }

    /// `open_end` as PostgreSQL reads it.
    pub fn open_end(&self) -> Result<Option<String>, String> {
        let instant = |text: &String| match text.eq_ignore_ascii_case("infinity") {
            true => Ok("infinity".to_owned()),
            false => Moment::try_from(text.clone()).map(String::from),
        };
        self.open_end.as_ref().map(instant).transpose()
    }

    /// The same for a column of instants: a job's time zone must not move the constant that readers compare with.
    pub fn open_end_in_utc(&self) -> Option<String> {
        let end = self.open_end().ok()??;
        let time = if end.contains('T') { "" } else { " 00:00" };
        Some(if end.ends_with(['Z', 'y']) { end } else { format!("{end}{time}+00") })
    }
}

super::written::display_as_written!(Strategy, OnDelete, Bookkeeping);

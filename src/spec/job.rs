//! A job: where its rows come from, and when and how it runs.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::extract::Extract;
use super::file_format::FileFormat;
use super::mask::Mask;
use super::period::Period;
use super::schedule::Schedule;
use super::step::{Missing, Step};
use super::target::{Strategy, Target};
use super::written::is_default;
use crate::sql::TableName;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Job {
    /// The job's former name. Saving it renames that job, with all that it has loaded; after that it does nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub renamed_from: Option<String>,
    pub source: Source,
    #[serde(default, skip_serializing_if = "is_default")]
    pub extract: Extract,
    /// Steps that run in order, as SQL in the warehouse, between the read and the merge.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub transform: Vec<Step>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<Check>,
    /// More rejected rows than this fail the run. Default 10,000.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_rejects: Option<u32>,
    pub target: Target,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub assertions: Vec<Assertion>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<Schedule>,
    /// The job runs once all of these have succeeded since its own last start.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<String>,
    /// For selectors such as `tag:nightly`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// How often a passing fault is retried. Default 3.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retries: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Period>,
    /// Of the runs that are waiting, higher goes first. Default 0.
    #[serde(default, skip_serializing_if = "is_default")]
    pub priority: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notify: Option<Notify>,
}

impl Job {
    /// Compared as text, since maps that differ only in order are equal, and order names the order of columns.
    pub fn is_written_as(&self, other: &Self) -> bool {
        serde_json::to_string(self).ok() == serde_json::to_string(other).ok()
    }

    /// Whether the two load the same rows of the warehouse.
    pub fn shares_target_with(&self, other: &Self) -> bool {
        self.target.table.resembles(&other.target.table) && self.target.slice.overlaps(&other.target.slice)
    }

    pub fn is_continuous(&self) -> bool {
        self.schedule.as_ref().is_some_and(|schedule| schedule.continuous)
    }

    pub fn retries(&self) -> u16 {
        self.retries.unwrap_or(3)
    }

    pub fn max_rejects(&self) -> u32 {
        self.max_rejects.unwrap_or(10_000)
    }

    /// Whether the source may have a row that the target is not to hold.
    pub fn drops_rows(&self) -> bool {
        let rejects = self.checks.iter().any(|check| check.on_fail == OnFail::Reject)
            || self.lookups().any(|(_, lookup)| lookup.missing == Some(Missing::Reject))
            || self.source.on_bad_value == BadValue::Reject;
        let lapses = self.source.filter.is_some() || self.source.deleted_when.is_some();
        rejects || lapses || self.transform.iter().any(Step::drops_rows)
    }

    pub fn history_fidelity(&self) -> HistoryFidelity {
        let captured = self.extract.method.captures() && self.extract.regroup.is_empty();
        if self.target.strategy == Strategy::Scd2 && (captured || self.source.rows == Rows::Events) {
            HistoryFidelity::EveryChange
        } else {
            HistoryFidelity::EachRun
        }
    }
}

/// Whether the target records every state of a row, or its state at each run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum HistoryFidelity {
    EveryChange,
    EachRun,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Source {
    pub connection: String,
    /// A table or view. Give this, `query` or `files`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub table: Option<TableName>,
    /// One SELECT in the source's dialect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub query: Option<String>,
    /// A pattern for files beneath the connection's folder, such as `customers_*.csv`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files: Option<String>,
    /// The PostgreSQL types of the files' columns. In CSV and workbooks any other is `text`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub types: IndexMap<String, String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub format: FileFormat,
    /// A further column, which holds each row's file name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file_column: Option<String>,
    /// The columns to read. Default: all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub columns: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exclude: Vec<String>,
    /// Columns whose values are replaced before they reach the warehouse.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mask: IndexMap<String, Mask>,
    /// A filter in the source's dialect. A row that stops matching counts as deleted.
    #[serde(rename = "where", skip_serializing_if = "Option::is_none")]
    pub filter: Option<String>,
    /// SQL over the row read; where true, the row counts as deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deleted_when: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_bad_value: BadValue,
    #[serde(default, skip_serializing_if = "is_default")]
    pub rows: Rows,
}

#[derive(Clone, Copy)]
pub enum Relation<'a> {
    Table(&'a TableName),
    /// An application's log of a table's changes.
    Log(&'a TableName),
    Query(&'a str),
    /// Those that the job reads next.
    Files,
}

impl Source {
    /// What tells it from the connection's other sources. A query is like no other.
    pub fn origin(&self) -> Option<TableName> {
        self.table.clone().or_else(|| self.files.as_ref().map(|pattern| TableName::new("files", pattern)))
    }

    pub fn relation(&self) -> Relation<'_> {
        match (&self.table, &self.query) {
            (Some(table), _) => Relation::Table(table),
            (_, Some(query)) => Relation::Query(query),
            _ => Relation::Files,
        }
    }
}

/// What becomes of a value that PostgreSQL cannot hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum BadValue {
    #[default]
    Fail,
    SetNull,
    Reject,
}

/// `state`: one row per key. `events`: many dated rows per key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Rows {
    #[default]
    State,
    Events,
}

/// A row passes where `sql` is true.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Check {
    pub name: String,
    pub sql: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_fail: OnFail,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnFail {
    #[default]
    Reject,
    Warn,
    Fail,
}

/// A SELECT over `target` as the load would leave it, which must return no row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Assertion {
    pub name: String,
    pub sql: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_fail: Severity,
}

impl Assertion {
    /// What errors and warnings call it.
    pub fn title(&self) -> String {
        format!("the assertion `{}`", self.name)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    #[default]
    Fail,
    Warn,
}

/// A signed webhook for the job's finished runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Notify {
    pub url: String,
    /// Default: `failed`.
    #[serde(default = "failures")]
    pub events: Vec<NotifyEvent>,
}

fn failures() -> Vec<NotifyEvent> {
    vec![NotifyEvent::Failed]
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum NotifyEvent {
    Succeeded,
    Failed,
    Cancelled,
}

super::written::display_as_written!(HistoryFidelity, NotifyEvent);

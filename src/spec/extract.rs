//! How a job finds out what changed.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::period::{Moment, Period, Unit};
use super::schedule::Cron;
use super::written::is_default;
use crate::error::{Error, Result};
use crate::sql::{TableName, Zone};

const NEVER: &str = "never";
const DEFAULT_LOOKBACK: Period = Period { count: 1, unit: Unit::Minute };
const DEFAULT_SETTLE: Period = Period { count: 2, unit: Unit::Second };
const DEFAULT_RETAIN: Period = Period { count: 7, unit: Unit::Day };

/// Every method's fields side by side, as a job file has them. `method` picks those that apply.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Extract {
    #[serde(default)]
    pub method: MethodName,
    /// `watermark`, `window`: the column that rises with each change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub column: Option<String>,
    /// How long before its transaction a row may have been stamped; on an integer, a count.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lookback: Option<Lookback>,
    /// The zone of the source's zoneless times, and of calendar windows. Default UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, example = "Asia/Shanghai")]
    pub timezone: Option<Zone>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub install: Option<Install>,
    /// `trigger`, `replication`: how long unread changes are kept. Default `7d`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retain: Option<Period>,
    /// `log_table`: the application's log.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub table: Option<TableName>,
    /// `log_table`: the log's rising column.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// `log_table`: the log's columns that hold the key. Default: the key's own names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log_key: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cleanup: Option<Cleanup>,
    /// `cleanup: mark`: a boolean or timestamp column of the log.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mark_column: Option<String>,
    /// `window`: the length of a window.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub every: Option<Period>,
    /// `window`: where the first window begins. Default: with the source's oldest row.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start: Option<Moment>,
    /// `files`: what one file speaks for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub each: Option<Each>,
    /// `files`: how a file's name gives the date of its states, such as `customers_%Y-%m-%d.csv`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dated_by: Option<String>,
    /// How long a file must have stayed unchanged before it is read. Default `2s`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settle: Option<Period>,
    /// When to read everything, which finds what the method cannot see. Default: daily, where the job needs it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reconcile: Option<Reconcile>,
    /// Reads every source row that shares these columns' values with a changed row.
    #[serde(default, skip_serializing_if = "is_default")]
    pub regroup: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum MethodName {
    #[default]
    Full,
    Watermark,
    Trigger,
    LogTable,
    Window,
    Upstream,
    Replication,
    Files,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Each {
    /// The keys in it.
    #[default]
    Changes,
    /// Everything.
    Snapshot,
}

impl MethodName {
    /// Whether the method sees every committed state of a row.
    pub fn captures(self) -> bool {
        matches!(self, Self::Trigger | Self::Replication)
    }
}

/// Who creates the capture triggers, or the publication: siltline, or a DBA from siltline's script.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Install {
    #[default]
    Auto,
    Manual,
}

/// What becomes of the log's rows once they are loaded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Cleanup {
    #[default]
    Keep,
    Mark,
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(untagged, try_from = "Value")]
pub enum Lookback {
    Count(u32),
    Time(Period),
}

impl TryFrom<Value> for Lookback {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        text.parse().map(Self::Count).or_else(|_| Period::try_from(text).map(Self::Time))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Reconcile {
    Never,
    At(Cron),
}

impl TryFrom<String> for Reconcile {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.eq_ignore_ascii_case(NEVER) { Ok(Self::Never) } else { text.try_into().map(Self::At) }
    }
}

impl From<Reconcile> for String {
    fn from(reconcile: Reconcile) -> Self {
        match reconcile {
            Reconcile::Never => NEVER.to_owned(),
            Reconcile::At(cron) => cron.to_string(),
        }
    }
}

/// A method with the fields that it needs.
#[derive(Clone, Copy)]
pub enum Method<'a> {
    Full,
    Watermark(Watermark<'a>),
    Trigger(CaptureSettings),
    Replication(CaptureSettings),
    LogTable(LogTable<'a>),
    Window(Window<'a>),
    Upstream,
    Files(FileSeries<'a>),
}

#[derive(Clone, Copy)]
pub struct FileSeries<'a> {
    pub each: Each,
    pub dated_by: Option<&'a str>,
}

#[derive(Clone, Copy)]
pub struct Watermark<'a> {
    pub column: &'a str,
}

#[derive(Clone, Copy)]
pub struct CaptureSettings {
    pub install: Install,
    pub retain: Period,
}

#[derive(Clone, Copy)]
pub struct LogTable<'a> {
    pub table: &'a TableName,
    pub id: &'a str,
    pub cleanup: Cleanup,
    pub mark_column: Option<&'a str>,
}

#[derive(Clone, Copy)]
pub struct Window<'a> {
    pub column: &'a str,
    pub every: Period,
    pub start: Option<Moment>,
}

impl Extract {
    pub fn zone(&self) -> Zone {
        self.timezone.unwrap_or(Zone::UTC)
    }

    /// Whether each read that brings rows brings all of them.
    pub fn reads_whole(&self) -> bool {
        self.method == MethodName::Full || self.each == Some(Each::Snapshot)
    }

    pub fn settle(&self) -> std::time::Duration {
        self.settle.unwrap_or(DEFAULT_SETTLE).duration()
    }

    /// Whether the source forgets the changes that have been loaded.
    pub fn consumes(&self) -> bool {
        self.method == MethodName::Trigger || self.cleanup.is_some_and(|cleanup| cleanup != Cleanup::Keep)
    }

    /// `lookback` for a column of times.
    pub fn lookback_time(&self) -> Result<std::time::Duration> {
        match self.lookback {
            None => Ok(DEFAULT_LOOKBACK.duration()),
            Some(Lookback::Time(period)) => Ok(period.duration()),
            Some(Lookback::Count(0)) => Ok(std::time::Duration::ZERO),
            Some(Lookback::Count(_)) => {
                Err(Error::invalid_job("extract.lookback", "on a column of times it is a duration, such as 5m"))
            }
        }
    }

    /// `lookback` for a column of integers.
    pub fn lookback_count(&self) -> Result<u32> {
        match self.lookback {
            None | Some(Lookback::Time(Period { count: 0, .. })) => Ok(0),
            Some(Lookback::Count(count)) => Ok(count),
            Some(Lookback::Time(_)) => {
                Err(Error::invalid_job("extract.lookback", "on an integer column it is a count, such as 100"))
            }
        }
    }

    pub fn checked(&self) -> Result<Method<'_>> {
        self.refuse_stray_fields()?;
        if let Some(Reconcile::At(cron)) = &self.reconcile {
            cron.validate("extract.reconcile")?;
        }
        Ok(match self.method {
            MethodName::Full => Method::Full,
            MethodName::Upstream => Method::Upstream,
            MethodName::Files => {
                Method::Files(FileSeries { each: self.each.unwrap_or_default(), dated_by: self.dated_by.as_deref() })
            }
            MethodName::Watermark => Method::Watermark(Watermark { column: self.needs("column", &self.column)? }),
            MethodName::Trigger => Method::Trigger(self.capture_settings()?),
            MethodName::Replication => Method::Replication(self.capture_settings()?),
            MethodName::LogTable => {
                let cleanup = self.cleanup.unwrap_or_default();
                if (cleanup == Cleanup::Mark) != self.mark_column.is_some() {
                    return Err(Error::invalid_job("extract.mark_column", "goes with `cleanup: mark`, which needs it"));
                }
                Method::LogTable(LogTable {
                    table: self.needs("table", &self.table)?,
                    id: self.needs("id", &self.id)?,
                    cleanup,
                    mark_column: self.mark_column.as_deref(),
                })
            }
            MethodName::Window => {
                self.lookback_time()?;
                Method::Window(Window {
                    column: self.needs("column", &self.column)?,
                    every: above_zero("every", *self.needs("every", &self.every)?)?,
                    start: self.start,
                })
            }
        })
    }

    fn capture_settings(&self) -> Result<CaptureSettings> {
        let retain = above_zero("retain", self.retain.unwrap_or(DEFAULT_RETAIN))?;
        Ok(CaptureSettings { install: self.install.unwrap_or_default(), retain })
    }

    fn needs<'a, T>(&self, field: &str, value: &'a Option<T>) -> Result<&'a T> {
        let missing = || Error::invalid_job(format!("extract.{field}"), format!("`{}` needs it", self.method));
        value.as_ref().ok_or_else(missing)
    }

    fn refuse_stray_fields(&self) -> Result<()> {
        let own: &[&str] = match self.method {
            MethodName::Full => &["settle"],
            MethodName::Upstream => &[],
            MethodName::Files => &["each", "dated_by", "settle"],
            MethodName::Watermark => &["column", "lookback"],
            MethodName::Trigger | MethodName::Replication => &["install", "retain"],
            MethodName::LogTable => &["table", "id", "log_key", "cleanup", "mark_column", "lookback"],
            MethodName::Window => &["column", "every", "start", "lookback"],
        };
        let incremental = self.method != MethodName::Full;
        let applies = |field: &str| {
            own.contains(&field)
                || matches!(field, "method" | "timezone")
                || (incremental && matches!(field, "reconcile" | "regroup"))
        };
        let given = serde_json::to_value(self).expect("an extract is plain data");
        match given.as_object().into_iter().flat_map(|fields| fields.keys()).find(|field| !applies(field)) {
            Some(stray) => Err(Error::invalid_job(
                format!("extract.{stray}"),
                format!("has no meaning with `method: {}`", self.method),
            )),
            None => Ok(()),
        }
    }
}

fn above_zero(field: &str, period: Period) -> Result<Period> {
    if period.count > 0 {
        Ok(period)
    } else {
        Err(Error::invalid_job(format!("extract.{field}"), "must be above zero"))
    }
}

super::written::display_as_written!(MethodName);

//! Lengths of time and points in time, as job files write them.

use std::fmt;
use std::time::Duration;

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, TimeDelta, TimeZone, Utc};
use serde::{Deserialize, Serialize};

use crate::sql::Zone;

const DAY: u64 = 86_400;
const LONGEST: Duration = Duration::from_secs(100 * 365 * DAY);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Second,
    Minute,
    Hour,
    Day,
    Week,
    Month,
    Year,
}

impl Unit {
    const ALL: [Self; 7] = [Self::Second, Self::Minute, Self::Hour, Self::Day, Self::Week, Self::Month, Self::Year];

    fn suffix_and_seconds(self) -> (&'static str, u64) {
        match self {
            Self::Second => ("s", 1),
            Self::Minute => ("m", 60),
            Self::Hour => ("h", 3600),
            Self::Day => ("d", DAY),
            Self::Week => ("w", 7 * DAY),
            Self::Month => ("mo", 30 * DAY),
            Self::Year => ("y", 365 * DAY),
        }
    }
}

/// A whole number and a unit: `30s`, `5m`, `2h`, `1d`, `1w`, `1mo` or `1y`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Period {
    pub count: u32,
    pub unit: Unit,
}

impl Period {
    /// Away from the calendar, a month counts as 30 days and a year as 365.
    pub fn duration(self) -> Duration {
        Duration::from_secs(u64::from(self.count) * self.unit.suffix_and_seconds().1)
    }

    /// The length in calendar months, for the units that have no fixed length.
    pub fn months(self) -> Option<u32> {
        match self.unit {
            Unit::Month => Some(self.count),
            Unit::Year => Some(self.count * 12),
            _ => None,
        }
    }
}

impl TryFrom<String> for Period {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (count, suffix) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
        let unit = Unit::ALL.into_iter().find(|unit| unit.suffix_and_seconds().0 == suffix.trim());
        let period = count.parse().ok().zip(unit).map(|(count, unit)| Self { count, unit });
        period
            .filter(|period| period.duration() <= LONGEST)
            .ok_or_else(|| format!("{text:?} is not a duration of up to 100 years, such as 30s, 5m, 2h, 1d, 1w or 1mo"))
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", self.count, self.unit.suffix_and_seconds().0)
    }
}

impl From<Period> for String {
    fn from(period: Period) -> Self {
        period.to_string()
    }
}

/// A date, or a date and time with or without an offset. One without is in the job's `extract.timezone`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Moment {
    Exact(DateTime<Utc>),
    Local(NaiveDateTime),
}

impl Moment {
    /// A local time that daylight saving repeats means its first occurrence; one that it skips, the gap's end.
    pub fn in_zone(self, zone: Zone) -> DateTime<Utc> {
        match self {
            Self::Exact(instant) => instant,
            Self::Local(local) => (0..)
                .find_map(|minutes| zone.from_local_datetime(&(local + TimeDelta::minutes(minutes))).earliest())
                .expect("every gap ends")
                .to_utc(),
        }
    }
}

impl TryFrom<String> for Moment {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let iso = text.trim().replacen(' ', "T", 1);
        let exact =
            iso.parse::<DateTime<Utc>>().or_else(|_| DateTime::parse_from_str(&iso, "%FT%R%#z").map(Into::into));
        let local = || iso.parse().or_else(|_| NaiveDateTime::parse_from_str(&iso, "%FT%R"));
        let moment = (exact.map(Self::Exact).ok())
            .or_else(|| local().or_else(|_| iso.parse::<NaiveDate>().map(Into::into)).map(Self::Local).ok());
        moment
            .filter(|moment| match moment {
                Self::Exact(instant) => (1..=9999).contains(&instant.year()),
                Self::Local(local) => (1..=9999).contains(&local.year()),
            })
            .ok_or_else(|| format!("{text:?} is not a date or time such as 2024-03-01 or 2024-03-01T08:00:00+08:00"))
    }
}

impl From<Moment> for String {
    fn from(moment: Moment) -> Self {
        match moment {
            Moment::Exact(instant) => instant.to_rfc3339_opts(chrono::SecondsFormat::AutoSi, true),
            Moment::Local(local) if local.time() == chrono::NaiveTime::MIN => local.date().to_string(),
            Moment::Local(local) => format!("{local:?}"),
        }
    }
}

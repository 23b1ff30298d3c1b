//! Places on a rising column.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use chrono::{DateTime, NaiveDate, NaiveDateTime, Offset, SubsecRound, TimeDelta, Utc};

use crate::spec::Moment;
use crate::sql::{Axis, ColumnType, Zone};

/// No zone puts its clocks back by more than this.
const LONGEST_REPEAT: TimeDelta = TimeDelta::hours(3);

/// A source's time.
#[derive(Clone, Copy)]
pub struct Clock {
    pub now: DateTime<Utc>,
    /// Commits before this are visible. On a standby it lags behind `now`.
    pub replayed: DateTime<Utc>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Point {
    Integer(i128),
    Date(NaiveDate),
    LocalTime(NaiveDateTime),
    Instant(DateTime<Utc>),
}

impl Point {
    /// The value that a column holds for this instant, cut to the column's precision.
    pub fn at(instant: DateTime<Utc>, ty: &ColumnType, zone: Zone) -> Self {
        let instant = instant.trunc_subsecs(ty.modifiers().first().map_or(6, |digits| *digits as u16));
        let local = instant.with_timezone(&zone).naive_local();
        match ty.axis() {
            Some(Axis::Date) => Self::Date(local.date()),
            Some(Axis::LocalTime) => Self::LocalTime(local),
            _ => Self::Instant(instant),
        }
    }

    /// The first value that a column can hold at or after this instant.
    pub fn from(instant: DateTime<Utc>, ty: &ColumnType, zone: Zone) -> Self {
        let local = instant.with_timezone(&zone).naive_local();
        let day_before = (instant - TimeDelta::microseconds(1)).with_timezone(&zone).date_naive();
        match ty.axis() {
            Some(Axis::Date) => Self::Date(day_before.succ_opt().unwrap_or(day_before)),
            Some(Axis::LocalTime) => Self::LocalTime(local),
            _ => Self::Instant(instant),
        }
    }

    pub fn instant(self, zone: Zone) -> Option<DateTime<Utc>> {
        match self {
            Self::Integer(_) => None,
            Self::Date(date) => Some(Moment::Local(date.into()).in_zone(zone)),
            Self::LocalTime(local) => Some(Moment::Local(local).in_zone(zone)),
            Self::Instant(instant) => Some(instant),
        }
    }

    pub fn stored(text: Option<&String>) -> Option<Self> {
        text?.parse().ok()
    }
}

/// The instant before which no transaction that has yet to begin can stamp a row.
pub fn settled(clock: Clock, lookback: Duration, axis: Axis, zone: Zone) -> DateTime<Utc> {
    let instant = clock.now.min(clock.replayed) - lookback;
    if axis == Axis::Instant {
        return instant;
    }
    // When clocks are about to go back, zoneless times that have passed will come again.
    let offset = |at: DateTime<Utc>| i64::from(at.with_timezone(&zone).offset().fix().local_minus_utc());
    instant - TimeDelta::seconds((offset(instant) - offset(instant + LONGEST_REPEAT)).max(0))
}

/// As PostgreSQL reads it.
impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Integer(number) => number.fmt(f),
            Self::Date(date) => date.fmt(f),
            Self::LocalTime(local) => local.fmt(f),
            Self::Instant(instant) => write!(f, "{}+00", instant.naive_utc()),
        }
    }
}

impl FromStr for Point {
    type Err = chrono::ParseError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let time = |text| NaiveDateTime::parse_from_str(text, "%F %T%.f");
        if let Some(utc) = text.strip_suffix("+00") {
            return Ok(Self::Instant(time(utc)?.and_utc()));
        }
        (text.parse().map(Self::Integer))
            .or_else(|_| text.parse().map(Self::Date))
            .or_else(|_| time(text).map(Self::LocalTime))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ceiling(now: &str, ty: &str) -> String {
        let (now, ty, zone) = (now.parse().unwrap(), ColumnType::new(ty), "Europe/Berlin".parse().unwrap());
        let settled = settled(Clock { now, replayed: now }, Duration::from_secs(60), ty.axis().unwrap(), zone);
        let point = Point::at(settled, &ty, zone);
        assert_eq!(point.to_string().parse(), Ok(point));
        point.to_string()
    }

    #[test]
    fn a_zoneless_ceiling_stays_out_of_the_hour_that_will_come_again() {
        // At 01:00 UTC, Berlin's clocks went from 03:00 back to 02:00.
        assert_eq!(ceiling("2022-10-30T00:51:00Z", "timestamp without time zone"), "2022-10-30 01:50:00");
        assert_eq!(ceiling("2022-10-30T01:11:00Z", "timestamp without time zone"), "2022-10-30 02:10:00");
        assert_eq!(ceiling("2022-10-30T00:51:00Z", "timestamp with time zone"), "2022-10-30 00:50:00+00");
    }

    #[test]
    fn a_ceiling_is_no_finer_than_its_column() {
        assert_eq!(ceiling("2022-06-01T10:01:00.4Z", "timestamp(0) with time zone"), "2022-06-01 10:00:00+00");
        assert_eq!(ceiling("2022-06-01T22:00:30Z", "date"), "2022-06-01");
        assert_eq!(ceiling("2022-06-01T22:01:30Z", "date"), "2022-06-02");
    }
}

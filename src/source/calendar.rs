//! Where windows begin and end.

use chrono::{DateTime, Datelike, Months, NaiveDate, TimeDelta, Utc};

use crate::spec::{Moment, Period};
use crate::sql::Zone;

/// A Monday, and the first day of a year, so that weeks, months and quarters begin where people expect.
const DEFAULT_ANCHOR: NaiveDate = NaiveDate::from_ymd_opt(2001, 1, 1).expect("a date");

pub struct Calendar {
    anchor: DateTime<Utc>,
    every: Period,
    zone: Zone,
}

impl Calendar {
    pub fn new(start: Option<Moment>, every: Period, zone: Zone) -> Self {
        Self { anchor: start.unwrap_or(Moment::Local(DEFAULT_ANCHOR.into())).in_zone(zone), every, zone }
    }

    /// The end of the last window that has closed by `instant`, or the anchor if none has.
    pub fn closed_by(&self, instant: DateTime<Utc>) -> DateTime<Utc> {
        let months = |at: DateTime<Utc>| i64::from(at.year()) * 12 + i64::from(at.month());
        let estimate = match self.every.months() {
            Some(length) => (months(instant) - months(self.anchor)) / i64::from(length),
            None => (instant - self.anchor).num_seconds() / self.every.duration().as_secs() as i64,
        };
        // Zones and the lengths of months put the estimate out by a little.
        (0..=estimate + 2).rev().filter_map(|n| self.boundary(n)).find(|end| *end <= instant).unwrap_or(self.anchor)
    }

    fn boundary(&self, n: i64) -> Option<DateTime<Utc>> {
        let length = self.every.duration().as_secs() as i64;
        let elapsed = TimeDelta::try_seconds(n * length)?;
        // Longer windows follow the clock on the wall, so a day may have 23 or 25 hours.
        if length <= 3600 {
            return self.anchor.checked_add_signed(elapsed);
        }
        let anchor = self.anchor.with_timezone(&self.zone).naive_local();
        let local = match self.every.months() {
            Some(months) => anchor.checked_add_months(Months::new(u32::try_from(n).ok()?.checked_mul(months)?)),
            None => anchor.checked_add_signed(elapsed),
        };
        Some(Moment::Local(local?).in_zone(self.zone))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn closed(start: Option<&str>, every: &str, now: &str) -> String {
        let start = start.map(|text| Moment::try_from(text.to_owned()).unwrap());
        let zone = "America/Chicago".parse().unwrap();
        let calendar = Calendar::new(start, every.to_owned().try_into().unwrap(), zone);
        calendar.closed_by(now.parse().unwrap()).with_timezone(&zone).fixed_offset().format("%F %R %z").to_string()
    }

    #[test]
    fn windows_follow_the_local_calendar() {
        assert_eq!(closed(None, "1d", "2022-03-14T04:59:59Z"), "2022-03-13 00:00 -0600");
        assert_eq!(closed(None, "1d", "2022-03-14T05:00:00Z"), "2022-03-14 00:00 -0500");
        assert_eq!(closed(None, "1w", "2022-06-05T12:00:00Z"), "2022-05-30 00:00 -0500");
        assert_eq!(closed(None, "3mo", "2022-07-01T04:00:00Z"), "2022-04-01 00:00 -0500");
        assert_eq!(closed(None, "1h", "2022-11-06T07:30:00Z"), "2022-11-06 01:00 -0600");
        assert_eq!(closed(Some("2022-01-31T06:00"), "1mo", "2022-03-30T12:00:00Z"), "2022-02-28 06:00 -0600");
        assert_eq!(closed(Some("2030-01-01"), "1d", "2022-03-30T12:00:00Z"), "2030-01-01 00:00 -0600");
    }
}

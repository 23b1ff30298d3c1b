//! Time zones, under the rules that the machine has today. Rules that are compiled in go stale.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;
use std::sync::{Mutex, PoisonError};

use chrono::{FixedOffset, MappedLocalTime, NaiveDate, NaiveDateTime, NaiveTime};
use jiff::Timestamp;
use jiff::tz::{self, AmbiguousOffset, TimeZoneDatabase};
use serde::{Deserialize, Deserializer, Serialize};

use super::text::literal;

/// A zone of the IANA database.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Zone(&'static str);

#[derive(Clone, Copy, Debug)]
pub struct ZoneOffset {
    zone: Zone,
    offset: FixedOffset,
}

/// A machine may have no zone database, or one without the older names.
fn rules(name: &str) -> Option<tz::TimeZone> {
    tz::db().get(name).or_else(|_| TimeZoneDatabase::bundled().get(name)).ok()
}

impl Zone {
    pub const UTC: Self = Self("UTC");

    pub fn name(self) -> &'static str {
        self.0
    }

    /// For `AT TIME ZONE`, which would take a name such as `CET` for the abbreviation, without daylight saving.
    pub fn sql(self) -> String {
        match self.0 {
            name if name == "UTC" || name.contains('/') => literal(name),
            name => literal(&format!(":{name}")),
        }
    }

    fn rules(self) -> tz::TimeZone {
        rules(self.0).unwrap_or(tz::TimeZone::UTC)
    }

    fn at(self, offset: tz::Offset) -> ZoneOffset {
        ZoneOffset { zone: self, offset: FixedOffset::east_opt(offset.seconds()).expect("less than a day") }
    }
}

fn timestamp(utc: &NaiveDateTime) -> Timestamp {
    let second = utc.and_utc().timestamp().clamp(Timestamp::MIN.as_second(), Timestamp::MAX.as_second());
    Timestamp::from_second(second).expect("within range")
}

impl chrono::TimeZone for Zone {
    type Offset = ZoneOffset;

    fn from_offset(offset: &ZoneOffset) -> Self {
        offset.zone
    }

    fn offset_from_local_datetime(&self, local: &NaiveDateTime) -> MappedLocalTime<ZoneOffset> {
        match self.rules().to_ambiguous_timestamp(tz::Offset::UTC.to_datetime(timestamp(local))).offset() {
            AmbiguousOffset::Unambiguous { offset } => MappedLocalTime::Single(self.at(offset)),
            AmbiguousOffset::Fold { before, after } => MappedLocalTime::Ambiguous(self.at(before), self.at(after)),
            AmbiguousOffset::Gap { .. } => MappedLocalTime::None,
        }
    }

    fn offset_from_local_date(&self, local: &NaiveDate) -> MappedLocalTime<ZoneOffset> {
        self.offset_from_local_datetime(&local.and_time(NaiveTime::MIN))
    }

    fn offset_from_utc_datetime(&self, utc: &NaiveDateTime) -> ZoneOffset {
        self.at(self.rules().to_offset(timestamp(utc)))
    }

    fn offset_from_utc_date(&self, utc: &NaiveDate) -> ZoneOffset {
        self.offset_from_utc_datetime(&utc.and_time(NaiveTime::MIN))
    }
}

impl chrono::Offset for ZoneOffset {
    fn fix(&self) -> FixedOffset {
        self.offset
    }
}

impl FromStr for Zone {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        static NAMES: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
        let unknown = || format!("{text:?} is not a time zone such as Europe/Oslo");
        // Files such as `localtime` lie among the zones, and mean another one on each machine.
        let rules = rules(text).filter(|_| !["localtime", "posixrules"].contains(&&*text.to_lowercase()));
        let name = rules.as_ref().filter(|rules| !rules.is_unknown()).and_then(tz::TimeZone::iana_name);
        let (name, mut names) = (name.ok_or_else(unknown)?, NAMES.lock().unwrap_or_else(PoisonError::into_inner));
        let name = names.get(name).copied().unwrap_or_else(|| name.to_owned().leak());
        names.insert(name);
        Ok(Self(name))
    }
}

impl<'de> Deserialize<'de> for Zone {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.0)
    }
}

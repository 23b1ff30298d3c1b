//! When a job runs by itself.

use chrono::{DateTime, Months, SubsecRound, TimeDelta, Utc};
use croner::parser::{CronParser, FixedTimeRule, Year};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::period::Period;
use super::written::is_default;
use crate::error::{Error, Result};
use crate::sql::Zone;

/// One of `cron`, with an optional `timezone`, `every` and `continuous`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Schedule {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cron: Option<Cron>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, example = "Europe/Oslo")]
    pub timezone: Option<Zone>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub every: Option<Period>,
    /// Load whenever there is something to load.
    #[serde(default, skip_serializing_if = "is_default")]
    pub continuous: bool,
}

impl Schedule {
    pub fn validate(&self) -> Result<()> {
        match (&self.cron, self.every, self.continuous) {
            (Some(cron), None, false) => cron.validate("schedule.cron"),
            (None, ..) if self.timezone.is_some() => {
                Err(Error::invalid_job("schedule.timezone", "goes with `cron`, and has no meaning without it"))
            }
            (None, Some(every), false) if every.count > 0 => Ok(()),
            (None, None, true) => Ok(()),
            _ => {
                Err(Error::invalid_job("schedule", "give one of `cron`, an `every` above zero and `continuous: true`"))
            }
        }
    }

    /// The first tick after `now`. `every` keeps in step with the `last` one, however late that was served.
    pub fn next(&self, last: DateTime<Utc>, now: DateTime<Utc>) -> Option<DateTime<Utc>> {
        if let Some(cron) = &self.cron {
            return cron.next(now, self.timezone.unwrap_or(Zone::UTC));
        }
        let every = self.every?;
        if let Some(months) = every.months() {
            return (1..).map_while(|n| last.checked_add_months(Months::new(n * months))).find(|tick| *tick > now);
        }
        let step = i64::try_from(every.duration().as_secs()).ok()?;
        let missed = (now - last).num_seconds().checked_div(step)?;
        last.checked_add_signed(TimeDelta::seconds((missed + 1) * step))
    }
}

/// A cron expression: five fields, or six with the seconds first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String")]
#[schema(example = "*/5 * * * *")]
pub struct Cron(String);

impl Cron {
    /// Refuses an expression that is well formed but names no day, such as 30 February.
    pub fn validate(&self, field: &str) -> Result<()> {
        let never = || Error::invalid_job(field, format!("`{self}` never comes round"));
        self.next(DateTime::UNIX_EPOCH, Zone::UTC).map(drop).ok_or_else(never)
    }

    pub(super) fn next(&self, now: DateTime<Utc>, zone: Zone) -> Option<DateTime<Utc>> {
        let from = now.trunc_subsecs(0).with_timezone(&zone);
        Some(parse(&self.0).ok()?.find_next_occurrence(&from, false).ok()?.to_utc())
    }
}

/// `NoWildcard` makes `30 2,14 * * *` fire once at each time of day, also when the clocks change.
fn parse(text: &str) -> Result<croner::Cron, croner::errors::CronError> {
    CronParser::builder().year(Year::Disallowed).fixed_time_rule(FixedTimeRule::NoWildcard).build().parse(text)
}

impl TryFrom<String> for Cron {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match parse(&text) {
            Ok(_) => Ok(Self(text)),
            Err(cause) => Err(format!("{text:?} is not a cron expression such as \"*/5 * * * *\": {cause}")),
        }
    }
}

impl std::fmt::Display for Cron {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn ticks(schedule: Value, from: &str, count: usize) -> Vec<String> {
        let schedule: Schedule = serde_json::from_value(schedule).unwrap();
        let ticks = std::iter::successors(from.parse().ok(), |tick| schedule.next(*tick, *tick));
        ticks.skip(1).take(count).map(|tick| tick.format("%m-%d %R").to_string()).collect()
    }

    #[test]
    fn a_time_that_spring_skips_runs_when_the_gap_ends() {
        let nightly = json!({"cron": "30 2 * * *", "timezone": "Europe/Oslo"});
        assert_eq!(ticks(nightly, "2025-03-29T00:00:00Z", 3), ["03-29 01:30", "03-30 01:00", "03-31 00:30"]);
    }

    #[test]
    fn a_time_that_autumn_repeats_runs_once() {
        let twice_a_day = json!({"cron": "30 2,14 * * *", "timezone": "Europe/Oslo"});
        assert_eq!(ticks(twice_a_day, "2025-10-25T20:00:00Z", 3), ["10-26 00:30", "10-26 13:30", "10-27 01:30"]);
    }

    #[test]
    fn an_hourly_job_runs_every_real_hour_when_the_clocks_change() {
        let hourly = json!({"cron": "0 * * * *", "timezone": "Europe/Oslo"});
        assert_eq!(ticks(hourly.clone(), "2025-10-25T23:30:00Z", 3), ["10-26 00:00", "10-26 01:00", "10-26 02:00"]);
        assert_eq!(ticks(hourly, "2025-03-29T23:30:00Z", 3), ["03-30 00:00", "03-30 01:00", "03-30 02:00"]);
    }

    #[test]
    fn every_passes_over_missed_ticks_and_keeps_its_phase() {
        let schedule: Schedule = serde_json::from_value(json!({"every": "1h"})).unwrap();
        let [last, now, next] =
            ["01:10", "07:45", "08:10"].map(|time| format!("2025-01-01T{time}:00Z").parse().unwrap());
        assert_eq!(schedule.next(last, now), Some(next));
    }

    #[test]
    fn a_day_that_never_comes_is_refused() {
        let cron = |text: &str| Cron::try_from(text.to_owned()).unwrap().validate("cron");
        assert!(cron("0 0 30 2 *").is_err() && cron("0 0 29 2 *").is_ok());
    }
}

//! Dates and times: ISO's spellings, and those that the job states. No other is guessed at.

use chrono::format::{Item, Parsed, StrftimeItems, parse_and_remainder};
use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta};
use jiff::fmt::temporal::Pieces;

use super::flaw::Flaw;
use crate::source::files::cell::Cell;
use crate::spec::Moment;
use crate::sql::Zone;

const NO_DATE: Flaw = Flaw::new("is not a date")
    .hint("A date that is not written as 2024-03-31 needs `source.format.date`, such as %d/%m/%Y or %m/%d/%Y.");
/// PostgreSQL counts from here, and back to 4713 BC.
const EPOCH: NaiveDateTime = NaiveDate::from_ymd_opt(2000, 1, 1).unwrap().and_time(NaiveTime::MIN);
const FIRST_YEAR: i32 = -4712;

pub struct Calendar {
    formats: Vec<Vec<Item<'static>>>,
    zone: Zone,
}

enum Point {
    /// With its offset in seconds, if it has one.
    At(NaiveDateTime, Option<i32>),
    Infinity,
    MinusInfinity,
}

impl Calendar {
    pub fn new(formats: &[String], zone: Zone) -> Self {
        Self { formats: formats.iter().flat_map(|format| StrftimeItems::new(format).parse_to_owned()).collect(), zone }
    }

    fn point(&self, cell: &Cell) -> Result<Point, Flaw> {
        let point = match cell {
            Cell::Date(day) => Point::At(day.and_time(NaiveTime::MIN), None),
            Cell::Local(time) => Point::At(*time, None),
            Cell::Instant(time) => Point::At(*time, Some(0)),
            _ => {
                let text = cell.text();
                let stated = self.formats.iter().find_map(|format| spelt(text.trim(), format));
                // Spreadsheets write an hour with one digit.
                let loose = || {
                    text.trim().split_once(' ').and_then(|(day, time)| {
                        Some((day.parse::<NaiveDate>().ok().filter(|_| day.len() == 10)?, clock(time)?))
                    })
                };
                let loose = || loose().map(|(day, time)| Point::At(day.and_time(time), None));
                stated.or_else(|| iso(text.trim())).or_else(loose).ok_or(NO_DATE)?
            }
        };
        match point {
            Point::At(time, _) if !(FIRST_YEAR..=262_000).contains(&time.year()) => {
                Err(Flaw::new("is out of its type's range"))
            }
            _ => Ok(point),
        }
    }

    pub fn date(&self, cell: &Cell) -> Result<i32, Flaw> {
        match self.point(cell)? {
            Point::Infinity => Ok(i32::MAX),
            Point::MinusInfinity => Ok(i32::MIN),
            Point::At(time, _) if time.time() == NaiveTime::MIN => {
                Ok(time.num_days_from_ce() - EPOCH.num_days_from_ce())
            }
            Point::At(..) => {
                Err(Flaw::new("has a time of day").hint("Make the column a `timestamp` in `source.types`."))
            }
        }
    }

    /// A time without an offset, and a column without a zone, are in the job's zone.
    pub fn timestamp(&self, cell: &Cell, is_instant: bool) -> Result<i64, Flaw> {
        let time = match self.point(cell)? {
            Point::Infinity => return Ok(i64::MAX),
            Point::MinusInfinity => return Ok(i64::MIN),
            Point::At(time, None) if !is_instant || self.zone == Zone::UTC => time,
            Point::At(time, None) => Moment::Local(time).in_zone(self.zone).naive_utc(),
            Point::At(time, Some(offset)) => match time - TimeDelta::seconds(offset.into()) {
                utc if is_instant || self.zone == Zone::UTC => utc,
                utc => utc.and_utc().with_timezone(&self.zone).naive_local(),
            },
        };
        Ok(time.and_utc().timestamp_micros() - EPOCH.and_utc().timestamp_micros())
    }
}

fn iso(text: &str) -> Option<Point> {
    let pieces = match Pieces::parse(text) {
        Ok(pieces) => pieces,
        Err(_) if text.eq_ignore_ascii_case("infinity") => return Some(Point::Infinity),
        Err(_) if text.eq_ignore_ascii_case("-infinity") => return Some(Point::MinusInfinity),
        Err(_) => {
            // Databases print a space before the zone.
            let (time, zone) = text
                .rsplit_once(' ')
                .filter(|(time, zone)| time.len() > 10 && zone.starts_with(['U', 'Z', '+', '-']))?;
            Pieces::parse(&format!("{time}{}", if zone == "UTC" { "Z" } else { zone })).ok()?.into_owned()
        }
    };
    let (day, offset) = (pieces.date(), pieces.to_numeric_offset());
    let day = NaiveDate::from_ymd_opt(day.year().into(), day.month() as u32, day.day() as u32)?;
    let time = pieces.time().map_or(Some(NaiveTime::MIN), |time| {
        NaiveTime::from_hms_nano_opt(
            time.hour() as u32,
            time.minute() as u32,
            time.second() as u32,
            time.subsec_nanosecond() as u32,
        )
    })?;
    let is_plain = pieces.time_zone_annotation().is_none() || offset.is_some();
    is_plain.then(|| Point::At(day.and_time(time), offset.map(|offset| offset.seconds())))
}

/// A format of only the date may be followed by any time of day.
fn spelt(text: &str, format: &[Item]) -> Option<Point> {
    let mut parsed = Parsed::new();
    let rest = parse_and_remainder(&mut parsed, text, format.iter()).ok()?;
    if let Some(seconds) = parsed.timestamp().filter(|_| rest.is_empty()) {
        return Some(Point::At(
            DateTime::from_timestamp(seconds, parsed.nanosecond().unwrap_or(0))?.naive_utc(),
            Some(0),
        ));
    }
    // %Y takes 24 for a year of the first century.
    let day =
        parsed.to_naive_date().ok().filter(|day| day.year() >= 100 || text.contains(&format!("{:04}", day.year())))?;
    match (parsed.hour_mod_12(), rest.strip_prefix([' ', 'T']).map(str::trim)) {
        (Some(_), _) if rest.is_empty() => {
            let _ = parsed.set_minute(0);
            Some(Point::At(day.and_time(parsed.to_naive_time().ok()?), parsed.offset()))
        }
        (None, _) if rest.is_empty() => Some(Point::At(day.and_time(NaiveTime::MIN), parsed.offset())),
        (None, Some(time)) => {
            clock(time).map(|time| Point::At(day.and_time(time), None)).or_else(|| iso(&format!("{day}T{time}")))
        }
        _ => None,
    }
}

fn clock(text: &str) -> Option<NaiveTime> {
    ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p"]
        .iter()
        .find_map(|format| NaiveTime::parse_from_str(text, format).ok())
}

pub fn of_day(cell: &Cell) -> Result<i64, Flaw> {
    let time = if let Cell::Time(time) = cell { Some(*time) } else { clock(cell.text().trim()) };
    let micros = time.and_then(|time| (time - NaiveTime::MIN).num_microseconds());
    micros.filter(|micros| *micros <= 86_400_000_000).ok_or(Flaw::new("is not a time of day"))
}

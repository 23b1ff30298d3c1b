//! Checking binary rows for values that the warehouse cannot hold. Most sources can have none, and skip this.

use bytes::{BufMut, Bytes, BytesMut};
use chrono::{DateTime, TimeDelta};

use crate::error::Result;
use crate::model::batch::{BAD_VALUE, GONE, SEQUENCE, VERDICT};
use crate::source::bad_values::{self, Fate, Judge, Standing};
use crate::source::session::Frame;
use crate::sql::binary::{HEADER, binary_rows, fields};
use crate::sql::{Axis, ColumnType};

const NULL: &[u8] = &[0xff; 4];
pub const FIRST_WITH_INFINITE_INTERVALS: u32 = 170_000;

/// What a source's server lets into its tables.
#[derive(Clone, Copy)]
pub struct Leniency {
    /// Its encoding is `SQL_ASCII`, which takes any bytes.
    pub any_bytes: bool,
    pub version: u32,
}

#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    NotUtf8,
    InfiniteInterval,
}

impl Flaw {
    fn possible_in(ty: &ColumnType, source: Leniency, warehouse_version: u32) -> Option<Self> {
        let element = ty.element();
        let is_text = element.is_text() || ["json", "jsonb", "xml", "name"].iter().any(|family| element.is(family));
        let is_newer =
            source.version >= FIRST_WITH_INFINITE_INTERVALS && warehouse_version < FIRST_WITH_INFINITE_INTERVALS;
        match () {
            () if is_text && source.any_bytes => Some(Self::NotUtf8),
            () if is_newer && element.to_string().starts_with("interval") => Some(Self::InfiniteInterval),
            () => None,
        }
    }

    fn is_in(self, value: &[u8]) -> bool {
        match self {
            Self::NotUtf8 => str::from_utf8(value).is_err(),
            // Its microseconds, days and months are all at their limit.
            Self::InfiniteInterval => [(i64::MIN, i32::MIN), (i64::MAX, i32::MAX)].iter().any(|(time, count)| {
                value.strip_prefix(&time.to_be_bytes()) == Some([count.to_be_bytes(); 2].as_flattened())
            }),
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::NotUtf8 => "bytes that are not UTF-8",
            Self::InfiniteInterval => "an infinite interval",
        }
    }
}

pub struct Screen {
    /// For each column, its type and what may be wrong with its values.
    columns: Vec<(ColumnType, Option<Flaw>)>,
    marks: Vec<&'static str>,
    adds_verdict: bool,
    judge: Judge,
}

impl Screen {
    /// `None` if no value can be bad.
    pub fn of(frame: &Frame, source: Leniency) -> Option<Self> {
        let types = frame.columns.iter().map(|column| column.wire_type());
        let columns: Vec<_> =
            types.map(|ty| (ty.clone(), Flaw::possible_in(&ty, source, frame.warehouse_version))).collect();
        columns.iter().any(|(_, flaw)| flaw.is_some()).then(|| Self {
            columns,
            marks: frame.marks.names(),
            adds_verdict: bad_values::marks(frame) != frame.marks,
            judge: Judge::new(frame.clone()),
        })
    }

    /// Passes on a piece of a stream.
    pub fn pass(&mut self, piece: Bytes, out: &mut BytesMut) -> Result<()> {
        if piece.starts_with(HEADER) {
            out.put(HEADER);
        }
        let mut rows = binary_rows(piece);
        for row in rows.by_ref() {
            self.pass_row(&fields(&row).collect::<Vec<_>>(), out)?;
        }
        out.put(rows.rest());
        Ok(())
    }

    fn pass_row(&mut self, row: &[&[u8]], out: &mut BytesMut) -> Result<()> {
        let flaw = |(place, field): (usize, &&[u8])| {
            let (ty, flaw) = self.columns.get(place)?;
            let (flaw, value) = ((*flaw)?, value(field)?);
            let is_bad = if ty.is_array() { elements(value).any(|item| flaw.is_in(item)) } else { flaw.is_in(value) };
            is_bad.then(|| (place, flaw.name()))
        };
        let flaws: Vec<_> = row.iter().enumerate().filter_map(flaw).collect();
        let place_of = |mark| Some(self.columns.len() + self.marks.iter().position(|name| *name == mark)?);
        let mark = |mark| value(row[place_of(mark)?]);
        let standing = Standing {
            is_unloaded: mark(GONE) == Some(&[1]) || mark(VERDICT).is_some(),
            is_past: mark(SEQUENCE).is_some(),
        };
        let show = |place: usize| Some(shown(value(row[place])?, &self.columns[place].0));
        let verdict = match if flaws.is_empty() { Fate::Sent } else { self.judge.judge(&flaws, standing, show)? } {
            Fate::Sent => place_of(VERDICT).map_or(NULL, |place| row[place]),
            Fate::Rejected => &[&(BAD_VALUE.len() as u32).to_be_bytes(), BAD_VALUE.as_bytes()].concat(),
            Fate::LeftOut => return Ok(()),
        };
        // The verdict is the last of the marks.
        let has_verdict = place_of(VERDICT).is_some();
        out.put_u16((row.len() + usize::from(self.adds_verdict)) as u16);
        for (place, field) in row.iter().enumerate().take(row.len() - usize::from(has_verdict)) {
            out.put(if flaws.iter().any(|(bad, _)| *bad == place) { NULL } else { field });
        }
        if has_verdict || self.adds_verdict {
            out.put(verdict);
        }
        Ok(())
    }

    pub fn report(self) {
        self.judge.report();
    }
}

fn value(field: &[u8]) -> Option<&[u8]> {
    (field != NULL).then(|| &field[4..])
}

/// An array begins with its number of dimensions, flags, the elements' type, and two numbers for each dimension.
fn elements(array: &[u8]) -> impl Iterator<Item = &[u8]> {
    let number = |bytes: &[u8]| Some(usize::try_from(i32::from_be_bytes(*bytes.first_chunk()?)).unwrap_or(0));
    let mut rest = number(array).and_then(|dimensions| array.get(12 + 8 * dimensions..)).unwrap_or_default();
    std::iter::from_fn(move || Some(&rest.split_off(..4 + number(rest)?)?[4..]))
}

/// A key's value, for a message.
fn shown(value: &[u8], ty: &ColumnType) -> String {
    let integer =
        || value.iter().skip(1).fold(i64::from(value[0].cast_signed()), |sum, byte| sum << 8 | i64::from(*byte));
    let since_2000 =
        |elapsed: Option<TimeDelta>| DateTime::from_timestamp(946_684_800, 0)?.checked_add_signed(elapsed?);
    let plain = match ty.axis() {
        _ if ty.is_text() => Some(String::from_utf8_lossy(value).into_owned()),
        _ if ty.is("numeric") => decimal(value),
        Some(Axis::Integer) => Some(integer().to_string()),
        Some(Axis::Date) => since_2000(TimeDelta::try_days(integer())).map(|at| at.date_naive().to_string()),
        Some(_) => since_2000(Some(TimeDelta::microseconds(integer()))).map(|at| at.naive_utc().to_string()),
        None => None,
    };
    // PostgreSQL reads a `uuid` in this form too.
    plain.unwrap_or_else(|| hex::encode(value))
}

/// A `numeric` is a count, a weight, a sign and a scale, and then digits in base 10,000.
fn decimal(value: &[u8]) -> Option<String> {
    let words: Vec<_> = value.as_chunks().0.iter().map(|word| i16::from_be_bytes(*word)).collect();
    let [_, weight, sign @ (0 | 0x4000), _, digits @ ..] = &words[..] else { return None };
    let digit = |place: i16| format!("{:04}", usize::try_from(place).ok().and_then(|at| digits.get(at)).unwrap_or(&0));
    let whole: String = (0..=*weight).map(digit).collect();
    let fraction: String = (weight + 1..digits.len() as i16).map(digit).collect();
    let text = format!("{:0>1}.{}", whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
    Some(format!("{}{}", if *sign == 0 { "" } else { "-" }, text.trim_end_matches('.')))
}

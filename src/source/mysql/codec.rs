//! One value, from the text that MySQL sends to a field of `COPY`'s text format.

use chrono::NaiveDate;

use super::charset::{Doubted, Flaw};
use crate::sql::{Axis, ColumnType};

#[derive(Clone, Copy)]
pub enum Codec {
    /// Both databases spell it alike.
    Verbatim,
    Text,
    /// Text that must find its row again.
    Identifier,
    Bytes,
    /// A date, with or without a time of day.
    Date,
    /// A date and time in UTC.
    Instant,
}

impl Codec {
    pub fn of(ty: &ColumnType) -> Self {
        match ty.axis() {
            Some(Axis::Date | Axis::LocalTime) => Self::Date,
            Some(Axis::Instant) => Self::Instant,
            _ if ty.is("bytea") => Self::Bytes,
            _ if ty.is_text() || ty.is("json") => Self::Text,
            _ => Self::Verbatim,
        }
    }

    /// For a column of a key or a group.
    pub fn identifying(self) -> Self {
        if matches!(self, Self::Text) { Self::Identifier } else { self }
    }

    /// A value for a message.
    pub fn show(self, value: &[u8]) -> String {
        match Doubted::parse(value).filter(|_| matches!(self, Self::Text | Self::Identifier)) {
            Some(doubted) => format!("0x{}", hex::encode_upper(doubted.stored)),
            None => String::from_utf8_lossy(value).escape_debug().to_string(),
        }
    }

    /// Writes nothing if the value is flawed.
    pub fn write(self, value: &[u8], out: &mut Vec<u8>) -> Result<(), Flaw> {
        match self {
            Self::Verbatim => out.extend_from_slice(value),
            Self::Text | Self::Identifier => match Doubted::parse(value).map(|doubted| doubted.text()).transpose()? {
                Some(_) if matches!(self, Self::Identifier) => return Err("the second of two codes for one character"),
                text => write_text(text.unwrap_or(value), out)?,
            },
            Self::Bytes => {
                out.extend_from_slice(br"\\x");
                out.extend_from_slice(hex::encode(value).as_bytes());
            }
            Self::Date | Self::Instant => {
                day(value).ok_or("a zero, partial or impossible date")?;
                out.extend_from_slice(value);
                if matches!(self, Self::Instant) {
                    out.extend_from_slice(b"+00");
                }
            }
        }
        Ok(())
    }
}

fn write_text(value: &[u8], out: &mut Vec<u8>) -> Result<(), Flaw> {
    // MySQL lets halves of surrogate pairs into its UTF-8.
    str::from_utf8(value).map_err(|_| "text that is not valid Unicode")?;
    if value.contains(&0) {
        return Err("text with a NUL character");
    }
    let mut rest = value;
    while let Some(at) = rest.iter().position(|byte| matches!(byte, b'\\' | b'\t' | b'\n' | b'\r')) {
        out.extend_from_slice(&rest[..at]);
        out.extend_from_slice(match rest[at] {
            b'\t' => br"\t",
            b'\n' => br"\n",
            b'\r' => br"\r",
            _ => br"\\",
        });
        rest = &rest[at + 1..];
    }
    out.extend_from_slice(rest);
    Ok(())
}

/// PostgreSQL has no year 0.
fn day(value: &[u8]) -> Option<NaiveDate> {
    let number = |range| str::from_utf8(value.get(range)?).ok()?.parse::<u16>().ok().filter(|number| *number > 0);
    NaiveDate::from_ymd_opt(number(0..4)?.into(), number(5..7)?.into(), number(8..10)?.into())
}

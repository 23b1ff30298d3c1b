//! One value as a file has it, and what takes the rows that a parser finds.

use std::borrow::Cow;

use chrono::{NaiveDate, NaiveDateTime, NaiveTime};

use crate::error::Result;

pub enum Cell<'a> {
    Null,
    /// As people write it, so `source.format` applies. It is NULL if it is empty or one of `format.null`.
    Bare(Cow<'a, str>),
    /// The same, but in a column of text it is never NULL.
    Quoted(Cow<'a, str>),
    /// As programs write it: a number with a point and no groups, or JSON.
    Plain(Cow<'a, str>),
    Integer(i64),
    Real(f32),
    Double(f64),
    Boolean(bool),
    Date(NaiveDate),
    Time(NaiveTime),
    Local(NaiveDateTime),
    /// In UTC.
    Instant(NaiveDateTime),
    Bytes(&'a [u8]),
    /// What it shows, and why it is no value.
    Flawed(Cow<'a, str>, &'static str),
}

impl Cell<'_> {
    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Null => "".into(),
            Self::Bare(text) | Self::Quoted(text) | Self::Plain(text) | Self::Flawed(text, _) => (&**text).into(),
            Self::Integer(number) => number.to_string().into(),
            Self::Real(number) => number.to_string().into(),
            Self::Double(number) => number.to_string().into(),
            Self::Boolean(flag) => flag.to_string().into(),
            Self::Date(day) => day.to_string().into(),
            Self::Time(time) => time.to_string().into(),
            Self::Local(time) => time.to_string().into(),
            Self::Instant(time) => format!("{time}+00").into(),
            Self::Bytes(bytes) => format!("\\x{}", hex::encode(bytes)).into(),
        }
    }
}

pub trait Sink {
    /// The file has no such one of the wanted columns. Its cells are NULL.
    fn lacks(&mut self, at: usize) -> Result<()>;

    fn warn(&mut self, warning: &str);

    /// `cells` are those of the wanted columns. `number` is that of the row's first line, or in Parquet its own.
    fn row<'a>(&mut self, number: u64, cells: impl Iterator<Item = Cell<'a>>) -> Result<()>;
}

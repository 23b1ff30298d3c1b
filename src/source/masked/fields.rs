//! The text of a field of `COPY` data.

use std::borrow::Cow;

use chrono::{Datelike, Days, NaiveDate};

use crate::model::mask::Spelling;

/// After which the calendar repeats.
const DAYS_IN_400_YEARS: i32 = 146_097;

/// As PostgreSQL casts the value to `text`. `None` if it is not one of that type.
pub fn from_binary(spelling: Spelling, value: &[u8]) -> Option<Cow<'_, [u8]>> {
    let text = match (spelling, value.len()) {
        (Spelling::Text | Spelling::Padded, _) => return Some(spelling.canonical(value)),
        (Spelling::Integer, 2) => i16::from_be_bytes(value.try_into().ok()?).to_string(),
        (Spelling::Integer, 4) => i32::from_be_bytes(value.try_into().ok()?).to_string(),
        (Spelling::Integer, _) => i64::from_be_bytes(value.try_into().ok()?).to_string(),
        (Spelling::Decimal, _) => whole_number(value)?,
        (Spelling::Uuid, _) => uuid::Uuid::from_slice(value).ok()?.to_string(),
        (Spelling::Date, _) => date(i32::from_be_bytes(value.try_into().ok()?))?,
    };
    Some(text.into_bytes().into())
}

/// A `numeric` is a count, the power of its first digit, a sign and a scale, and then digits in base 10,000.
fn whole_number(value: &[u8]) -> Option<String> {
    let words: Vec<_> = value.as_chunks().0.iter().map(|word| u16::from_be_bytes(*word)).collect();
    let ([_, weight, sign, _], digits) = words.split_first_chunk()?;
    let places = 0..usize::try_from(weight.cast_signed() + 1).unwrap_or(0);
    let text: String = places.map(|place| format!("{:04}", digits.get(place).unwrap_or(&0))).collect();
    Some(match (sign, text.trim_start_matches('0')) {
        (0xC000, _) => "NaN".to_owned(),
        (_, "") => "0".to_owned(),
        (0x4000, text) => format!("-{text}"),
        (_, text) => text.to_owned(),
    })
}

/// `days` count from 2000, and reach further than chrono's do.
fn date(days: i32) -> Option<String> {
    let within = Days::new(days.rem_euclid(DAYS_IN_400_YEARS).try_into().ok()?);
    let alike = NaiveDate::from_ymd_opt(2000, 1, 1)?.checked_add_days(within)?;
    let (year, rest) = (alike.year() + 400 * days.div_euclid(DAYS_IN_400_YEARS), alike.format("%m-%d"));
    Some(match days {
        i32::MIN => "-infinity".to_owned(),
        i32::MAX => "infinity".to_owned(),
        _ if year < 1 => format!("{:04}-{rest} BC", 1 - year),
        _ => format!("{year:04}-{rest}"),
    })
}

/// Of the text format, as siltline itself writes that.
pub fn unescaped(field: &[u8]) -> Cow<'_, [u8]> {
    if !field.contains(&b'\\') {
        return field.into();
    }
    let (mut text, mut bytes) = (Vec::with_capacity(field.len()), field.iter().copied());
    while let Some(byte) = bytes.next() {
        text.push(match (byte == b'\\').then(|| bytes.next()).flatten() {
            Some(b't') => b'\t',
            Some(b'n') => b'\n',
            Some(b'r') => b'\r',
            escaped => escaped.unwrap_or(byte),
        });
    }
    text.into()
}

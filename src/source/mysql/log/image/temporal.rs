//! Dates and times. All are first brought into the server's packed form: the fields above 24 bits of microseconds.

use std::fmt::{self, Display};

use chrono::{DateTime, NaiveDate};

use crate::source::mysql::log::cursor::{big_endian, little_endian};

const MICROS_BITS: u32 = 24;

/// From -838 to 838 hours.
pub struct Time(pub i64);

pub struct Date(pub i64);

/// The time of day of a packed date and time.
pub struct Clock(pub i64);

/// `whole` bytes and a fraction of two digits to a byte, as one big-endian number that is offset to sort without a sign.
pub fn packed(bytes: &[u8], whole: usize) -> Option<i64> {
    let fraction = bytes.len().checked_sub(whole).filter(|size| *size <= 3)? as u32;
    let number = big_endian(bytes).wrapping_sub(1 << (8 * bytes.len() - 1)).cast_signed();
    let (fields, part) = (number.unsigned_abs() >> (8 * fraction), number.unsigned_abs() % (1 << (8 * fraction)));
    Some(number.signum().wrapping_mul(((fields << MICROS_BITS) + part * 100_u64.pow(3 - fraction)).cast_signed()))
}

/// Seconds from 1970, and a fraction. `None` is the zero date.
pub fn instant(bytes: &[u8]) -> Option<impl Display> {
    let (seconds, fraction) = bytes.split_at_checked(4)?;
    let micros = big_endian(seconds) * 1_000_000 + big_endian(fraction) * 100_u64.pow(3 - fraction.len().min(3) as u32);
    Some(DateTime::from_timestamp_micros(micros.cast_signed()).filter(|_| micros > 0)?.naive_utc())
}

impl Date {
    /// A DATE has four bits for its month, where the packed form counts thirteen months to a year.
    pub fn stored(bytes: &[u8]) -> Self {
        let number = little_endian(bytes).cast_signed();
        Self((((number >> 9) * 13 + (number >> 5 & 15)) << 5 | number & 31) << (17 + MICROS_BITS))
    }

    fn parts(&self) -> (i32, u32, u32) {
        let days = (self.0.unsigned_abs() >> (17 + MICROS_BITS)) as u32;
        (((days >> 5) / 13).cast_signed(), (days >> 5) % 13, days & 31)
    }

    /// It is no zero, partial or impossible date. PostgreSQL has no year 0.
    pub fn is_real(&self) -> bool {
        let (year, month, day) = self.parts();
        year > 0 && NaiveDate::from_ymd_opt(year, month, day).is_some()
    }
}

impl Display for Date {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (year, month, day) = self.parts();
        write!(out, "{year:04}-{month:02}-{day:02}")
    }
}

impl Display for Time {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (sign, size) = (if self.0 < 0 { "-" } else { "" }, self.0.unsigned_abs());
        let (fields, micros) = (size >> MICROS_BITS, size % (1 << MICROS_BITS));
        write!(out, "{sign}{:02}:{:02}:{:02}.{micros:06}", fields >> 12, fields >> 6 & 63, fields & 63)
    }
}

impl Display for Clock {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        Time(self.0 & ((1 << (17 + MICROS_BITS)) - 1)).fmt(out)
    }
}

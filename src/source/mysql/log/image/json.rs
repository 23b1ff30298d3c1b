//! MySQL's binary JSON, printed as the server prints it, since `json` is compared as text.

use std::fmt::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;

use super::decimal;
use super::temporal::{Clock, Date, Time};
use crate::source::mysql::log::cursor::{Cursor, signed};

/// The server allows 100.
const DEEPEST: u32 = 128;

pub fn write(bytes: &[u8], out: &mut String) -> Option<()> {
    match bytes.split_first() {
        Some((kind, rest)) => value(*kind, Cursor(rest), 0, out),
        // A lenient statement leaves that in a column that is NOT NULL.
        None => out.write_str("null").ok(),
    }
}

fn value(kind: u8, mut data: Cursor, depth: u32, out: &mut String) -> Option<()> {
    match kind {
        0..=3 if depth < DEEPEST => return container(kind, data.0, depth, out),
        4 => out.write_str(["null", "true", "false"].get(usize::from(data.byte()?))?),
        5 | 7 | 9 => write!(out, "{}", signed(data.take(2 << ((kind - 5) / 2))?)),
        6 | 8 | 10 => write!(out, "{}", data.number(2 << ((kind - 6) / 2))?),
        11 => return double(f64::from_bits(data.number(8)?), out),
        12 => return string(counted(&mut data)?, out),
        15 => return opaque(data.byte()?, counted(&mut data)?, out),
        _ => return None,
    }
    .ok()
}

/// The length has seven bits to a byte.
fn counted<'a>(data: &mut Cursor<'a>) -> Option<&'a [u8]> {
    let mut length = 0;
    for shift in (0..35).step_by(7) {
        let byte = data.byte()?;
        length |= usize::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            return data.take(length);
        }
    }
    None
}

/// An object or an array, small or large: a count, a size, the keys' entries, and the values'.
fn container(kind: u8, whole: &[u8], depth: u32, out: &mut String) -> Option<()> {
    let (is_object, width, mut entries) = (kind < 2, if kind & 1 == 0 { 2 } else { 4 }, Cursor(whole));
    let (count, _size) = (entries.number(width)? as usize, entries.number(width)?);
    let mut keys = Cursor(entries.take(if is_object { count * (width + 2) } else { 0 })?);
    out.push(if is_object { '{' } else { '[' });
    for place in 0..count {
        out.push_str(if place > 0 { ", " } else { "" });
        if is_object {
            let (offset, length) = (keys.number(width)? as usize, keys.number(2)? as usize);
            string(whole.get(offset..offset + length)?, out)?;
            out.push_str(": ");
        }
        let (kind, mut entry) = (entries.byte()?, Cursor(entries.take(width)?));
        let is_inline = matches!((kind, width), (4..=6, _) | (7 | 8, 4));
        let data = if is_inline { entry.0 } else { whole.get(entry.number(width).filter(|at| *at > 0)? as usize..)? };
        value(kind, Cursor(data), depth + 1, out)?;
    }
    out.push(if is_object { '}' } else { ']' });
    Some(())
}

/// The fewest digits that tell it, with an exponent only if it would take 15 zeros or digits to do without.
fn double(number: f64, out: &mut String) -> Option<()> {
    let scientific = format!("{number:e}");
    let (mantissa, exponent) = scientific.split_once('e')?;
    let (digits, point) =
        (mantissa.bytes().filter(u8::is_ascii_digit).count() as i32, exponent.parse::<i32>().ok()? + 1);
    match point > -15 && (point <= 15 || digits > point) {
        true => write!(out, "{number}{}", if number.fract() == 0.0 { ".0" } else { "" }).ok(),
        false => out.write_str(&scientific).ok(),
    }
}

fn string(bytes: &[u8], out: &mut String) -> Option<()> {
    out.write_str(&serde_json::to_string(str::from_utf8(bytes).ok()?).ok()?).ok()
}

/// A value of an SQL type, which has the code that a column of it would.
fn opaque(code: u8, bytes: &[u8], out: &mut String) -> Option<()> {
    let packed = signed(bytes);
    match (code, bytes) {
        (246, [precision, scale, rest @ ..]) => return decimal::write(rest, (*precision).into(), (*scale).into(), out),
        (10, _) => write!(out, "\"{}\"", Date(packed)),
        (11, _) => write!(out, "\"{}\"", Time(packed)),
        (7 | 12, _) => write!(out, "\"{} {}\"", Date(packed), Clock(packed)),
        (253, _) => return string(bytes, out),
        _ => {
            let lines = bytes.chunks(57).map(|line| BASE64_STANDARD.encode(line)).join("\\n");
            write!(out, "\"base64:type{code}:{lines}\"")
        }
    }
    .ok()
}

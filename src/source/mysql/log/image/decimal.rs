//! DECIMAL as it is stored: nine digits in four bytes, outwards from the point, and all bits inverted if it is negative.

use std::fmt::Write;
use std::iter::{once, repeat_n};

use crate::source::mysql::log::cursor::Cursor;

const GROUP: usize = 9;

fn bytes_for(digits: usize) -> usize {
    digits / GROUP * 4 + (digits % GROUP).div_ceil(2)
}

pub fn size(precision: usize, scale: usize) -> Option<usize> {
    Some(bytes_for(precision.checked_sub(scale)?) + bytes_for(scale))
}

pub fn write(bytes: &[u8], precision: usize, scale: usize, out: &mut String) -> Option<()> {
    let (whole, is_negative) = (precision.checked_sub(scale)?, bytes.first()? & 0x80 == 0);
    let (mut rest, mut sign_bit) = (Cursor(bytes), 0x80);
    let mut group = |digits: usize| {
        let plain = |byte: &u8| byte ^ std::mem::take(&mut sign_bit) ^ if is_negative { 0xFF } else { 0 };
        Some(rest.take(bytes_for(digits))?.iter().map(plain).fold(0, |number, byte| number << 8 | u32::from(byte)))
    };
    if is_negative {
        out.push('-');
    }
    let start = out.len();
    for digits in once(whole % GROUP).chain(repeat_n(GROUP, whole / GROUP)) {
        match (group(digits)?, out.len() > start) {
            (0, false) => {}
            (number, false) => write!(out, "{number}").ok()?,
            (number, true) => write!(out, "{number:09}").ok()?,
        }
    }
    out.extend((out.len() == start).then_some('0'));
    out.extend((scale > 0).then_some('.'));
    for digits in repeat_n(GROUP, scale / GROUP).chain(once(scale % GROUP)).filter(|digits| *digits > 0) {
        write!(out, "{:0digits$}", group(digits)?).ok()?;
    }
    Some(())
}

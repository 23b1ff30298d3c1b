//! A cell as a field of `COPY`'s binary format. Whatever is written, the warehouse takes.

mod flaw;
mod json;
mod number;
mod time;

use bytes::BufMut;

pub use self::flaw::Flaw;
use self::time::Calendar;
use super::cell::Cell;
use crate::spec::{FileFormat, FileType};
use crate::sql::Zone;

pub const NULL: i32 = -1;

pub const LABEL: Flaw = Flaw::new("is text that starts with a zero or a sign, which earlier files' numbers did not")
    .hint("State the column's type in `source.types`.");

/// Whether the cell is text such as 00501, which a type of number would alter.
pub fn is_label(cell: &Cell, ty: FileType) -> bool {
    let (Cell::Bare(text) | Cell::Quoted(text)) = cell else { return false };
    matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..] | [b'+', ..]) && ty.column_type().is_number()
}

pub struct Encoder {
    nulls: Vec<String>,
    decimal: Option<char>,
    calendar: Calendar,
}

impl Encoder {
    pub fn new(format: &FileFormat, zone: Zone) -> Self {
        Self { nulls: format.nulls().to_vec(), decimal: format.decimal, calendar: Calendar::new(format.dates(), zone) }
    }

    /// Writes nothing if the cell does not fit.
    pub fn field(&self, cell: &Cell, ty: FileType, out: &mut Vec<u8>) -> Result<(), Flaw> {
        let start = out.len();
        out.put_i32(NULL);
        if self.is_null(cell, ty) {
            return Ok(());
        }
        self.value(cell, ty, out).inspect_err(|_| out.truncate(start))?;
        let length = (out.len() - start - 4) as i32;
        out[start..start + 4].copy_from_slice(&length.to_be_bytes());
        Ok(())
    }

    fn is_null(&self, cell: &Cell, ty: FileType) -> bool {
        let is_text = matches!(ty, FileType::Text | FileType::Varchar(_) | FileType::Char(_));
        let text = match cell {
            Cell::Null => return true,
            Cell::Bare(text) | Cell::Flawed(text, _) if is_text => text,
            Cell::Bare(text) | Cell::Quoted(text) | Cell::Flawed(text, _) if !is_text => text.trim(),
            // A workbook holds -999 as a number.
            Cell::Integer(_) | Cell::Double(_) if !self.nulls.is_empty() => &*cell.text(),
            _ => return false,
        };
        text.is_empty() || self.nulls.iter().any(|null| null == text)
    }

    fn value(&self, cell: &Cell, ty: FileType, out: &mut Vec<u8>) -> Result<(), Flaw> {
        if let Cell::Flawed(_, why) = cell {
            return Err(Flaw::new(why));
        }
        let out_of_range =
            |_| Flaw::new("is out of its type's range").hint("Give the column a wider type in `source.types`.");
        match ty {
            FileType::Text | FileType::Varchar(None) => text(cell, None, out)?,
            FileType::Varchar(Some(length)) | FileType::Char(length) => text(cell, Some(length), out)?,
            FileType::Smallint => out.put_i16(number::integer(cell, self.decimal)?.try_into().map_err(out_of_range)?),
            FileType::Integer => out.put_i32(number::integer(cell, self.decimal)?.try_into().map_err(out_of_range)?),
            FileType::Bigint => out.put_i64(number::integer(cell, self.decimal)?),
            FileType::Numeric(size) => number::numeric(cell, self.decimal, size, out)?,
            FileType::Real => {
                out.put_f32(if let Cell::Real(own) = cell { *own } else { number::float(cell, self.decimal)? })
            }
            FileType::Double => {
                out.put_f64(if let Cell::Double(own) = cell { *own } else { number::float(cell, self.decimal)? })
            }
            FileType::Boolean => out.put_u8(boolean(cell)?.into()),
            FileType::Date => out.put_i32(self.calendar.date(cell)?),
            FileType::Time => out.put_i64(time::of_day(cell)?),
            FileType::Timestamp(_) => out.put_i64(self.calendar.timestamp(cell, false)?),
            FileType::Timestamptz(_) => out.put_i64(self.calendar.timestamp(cell, true)?),
            FileType::Uuid => {
                let id = match cell {
                    Cell::Bytes(bytes) => uuid::Uuid::from_slice(bytes),
                    _ => uuid::Uuid::try_parse(cell.text().trim()),
                };
                out.put_slice(id.map_err(|_| Flaw::new("is not a UUID"))?.as_bytes());
            }
            FileType::Json | FileType::Jsonb => {
                let text = utf8(cell)?;
                json::check(&text)?;
                // The version of jsonb's format.
                out.extend((ty == FileType::Jsonb).then_some(1));
                out.put_slice(text.as_bytes());
            }
            FileType::Bytea => match cell {
                Cell::Bytes(bytes) => out.put_slice(bytes),
                _ => {
                    let bytes = cell.text().trim().strip_prefix("\\x").and_then(|digits| hex::decode(digits).ok());
                    out.extend(bytes.ok_or(Flaw::new("is not \\x and hexadecimal digits"))?);
                }
            },
        }
        Ok(())
    }
}

fn utf8<'a>(cell: &'a Cell) -> Result<std::borrow::Cow<'a, str>, Flaw> {
    let Cell::Bytes(bytes) = cell else { return Ok(cell.text()) };
    str::from_utf8(bytes).map(Into::into).map_err(|_| Flaw::new("is not UTF-8"))
}

/// As in PostgreSQL, spaces past the length are no fault.
fn text(cell: &Cell, length: Option<u32>, out: &mut Vec<u8>) -> Result<(), Flaw> {
    let text = utf8(cell)?;
    if memchr::memchr(0, text.as_bytes()).is_some() {
        return Err(Flaw::new("holds a NUL, which the warehouse cannot"));
    }
    if length.is_some_and(|length| text.trim_end_matches(' ').chars().count() > length as usize) {
        return Err(Flaw::new("is too long for its type"));
    }
    out.put_slice(text.as_bytes());
    Ok(())
}

fn boolean(cell: &Cell) -> Result<bool, Flaw> {
    if let Cell::Boolean(flag) = cell {
        return Ok(*flag);
    }
    let text = cell.text();
    let is_among = |words: [&str; 6]| words.iter().any(|word| word.eq_ignore_ascii_case(text.trim()));
    match () {
        () if is_among(["t", "true", "1", "y", "yes", "on"]) => Ok(true),
        () if is_among(["f", "false", "0", "n", "no", "off"]) => Ok(false),
        () => Err(Flaw::new("is not true or false")),
    }
}

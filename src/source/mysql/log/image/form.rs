//! One column's values, as the text that PostgreSQL reads for its type.

use std::fmt::Write;
use std::net::{Ipv4Addr, Ipv6Addr};

use super::charsets::{Charsets, Encoding};
use super::field::{Field, Stored};
use super::temporal::{self, Clock, Date, Time};
use super::{decimal, json};
use crate::model::shape::Column;
use crate::source::mysql::log::cursor::{big_endian, little_endian, signed};
use crate::source::mysql::types::{self, Declared};

/// A column as the catalog has it now, which may be later than the log.
pub struct Known {
    pub column: Column,
    /// It is in a unique index.
    pub is_key: bool,
}

pub enum Form {
    Plain(Stored),
    Unsigned,
    /// `DOUBLE(m,d)` prints so many decimals, which may name a neighbour of the number that is stored.
    Rounded(usize),
    /// The log has these two of MariaDB's as `BINARY`, of 16 bytes or of this size.
    Uuid,
    Inet(usize),
    /// The log leaves out the padding: of `BINARY` to this size, which a read has, and of `CHAR`, which it has not.
    Bytes(usize),
    Text {
        encoding: Encoding,
        is_padded: bool,
    },
    Labels {
        encoding: Encoding,
        labels: Vec<Vec<u8>>,
        is_set: bool,
    },
}

impl Form {
    /// Also gives the column that the catalog would describe for the field.
    pub fn of(field: &Field, known: Option<&Known>, charsets: &Charsets) -> Option<(Self, Column)> {
        let declared = known.map(|known| Declared::of(&known.column));
        let charset = field.collation.and_then(|id| charsets.find(id, known.is_some_and(|known| known.is_key)));
        let collation = charset.as_ref().map(|(charset, _)| &*charset.name);
        let plain = |spelling: &str| (Self::Plain(field.stored), spelling.to_owned());
        let (form, spelling) = match (field.stored, charset.clone()) {
            (Stored::Integer(size), _) => {
                let family = ["tinyint", "smallint", "mediumint", "int"].get(size - 1).unwrap_or(&"bigint");
                if field.is_unsigned { (Self::Unsigned, format!("{family} unsigned")) } else { plain(family) }
            }
            (Stored::Float, _) => plain("float"),
            (Stored::Double, _) => match declared.filter(|declared| declared.family == "double").and_then(decimals) {
                Some(decimals) => (Self::Rounded(decimals), "double".to_owned()),
                None => plain("double"),
            },
            (Stored::Decimal { precision, scale }, _) => plain(&format!("decimal({precision},{scale})")),
            (Stored::Bit { bits }, _) => plain(&format!("bit({bits})")),
            (Stored::Year, _) => plain("year"),
            (Stored::Date, _) => plain("date"),
            (Stored::Time(_), _) => plain("time"),
            (Stored::DateTime(digits), _) => plain(&format!("datetime({digits})")),
            (Stored::Timestamp(digits), _) => plain(&format!("timestamp({digits})")),
            (Stored::Json(_), _) => plain("json"),
            (Stored::Char(size), Some((_, Encoding::Binary))) => match (declared.map(|it| it.family), size) {
                (Some("uuid"), 16) => (Self::Uuid, "uuid".to_owned()),
                (Some(family @ "inet4"), 4) | (Some(family @ "inet6"), 16) => (Self::Inet(size), family.to_owned()),
                _ => (Self::Bytes(size), "binary".to_owned()),
            },
            (Stored::Geometry(_), _) | (Stored::Varchar(_) | Stored::Blob(_), Some((_, Encoding::Binary))) => {
                (Self::Bytes(0), "blob".to_owned())
            }
            (Stored::Char(size) | Stored::Varchar(size), Some((charset, encoding))) => {
                let length = size.checked_sub(field.is_compressed.into())?.checked_div(charset.width)?;
                let is_padded = matches!(field.stored, Stored::Char(_));
                (Self::Text { encoding, is_padded }, format!("varchar({length})"))
            }
            (Stored::Blob(_), Some((_, encoding))) => (Self::Text { encoding, is_padded: false }, "text".to_owned()),
            (stored @ (Stored::Enum(_) | Stored::Set(_)), Some((_, encoding))) => {
                let is_set = matches!(stored, Stored::Set(_));
                (Self::Labels { encoding, labels: field.labels.clone(), is_set }, "enum".to_owned())
            }
            (_, None) => return None,
        };
        Some((form, types::column(field.name.clone()?, &spelling, collation)))
    }

    /// `None` if the warehouse cannot hold the value. Something may have been written all the same.
    pub fn write(&self, bytes: &[u8], out: &mut String) -> Option<()> {
        let start = out.len();
        match self {
            Self::Plain(stored) => return plain(*stored, bytes, out),
            Self::Unsigned => return write!(out, "{}", little_endian(bytes)).ok(),
            Self::Rounded(decimals) => return write!(out, "{:.decimals$}", f64::from_bits(little_endian(bytes))).ok(),
            Self::Uuid => write!(out, "{:0<32}", hex::encode(bytes)).ok()?,
            Self::Inet(4) => write!(out, "{}", Ipv4Addr::from(padded::<4>(bytes))).ok()?,
            Self::Inet(_) => write!(out, "{}", Ipv6Addr::from(padded::<16>(bytes))).ok()?,
            Self::Bytes(size) => {
                out.extend(["\\x", &hex::encode(bytes)]);
                out.extend((bytes.len()..*size).map(|_| "00"));
                return Some(());
            }
            Self::Text { encoding, is_padded } => {
                encoding.write(bytes, out)?;
                if *is_padded {
                    out.truncate(start + out[start..].trim_end_matches(' ').len());
                }
            }
            Self::Labels { encoding, labels, is_set } => {
                let (number, is_binary) = (little_endian(bytes), matches!(encoding, Encoding::Binary));
                out.push_str(if is_binary { "\\x" } else { "" });
                let first = out.len();
                // An ENUM counts from 1, and 0 is the empty text of a value that was not allowed.
                let chosen =
                    if *is_set { 0..u64::from(u64::BITS - number.leading_zeros()) } else { number.max(1) - 1..number };
                for place in chosen.filter(|place| !is_set || number >> place & 1 == 1) {
                    if out.len() > first {
                        out.push_str(if is_binary { "2c" } else { "," });
                    }
                    encoding.write(labels.get(place as usize)?, out)?;
                }
            }
        }
        (!out[start..].contains('\0')).then_some(())
    }
}

fn decimals(declared: Declared) -> Option<usize> {
    declared.modifiers.split_once(',')?.1.trim_end_matches(')').parse().ok()
}

fn padded<const SIZE: usize>(bytes: &[u8]) -> [u8; SIZE] {
    std::array::from_fn(|place| bytes.get(place).copied().unwrap_or(0))
}

fn plain(stored: Stored, bytes: &[u8], out: &mut String) -> Option<()> {
    match stored {
        Stored::Integer(_) => write!(out, "{}", signed(bytes)),
        Stored::Float => write!(out, "{:e}", f32::from_le_bytes(padded(bytes))),
        Stored::Double => write!(out, "{:e}", f64::from_le_bytes(padded(bytes))),
        Stored::Decimal { precision, scale } => return decimal::write(bytes, precision, scale, out),
        Stored::Bit { bits } => write!(out, "{:0bits$b}", big_endian(bytes)),
        Stored::Year => {
            write!(out, "{}", Some(little_endian(bytes)).filter(|year| *year > 0).map_or(0, |year| year + 1900))
        }
        Stored::Date => write!(out, "{}", Some(Date::stored(bytes)).filter(Date::is_real)?),
        Stored::Time(_) => write!(out, "{}", Time(temporal::packed(bytes, 3)?)),
        Stored::DateTime(_) => {
            let packed = temporal::packed(bytes, 5)?;
            write!(out, "{} {}", Some(Date(packed)).filter(Date::is_real)?, Clock(packed))
        }
        Stored::Timestamp(_) => write!(out, "{}+00", temporal::instant(bytes)?),
        Stored::Json(_) => return json::write(bytes, out),
        _ => return None,
    }
    .ok()
}

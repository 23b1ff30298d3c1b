//! The columns that a table map describes, and where each one's bytes lie in an image.

use super::decimal;
use crate::source::mysql::log::cursor::{Cursor, is_set};
use crate::source::mysql::server::Flavour;

/// How a value is stored. Each number is a size in bytes, or for a time its fraction's digits.
#[derive(Clone, Copy, PartialEq)]
pub enum Stored {
    Integer(usize),
    Float,
    Double,
    Decimal {
        precision: usize,
        scale: usize,
    },
    Bit {
        bits: usize,
    },
    Year,
    Date,
    Time(usize),
    DateTime(usize),
    Timestamp(usize),
    Char(usize),
    Varchar(usize),
    /// These three have the size of their length.
    Blob(usize),
    Geometry(usize),
    Json(usize),
    Enum(usize),
    Set(usize),
}

pub struct Field {
    pub stored: Stored,
    /// By MariaDB, and then the value has a header.
    pub is_compressed: bool,
    /// The rest takes `binlog_row_metadata = FULL`.
    pub name: Option<String>,
    pub is_unsigned: bool,
    pub collation: Option<u64>,
    pub labels: Vec<Vec<u8>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Cell<'a> {
    Absent,
    Null,
    Bytes(&'a [u8]),
}

const BLOB_COMPRESSED: u8 = 140;
const VARCHAR_COMPRESSED: u8 = 141;

/// `None` also for the old formats of times, whose sizes the log does not tell.
fn stored(code: u8, metadata: &mut Cursor) -> Option<Stored> {
    let mut next = || metadata.byte().map(usize::from);
    Some(match code {
        1 => Stored::Integer(1),
        2 => Stored::Integer(2),
        9 => Stored::Integer(3),
        3 => Stored::Integer(4),
        8 => Stored::Integer(8),
        4 => next().map(|_| Stored::Float)?,
        5 => next().map(|_| Stored::Double)?,
        10 | 14 => Stored::Date,
        13 => Stored::Year,
        15 | VARCHAR_COMPRESSED => Stored::Varchar(next()? | next()? << 8),
        16 => Stored::Bit { bits: Some(next()? + 8 * next()?).filter(|bits| *bits <= 64)? },
        17 => Stored::Timestamp(next().filter(|digits| *digits <= 6)?),
        18 => Stored::DateTime(next().filter(|digits| *digits <= 6)?),
        19 => Stored::Time(next().filter(|digits| *digits <= 6)?),
        245 => Stored::Json(next()?),
        246 => Stored::Decimal { precision: next()?, scale: next()? },
        // The first is MySQL's VECTOR.
        242 | 252 | BLOB_COMPRESSED => Stored::Blob(next()?),
        255 => Stored::Geometry(next()?),
        254 => match (next()?, next()?) {
            (247, size) => Stored::Enum(size),
            (248, size) => Stored::Set(size),
            // Two more bits of the length hide in the type, inverted.
            (real, low) => Stored::Char((!real & 0x30) << 4 | low),
        },
        _ => return None,
    })
}

pub fn fields(description: &[u8], flavour: Flavour) -> Option<Vec<Field>> {
    let mut rest = Cursor(description);
    let (codes, mut metadata) = (rest.packed_bytes()?, Cursor(rest.packed_bytes()?));
    let field = |code: &u8| {
        let (stored, is_compressed) =
            (stored(*code, &mut metadata)?, matches!(*code, BLOB_COMPRESSED | VARCHAR_COMPRESSED));
        Some(Field { stored, is_compressed, name: None, is_unsigned: false, collation: None, labels: Vec::new() })
    };
    let mut fields: Vec<_> = codes.iter().map(field).collect::<Option<_>>()?;
    let _nullable = rest.take(fields.len().div_ceil(8))?;
    while let Some(kind) = rest.byte() {
        describe(&mut fields, kind, Cursor(rest.packed_bytes()?), flavour)?;
    }
    Some(fields)
}

/// Each kind of optional metadata lists only the columns that it can be about.
fn describe(fields: &mut [Field], kind: u8, mut data: Cursor, flavour: Flavour) -> Option<()> {
    use Stored::*;
    let is_listed = |field: &&mut Field| match (kind, field.stored) {
        (1, Integer(_) | Float | Double | Decimal { .. } | Year) => true,
        (2 | 3, Char(_) | Varchar(_) | Blob(_)) => true,
        (2 | 3, Geometry(_)) => flavour == Flavour::MariaDb,
        (4, _) | (5, Set(_)) | (6, Enum(_)) | (10 | 11, Enum(_) | Set(_)) => true,
        _ => false,
    };
    let mut listed: Vec<_> = fields.iter_mut().filter(is_listed).collect();
    let usual = if matches!(kind, 2 | 10) { Some(data.packed()?) } else { None };
    for (place, field) in listed.iter_mut().enumerate() {
        match kind {
            1 => field.is_unsigned = data.0.get(place / 8)? << (place % 8) >= 0x80,
            2 | 10 => field.collation = usual,
            3 | 11 => field.collation = Some(data.packed()?),
            4 => field.name = Some(String::from_utf8_lossy(data.packed_bytes()?).into_owned()),
            _ => {
                field.labels =
                    (0..data.packed()?).map(|_| Some(data.packed_bytes()?.to_vec())).collect::<Option<_>>()?
            }
        }
    }
    while usual.is_some() && !data.0.is_empty() {
        let place = data.packed()? as usize;
        listed.get_mut(place)?.collation = Some(data.packed()?);
    }
    // Left-over collations would mean that these have gone to the wrong columns.
    (!matches!(kind, 3 | 11) || data.0.is_empty()).then_some(())
}

/// Takes one image off `images`. It has those of `width` columns that are `present`.
pub fn cut<'a>(
    fields: &[Field],
    (width, present): (usize, &[u8]),
    images: &mut Cursor<'a>,
    cells: &mut Vec<Cell<'a>>,
) -> Option<()> {
    let count = (0..fields.len()).filter(|place| is_set(present, *place)).count();
    let nulls = images.take(count.div_ceil(8)).filter(|_| width == fields.len() && count > 0)?;
    let mut is_null = (0..).map(|place| is_set(nulls, place));
    cells.clear();
    for (place, field) in fields.iter().enumerate() {
        cells.push(match is_set(present, place) {
            false => Cell::Absent,
            true if is_null.next()? => Cell::Null,
            true => Cell::Bytes(value(field.stored, images)?),
        });
    }
    Some(())
}

fn value<'a>(stored: Stored, image: &mut Cursor<'a>) -> Option<&'a [u8]> {
    use Stored::*;
    image.take(match stored {
        Char(most) | Varchar(most) => return image.counted(if most > 255 { 2 } else { 1 }),
        Blob(size) | Geometry(size) | Json(size) => return image.counted(size),
        Integer(size) | Enum(size) | Set(size) => size,
        Float => 4,
        Double => 8,
        Decimal { precision, scale } => decimal::size(precision, scale)?,
        Bit { bits } => bits.div_ceil(8),
        Year => 1,
        Date => 3,
        Time(digits) => 3 + digits.div_ceil(2),
        DateTime(digits) => 5 + digits.div_ceil(2),
        Timestamp(digits) => 4 + digits.div_ceil(2),
    })
}

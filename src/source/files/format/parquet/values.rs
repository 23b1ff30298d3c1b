//! Parquet's types and values, as its reader gives them. Lists, maps and structures become JSON.

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal32Type, Decimal64Type, Decimal128Type, Decimal256Type, Float16Type, Float32Type, Float64Type,
    Int8Type, Int16Type, Int32Type, Int64Type, Time32MillisecondType, Time64MicrosecondType, Time64NanosecondType,
    TimestampMicrosecondType, TimestampMillisecondType, TimestampNanosecondType, UInt8Type, UInt16Type, UInt32Type,
    UInt64Type,
};
use arrow_schema::{DataType, TimeUnit};
use chrono::{DateTime, NaiveDate, NaiveTime};
use serde_json::Value;

use crate::source::files::cell::Cell;
use crate::source::files::limits;
use crate::spec::FileType;

const OUT_OF_RANGE: &str = "is out of its type's range";

pub fn type_of(ty: &DataType) -> Option<FileType> {
    Some(match ty {
        DataType::Null => return None,
        DataType::Boolean => FileType::Boolean,
        DataType::Int8 | DataType::Int16 | DataType::UInt8 => FileType::Smallint,
        DataType::Int32 | DataType::UInt16 => FileType::Integer,
        DataType::Int64 | DataType::UInt32 => FileType::Bigint,
        DataType::UInt64 => FileType::Numeric(Some((20, 0))),
        DataType::Float16 | DataType::Float32 => FileType::Real,
        DataType::Float64 => FileType::Double,
        DataType::Decimal32(precision, scale)
        | DataType::Decimal64(precision, scale)
        | DataType::Decimal128(precision, scale)
        | DataType::Decimal256(precision, scale) => {
            FileType::Numeric(Some(((*precision).into(), scale.unsigned_abs().into())))
        }
        DataType::Date32 => FileType::Date,
        DataType::Time32(_) | DataType::Time64(_) => FileType::Time,
        DataType::Timestamp(_, None) => FileType::Timestamp(None),
        DataType::Timestamp(..) => FileType::Timestamptz(None),
        DataType::Binary | DataType::BinaryView | DataType::FixedSizeBinary(_) => FileType::Bytea,
        _ if ty.is_nested() => FileType::Jsonb,
        _ => FileType::Text,
    })
}

pub fn cell(array: &dyn Array, row: usize) -> Cell<'_> {
    macro_rules! value {
        ($ty:ty) => {
            array.as_primitive::<$ty>().value(row)
        };
    }
    match array.data_type() {
        _ if array.is_null(row) => Cell::Null,
        DataType::Null => Cell::Null,
        DataType::Boolean => Cell::Boolean(array.as_boolean().value(row)),
        DataType::Int8 => Cell::Integer(value!(Int8Type).into()),
        DataType::Int16 => Cell::Integer(value!(Int16Type).into()),
        DataType::Int32 => Cell::Integer(value!(Int32Type).into()),
        DataType::Int64 => Cell::Integer(value!(Int64Type)),
        DataType::UInt8 => Cell::Integer(value!(UInt8Type).into()),
        DataType::UInt16 => Cell::Integer(value!(UInt16Type).into()),
        DataType::UInt32 => Cell::Integer(value!(UInt32Type).into()),
        DataType::UInt64 => Cell::Plain(value!(UInt64Type).to_string().into()),
        DataType::Float16 => Cell::Real(value!(Float16Type).into()),
        DataType::Float32 => Cell::Real(value!(Float32Type)),
        DataType::Float64 => Cell::Double(value!(Float64Type)),
        DataType::Decimal32(_, scale) => decimal(value!(Decimal32Type).to_string(), *scale),
        DataType::Decimal64(_, scale) => decimal(value!(Decimal64Type).to_string(), *scale),
        DataType::Decimal128(_, scale) => decimal(value!(Decimal128Type).to_string(), *scale),
        DataType::Decimal256(_, scale) => decimal(value!(Decimal256Type).to_string(), *scale),
        DataType::Date32 => {
            let days = value!(Date32Type);
            NaiveDate::from_epoch_days(days).map_or_else(|| beyond(days.into(), i32::MAX.into()), Cell::Date)
        }
        DataType::Time32(_) => time(i64::from(value!(Time32MillisecondType)) * 1000),
        DataType::Time64(TimeUnit::Microsecond) => time(value!(Time64MicrosecondType)),
        DataType::Time64(_) => time(value!(Time64NanosecondType) / 1000),
        DataType::Timestamp(unit, zone) => {
            let count = match unit {
                TimeUnit::Nanosecond => value!(TimestampNanosecondType),
                TimeUnit::Microsecond => value!(TimestampMicrosecondType),
                _ => value!(TimestampMillisecondType),
            };
            let time = match unit {
                TimeUnit::Nanosecond => Some(DateTime::from_timestamp_nanos(count)),
                TimeUnit::Microsecond => DateTime::from_timestamp_micros(count),
                _ => DateTime::from_timestamp_millis(count),
            };
            let kind = if zone.is_some() { Cell::Instant } else { Cell::Local };
            time.map_or_else(|| beyond(count, i64::MAX), |time| kind(time.naive_utc()))
        }
        DataType::Utf8 => Cell::Quoted(array.as_string::<i32>().value(row).into()),
        DataType::Utf8View => Cell::Quoted(array.as_string_view().value(row).into()),
        DataType::Binary => Cell::Bytes(array.as_binary::<i32>().value(row)),
        DataType::BinaryView => Cell::Bytes(array.as_binary_view().value(row)),
        DataType::FixedSizeBinary(_) => Cell::Bytes(array.as_fixed_size_binary().value(row)),
        DataType::Struct(_) | DataType::List(_) | DataType::Map(..) => {
            let mut text = String::new();
            match json(array, row, &mut text) {
                Ok(()) => Cell::Plain(text.into()),
                Err(why) => Cell::Flawed("a nested value".into(), why),
            }
        }
        // The reader drops an interval's months.
        other => Cell::Flawed(other.to_string().into(), "is of a type that siltline does not read"),
    }
}

fn decimal(number: String, scale: i8) -> Cell<'static> {
    let (sign, digits) = number.split_at(number.starts_with('-').into());
    let scale = usize::from(scale.unsigned_abs());
    let mut text = format!("{sign}{digits:0>width$}", width = scale + 1);
    if scale > 0 {
        text.insert(text.len() - scale, '.');
    }
    Cell::Plain(text.into())
}

/// Databases write infinity as the highest number.
fn beyond(count: i64, highest: i64) -> Cell<'static> {
    match count {
        _ if count == highest => Cell::Plain("infinity".into()),
        _ if count <= -highest => Cell::Plain("-infinity".into()),
        _ => Cell::Flawed(count.to_string().into(), OUT_OF_RANGE),
    }
}

fn time(micros: i64) -> Cell<'static> {
    let seconds = u32::try_from(micros.div_euclid(1_000_000)).ok();
    let time = seconds
        .and_then(|seconds| NaiveTime::from_num_seconds_from_midnight_opt(seconds, (micros % 1_000_000) as u32 * 1000));
    time.map_or_else(|| Cell::Flawed(micros.to_string().into(), OUT_OF_RANGE), Cell::Time)
}

/// Of a list, a map or a structure: its name, if it has one, and where its value is.
type Member<'a> = (Option<String>, &'a dyn Array, usize);

fn json(array: &dyn Array, row: usize, out: &mut String) -> Result<(), &'static str> {
    let quoted = |text: &str| Value::from(text).to_string();
    let span = |offsets: &[i32]| offsets[row] as usize..offsets[row + 1] as usize;
    let (brackets, items): (_, Box<dyn Iterator<Item = Member>>) = match array.data_type() {
        _ if out.len() > limits::FIELD => return Err("is larger than 16 MB"),
        DataType::Struct(fields) if array.is_valid(row) => {
            let parts = fields.iter().zip(array.as_struct().columns());
            ("{}", Box::new(parts.map(|(field, part)| (Some(quoted(field.name())), &**part, row))))
        }
        DataType::List(_) if array.is_valid(row) => {
            let list = array.as_list::<i32>();
            ("[]", Box::new(span(list.value_offsets()).map(|at| (None, &**list.values(), at))))
        }
        DataType::Map(..) if array.is_valid(row) => {
            let map = array.as_map();
            (
                "{}",
                Box::new(
                    span(map.value_offsets())
                        .map(|at| (Some(quoted(&cell(map.keys(), at).text())), &**map.values(), at)),
                ),
            )
        }
        _ => {
            let cell = cell(array, row);
            let text = cell.text();
            out.push_str(&match cell {
                Cell::Null => "null".to_owned(),
                Cell::Flawed(_, why) => return Err(why),
                // JSON has no NaN and no infinity.
                Cell::Integer(_) | Cell::Real(_) | Cell::Double(_) | Cell::Plain(_) if !text.contains(['n', 'N']) => {
                    text.into_owned()
                }
                Cell::Boolean(_) => text.into_owned(),
                _ => quoted(&text),
            });
            return Ok(());
        }
    };
    out.push_str(&brackets[..1]);
    for (at, (key, part, row)) in items.enumerate() {
        out.push_str(if at > 0 { "," } else { "" });
        out.extend(key.map(|key| key + ":"));
        json(part, row, out)?;
    }
    out.push_str(&brackets[1..]);
    Ok(())
}

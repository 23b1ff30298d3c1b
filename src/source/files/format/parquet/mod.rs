//! Parquet.

mod values;

use std::io::{BufReader, Read};
use std::sync::Arc;

use arrow_schema::{DataType, FieldRef, Schema, TimeUnit};
use bytes::Bytes;
use itertools::Itertools;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::arrow::{ArrowBinaryType, ArrowStringType, ProjectionMask};
use parquet::basic::{LogicalType, Type as Physical};
use parquet::errors::ParquetError;
use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetMetaDataReader, ParquetStatisticsPolicy};
use parquet::file::reader::{ChunkReader, Length};

use super::wanted::{Found, Wanted, check_names, places};
use crate::error::{Error, Result};
use crate::source::files::cell::{Cell, Sink};
use crate::source::files::limits;
use crate::source::files::opened::{Opened, malformed, unreadable};
use crate::spec::{FileType, folded_name};

const BATCH_BYTES: i64 = 4 << 20;
const BATCH_ROWS: i64 = 2048;
const FOOTER_BYTES: u64 = 256 << 20;
/// The footer starts with the schema.
const SCHEMA_BYTES: u64 = 256 << 10;

impl Length for Opened {
    fn len(&self) -> u64 {
        self.bytes
    }
}

impl ChunkReader for Opened {
    type T = BufReader<Self>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::new(self.at(start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        if start.saturating_add(length as u64) > self.bytes {
            return Err(ParquetError::EOF("a part lies past the file's end".to_owned()));
        }
        let mut bytes = vec![0; length];
        self.at(start).read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}

fn damaged(cause: impl ToString) -> Error {
    malformed("it is cut short, damaged, or not Parquet that siltline reads").values(cause.to_string())
}

/// The reader would follow a schema to any depth, so it first gets no more than a large one takes.
fn check_schema(file: &Opened) -> Result<()> {
    let mut tail = [0; 8];
    file.at(file.bytes.saturating_sub(8)).read_exact(&mut tail).map_err(unreadable)?;
    let length = u64::from(u32::from_le_bytes([tail[0], tail[1], tail[2], tail[3]]));
    let start = file.bytes.checked_sub(8 + length).filter(|_| tail.ends_with(b"PAR1"));
    let start = start.ok_or_else(|| malformed("it is cut short, encrypted, or not Parquet"))?;
    if length > FOOTER_BYTES {
        return Err(limits::exceeded(format!("its footer has over {} MB", FOOTER_BYTES >> 20)));
    }
    let head = file.get_bytes(start, length.min(SCHEMA_BYTES) as usize).map_err(damaged)?;
    let schema = ParquetMetaDataReader::decode_schema(&head).map_err(|cause| match length > SCHEMA_BYTES {
        true => limits::exceeded(format!("its schema is damaged, or has over {} kB", SCHEMA_BYTES >> 10)),
        false => damaged(cause),
    })?;
    match schema.columns().iter().any(|column| column.path().parts().len() > limits::NESTING) {
        true => Err(limits::exceeded(format!("a column is nested over {} deep", limits::NESTING))),
        false => Ok(()),
    }
}

fn metadata(file: &Opened) -> Result<ArrowReaderMetadata> {
    check_schema(file)?;
    // As views, the values of a dictionary are not copied for each row.
    let options = ArrowReaderOptions::new()
        .with_skip_arrow_metadata(true)
        .with_arrow_string_type(Some(ArrowStringType::Utf8View))
        .with_arrow_binary_type(Some(ArrowBinaryType::BinaryView))
        .with_column_stats_policy(ParquetStatisticsPolicy::SkipAll)
        .with_size_stats_policy(ParquetStatisticsPolicy::SkipAll);
    let found = ArrowReaderMetadata::load(file, options.clone()).map_err(damaged)?;
    let mut leaves = found.parquet_schema().columns().iter().map(|leaf| leaf.physical_type());
    let fields = found.schema().fields().iter().map(|field| in_microseconds(field, &mut leaves)).collect_vec();
    let is_altered = found.schema().fields().iter().ne(&fields);
    let options = if is_altered { options.with_schema(Arc::new(Schema::new(fields))) } else { options };
    // Some writers leave the footer's count of rows at 0, and the reader would then give none.
    let (whole, groups) = (found.metadata().file_metadata(), found.metadata().row_groups().to_vec());
    let rows = groups.iter().map(|group| group.num_rows()).fold(0, i64::saturating_add);
    let whole = FileMetaData::new(
        whole.version(),
        rows,
        whole.created_by().map(Into::into),
        None,
        whole.schema_descr_ptr(),
        None,
    );
    ArrowReaderMetadata::try_new(Arc::new(ParquetMetaData::new(whole, groups)), options).map_err(damaged)
}

/// An INT96 is otherwise read in nanoseconds, which wrap around after the year 2262.
fn in_microseconds(field: &FieldRef, leaves: &mut dyn Iterator<Item = Physical>) -> FieldRef {
    let ty = match field.data_type() {
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|field| in_microseconds(field, leaves)).collect())
        }
        DataType::List(item) => DataType::List(in_microseconds(item, leaves)),
        DataType::Map(entry, is_sorted) => DataType::Map(in_microseconds(entry, leaves), *is_sorted),
        _ if leaves.next() == Some(Physical::INT96) => DataType::Timestamp(TimeUnit::Microsecond, None),
        other => other.clone(),
    };
    Arc::new(field.as_ref().clone().with_data_type(ty))
}

fn names(metadata: &ArrowReaderMetadata) -> Result<Vec<String>> {
    let names = metadata.schema().fields().iter().map(|field| folded_name(field.name())).collect_vec();
    check_names(&names)?;
    if names.iter().any(String::is_empty) { Err(malformed("it has a column with no name")) } else { Ok(names) }
}

pub fn columns(file: &Opened) -> Result<Vec<Found>> {
    let metadata = metadata(file)?;
    let declared = metadata.parquet_schema().root_schema().get_fields();
    let ty = |field: &FieldRef| {
        let own = declared.iter().find(|own| own.name() == field.name());
        match own.and_then(|own| own.get_basic_info().logical_type_ref()).filter(|_| !field.data_type().is_nested()) {
            Some(LogicalType::Uuid) => Some(FileType::Uuid),
            Some(LogicalType::Json) => Some(FileType::Jsonb),
            Some(LogicalType::Enum) => Some(FileType::Text),
            _ => values::type_of(field.data_type()),
        }
    };
    Ok(names(&metadata)?.into_iter().zip(metadata.schema().fields().iter().map(ty)).collect())
}

pub fn rows(file: Opened, wanted: Wanted, sink: &mut impl Sink) -> Result<()> {
    let file = file.at_hand()?;
    let metadata = metadata(&file)?;
    let groups = metadata.metadata().row_groups();
    let unpacked =
        groups.iter().flat_map(|group| group.columns()).map(|chunk| chunk.uncompressed_size().unsigned_abs());
    if unpacked.fold(0, u64::saturating_add) > limits::expansion(file.bytes) {
        return Err(limits::too_expansive(file.bytes));
    }
    let row_bytes = groups.iter().map(|group| group.total_byte_size() / group.num_rows().max(1)).max().unwrap_or(0);
    let promised = metadata.metadata().file_metadata().num_rows().unsigned_abs();

    let names = names(&metadata)?;
    let read = places(&names, wanted, sink)?.into_iter().flatten();
    let mask = ProjectionMask::roots(metadata.parquet_schema(), read);
    let batches = ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata)
        .with_projection(mask)
        .with_batch_size((BATCH_BYTES / row_bytes.max(1)).clamp(1, BATCH_ROWS) as usize);
    let mut number = 0;
    for batch in batches.build().map_err(damaged)? {
        let batch = batch.map_err(damaged)?;
        let own = batch.schema_ref().fields().iter().map(|field| folded_name(field.name())).collect_vec();
        let arrays =
            wanted.iter().map(|(name, _)| Some(batch.column(own.iter().position(|own| own == name)?))).collect_vec();
        for row in 0..batch.num_rows() {
            number += 1;
            sink.row(number, arrays.iter().map(|array| array.map_or(Cell::Null, |array| values::cell(array, row))))?;
        }
    }
    if number == promised { Ok(()) } else { Err(damaged(format!("it has {number} of its {promised} rows"))) }
}

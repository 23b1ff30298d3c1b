//! The kinds of file. Each gives its columns, and its rows as cells.

mod delimited;
mod header;
mod json_lines;
mod parquet;
mod records;
mod text;
mod wanted;
mod workbook;

use self::wanted::Wanted;
pub use self::wanted::{Expectation, Found};
use super::cell::Sink;
use super::opened::{Opened, malformed};
use crate::error::Result;
use crate::spec::{FileFormat, FileKind};

/// By the extension, which may be followed by that of a compression.
pub fn kind_of(name: &str) -> Option<FileKind> {
    let lower = name.to_lowercase();
    let stem = lower.strip_suffix(".gz").or(lower.strip_suffix(".zst")).unwrap_or(&lower);
    Some(match stem.rsplit_once('.')?.1 {
        "csv" | "txt" | "psv" => FileKind::Csv,
        "tsv" | "tab" => FileKind::Tsv,
        "jsonl" | "ndjson" | "json" => FileKind::Jsonl,
        "parquet" | "parq" | "pq" => FileKind::Parquet,
        "xlsx" | "xlsm" => FileKind::Xlsx,
        _ => return None,
    })
}

pub fn kind(name: &str, format: &FileFormat) -> Result<FileKind> {
    format.kind.or_else(|| kind_of(name)).ok_or_else(|| {
        malformed("its extension is none of .csv, .tsv, .jsonl, .parquet and .xlsx")
            .hint("Say what it is with `source.format.type`, or narrow `source.files`.")
    })
}

pub fn columns(file: Opened, expected: &Expectation) -> Result<Vec<Found>> {
    match kind(&file.name, &expected.format)? {
        kind @ (FileKind::Csv | FileKind::Tsv) => delimited::columns(file, kind, expected),
        FileKind::Jsonl => json_lines::columns(file, expected),
        FileKind::Parquet => parquet::columns(&file),
        FileKind::Xlsx => workbook::columns(file, expected),
    }
}

pub fn rows(file: Opened, expected: &Expectation, wanted: Wanted, sink: &mut impl Sink) -> Result<()> {
    match kind(&file.name, &expected.format)? {
        kind @ (FileKind::Csv | FileKind::Tsv) => delimited::rows(file, kind, expected, wanted, sink),
        FileKind::Jsonl => json_lines::rows(file, expected, wanted, sink),
        FileKind::Parquet => parquet::rows(file, wanted, sink),
        FileKind::Xlsx => workbook::rows(file, expected, wanted, sink),
    }
}

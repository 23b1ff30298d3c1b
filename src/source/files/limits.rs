//! How large the parts of a file may be. They bound the daemon's memory.

use crate::error::{Code, Error};

pub const FIELD: usize = 16 << 20;
pub const ROW: usize = 32 << 20;
/// A table has room for 1,600, with siltline's own.
pub const COLUMNS: usize = 1500;
pub const NESTING: usize = 100;
pub const FILES: usize = 1_000_000;
/// What a workbook keeps beside its sheets, its shared strings above all, is held in memory.
pub const WORKBOOK_STRINGS: u64 = 256 << 20;

/// How much a compressed file of this size may hold.
pub fn expansion(bytes: u64) -> u64 {
    bytes.saturating_mul(200).max(256 << 20)
}

pub fn exceeded(what: impl std::fmt::Display) -> Error {
    Error::new(Code::SourceError, format!("{what}, which is more than siltline reads"))
}

pub fn too_expansive(bytes: u64) -> Error {
    exceeded(format!("it expands to over {} MB", expansion(bytes) >> 20))
        .hint("If the file is sound, unpack it, or write it without compression.")
}

pub fn too_wide() -> Error {
    exceeded(format!("it has over {COLUMNS} columns"))
}

pub fn too_long(line: u64) -> Error {
    exceeded(format!("line {line} starts a row of over {} MB", ROW >> 20))
}

//! What a folder and a bucket have in common.

use std::io;
use std::sync::Arc;

use async_trait::async_trait;
use chrono::{DateTime, Utc};

use crate::error::{Code, Error, Result};
use crate::model::answers::Server;
use crate::spec::FilePattern;

#[async_trait]
pub trait Folder: Send + Sync {
    /// Shows that it can be read.
    async fn test(&self) -> Result<Server>;

    /// In any order, and undated.
    async fn list(&self, pattern: &FilePattern) -> Result<Vec<Listed>>;

    /// It blocks, as all that it gives does.
    fn open(&self, file: &Listed) -> Result<Arc<dyn Content>>;
}

#[derive(Clone, Debug, PartialEq)]
pub struct Listed {
    /// What `extract.dated_by` makes of its name.
    pub dated: Option<DateTime<Utc>>,
    /// See `order`.
    pub order: String,
    pub name: String,
    pub bytes: u64,
    /// See `LedgerEntry`.
    pub version: String,
    pub changed_at: DateTime<Utc>,
}

impl Listed {
    /// Files are loaded in this order.
    pub fn place(&self) -> (Option<DateTime<Utc>>, &str) {
        (self.dated, &self.order)
    }
}

/// What a name sorts by: as people would, whatever its letter case and with 9 before 10.
pub fn order(name: &str) -> String {
    let lower = name.to_lowercase().chars().collect::<Vec<_>>();
    let padded =
        |run: &[char]| format!("{:0>1$}", String::from_iter(run), if run[0].is_ascii_digit() { 20 } else { 0 });
    lower.chunk_by(|one, other| one.is_ascii_digit() == other.is_ascii_digit()).map(padded).collect::<String>()
        + "\0"
        + name
}

pub trait Content: Send + Sync {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;

    /// Whether each leap costs a request.
    fn is_remote(&self) -> bool;

    /// Fails unless all that was read is of the version that was listed.
    fn confirm(&self) -> Result<()>;
}

pub fn changed() -> Error {
    let error = Error::new(Code::SourceError, "it changed, or went, while it was read");
    Error { passing: true, ..error }
        .hint("Write files under a name that ends in .tmp and rename them, or raise `extract.settle`.")
}

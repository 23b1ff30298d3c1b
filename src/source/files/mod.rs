//! Files as a source: finding them, settling which to read, and turning their rows into `COPY` data.

mod agenda;
mod aside;
mod bucket;
mod cell;
mod columns;
mod encode;
mod extractor;
mod families;
mod folder;
mod format;
mod ledger;
mod limits;
mod listing;
mod local;
mod opened;
mod profile;
mod rows;

pub use self::extractor::Files;
pub use self::families::{Family, families};
pub use self::folder::Folder;
pub use self::ledger::Errand;
pub use self::profile::{Profile, profile};

use std::path::PathBuf;
use std::sync::Arc;

use crate::error::Result;
use crate::wire::location::Location;

pub fn open(location: Location, roots: &[PathBuf]) -> Result<Arc<dyn Folder>> {
    Ok(match location {
        Location::Folder(path) => Arc::new(local::Local::open(&path, roots)?),
        Location::Bucket(bucket) => Arc::new(bucket::Remote::open(bucket)?),
    })
}

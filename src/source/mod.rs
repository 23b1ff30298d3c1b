//! All talk with a source. A source supplies rows, a scope and a next position, and knows no strategy.

mod bad_values;
mod calendar;
mod capture;
mod database;
mod extractor;
mod fence;
pub mod files;
mod idle;
mod log;
mod masked;
mod method;
mod mysql;
mod point;
mod postgres;
mod scan;
mod select;
mod session;
mod sources;
mod syntax;
mod wanted;

pub use self::capture::{Scrub, Scrubbed};
pub use self::database::Database;
pub use self::extractor::{Extractor, Format, Purged, Reading, Request, RowStream};
pub use self::log::{Intake, Resumption, Stream};
pub use self::masked::{Masked, discreet, from_binary};
pub use self::sources::{Reach, Sources};

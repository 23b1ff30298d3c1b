//! The target table as a run will find it, once its DDL is done.

mod bookkeeping;
mod convert;
pub mod create;
mod evolve;
mod field;
mod fit;
mod found;
pub mod indexes;
mod origin;
mod partitions;
mod placer;
mod rewrite;
mod roles;
mod table;

pub use bookkeeping::Version;
pub use field::{Field, Fill};
pub use fit::Fit;
pub use found::{Found, Sequence};
pub use origin::Origin;
pub use partitions::Partitions;
pub use rewrite::{HASHES, Rewrite, masked};
pub use table::Table;

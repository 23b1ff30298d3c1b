//! Loads, and the questions that need the same look at a job's source and target.

mod blame;
mod changes;
mod copy;
mod course;
mod erasure;
mod executor;
mod follow;
pub mod forecast;
mod lineage;
mod loader;
mod look;
mod masks;
mod opening;
mod prepare;
mod preview;
mod questions;
mod record;
mod remember;
mod resume;
mod revert;
mod rewrite;
mod run;
mod scratch;
mod sieve;
mod stream;
pub mod suggest;
mod transaction;
mod upkeep;
mod verdict;

pub use loader::Loader;
pub use look::Glimpse;

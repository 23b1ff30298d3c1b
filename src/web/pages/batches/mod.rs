//! Batches: starting one from a selection, and watching it.

mod list;
mod one;
mod start;

pub use list::show as list;
pub use one::{cancel, retry, show};
pub use start::{ask, submit};

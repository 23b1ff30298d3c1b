//! The last night's runs on a time axis, with the chain that held the batch up.

mod chain;
mod page;

pub use page::show;

//! One run, live until it ends.

mod page;
mod rejects;

pub use page::show;

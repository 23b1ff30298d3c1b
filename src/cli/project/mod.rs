//! Project files: their connections and jobs, and where each mistake in them stands.

mod contents;
mod files;
pub mod order;
mod outline;

pub use contents::{Mistake, Place, Project};

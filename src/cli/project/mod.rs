//! Project files: their connections and jobs, and where each mistake in them stands.

mod contents;
pub mod defaults;
mod files;
pub mod schema;
mod variables;

pub use contents::{Mistake, Project};

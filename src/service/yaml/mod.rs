//! Definitions in YAML.

mod outline;
mod read;
mod write;

pub use outline::Outline;
pub use read::{documents, fault, from_yaml};
pub use write::{to_lines, to_yaml};

pub use crate::support::Link;

//! The staged rows after the job's rules, under the target's names and types, and what they speak for.

mod captured;
mod erased;
pub mod keys;
mod relations;
pub mod scope;
mod shape;
pub mod validate;

pub use relations::Incoming;
pub use shape::shape;

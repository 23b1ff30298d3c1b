//! What each strategy makes of the differences.

pub mod in_place;
pub mod scd2;

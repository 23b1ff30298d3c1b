//! Taking the values of some keys out of a target and its stores, and keeping them out of later loads.

pub mod digests;
pub mod edits;
pub mod filter;
pub mod links;
pub mod purge;
pub mod rejects;
pub mod undo;

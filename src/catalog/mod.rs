//! The schema `siltline` in the warehouse: connections, jobs, the queue of runs, tokens and webhooks.

mod access;
pub mod activity;
pub mod batches;
pub mod captures;
mod codec;
pub mod connections;
pub mod erasures;
pub mod inbox;
pub mod jobs;
pub mod journal;
pub mod ledger;
pub mod lineage;
pub mod looks;
pub mod masking;
pub mod origins;
pub mod pending;
pub mod queue;
pub mod quotes;
pub mod rejects;
pub mod releases;
pub mod renames;
pub mod runs;
pub mod scrub;
pub mod sessions;
pub mod stores;
pub mod streams;
pub mod targets;
pub mod tokens;
pub mod triggers;
pub mod undo;
pub mod unfilled;
pub mod webhooks;

pub use access::{News, begin, begin_edit, listen, now, open, pool, read_committed};

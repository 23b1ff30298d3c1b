//! What a user can ask for, and who may ask for it. The API and the dashboard both go through here.

pub mod access;
pub mod batches;
mod censor;
pub mod connections;
pub mod crew;
mod edits;
mod erasures;
pub mod jobs;
pub mod links;
pub mod metrics;
pub mod notify;
mod outcome;
pub mod page;
mod pooling;
pub mod project;
pub mod questions;
pub mod runs;
mod scrape;
pub mod signals;
pub mod standing;
mod state;
pub mod tokens;
pub mod yaml;

pub use outcome::{Saved, refuse_taken};
pub use state::{Lookups, Service};

//! OpenLineage. A worker notes its run's datasets in an outbox, and only the courier talks with the collector.

pub mod collector;
pub mod courier;
mod datasets;
mod event;
mod facet;
mod naming;
pub mod recorder;

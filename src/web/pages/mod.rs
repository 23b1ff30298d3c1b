//! A file or a folder for each page.

pub mod backfill;
pub mod batches;
pub mod changes;
pub mod confirm;
pub mod definition;
pub mod edit;
pub mod erase;
pub mod graph;
pub mod history;
pub mod job;
pub mod new_job;
pub mod overview;
pub mod run;
pub mod runs;
pub mod sql;
pub mod timeline;

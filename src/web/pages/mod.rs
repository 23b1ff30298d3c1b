//! One file for each page.

pub mod confirm;
pub mod definition;
pub mod graph;
pub mod history;
pub mod job;
pub mod new_job;
pub mod overview;
pub mod run;
pub mod runs;
pub mod sql;
pub mod timeline;

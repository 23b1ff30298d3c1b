//! What several pages are made of.

pub mod charts;
pub mod code;
pub mod frame;
pub mod graph;
pub mod job;
pub mod link;
pub mod notice;
pub mod once;
pub mod run;
pub mod text;
pub mod values;

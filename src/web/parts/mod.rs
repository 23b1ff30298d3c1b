//! What several pages are made of.

pub mod assertions;
pub mod charts;
pub mod code;
pub mod form;
pub mod frame;
pub mod graph;
pub mod job;
pub mod link;
pub mod notice;
pub mod pager;
pub mod run;
pub mod text;
pub mod values;

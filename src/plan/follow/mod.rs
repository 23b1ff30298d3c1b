//! Keeping a target right as the tables that its job joins, looks up or reads change.

mod flow;
pub mod keys;
pub mod pointer;
pub mod reference;
pub mod repoint;

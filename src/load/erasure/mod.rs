//! Runs that erase keys or let them back in, and what a load owes to the keys that were erased.

pub mod captured;
mod dependants;
mod eraser;
mod lifting;
pub mod loads;
mod request;
pub mod run;
pub mod screen;
mod subject;

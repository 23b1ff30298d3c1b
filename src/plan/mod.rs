//! From a job, its source's shape and its target's shape to named SQL statements. No I/O.
//!
//! A preview, a dry run and a real run all use the same plan, so what a DBA reads is what runs.

mod action;
mod apply;
pub mod assertions;
pub mod audit;
mod build;
mod change_set;
pub mod changes;
mod columns;
mod design;
pub mod erasure;
mod fill;
mod follow;
pub mod history;
mod inbox;
mod incoming;
pub mod journal;
pub mod landing;
pub mod lineage;
mod load;
mod log_key;
pub mod masking;
mod output;
mod phases;
mod rekey;
pub mod revert;
mod route;
mod routes;
mod row_index;
mod run;
mod stage;
mod strategy;
pub mod target;
#[cfg(test)]
mod tests;
pub mod transform;
mod undo;
mod unit;
mod workspace;

pub use action::{Action, Effect, Scratch, Screening};
pub use build::build;
pub use design::Design;
pub use follow::reference::{Reaction, Reference, references};
pub use output::{Lineage, Output};
pub use phases::Plan;
pub use routes::events::alter_store;
pub use run::{Earlier, Members, Run, Series};
pub use unit::read_unit;
pub use workspace::is_system_name;

//! What the layers say to each other about tables, checkpoints and runs. No I/O.

pub mod answers;
pub mod batch;
pub mod changes;
pub mod checkpoint;
pub mod erasure;
pub mod files;
pub mod inbox;
pub mod journal;
pub mod layout;
pub mod lineage;
pub mod mask;
pub mod occupancy;
pub mod position;
pub mod recipe;
pub mod report;
pub mod row;
pub mod run;
pub mod shape;
pub mod short_cuts;
pub mod store;
pub mod task;
pub mod unit;

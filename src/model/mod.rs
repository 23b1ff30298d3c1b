//! What the layers say to each other about tables, checkpoints and runs. No I/O.

pub mod answers;
pub mod batch;
pub mod checkpoint;
pub mod layout;
pub mod report;
pub mod row;
pub mod run;
pub mod shape;
pub mod task;
pub mod unit;

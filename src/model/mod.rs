//! What the layers say to each other about tables, checkpoints and runs. No I/O.

pub mod answers;
pub mod report;
pub mod run;
pub mod task;

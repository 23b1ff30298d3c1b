//! Describing, locking and altering tables in the warehouse.

pub mod citus;
pub mod ddl;
pub mod explain;
pub mod lock;
pub mod probe;
mod session;
pub mod slices;
pub mod survey;
pub mod wal;

pub use session::{analyze, attempt, begin, begin_snapshot, connect, end, execute, fetch, glance, number};

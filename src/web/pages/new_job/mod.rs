//! Making a job: choose, see its YAML, its SQL and a dry run, then save.

mod draft;
mod forms;
mod page;

pub use page::{add_connection, show, submit};

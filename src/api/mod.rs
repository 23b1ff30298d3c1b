//! The HTTP API. Handlers parse, call the service and render; `openapi.yaml` is generated from them.

mod batches;
mod connections;
mod erasures;
pub mod extract;
mod guard;
mod jobs;
mod openapi;
pub mod problem;
mod project;
mod reply;
mod router;
mod runs;
mod system;
mod waiting;

pub use problem::Problem;
pub use router::router;

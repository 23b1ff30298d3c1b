//! The dashboard: pages rendered on the server, through the same services and roles as the API.
//!
//! Every page works without script. Markup is built with `maud`, which escapes whatever is spliced into it.

mod actions;
mod assets;
mod pages;
mod parts;
mod problems;
mod router;
mod session;

pub use router::router;

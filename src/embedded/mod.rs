//! The private PostgreSQL that serves as the warehouse when none is given.
//!
//! It listens only on a Unix socket, in a folder that its owner alone may enter.

mod account;
mod advice;
mod binaries;
mod server;

pub use server::{Server, default_folder, running};

//! PostgreSQL as a source.

mod backend;
mod capture;
mod cleanup;
mod footing;
mod link;
mod locking;
mod log;
mod partitions;
mod probe;
mod rows;
mod script;
mod server;
mod session;
mod snapshot;
mod syntax;

pub use self::session::Postgres;

//! PostgreSQL as a source.

mod backend;
mod capture;
mod link;
mod partitions;
mod script;
mod server;
mod session;
mod snapshot;
mod syntax;

pub use self::session::Postgres;

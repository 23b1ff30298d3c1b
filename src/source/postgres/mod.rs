//! PostgreSQL as a source.

mod capture;
mod link;
mod partitions;
mod server;
mod session;
mod snapshot;
mod syntax;

pub use self::link::options;
pub use self::session::Postgres;

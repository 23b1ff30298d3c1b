//! MySQL and MariaDB as sources.

mod capture;
mod charset;
mod cleanup;
mod codec;
mod describe;
mod fault;
mod footing;
mod link;
mod log;
mod rows;
mod server;
mod session;
mod syntax;
mod types;
mod warnings;

pub use self::session::MySql;

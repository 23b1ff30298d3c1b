//! Reaching a database server: what a URL means, whom TLS trusts, which host answers, and when to give up.

pub mod activity;
pub mod address;
pub mod copy;
pub mod deadline;
pub mod dump;
pub mod line;
pub mod location;
pub mod mysql;
mod mysql_login;
mod packets;
pub mod postgres;
pub mod roots;
pub mod tls;
pub mod turns;
pub mod url;
mod verifier;
pub mod walsender;

//! Reaching a database server: what a URL means, whom TLS trusts, and which of several hosts answers.

pub mod activity;
pub mod address;
pub mod deadline;
pub mod line;
pub mod mysql;
pub mod postgres;
pub mod roots;
pub mod tls;
pub mod url;

//! A warehouse loader for PostgreSQL: slowly changing dimensions as SQL you can read.
//!
//! The product is the `siltline` program, its HTTP API and its job files. This library exists so that the binary
//! stays thin, and offers only its entry point.

mod api;
mod catalog;
mod cli;
mod daemon;
mod demo;
mod embedded;
mod error;
mod introspect;
mod load;
mod model;
mod plan;
mod service;
mod source;
mod spec;
mod sql;
mod warehouse;
mod web;
mod wire;

pub use cli::main;

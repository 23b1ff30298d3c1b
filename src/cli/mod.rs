//! The command line.

mod apply;
mod client;
mod commands;
mod connections;
mod demo;
mod erase;
mod history;
mod init;
mod jobs;
mod man;
mod output;
mod project;
mod run;
mod runs;
mod serve;
mod tokens;
mod warehouse;

pub use commands::main;

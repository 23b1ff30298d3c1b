//! Black-box tests of the built binary against real servers. One test binary, because linking is what costs.

mod architecture;
mod cli;
mod engine;
mod links;
mod oracle;
mod service;
mod support;
mod upgrade;
mod web;

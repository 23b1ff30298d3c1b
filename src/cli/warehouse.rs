//! Which warehouse a command works on: the one in `DATABASE_URL`, or the private one.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::embedded::{self, Server};
use crate::spec::Connection;
use crate::wire::address::{Address, completed};
use crate::wire::postgres::Endpoint;

pub const PRIVATE_DATABASE: &str = "warehouse";

#[derive(clap::Args)]
pub struct Private {
    /// Where the private PostgreSQL is kept [default: ~/.local/share/siltline, or for root /var/lib/siltline]
    #[arg(long, env = "SILTLINE_DATA_DIR", value_name = "DIR", global = true)]
    data_dir: Option<PathBuf>,
    #[command(flatten)]
    programs: Programs,
}

#[derive(clap::Args)]
pub struct Programs {
    /// The folder of PostgreSQL's server programs [default: the newest found]
    #[arg(long, env = "PG_BIN", value_name = "DIR", global = true)]
    pub pg_bin: Option<PathBuf>,
}

impl Private {
    pub fn folder(&self) -> Result<PathBuf> {
        self.data_dir.clone().map_or_else(embedded::default_folder, Ok)
    }

    pub fn start(&self) -> Result<Server> {
        Server::start(&self.folder()?, self.programs.pg_bin.as_deref(), "")
    }
}

/// Must be read while the `PG*` variables, which may complete it, are still set.
pub fn given() -> Result<Option<Endpoint>> {
    let parse = |text: std::ffi::OsString| {
        // An empty value is more likely a secret that failed to load than a wish for a private warehouse.
        ensure!(!text.is_empty(), "it is empty; unset it to use a private PostgreSQL");
        let url = Connection::parse_url(&text.to_string_lossy())?;
        ensure!(url.scheme().starts_with("postgres"), "the warehouse must be PostgreSQL");
        Ok(Endpoint::new(&Address::of(&completed(&url))?)?)
    };
    std::env::var_os("DATABASE_URL").map(parse).transpose().context("cannot use DATABASE_URL")
}

//! How a daemon is set up, by flags or by the environment.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use secrecy::SecretString;
use tracing_subscriber::filter::LevelFilter;

use super::lineage::collector::Collector;
use crate::model::short_cuts::ShortCuts;
use crate::spec::{MASK_KEY, Period};

#[derive(Clone, Debug, clap::Args)]
pub struct Settings {
    /// Where to serve HTTP. Anything but loopback takes a token
    #[arg(long, env = "SILTLINE_LISTEN", default_value = "127.0.0.1:7420", value_name = "HOST:PORT")]
    #[arg(value_parser = address)]
    pub listen: SocketAddr,
    /// How many runs this daemon performs at once. With 0 it only answers and schedules
    #[arg(long, env = "SILTLINE_WORKERS", default_value_t = 4, value_name = "N")]
    pub workers: u16,
    /// How long runs may go on after SIGTERM before they are handed back
    #[arg(long, env = "SILTLINE_DRAIN", default_value = "20s", value_name = "DURATION", value_parser = period)]
    pub drain: Period,
    /// How long finished runs are kept
    #[arg(long, env = "SILTLINE_KEEP_RUNS", default_value = "90d", value_name = "DURATION", value_parser = period)]
    pub keep_runs: Period,
    /// How long a run can be reverted, and its rejected rows read
    #[arg(long, env = "SILTLINE_KEEP_UNDO", default_value = "14d", value_name = "DURATION", value_parser = period)]
    pub keep_undo: Period,
    /// The folder beneath which a connection's `url_file` must lie
    #[arg(long, env = "SILTLINE_SECRETS_DIR", value_name = "DIR")]
    pub secrets_dir: Option<PathBuf>,
    /// The folders beneath which a file:// connection must lie
    #[arg(long, env = "SILTLINE_FILE_ROOTS", value_name = "DIRS", value_delimiter = ',')]
    pub file_roots: Vec<PathBuf>,
    /// The hosts that webhooks may go to, each HOST or HOST:PORT
    #[arg(long, env = "SILTLINE_WEBHOOK_HOSTS", value_name = "HOSTS", value_delimiter = ',')]
    #[arg(requires = "webhook_secret")]
    pub webhook_hosts: Vec<String>,
    /// The key that signs webhooks
    #[arg(long, env = "SILTLINE_WEBHOOK_SECRET", value_name = "SECRET", hide_env_values = true)]
    pub webhook_secret: Option<SecretString>,
    /// The key under which `source.mask` hashes values. All daemons of a warehouse need the same
    #[arg(long, env = MASK_KEY, value_name = "SECRET", hide_env_values = true)]
    pub mask_key: Option<SecretString>,
    /// How the log is written to standard error
    #[arg(long, env = "SILTLINE_LOG_FORMAT", default_value = "json", value_name = "FORMAT")]
    pub log_format: LogFormat,
    /// off, error, warn, info or debug
    #[arg(long, env = "SILTLINE_LOG_LEVEL", default_value = "info", value_name = "LEVEL")]
    pub log_level: LevelFilter,
    /// For tests, which hold every short cut to the result of the long way
    #[arg(long, env = "SILTLINE_SHORT_CUTS", default_value = "usual", hide = true)]
    pub short_cuts: ShortCuts,
    /// Only `serve` has flags for it: the demo's jobs belong in no one's lineage.
    #[arg(skip)]
    pub collector: Option<Collector>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum LogFormat {
    Json,
    Text,
}

fn period(text: &str) -> Result<Period, String> {
    Period::try_from(text.to_owned())
}

fn address(text: &str) -> std::io::Result<SocketAddr> {
    text.to_socket_addrs()?.next().ok_or_else(|| std::io::Error::other("the host has no address"))
}

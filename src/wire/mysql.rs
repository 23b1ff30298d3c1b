//! Connecting to MySQL or MariaDB: each host in turn, until one answers.

use std::time::Duration;

use itertools::Itertools;
use sqlx::ConnectOptions;
use sqlx::mysql::{MySqlConnectOptions, MySqlConnection, MySqlSslMode};

use super::address::{Address, Host};
use super::deadline::within;
use super::roots;
use super::tls::{Mode, Tls, Trust};
use crate::error::Result;

/// The servers that one URL names.
#[derive(Clone)]
pub struct Endpoint {
    pub(super) hosts: Vec<MySqlConnectOptions>,
    pub(super) timeout: Duration,
    /// For a connection that the driver does not make: its options show neither.
    pub(super) tls: Tls,
    pub(super) password: Option<String>,
}

impl Endpoint {
    pub fn new(address: &Address) -> Result<Self> {
        let hosts = address.hosts.iter().map(|host| way_to(host, address)).try_collect()?;
        Ok(Self {
            hosts,
            timeout: address.connect_timeout,
            tls: address.tls.clone(),
            password: address.password.clone(),
        })
    }

    /// As `host:port`.
    pub fn place(&self) -> String {
        self.hosts.iter().map(|host| format!("{}:{}", host.get_host(), host.get_port())).join(",")
    }

    /// A connection, and what reaches the same host again.
    pub async fn connect(&self) -> sqlx::Result<(MySqlConnection, Self)> {
        let mut failure = sqlx::Error::Configuration("the URL names no host".into());
        for host in &self.hosts {
            match within(self.timeout, host.connect()).await {
                Ok(conn) => return Ok((conn, Self { hosts: vec![host.clone()], ..self.clone() })),
                Err(cause @ sqlx::Error::Database(_)) => return Err(cause),
                Err(cause) => failure = cause,
            }
        }
        Err(failure)
    }
}

/// To `mysql`, naming an authority is asking for it to be checked.
pub(super) fn resolve(tls: &Tls) -> Result<(Mode, Trust)> {
    tls.resolve(if tls.root.is_some() { Mode::VerifyCa } else { Mode::Prefer }, None)
}

fn way_to(host: &Host, address: &Address) -> Result<MySqlConnectOptions> {
    let options = MySqlConnectOptions::new().port(host.port).disable_statement_logging();
    let options = options.pipes_as_concat(false).no_engine_substitution(false).timezone(None).set_names(false);
    let mut options = match &*host.name {
        "" => options,
        path if path.starts_with('/') => options.socket(path),
        name => options.host(name),
    };
    let Address { user, password, database, tls, .. } = address;
    options = user.iter().fold(options, |options, user| options.username(user));
    options = password.iter().fold(options, |options, password| options.password(password));
    options = database.iter().fold(options, |options, database| options.database(database));
    if let (Some(certificate), Some(key)) = (&tls.certificate, &tls.key) {
        options = options.ssl_client_cert(certificate).ssl_client_key(key);
    }

    let (mode, trust) = resolve(tls)?;
    let verified = if mode == Mode::VerifyFull { MySqlSslMode::VerifyIdentity } else { MySqlSslMode::VerifyCa };
    Ok(match (mode, trust) {
        (Mode::Disable, _) => options.ssl_mode(MySqlSslMode::Disabled),
        (Mode::Allow | Mode::Prefer, Trust::Anyone) => options.ssl_mode(MySqlSslMode::Preferred),
        (_, Trust::Anyone) => options.ssl_mode(MySqlSslMode::Required),
        (_, Trust::File(root)) => options.ssl_mode(verified).ssl_ca(root),
        (_, Trust::System) => options.ssl_mode(verified).ssl_ca_from_pem(roots::system_as_pem()),
    })
}

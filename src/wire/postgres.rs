//! Connecting to PostgreSQL as libpq does: each host in turn, until one is of the kind that the URL wants.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use itertools::Itertools;
use rand::seq::SliceRandom;
use sqlx::postgres::{PgConnectOptions, PgConnection, PgSslMode};
use sqlx::{ConnectOptions, Connection, Row};
use url::Url;

use super::address::{Address, Host, Wanted};
use super::deadline::within;
use super::roots;
use super::tls::{Mode, Tls, Trust};
use super::url::invalid;
use crate::error::{Result, state_of};

const SOCKET_FOLDERS: [&str; 2] = ["/var/run/postgresql", "/tmp"];

/// The servers that one URL names.
#[derive(Clone)]
pub struct Endpoint {
    /// For each host, the ways to log in: with TLS and without, in the order in which `sslmode` tries them.
    hosts: Vec<Vec<PgConnectOptions>>,
    wanted: Wanted,
    in_random_order: bool,
    timeout: Duration,
    tls: Tls,
}

pub struct Connected {
    pub conn: PgConnection,
    /// What reaches the same host in the same way.
    pub options: PgConnectOptions,
    /// A pooler stands between, so the backend may serve others too.
    pub pooled: bool,
}

impl From<PgConnectOptions> for Endpoint {
    fn from(options: PgConnectOptions) -> Self {
        let hosts = vec![vec![options.disable_statement_logging()]];
        Self {
            hosts,
            wanted: Wanted::Any,
            in_random_order: false,
            timeout: Duration::from_secs(10),
            tls: Tls::default(),
        }
    }
}

impl Endpoint {
    /// With no password in `address`, the driver looks in the daemon's own password file.
    pub fn new(address: &Address) -> Result<Self> {
        let hosts = address.hosts.iter().map(|host| ways_to(host, address)).try_collect()?;
        let Address { wanted, in_random_order, connect_timeout: timeout, .. } = *address;
        Ok(Self { hosts, wanted, in_random_order, timeout, tls: address.tls.clone() })
    }

    /// Only the host that answered, by the way that it did.
    pub fn narrowed(&self, connected: &Connected) -> Self {
        Self { hosts: vec![vec![connected.options.clone()]], wanted: Wanted::Any, ..self.clone() }
    }

    /// The first way to log in, and whose word is taken for the server.
    pub(super) fn way(&self) -> Result<(&PgConnectOptions, &Tls, Trust)> {
        Ok((&self.hosts[0][0], &self.tls, self.tls.resolve(Mode::Prefer, libpq_file("root.crt"))?.1))
    }

    pub fn has_several_hosts(&self) -> bool {
        self.hosts.len() > 1
    }

    /// What the URL calls its connections, or else `siltline`.
    pub fn application_name(&self) -> &str {
        self.hosts[0][0].get_application_name().unwrap_or("siltline")
    }

    /// As `host:port`, for messages.
    pub fn place(&self) -> String {
        self.hosts.iter().map(|ways| format!("{}:{}", ways[0].get_host(), ways[0].get_port())).join(",")
    }

    pub async fn connect(&self) -> sqlx::Result<Connected> {
        let mut hosts = self.hosts.iter().collect_vec();
        if self.in_random_order {
            hosts.shuffle(&mut rand::rng());
        }
        let (mut second_best, mut failure) = (None, None);
        for ways in hosts {
            match within(self.timeout, log_in(ways)).await {
                Ok((connected, kind)) if kind.is(self.wanted) => return Ok(connected),
                Ok((connected, _)) if self.wanted == Wanted::PreferStandby => {
                    second_best = second_best.or(Some(connected))
                }
                Ok((connected, _)) => drop(connected.conn.close().await),
                // A server that turns the login down has answered for all, unless it is only starting or stopping.
                Err(cause) if cause.as_database_error().is_some() && state_of(&cause) != "57P03" => {
                    return second_best.ok_or(cause);
                }
                Err(cause) => failure = Some(cause),
            }
        }
        second_best.ok_or_else(|| match failure {
            Some(cause) if self.wanted == Wanted::Any || !self.has_several_hosts() => cause,
            failure => {
                let others = failure.map(|cause| format!(" ({cause})")).unwrap_or_default();
                io::Error::other(format!("no host that answers suits `target_session_attrs`{others}")).into()
            }
        })
    }

    /// Whether `connect` could have chosen this connection's server as it is now.
    pub async fn suits(&self, conn: &mut PgConnection) -> sqlx::Result<bool> {
        let kind = Kind::of(&sqlx::raw_sql(Kind::QUERY).fetch_one(conn).await?)?;
        Ok(self.wanted == Wanted::PreferStandby || kind.is(self.wanted))
    }
}

struct Kind {
    standby: bool,
    read_only: bool,
}

impl Kind {
    const QUERY: &str = "SELECT pg_is_in_recovery(), current_setting('transaction_read_only')::boolean";

    fn of(row: &sqlx::postgres::PgRow) -> sqlx::Result<Self> {
        Ok(Self { standby: row.try_get(0)?, read_only: row.try_get(1)? })
    }

    fn is(&self, wanted: Wanted) -> bool {
        match wanted {
            Wanted::Any => true,
            Wanted::ReadWrite => !self.read_only,
            Wanted::ReadOnly => self.read_only,
            Wanted::Primary => !self.standby,
            Wanted::Standby | Wanted::PreferStandby => self.standby,
        }
    }
}

/// `RESET` goes back to what the backend was started with. That is the name given here unless a pooler started it,
/// and in that case it takes the name off again, which PgBouncer would leave for the backend's next client.
async fn log_in(ways: &[PgConnectOptions]) -> sqlx::Result<(Connected, Kind)> {
    let name = format!("siltline {:08x}", rand::random::<u32>());
    let (mut options, mut outcome) = (&ways[0], ways[0].clone().application_name(&name).connect().await);
    if let (Err(cause), Some(other)) = (&outcome, ways.get(1))
        && is_for_want_of_the_other_way(cause)
    {
        let second = other.clone().application_name(&name).connect().await;
        if !second.as_ref().is_err_and(is_for_want_of_the_other_way) {
            (options, outcome) = (other, second);
        }
    }
    let mut conn = outcome?;
    let sql = format!("RESET application_name; {}, current_setting('application_name')", Kind::QUERY);
    let row = sqlx::raw_sql(sqlx::AssertSqlSafe(sql)).fetch_all(&mut conn).await?.pop();
    let row = row.ok_or(sqlx::Error::RowNotFound)?;
    Ok((Connected { conn, options: options.clone(), pooled: row.try_get::<&str, _>(2)? != name }, Kind::of(&row)?))
}

/// The server has no TLS, or its rules turn this way down. A certificate that fails is no reason for plain text.
fn is_for_want_of_the_other_way(cause: &sqlx::Error) -> bool {
    match cause {
        sqlx::Error::Tls(cause) => cause.to_string().contains("does not support TLS"),
        _ => state_of(cause) == "28000",
    }
}

fn ways_to(host: &Host, address: &Address) -> Result<Vec<PgConnectOptions>> {
    let has_socket = |folder: &&str| Path::new(folder).join(format!(".s.PGSQL.{}", host.port)).exists();
    let name = match &*host.name {
        "" => SOCKET_FOLDERS.into_iter().find(has_socket).unwrap_or("localhost"),
        name => name,
    };
    // Only from a URL does the driver take `options` as they stand, and consult the password file.
    let mut url = Url::parse("postgres://").expect("a URL");
    let Address { user, password, database, options, application_name, tls, .. } = address;
    let optional = [
        ("user", user),
        ("password", password),
        ("dbname", database),
        ("options", options),
        ("application_name", application_name),
        ("hostaddr", &host.ip.map(|ip| ip.to_string())),
    ];
    url.query_pairs_mut()
        .extend_pairs([("host", name), ("port", &host.port.to_string())])
        .extend_pairs(optional.iter().filter_map(|(name, value)| Some((name, value.as_ref()?))));
    let options = PgConnectOptions::from_url(&url).map_err(|cause| invalid(cause.to_string()))?;
    // PgBouncer refuses `extra_float_digits` at start-up.
    let mut options = options.host(name).extra_float_digits(None).disable_statement_logging();
    let plain = options.clone().ssl_mode(PgSslMode::Disable);
    if name.starts_with('/') {
        return Ok(vec![plain]);
    }

    let (mode, trust) = tls.resolve(Mode::Prefer, libpq_file("root.crt"))?;
    if let (Some(certificate), Some(key)) = (&tls.certificate, &tls.key) {
        options = options.ssl_client_cert(certificate).ssl_client_key(key);
    }
    let verified = if mode == Mode::VerifyFull { PgSslMode::VerifyFull } else { PgSslMode::VerifyCa };
    let encrypted = match trust {
        Trust::Anyone if mode == Mode::Prefer => options.ssl_mode(PgSslMode::Prefer),
        Trust::Anyone => options.ssl_mode(PgSslMode::Require),
        Trust::File(_) if libpq_file("root.crl").is_some_and(|list| list.exists()) => {
            return Err(invalid("siltline does not honour the revocations in ~/.postgresql/root.crl"));
        }
        Trust::File(root) => options.ssl_mode(verified).ssl_root_cert(root),
        Trust::System => options.ssl_mode(verified).ssl_root_cert_from_pem(roots::system_as_pem()),
    };
    Ok(match mode {
        Mode::Disable => vec![plain],
        Mode::Allow => vec![plain, encrypted],
        Mode::Prefer => vec![encrypted, plain],
        _ => vec![encrypted],
    })
}

fn libpq_file(name: &str) -> Option<PathBuf> {
    std::env::home_dir().map(|home| home.join(".postgresql").join(name))
}

//! What a URL's parameters mean. Each one is honoured or refused by name.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use itertools::Itertools;
use url::Url;

use super::tls::{Mode, Tls};
use super::url::invalid;
use crate::error::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// libpq's variables, with the parameters that they stand in for.
const VARIABLES: [(&str, &str); 22] = [
    ("PGHOST", "host"),
    ("PGHOSTADDR", "hostaddr"),
    ("PGPORT", "port"),
    ("PGDATABASE", "dbname"),
    ("PGUSER", "user"),
    ("PGPASSWORD", "password"),
    ("PGOPTIONS", "options"),
    ("PGAPPNAME", "application_name"),
    ("PGCONNECT_TIMEOUT", "connect_timeout"),
    ("PGTARGETSESSIONATTRS", "target_session_attrs"),
    ("PGLOADBALANCEHOSTS", "load_balance_hosts"),
    ("PGSSLMODE", "sslmode"),
    ("PGSSLROOTCERT", "sslrootcert"),
    ("PGSSLCERT", "sslcert"),
    ("PGSSLKEY", "sslkey"),
    ("PGSSLCRL", "sslcrl"),
    ("PGSSLCRLDIR", "sslcrldir"),
    ("PGSSLMINPROTOCOLVERSION", "ssl_min_protocol_version"),
    ("PGCHANNELBINDING", "channel_binding"),
    ("PGGSSENCMODE", "gssencmode"),
    ("PGREQUIREAUTH", "require_auth"),
    ("PGSERVICE", "service"),
];

/// Not `Debug`, because of the password.
#[derive(Clone)]
pub struct Address {
    pub hosts: Vec<Host>,
    pub user: Option<String>,
    pub password: Option<String>,
    pub database: Option<String>,
    pub tls: Tls,
    /// For each host.
    pub connect_timeout: Duration,
    pub options: Option<String>,
    pub application_name: Option<String>,
    pub wanted: Wanted,
    pub in_random_order: bool,
}

#[derive(Clone)]
pub struct Host {
    /// A name, an IP address or a socket's path. Empty is the local default.
    pub name: String,
    /// Spares looking the name up.
    pub ip: Option<IpAddr>,
    pub port: u16,
}

/// `target_session_attrs`.
#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    Any,
    ReadWrite,
    ReadOnly,
    Primary,
    Standby,
    PreferStandby,
}

pub fn is_mysql(url: &Url) -> bool {
    matches!(url.scheme(), "mysql" | "mariadb")
}

/// A normalised URL with its gaps filled from libpq's variables.
pub fn completed(url: &Url) -> Url {
    let set = VARIABLES.iter().filter_map(|(variable, name)| Some((name, std::env::var(variable).ok()?)));
    let mut whole = url.clone();
    whole.query_pairs_mut().clear().extend_pairs(set).extend_pairs(url.query_pairs());
    whole
}

impl Address {
    /// Reads a normalised URL, and no file.
    pub fn of(url: &Url) -> Result<Self> {
        let mut address = Self {
            hosts: Vec::new(),
            user: None,
            password: None,
            database: None,
            tls: Tls::default(),
            connect_timeout: CONNECT_TIMEOUT,
            options: None,
            application_name: None,
            wanted: Wanted::Any,
            in_random_order: false,
        };
        let (mysql, mut names, mut ips, mut ports) = (is_mysql(url), None, None, None);
        let mut socket = None;
        for (name, value) in url.query_pairs() {
            let parameter = Parameter { name: &name, value: &value };
            match &*parameter.plain_name() {
                "host" => names = parameter.text(),
                "port" => ports = parameter.text(),
                "hostaddr" if !mysql => ips = parameter.text(),
                "socket" if mysql => socket = parameter.text(),
                "user" => address.user = parameter.text(),
                "password" => address.password = parameter.text(),
                "dbname" => address.database = parameter.text(),
                "connecttimeout" => address.connect_timeout = parameter.seconds()?,
                "sslmode" => address.tls.mode = Some(parameter.mode()?),
                "ssl" | "requiressl" | "usessl" => address.tls.insist(parameter.among(&switch(Mode::Require))?),
                "sslverifyservercert" if mysql => address.tls.insist(parameter.among(&switch(Mode::VerifyFull))?),
                "sslrootcert" | "sslca" => address.tls.root = parameter.text().map(PathBuf::from),
                "sslcert" => address.tls.certificate = parameter.text().map(PathBuf::from),
                "sslkey" => address.tls.key = parameter.text().map(PathBuf::from),
                "charset" if mysql => parameter.only(&["utf8mb4"])?,
                _ if mysql => return Err(parameter.unknown()),
                _ => address.set_for_postgres(parameter)?,
            }
        }
        address.hosts = hosts(socket.or(names), ips, ports, if mysql { 3306 } else { 5432 })?;
        address.tls.check()?;
        Ok(address)
    }

    fn set_for_postgres(&mut self, parameter: Parameter) -> Result<()> {
        match parameter.name {
            "options" => self.options = parameter.text(),
            "application_name" => self.application_name = parameter.text(),
            "load_balance_hosts" => self.in_random_order = parameter.among(&[("disable", false), ("random", true)])?,
            "target_session_attrs" => {
                self.wanted = parameter.among(&[
                    ("any", Wanted::Any),
                    ("read-write", Wanted::ReadWrite),
                    ("read-only", Wanted::ReadOnly),
                    ("primary", Wanted::Primary),
                    ("standby", Wanted::Standby),
                    ("prefer-standby", Wanted::PreferStandby),
                ])?;
            }
            // These values ask for no more than siltline does anyway.
            "channel_binding" => parameter.only(&["disable", "prefer"]).map_err(|error| {
                error.hint("siltline cannot bind a login to its channel. `sslmode=verify-full` proves the server too.")
            })?,
            "gssencmode" => parameter.only(&["disable", "prefer"])?,
            "sslnegotiation" => parameter.only(&["postgres"])?,
            "ssl_min_protocol_version" => parameter.only(&["TLSv1", "TLSv1.1", "TLSv1.2"])?,
            "client_encoding" => parameter.only(&["UTF8", "UTF-8"])?,
            _ => return Err(parameter.unknown()),
        }
        Ok(())
    }
}

fn hosts(names: Option<String>, ips: Option<String>, ports: Option<String>, usual_port: u16) -> Result<Vec<Host>> {
    let [names, ips, ports] = [&names, &ips, &ports].map(|list| list.iter().flat_map(|it| it.split(',')).collect_vec());
    let count = names.len().max(ips.len()).max(1);
    if ![0, count].contains(&names.len()) || ![0, count].contains(&ips.len()) || ![0, 1, count].contains(&ports.len()) {
        return Err(invalid("`host`, `hostaddr` and `port` list different numbers of servers"));
    }
    let host = |place: usize| {
        let [name, ip, port] = [names.get(place), ips.get(place), ports.get(place).or(ports.first())]
            .map(|item| item.copied().filter(|item| !item.is_empty()));
        Ok(Host {
            name: name.or(ip).unwrap_or_default().to_owned(),
            ip: ip.map(str::parse).transpose().map_err(|_| invalid("`hostaddr` must be an IP address"))?,
            port: port.map_or(Ok(usual_port), str::parse).map_err(|_| invalid("`port` must be a port number"))?,
        })
    };
    (0..count).map(host).collect()
}

/// No error quotes the value, which may be a secret under a misspelt name.
#[derive(Clone, Copy)]
struct Parameter<'a> {
    name: &'a str,
    value: &'a str,
}

impl Parameter<'_> {
    /// Drivers differ over `sslmode`, `ssl-mode`, `ssl_mode` and `sslMode`, and over `verify-ca` and `VERIFY_CA`.
    fn plain_name(self) -> String {
        plain(self.name)
    }

    fn text(self) -> Option<String> {
        (!self.value.is_empty()).then(|| self.value.to_owned())
    }

    fn among<T: Copy>(self, choices: &[(&str, T)]) -> Result<T> {
        let chosen = choices.iter().find(|(word, _)| plain(word) == plain(self.value));
        chosen.map(|(_, meaning)| *meaning).ok_or_else(|| {
            let words = choices.iter().map(|(word, _)| word).join(", ");
            invalid(format!("siltline honours `{}` only as one of: {words}", self.name))
        })
    }

    fn only(self, words: &[&str]) -> Result<()> {
        self.among(&words.iter().map(|word| (*word, ())).collect_vec())
    }

    fn mode(self) -> Result<Mode> {
        self.among(&[
            ("disable", Mode::Disable),
            ("allow", Mode::Allow),
            ("prefer", Mode::Prefer),
            ("require", Mode::Require),
            ("verify-ca", Mode::VerifyCa),
            ("verify-full", Mode::VerifyFull),
            ("DISABLED", Mode::Disable),
            ("PREFERRED", Mode::Prefer),
            ("REQUIRED", Mode::Require),
            ("VERIFY_IDENTITY", Mode::VerifyFull),
        ])
    }

    /// To libpq 0 is for ever, which would let one server hold a worker.
    fn seconds(self) -> Result<Duration> {
        let seconds = self.value.parse::<u16>().ok().filter(|seconds| *seconds > 0);
        let seconds = seconds.ok_or_else(|| invalid(format!("`{}` must be from 1 to 65535 seconds", self.name)))?;
        Ok(Duration::from_secs(seconds.into()))
    }

    fn unknown(self) -> Error {
        invalid(format!("siltline does not honour the parameter `{}`", self.name))
            .hint("Remove it. The manual's page on connections lists those that it does.")
    }
}

/// Drivers disagree on what is left when such a parameter is off, so `sslmode` must say it.
fn switch(mode: Mode) -> [(&'static str, Mode); 2] {
    [("true", mode), ("1", mode)]
}

fn plain(word: &str) -> String {
    word.replace(['-', '_'], "").to_lowercase()
}

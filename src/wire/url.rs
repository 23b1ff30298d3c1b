//! The syntax of a connection URL. libpq's is wider than the web's: several hosts, or none, or a socket's path.

use std::borrow::Cow;

use itertools::Itertools;
use percent_encoding::percent_decode_str;
use url::Url;

use crate::error::{Code, Error, Result};

pub const HIDDEN: &str = "***";
/// The parameters whose values replies show. Any other may be a key, or a misspelt `password`.
const HARMLESS: &str = "host hostaddr port socket dbname user application_name options charset connect_timeout \
                        target_session_attrs load_balance_hosts channel_binding gssencmode ssl sslmode ssl-mode \
                        ssl_mode sslrootcert ssl-root-cert sslca ssl-ca sslcert ssl-cert";

/// Still percent-encoded.
struct Parts<'a> {
    scheme: &'a str,
    login: Option<&'a str>,
    hosts: &'a str,
    /// With its `/`.
    path: &'a str,
    query: Vec<(&'a str, &'a str)>,
}

impl<'a> Parts<'a> {
    fn of(text: &'a str) -> Result<Self> {
        let is_known = |scheme: &str| ["postgres", "postgresql", "mysql", "mariadb"].contains(&&*scheme.to_lowercase());
        let (scheme, rest) = (text.trim().split_once("://").filter(|(scheme, _)| is_known(scheme)))
            .ok_or_else(|| invalid("must start with postgres://, mysql://, mariadb://, file:// or s3://"))?;
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (login, hosts) =
            authority.rsplit_once('@').map_or((None, authority), |(login, hosts)| (Some(login), hosts));
        let pairs = query.split('&').filter(|pair| !pair.is_empty());
        let query = pairs.map(|pair| pair.split_once('=').unwrap_or((pair, ""))).collect_vec();
        // A bare `/`, `?` or `#` in a password moves the rest of it to where nothing would hide it.
        let is_stray = |(name, value): &(&str, &str)| {
            name.contains('@') || (value.contains('@') && login.is_none() && !["user", "password"].contains(name))
        };
        if path.contains('@') || text.contains('#') || query.iter().any(is_stray) {
            return Err(misspelt("holds a stray `@` or `#`"));
        }
        Ok(Self { scheme, login, hosts, path, query })
    }
}

/// The same URL with each of its parts as a parameter, in the order in which later ones override earlier ones.
/// No error quotes the text, which may hold a password.
pub fn normalise(text: &str) -> Result<Url> {
    let parts = Parts::of(text)?;
    let login = parts.login.unwrap_or_default();
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (hosts, ports): (Vec<_>, Vec<_>) = parts.hosts.split(',').map(host_and_port).collect::<Result<_>>()?;
    let (hosts, ports) = (hosts.join(","), ports.join(","));
    let database = parts.path.strip_prefix('/').unwrap_or_default();
    let given = [("user", user), ("password", password), ("host", &hosts), ("port", &ports), ("dbname", database)];

    let mut url = Url::parse(&format!("{}://", parts.scheme)).map_err(|cause| misspelt(&cause.to_string()))?;
    for (name, value) in given.into_iter().filter(|(_, value)| !value.is_empty()).chain(parts.query) {
        if value == HIDDEN {
            return Err(invalid("the password is the placeholder that replies show").hint("Send the real one."));
        }
        url.query_pairs_mut().append_pair(&decoded(name)?, &decoded(value)?);
    }
    Ok(url)
}

fn host_and_port(text: &str) -> Result<(&str, &str)> {
    let (host, port) = match text.strip_prefix('[') {
        Some(rest) => {
            let (host, rest) = rest.split_once(']').ok_or_else(|| misspelt("an IPv6 address lacks its `]`"))?;
            (host, rest.strip_prefix(':').unwrap_or(rest))
        }
        None => text.split_once(':').unwrap_or((text, "")),
    };
    if port.is_empty() || port.parse::<u16>().is_ok() { Ok((host, port)) } else { Err(misspelt("invalid port number")) }
}

/// A `+` is itself, as it is to libpq.
fn decoded(text: &str) -> Result<Cow<'_, str>> {
    let decoded = percent_decode_str(text).decode_utf8().ok().filter(|text| !text.contains('\0'));
    decoded.ok_or_else(|| misspelt("holds a NUL, or bytes that are not UTF-8"))
}

/// The text with `***` for whatever may be a secret.
pub fn redacted(text: &str) -> String {
    let Ok(Parts { scheme, login, hosts, path, query }) = Parts::of(text) else { return HIDDEN.to_owned() };
    let login = login.map(|login| match login.split_once(':') {
        Some((user, _)) => format!("{user}:{HIDDEN}@"),
        None => format!("{login}@"),
    });
    let shown = |(name, value): &(&str, &str)| {
        format!("{name}={}", if HARMLESS.split(' ').contains(name) { value } else { HIDDEN })
    };
    let mark = if query.is_empty() { "" } else { "?" };
    format!("{scheme}://{}{hosts}{path}{mark}{}", login.unwrap_or_default(), query.iter().map(shown).join("&"))
}

pub fn invalid(message: impl Into<String>) -> Error {
    Error::new(Code::InvalidConnection, message).at("url")
}

fn misspelt(message: &str) -> Error {
    invalid(message)
        .hint("Write postgres://user:password@host:5432/database, percent-encoding any of @ / ? # in the password.")
}

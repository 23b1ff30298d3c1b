//! Where a source is.

use serde::{Deserialize, Serialize};
use url::Url;
use utoipa::ToSchema;

use super::mask::MASK_KEY;
use super::written::is_default;
use crate::error::{Code, Error, Result};
use crate::wire::address::Address;
use crate::wire::location::Location;
use crate::wire::url::{normalise, redacted};

/// The built-in connection.
pub const WAREHOUSE: &str = "warehouse";

/// Not `Debug`, because `url` may hold a password. Show [`Connection::redacted`].
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Connection {
    /// `postgres://…`, `mysql://…`, `mariadb://…`, `file://…` or `s3://…`. Replies show `***` for its password.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// A variable of the daemon's environment that holds the URL, which keeps the password out of the catalog.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url_env: Option<String>,
    /// A file beneath the daemon's `--secrets-dir` that holds the URL. It is read at each use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url_file: Option<String>,
    /// How many runs may read from this connection at once, across all daemons.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(minimum = 1, maximum = 65535)]
    pub max_concurrent_runs: Option<u16>,
    /// Allows `replication` from a PostgreSQL server whose slots may hold any amount of WAL.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unbounded_wal: bool,
}

impl Connection {
    pub fn validate(&self) -> Result<()> {
        if self.max_concurrent_runs == Some(0) {
            return Err(invalid("max_concurrent_runs", "must be at least 1"));
        }
        match (&self.url, &self.url_env, &self.url_file) {
            (Some(url), None, None) => Self::parse_url(url).map(drop),
            (None, Some(name), None) if name.eq_ignore_ascii_case("DATABASE_URL") => {
                Err(invalid("url_env", "may not name DATABASE_URL")
                    .hint("To read from the warehouse, use the built-in connection `warehouse`."))
            }
            (None, Some(name), None) if name == MASK_KEY => Err(invalid("url_env", "may not name the mask's key")),
            (None, Some(name), None)
                if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') =>
            {
                Err(invalid("url_env", "must be the name of an environment variable, such as SHOP_URL"))
            }
            (None, None, Some(name))
                if name.is_empty() || name.contains([':', '\0']) || name.split('/').any(|part| part == "..") =>
            {
                Err(invalid("url_file", "must name a file beneath the daemon's --secrets-dir, such as shop.url"))
            }
            (None, Some(_), None) | (None, None, Some(_)) => Ok(()),
            _ => Err(invalid("url", "give one of `url`, `url_env` and `url_file`")),
        }
    }

    /// The normalised URL, all of which siltline honours. No error quotes the text, which may hold a password.
    pub fn parse_url(text: &str) -> Result<Url> {
        if Location::is_meant(text) {
            return Location::parse(text);
        }
        let url = normalise(text)?;
        Address::of(&url).map(|_| url)
    }

    pub fn redacted(&self) -> Self {
        let hide = |url| if Location::is_meant(url) { Location::redacted(url) } else { redacted(url) };
        Self { url: self.url.as_deref().map(hide), ..self.clone() }
    }
}

fn invalid(field: &str, message: &str) -> Error {
    Error::new(Code::InvalidConnection, message).at(field)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_hidden_or_the_url_is_refused() {
        for url in
            ["//u:s3cret@h/d", "//u@h/d?password=s3cret", "//u:1/s3cret@h/d", "//u:1?s3cret@h/d", "//u:#s3cret@h"]
        {
            for scheme in ["postgres", "s3", "file"] {
                let connection = Connection { url: Some(format!("{scheme}:{url}")), ..Connection::default() };
                let shown =
                    connection.validate().map_or_else(|error| error.message, |()| connection.redacted().url.unwrap());
                assert!(!shown.contains("s3cret"), "{shown}");
            }
        }
    }
}

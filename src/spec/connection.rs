//! Where a source database is.

use serde::{Deserialize, Serialize};
use url::Url;
use utoipa::ToSchema;

use crate::error::{Code, Error, Result};

/// The built-in connection.
pub const WAREHOUSE: &str = "warehouse";

const HIDDEN: &str = "***";
/// The parameters whose values replies show. Any other may be a key, or a misspelt `password`.
const HARMLESS: &str = "host hostaddr port socket dbname user application_name options charset collation timezone \
                        sslmode ssl-mode sslrootcert ssl-root-cert sslca ssl-ca sslcert ssl-cert";

/// Not `Debug`, because `url` may hold a password. Show [`Connection::redacted`].
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Connection {
    /// `postgres://…`, `mysql://…` or `mariadb://…`. Replies show `***` for its password.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// A variable of the daemon's environment that holds the URL, which keeps the password out of the catalog.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url_env: Option<String>,
    /// How many runs may read from this connection at once, across all daemons.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(minimum = 1, maximum = 65535)]
    pub max_concurrent_runs: Option<u16>,
}

impl Connection {
    pub fn validate(&self) -> Result<()> {
        if self.max_concurrent_runs == Some(0) {
            return Err(invalid("max_concurrent_runs", "must be at least 1"));
        }
        match (&self.url, &self.url_env) {
            (Some(url), None) => Self::parse_url(url).map(drop),
            (None, Some(name)) if name.eq_ignore_ascii_case("DATABASE_URL") => {
                Err(invalid("url_env", "may not name DATABASE_URL")
                    .hint("To read from the warehouse, use the built-in connection `warehouse`."))
            }
            (None, Some(name)) if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') => {
                Err(invalid("url_env", "must be the name of an environment variable, such as SHOP_URL"))
            }
            (None, Some(_)) => Ok(()),
            _ => Err(invalid("url", "give either `url` or `url_env`")),
        }
    }

    /// No error quotes the text, which may hold a password.
    pub fn parse_url(text: &str) -> Result<Url> {
        let encode =
            "Write postgres://user:password@host:5432/database, percent-encoding any of @ / ? # in the password.";
        let url = Url::parse(text.trim()).map_err(|cause| invalid("url", &cause.to_string()).hint(encode))?;
        if !matches!(url.scheme(), "postgres" | "postgresql" | "mysql" | "mariadb") || !url.has_authority() {
            return Err(invalid("url", "must start with postgres://, mysql:// or mariadb://"));
        }
        // A bare `/`, `?` or `#` in a password moves the rest of it to where nothing would hide it.
        let in_query_names = url.query_pairs().any(|(name, _)| name.contains('@'));
        if url.path().contains('@') || url.fragment().is_some() || in_query_names {
            return Err(invalid("url", "holds a stray `@` or `#`").hint(encode));
        }
        if url.password() == Some(HIDDEN) || url.query_pairs().any(|(_, value)| value == HIDDEN) {
            return Err(invalid("url", "the password is the placeholder that replies show").hint("Send the real one."));
        }
        Ok(url)
    }

    pub fn redacted(&self) -> Self {
        let hide = |text: &str| {
            let mut url = Url::parse(text.trim()).ok()?;
            if url.password().is_some() {
                url.set_password(Some(HIDDEN)).ok()?;
            }
            let pairs: Vec<_> = url.query_pairs().into_owned().collect();
            let secret = |name: &str| !HARMLESS.split(' ').any(|harmless| harmless == name);
            if pairs.iter().any(|(name, _)| secret(name)) {
                let shown = pairs.iter().map(|(name, value)| (name, if secret(name) { HIDDEN } else { value }));
                url.query_pairs_mut().clear().extend_pairs(shown);
            }
            Some(url.to_string())
        };
        Self { url: self.url.as_deref().map(|text| hide(text).unwrap_or_else(|| HIDDEN.to_owned())), ..self.clone() }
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
            let connection = Connection { url: Some(format!("postgres:{url}")), ..Connection::default() };
            let shown =
                connection.validate().map_or_else(|error| error.message, |()| connection.redacted().url.unwrap());
            assert!(!shown.contains("s3cret"), "{shown}");
        }
    }
}

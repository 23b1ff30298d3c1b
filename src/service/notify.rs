//! Where webhooks may go.

use std::sync::Arc;

use url::Url;

use crate::error::{Error, Result};

/// Each entry is `host`, for any port, or `host:port`.
#[derive(Clone)]
pub struct AllowedHosts(pub Arc<[String]>);

impl AllowedHosts {
    /// No error quotes the URL, whose path is often a secret.
    pub fn check(&self, url: &str) -> Result<Url> {
        let refuse = |reason: String| Error::invalid_job("notify.url", reason);
        let url = Url::parse(url).map_err(|cause| refuse(cause.to_string()))?;
        let ("http" | "https", Some(host), Some(port)) = (url.scheme(), url.host_str(), url.port_or_known_default())
        else {
            return Err(refuse("must start with http:// or https://".to_owned()));
        };
        if !url.username().is_empty() || url.password().is_some() {
            return Err(refuse("may not hold a login, since operators can read a job".to_owned())
                .hint("The receiver can tell a webhook from siltline by its signature."));
        }
        let with_port = format!("{host}:{port}");
        let names_it = |entry: &String| [host, &with_port].iter().any(|name| entry.trim().eq_ignore_ascii_case(name));
        if !self.0.iter().any(names_it) {
            return Err(refuse(format!("the daemon's settings allow no webhooks to {with_port}"))
                .hint("Add the host to SILTLINE_WEBHOOK_HOSTS, and set SILTLINE_WEBHOOK_SECRET."));
        }
        Ok(url)
    }
}

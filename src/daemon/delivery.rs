//! What webhooks and lineage events share: how they are posted, and how often.

use std::time::Duration;

use crate::wire::roots;

pub const REPLY_TIMEOUT: Duration = Duration::from_secs(10);
/// The last comes about nine hours after the first.
pub const MAX_ATTEMPTS: i32 = 16;

pub fn delay_after(attempts: i32) -> Duration {
    Duration::from_secs(1 << (attempts - 1))
}

pub fn client() -> reqwest::Result<reqwest::Client> {
    reqwest::Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .tls_certs_only(roots::for_https())
        .timeout(REPLY_TIMEOUT)
        .user_agent(concat!("siltline/", env!("CARGO_PKG_VERSION")))
        .build()
}

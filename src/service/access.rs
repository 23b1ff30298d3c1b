//! Who is asking.

use std::time::Duration;

use super::state::Service;
use super::tokens;
use crate::catalog::sessions;
pub use crate::catalog::tokens::Role;
use crate::error::{Code, Error, Result};

const SESSION: Duration = Duration::from_hours(12);

#[derive(Clone)]
pub struct Caller {
    /// The token's name. `None` on a daemon that asks for no token.
    pub name: Option<String>,
    pub role: Role,
}

impl Caller {
    pub fn is(&self, role: Role) -> bool {
        self.role >= role
    }

    pub fn require(&self, role: Role) -> Result<()> {
        if self.is(role) {
            return Ok(());
        }
        Err(Error::new(Code::Forbidden, format!("this takes the role `{role}`, and the token has `{}`", self.role)))
    }

    pub fn sees_values(&self) -> bool {
        self.is(Role::Operator)
    }
}

impl Service {
    /// Only a daemon on loopback that has never known a token asks for none.
    pub async fn asks_for_tokens(&self) -> Result<bool> {
        Ok(!self.listens_on_loopback || !self.lookups.tokens.ask(()).await?.is_empty())
    }

    pub async fn authenticate(&self, secret: Option<&str>) -> Result<Caller> {
        self.holder_of(secret.map(tokens::digest)).await
    }

    /// Returns the session's own secret. `None` on a daemon that asks for no token.
    pub async fn sign_in(&self, token: &str) -> Result<Option<String>> {
        if self.authenticate(Some(token)).await?.name.is_none() {
            return Ok(None);
        }
        let secret = hex::encode(rand::random::<[u8; 32]>());
        sessions::begin(&self.pool, &tokens::digest(&secret), &tokens::digest(token), SESSION).await?;
        Ok(Some(secret))
    }

    pub async fn signed_in(&self, session: &str) -> Result<Caller> {
        self.holder_of(sessions::token(&self.pool, &tokens::digest(session)).await?).await
    }

    pub async fn sign_out(&self, session: &str) -> Result<()> {
        sessions::end(&self.pool, &tokens::digest(session)).await
    }

    async fn holder_of(&self, digest: Option<Vec<u8>>) -> Result<Caller> {
        let known = self.lookups.tokens.ask(()).await?;
        if let Some(Some(token)) = digest.as_ref().and_then(|digest| known.get(digest)) {
            return Ok(Caller { name: Some(token.name.clone()), role: token.role });
        }
        if !self.listens_on_loopback || !known.is_empty() {
            let reason = if digest.is_some() { "the token is unknown or revoked" } else { "a token is required" };
            return Err(Error::new(Code::Unauthorized, reason)
                .hint("Make one with `siltline token create`, and send it as `Authorization: Bearer TOKEN`."));
        }
        Ok(Caller { name: None, role: Role::Admin })
    }
}

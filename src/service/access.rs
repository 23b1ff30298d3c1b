//! Who is asking.

use super::state::Service;
use super::tokens;
pub use crate::catalog::tokens::Role;
use crate::error::{Code, Error, Result};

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
        let known = self.lookups.tokens.ask(()).await?;
        if let Some(Some(token)) = secret.and_then(|secret| known.get(&tokens::digest(secret)[..])) {
            return Ok(Caller { name: Some(token.name.clone()), role: token.role });
        }
        if !self.listens_on_loopback || !known.is_empty() {
            let reason = if secret.is_some() { "the token is unknown or revoked" } else { "a token is required" };
            return Err(Error::new(Code::Unauthorized, reason)
                .hint("Make one with `siltline token create`, and send it as `Authorization: Bearer TOKEN`."));
        }
        Ok(Caller { name: None, role: Role::Admin })
    }
}

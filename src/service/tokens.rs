//! Making and revoking tokens. These need no daemon, so that the first token can be made.

use sha2::{Digest, Sha256};
use sqlx::PgPool;

pub use crate::catalog::tokens::{Role, Token};
use crate::error::{Code, Error, Result};
use crate::{catalog, spec};

/// Returns the secret, which cannot be shown again.
pub async fn create(pool: &PgPool, name: &str, role: Role) -> Result<String> {
    spec::check_name(name, Code::InvalidRequest)?;
    let secret = format!("silt_{}", hex::encode(rand::random::<[u8; 32]>()));
    if catalog::tokens::insert(pool, name, role, &digest(&secret)).await? {
        return Ok(secret);
    }
    Err(Error::new(Code::Conflict, format!("there is a token named `{name}` already"))
        .hint("Revoke it first, or choose another name."))
}

pub async fn list(pool: &PgPool) -> Result<Vec<Token>> {
    catalog::tokens::list(pool).await
}

pub async fn revoke(pool: &PgPool, name: &str) -> Result<()> {
    if catalog::tokens::revoke(pool, name).await? {
        return Ok(());
    }
    Err(super::outcome::not_found("token", name, list(pool).await?.iter().map(|token| &*token.name)))
}

/// A secret has 256 random bits, so a fast digest is as safe as a slow one.
pub(super) fn digest(secret: &str) -> Vec<u8> {
    Sha256::digest(secret).to_vec()
}

//! Bearer tokens, known here only by their digests.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sqlx::PgExecutor;

use super::codec::variant;
use crate::error::Result;

/// Each role may do all that the one before it may.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Reads jobs, runs and SQL, but no row values
    Viewer,
    /// Also sees row values, and starts, cancels, pauses and reverts
    Operator,
    /// Also writes jobs and connections
    Admin,
}

crate::spec::display_as_written!(Role);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Token {
    pub name: String,
    pub role: Role,
    pub created_at: DateTime<Utc>,
}

fn token((name, role, created_at): (String, String, DateTime<Utc>)) -> Result<Token> {
    Ok(Token { name, role: variant(&role)?, created_at })
}

/// False if the name is taken.
pub async fn insert(db: impl PgExecutor<'_>, name: &str, role: Role, digest: &[u8]) -> Result<bool> {
    let query =
        sqlx::query("INSERT INTO siltline.tokens (digest, name, role) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING");
    Ok(query.bind(digest).bind(name).bind(role.to_string()).execute(db).await?.rows_affected() > 0)
}

pub async fn list(db: impl PgExecutor<'_>) -> Result<Vec<Token>> {
    let query =
        sqlx::query_as("SELECT name, role, created_at FROM siltline.tokens WHERE revoked_at IS NULL ORDER BY name");
    query.fetch_all(db).await?.into_iter().map(token).collect()
}

/// False if there is no such token.
pub async fn revoke(db: impl PgExecutor<'_>, name: &str) -> Result<bool> {
    let query = sqlx::query("UPDATE siltline.tokens SET revoked_at = now() WHERE name = $1 AND revoked_at IS NULL");
    Ok(query.bind(name).execute(db).await?.rows_affected() > 0)
}

/// Each token that has been valid at any time since `moment`, by digest. `None` for one that is now revoked.
pub async fn valid_since(db: impl PgExecutor<'_>, moment: DateTime<Utc>) -> Result<HashMap<Vec<u8>, Option<Token>>> {
    let query = sqlx::query_as(
        "SELECT digest, revoked_at IS NULL, name, role, created_at
           FROM siltline.tokens WHERE revoked_at IS NULL OR revoked_at >= $1",
    );
    let entry = |(digest, is_valid, name, role, created_at): (_, bool, _, _, _)| {
        Ok((digest, is_valid.then_some(token((name, role, created_at))?)))
    };
    query.bind(moment).fetch_all(db).await?.into_iter().map(entry).collect()
}

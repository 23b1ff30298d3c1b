//! What a user can ask for, and who may ask for it. The API and the dashboard both go through here.

pub mod access;
mod batch;
pub mod connections;
pub mod jobs;
pub mod metrics;
pub mod notify;
pub mod page;
pub mod questions;
pub mod runs;
pub mod signals;
pub mod standing;
pub mod tokens;
pub mod yaml;

use std::collections::HashMap;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use sqlx::PgPool;

use self::batch::Batcher;
use crate::catalog;
use crate::error::{Code, Error, Result};
use crate::load::Loader;

#[derive(Clone)]
pub struct Service {
    pub pool: PgPool,
    pub loader: Loader,
    pub signals: signals::Signals,
    pub metrics: Arc<metrics::Metrics>,
    pub webhook_hosts: notify::AllowedHosts,
    pub listens_on_loopback: bool,
    pub lookups: Arc<Lookups>,
}

/// What nearly every request asks of the catalog.
pub struct Lookups {
    tokens: Batcher<(), HashMap<Vec<u8>, Option<catalog::tokens::Token>>>,
    runs: Batcher<i64, HashMap<i64, catalog::runs::Record>>,
}

impl Lookups {
    /// `started_at` is when this daemon started, by the catalog's clock.
    pub fn new(pool: &PgPool, started_at: DateTime<Utc>) -> Self {
        let (for_tokens, for_runs) = (pool.clone(), pool.clone());
        Self {
            tokens: Batcher::new(move |_| {
                let pool = for_tokens.clone();
                async move { catalog::tokens::valid_since(&pool, started_at).await }
            }),
            runs: Batcher::new(move |ids: Vec<i64>| {
                let pool = for_runs.clone();
                async move { catalog::runs::find_all(&pool, &ids).await }
            }),
        }
    }
}

impl Service {
    /// Whether this daemon should be sent requests.
    pub async fn ready(&self) -> Result<()> {
        if self.signals.draining.is_cancelled() {
            return Err(Error::new(Code::WarehouseUnavailable, "this daemon is shutting down"));
        }
        catalog::now(&self.pool).await.map(drop)
    }
}

/// What saving a job or a connection did.
#[derive(Clone, Copy, PartialEq)]
pub enum Saved {
    Created,
    Replaced,
}

fn not_found<'a>(kind: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Error {
    Error::new(Code::NotFound, format!("there is no {kind} named {name:?}")).suggest(name, known)
}

/// Up to five names, for a message.
fn some_of(names: &[String]) -> String {
    let shown = names.iter().take(5).map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ");
    if names.len() > 5 { format!("{shown} and {} more", names.len() - 5) } else { shown }
}

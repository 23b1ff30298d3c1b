//! What the requests and workers of one daemon share.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use sqlx::PgPool;

use super::links::KnownLinks;
use super::pooling::Batcher;
use super::{crew, metrics, notify, signals};
use crate::catalog;
use crate::error::{Code, Error, Result};
use crate::load::Loader;

const READY_WITHIN: Duration = Duration::from_secs(6);

#[derive(Clone)]
pub struct Service {
    pub pool: PgPool,
    pub loader: Loader,
    pub signals: signals::Signals,
    pub crew: crew::Crew,
    pub metrics: Arc<metrics::Metrics>,
    pub webhook_hosts: notify::AllowedHosts,
    pub listens_on_loopback: bool,
    pub lookups: Arc<Lookups>,
}

/// What nearly every request asks of the catalog.
pub struct Lookups {
    pub(super) tokens: Batcher<(), HashMap<Vec<u8>, Option<catalog::tokens::Token>>>,
    pub(super) runs: Batcher<i64, HashMap<i64, catalog::runs::Record>>,
    pub(super) links: KnownLinks,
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
            links: KnownLinks::default(),
        }
    }
}

impl Service {
    /// Whether this daemon should be sent requests.
    pub async fn ready(&self) -> Result<()> {
        if self.signals.draining.is_cancelled() {
            return Err(Error::new(Code::WarehouseUnavailable, "this daemon is shutting down"));
        }
        let silent = |_| Error::new(Code::WarehouseUnavailable, "the warehouse does not answer");
        tokio::time::timeout(READY_WITHIN, catalog::now(&self.pool)).await.map_err(silent)??;
        self.crew.impasse().map_or(Ok(()), |why| Err(Error::new(Code::WarehouseUnavailable, why)))
    }
}

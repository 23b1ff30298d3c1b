//! The connections that loads work with.

use std::time::Duration;

use sqlx::postgres::{PgConnection, PgPool};

use crate::error::{Code, Error, Result};
use crate::model::short_cuts::ShortCuts;
use crate::source::{Database, Extractor, Sources};
use crate::spec::{Connection, WAREHOUSE};
use crate::wire::postgres::Endpoint;
use crate::{catalog, warehouse};

#[derive(Clone)]
pub struct Loader {
    warehouse: Endpoint,
    pub(super) sources: Sources,
    pub(super) pool: PgPool,
    /// How long a run can be reverted.
    pub(super) keep_undo: Duration,
    pub(super) short_cuts: ShortCuts,
}

impl Loader {
    pub fn new(warehouse: Endpoint, pool: PgPool, keep_undo: Duration, short_cuts: ShortCuts) -> Self {
        Self { sources: Sources::new(warehouse.clone()), warehouse, pool, keep_undo, short_cuts }
    }

    /// A warehouse connection for loads. It may serve one run after another, but not after an error or a dropped run.
    pub async fn connect(&self) -> Result<PgConnection> {
        warehouse::connect(&self.warehouse).await
    }

    pub(super) async fn extractor(&self, name: &str) -> Result<Box<dyn Extractor>> {
        self.sources.extractor(self.connection(name).await?.as_ref()).await
    }

    pub(super) async fn database(&self, name: &str) -> Result<Database> {
        self.sources.database(self.connection(name).await?.as_ref()).await
    }

    /// `None` is the warehouse itself.
    async fn connection(&self, name: &str) -> Result<Option<Connection>> {
        if name == WAREHOUSE {
            return Ok(None);
        }
        let connection = catalog::connections::find(&mut *self.pool.acquire().await?, name).await?;
        connection.map(Some).ok_or_else(|| Error::new(Code::NotFound, format!("there is no connection `{name}`")))
    }
}

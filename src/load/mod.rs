//! Loads, and the questions that need the same look at a job's source and target.

mod blame;
mod copy;
mod perform;
mod prepare;
mod preview;
mod questions;
mod record;
mod resume;
mod revert;
mod run;
mod sieve;
mod suggest;
mod upkeep;
mod verdict;

use sqlx::postgres::{PgConnectOptions, PgConnection, PgPool};

use crate::error::{Code, Error, Result};
use crate::source::{Source, Sources};
use crate::spec::WAREHOUSE;
use crate::{catalog, warehouse};

#[derive(Clone)]
pub struct Loader {
    warehouse: PgConnectOptions,
    pool: PgPool,
    sources: Sources,
}

impl Loader {
    pub fn new(warehouse: PgConnectOptions, pool: PgPool) -> Self {
        Self { sources: Sources::new(warehouse.clone()), warehouse, pool }
    }

    /// A warehouse connection for loads. It may serve one run after another, but not after an error or a dropped run.
    pub async fn connect(&self) -> Result<PgConnection> {
        warehouse::connect(&self.warehouse).await
    }

    async fn open(&self, name: &str) -> Result<Box<dyn Source>> {
        if name == WAREHOUSE {
            return self.sources.open(None).await;
        }
        let connection = catalog::connections::find(&mut *self.pool.acquire().await?, name).await?;
        let connection =
            connection.ok_or_else(|| Error::new(Code::NotFound, format!("there is no connection `{name}`")))?;
        self.sources.open(Some(&connection)).await
    }
}

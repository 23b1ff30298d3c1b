//! The connections that loads work with.

use std::sync::Arc;
use std::time::Duration;

use sqlx::postgres::{PgConnection, PgPool};

use crate::error::{Code, Error, Result};
use crate::model::mask::MaskKey;
use crate::model::short_cuts::ShortCuts;
use crate::source::files::Folder;
use crate::source::{Database, Extractor, Reach, Sources};
use crate::spec::{Connection, MASK_KEY, WAREHOUSE};
use crate::sql::literal;
use crate::warehouse::wal::WalWriter;
use crate::wire::postgres::Endpoint;
use crate::wire::turns::{Turn, Turns};
use crate::{catalog, warehouse};

/// How many requests may hold warehouse connections of their own. More than one source's share, in case it is sick.
const QUESTIONS_AT_ONCE: usize = 6;

#[derive(Clone)]
pub struct Loader {
    warehouse: Endpoint,
    pub(super) sources: Sources,
    pub(super) pool: PgPool,
    pub(super) wal: WalWriter,
    turns: Turns,
    /// How long a run can be reverted.
    pub(super) keep_undo: Duration,
    pub(super) short_cuts: ShortCuts,
}

impl Loader {
    pub fn new(
        warehouse: Endpoint,
        pool: PgPool,
        reach: Reach,
        mask_key: Option<MaskKey>,
        keep_undo: Duration,
        short_cuts: ShortCuts,
    ) -> Self {
        let turns = Turns::new(QUESTIONS_AT_ONCE, Code::WarehouseUnavailable);
        let sources = Sources::new(warehouse.clone(), pool.clone(), reach, mask_key);
        Self { sources, warehouse, wal: WalWriter::new(pool.clone()), pool, turns, keep_undo, short_cuts }
    }

    pub(super) fn mask_key(&self) -> Result<&MaskKey> {
        self.sources.mask_key.as_ref().ok_or_else(|| {
            Error::invalid_job("source.mask", format!("{MASK_KEY} is not set in the daemon's environment"))
                .hint("Set it where `siltline serve` runs, to the same key for every daemon.")
        })
    }

    /// A warehouse connection for loads. It may serve one run after another, but not after an error or a dropped run.
    pub async fn connect(&self) -> Result<PgConnection> {
        warehouse::connect(&self.warehouse).await
    }

    /// Gives a connection back the name that it had before it claimed a run.
    pub async fn rename(&self, conn: &mut PgConnection) -> Result<()> {
        let sql = format!("SET application_name = {}", literal(self.warehouse.application_name()));
        Ok(warehouse::execute(conn, &sql).await.map(drop)?)
    }

    /// For a request whose `work` connects to the warehouse, and perhaps reads `source`. The source's turn always comes
    /// first, so that no two requests wait for each other.
    pub async fn in_turn<T>(&self, source: Option<&str>, work: impl Future<Output = Result<T>>) -> Result<T> {
        let _at_source = match source {
            Some(name) => Some(self.source_turn(name).await?),
            None => None,
        };
        let _at_warehouse = self.turns.take().await?;
        work.await
    }

    pub(super) async fn source_turn(&self, name: &str) -> Result<Turn> {
        self.sources.turn(self.connection(name).await?.as_ref()).await
    }

    pub(super) async fn extractor(&self, name: &str) -> Result<Box<dyn Extractor>> {
        self.sources.extractor(name, self.connection(name).await?.as_ref()).await
    }

    /// For questions about it. `None` if the connection is to a database.
    pub(super) async fn folder(&self, name: &str) -> Result<Option<(Arc<dyn Folder>, Turn)>> {
        let connection = self.connection(name).await?;
        let Some(folder) = self.sources.folder(connection.as_ref())? else { return Ok(None) };
        Ok(Some((folder, self.sources.turn(connection.as_ref()).await?)))
    }

    pub(super) async fn database(&self, name: &str) -> Result<Database> {
        self.sources.database(name, self.connection(name).await?.as_ref()).await
    }

    pub(super) async fn connection(&self, name: &str) -> Result<Option<Connection>> {
        saved_connection(&mut *self.pool.acquire().await?, name).await
    }
}

/// `None` is the warehouse itself.
pub(super) async fn saved_connection(conn: &mut PgConnection, name: &str) -> Result<Option<Connection>> {
    if name == WAREHOUSE {
        return Ok(None);
    }
    let connection = catalog::connections::find(conn, name).await?;
    connection.map(Some).ok_or_else(|| Error::new(Code::NotFound, format!("there is no connection `{name}`")))
}

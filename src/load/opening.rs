//! Opening a job's source. Which files are new depends on what its target has taken.

use sqlx::PgConnection;

use super::loader::{Loader, saved_connection};
use super::prepare::{Prepared, starts_afresh};
use crate::catalog::{self, targets::TargetState};
use crate::error::{Code, Error, Result};
use crate::model::checkpoint::Definition;
use crate::model::position::Position;
use crate::model::task::RunRequest;
use crate::source::files::{Errand, Files};
use crate::source::{Extractor, Masked, discreet};
use crate::spec::{Connection, Named};
use crate::warehouse::{self, survey};

pub struct Opening {
    pub source: Box<dyn Extractor>,
    pub premise: Premise,
}

/// What the choice of files rests on: whether the target starts afresh, and the job's position. It is taken before
/// the target's lock, which must not be held while files settle.
pub struct Premise(Option<(bool, Option<Position>)>);

fn position(state: &TargetState) -> Option<Position> {
    state.checkpoint.as_ref().map(|last| last.source.position.clone())
}

impl Premise {
    pub fn check(&self, prepared: &Prepared) -> Result<()> {
        match self.0.as_ref().is_none_or(|was| *was == (prepared.starts_afresh, position(&prepared.state))) {
            true => Ok(()),
            false => Err(Error {
                passing: true,
                ..Error::new(Code::WarehouseError, "the target changed while files were chosen")
            }),
        }
    }
}

impl Loader {
    /// `conn` is in no transaction, before or after. `run` is `None` for a mere look.
    pub(super) async fn open(
        &self,
        conn: &mut PgConnection,
        job: Named<'_>,
        run: Option<&RunRequest>,
    ) -> Result<Opening> {
        let connection = saved_connection(conn, &job.1.source.connection).await?;
        self.open_by(connection.as_ref(), conn, job, run).await
    }

    /// The connection need not be saved. `None` is the warehouse itself.
    pub(super) async fn open_by(
        &self,
        connection: Option<&Connection>,
        conn: &mut PgConnection,
        job: Named<'_>,
        run: Option<&RunRequest>,
    ) -> Result<Opening> {
        if job.1.source.mask.is_empty() {
            return self.open_clear(connection, conn, job, run).await;
        }
        let key = self.mask_key()?.clone();
        let Opening { source, premise } = self.open_clear(connection, conn, job, run).await.map_err(discreet)?;
        Ok(Opening { source: Box::new(Masked::new(source, key)), premise })
    }

    async fn open_clear(
        &self,
        connection: Option<&Connection>,
        conn: &mut PgConnection,
        (name, job): Named<'_>,
        run: Option<&RunRequest>,
    ) -> Result<Opening> {
        let folder = job.source.files.as_ref().map(|_| self.sources.folder(connection)).transpose()?.flatten();
        let Some(folder) = folder else {
            let source = self.sources.extractor(&job.source.connection, connection).await?;
            return Ok(Opening { source, premise: Premise(None) });
        };
        warehouse::begin(conn, job.extract.zone(), "siltline ledger").await?;
        let (found, state) = survey::target(conn, name, &job.target).await?;
        let is_afresh = starts_afresh(&found, &state);
        let ledger = if is_afresh { Vec::new() } else { catalog::ledger::entries(conn, found.id).await? };
        warehouse::execute(conn, "ROLLBACK").await?;
        let mark = match position(&state) {
            Some(Position::Files(mark)) if !is_afresh => mark,
            _ => Default::default(),
        };
        let last = state.checkpoint.as_ref().and_then(|last| last.definition.as_ref());
        let is_edited = Definition::of(job).edited_since(last).is_some();
        let source = Box::new(Files::open(folder, Errand { job, run, ledger, mark, is_edited }).await?);
        Ok(Opening { source, premise: Premise(Some((is_afresh, position(&state)))) })
    }
}

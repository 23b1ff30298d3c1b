//! A worker's part: noting that a run has begun, and what it reads and writes. No fault here fails the run.

use std::convert::Infallible;
use std::time::Duration;

use itertools::Itertools;
use sqlx::{PgConnection, PgPool};
use tokio::time::sleep;

use super::datasets::Datasets;
use super::naming::Site;
use crate::catalog::lineage;
use crate::catalog::queue::Attempt;
use crate::daemon::patience::promptly;
use crate::error::Result;
use crate::introspect;
use crate::model::report::Progress;
use crate::model::task::{Mode, Task};
use crate::service::Service;
use crate::spec::WAREHOUSE;
use crate::sql::fragment::tables_in;
use crate::wire::postgres::Endpoint;

/// A run that is over sooner is described only once.
const POLL: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Recorder {
    warehouse: Site,
}

pub struct Recording<'a> {
    warehouse: &'a Site,
    service: &'a Service,
    task: &'a Task,
    progress: &'a Progress,
}

impl Recorder {
    pub async fn new(warehouse: &Endpoint, pool: &PgPool) -> Result<Self> {
        Ok(Self { warehouse: Site::warehouse(warehouse, &lineage::database(pool).await?) })
    }

    /// `None` for a run that changes no table.
    pub async fn begin<'a>(
        &'a self,
        service: &'a Service,
        conn: &mut PgConnection,
        task: &'a Task,
        progress: &'a Progress,
    ) -> Option<Recording<'a>> {
        let job = match task.request.mode {
            _ if task.request.dry_run => return None,
            Mode::Verify | Mode::Unerase => return None,
            Mode::Load | Mode::Full => task.job_name.clone(),
            // Under the job's own name, a run without inputs would cut its table off from its sources.
            mode @ (Mode::Revert | Mode::Erase) => format!("{}:{mode}", task.job_name),
        };
        let recording = Recording { warehouse: &self.warehouse, service, task, progress };
        let opened = promptly(lineage::open(conn, recording.attempt(), &job)).await;
        opened.inspect_err(|error| tracing::warn!(%error, "the run's lineage was not recorded")).ok()?;
        progress.update(|report| report.wants_trace = true);
        Some(recording)
    }
}

impl Recording<'_> {
    /// Gives a long run's start its datasets.
    pub async fn follow(&self) -> Infallible {
        sleep(POLL).await;
        while self.task.request.mode.reads() && self.progress.update(|report| report.trace.is_none()) {
            sleep(POLL).await;
        }
        self.describe(false).await;
        std::future::pending().await
    }

    pub async fn end(self) {
        self.describe(true).await;
    }

    fn attempt(&self) -> Attempt {
        Attempt { run_id: self.task.run_id, number: self.task.attempt }
    }

    async fn describe(&self, is_final: bool) {
        let describing = async {
            let datasets = self.datasets().await?.and_then(|datasets| serde_json::to_string(&datasets).ok());
            lineage::describe(&self.service.pool, self.attempt(), datasets.as_deref(), is_final).await
        };
        if let Err(error) = promptly(describing).await {
            tracing::warn!(%error, "the run's datasets were not recorded");
        }
    }

    async fn datasets(&self) -> Result<Option<Datasets>> {
        let (Self { warehouse, service, task, progress }, source) = (self, &self.task.job.source);
        if !task.request.mode.reads() {
            let erased = progress.update(|report| report.erased.clone());
            let reached = erased.iter().filter(|erased| erased.store == "target").map(|erased| &*erased.job);
            let jobs = [&*task.job_name].into_iter().chain(reached).collect_vec();
            return Ok(Some(Datasets::of_targets(warehouse, &lineage::targets(&service.pool, &jobs).await?)));
        }
        let Some(trace) = progress.update(|report| report.trace.clone()) else { return Ok(None) };
        let site = service.loader.source_url(&source.connection).await?.as_ref().map(Site::of).transpose()?;
        let mut datasets = Datasets::of_load(&trace, task, site.as_ref().unwrap_or(warehouse), warehouse);
        datasets.files = source
            .files
            .as_ref()
            .map(|_| progress.update(|report| (report.files.len(), report.files.iter().map(|file| file.bytes).sum())));
        if let Some(query) = source.query.as_ref().filter(|_| source.connection == WAREHOUSE) {
            let mut conn = service.pool.acquire().await?;
            for table in tables_in(query) {
                // Not all that follows a `FROM` is a table.
                let found = introspect::table(&mut conn, &table).await.ok().flatten();
                found.and_then(|shape| shape.name).inspect(|table| datasets.add_input(warehouse, table));
            }
        }
        Ok(Some(datasets))
    }
}

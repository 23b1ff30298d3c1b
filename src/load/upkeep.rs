//! Letting go of what loads keep, in the catalog and in sources.

use futures_util::future::join_all;
use itertools::Itertools;

use super::loader::Loader;
use crate::catalog::{self, releases::Release, streams::Stream};
use crate::error::Result;
use crate::source::Database;
use crate::spec::{Job, MethodName};
use crate::sql::TableName;

fn captures(job: &Job) -> bool {
    job.extract.method == MethodName::Trigger
}

/// The table whose changes `job` captured, unless its `successor` carries on with that.
fn given_up<'a>(job: &'a Job, successor: Option<&Job>) -> Option<&'a TableName> {
    let table = job.source.table.as_ref().filter(|_| captures(job))?;
    let carries_on = |next: &Job| {
        let is_same_table = next.source.table.as_ref().is_some_and(|next| next.resembles(table));
        captures(next) && next.source.connection == job.source.connection && is_same_table
    };
    (!successor.is_some_and(carries_on)).then_some(table)
}

impl Loader {
    /// Gives up what `job` holds in its source. Call it once the job is deleted, or replaced by `successor`.
    /// If it fails, `release_overdue` makes up for it.
    pub async fn release(&self, reader: &str, job: &Job, successor: Option<&Job>) -> Result<()> {
        let Some(table) = given_up(job, successor) else { return Ok(()) };
        self.release_in(self.database(&job.source.connection).await?, reader, table).await
    }

    /// Sees to the releases that a busy table, a source out of reach or the daemon's end may have cut short.
    pub async fn release_overdue(&self) -> Result<()> {
        let releases = catalog::releases::claim(&self.pool).await?;
        let by_source = releases.iter().into_group_map_by(|release| &release.definition.source.connection);
        let in_turn = |releases: Vec<_>| async move {
            for release in releases {
                self.settle(release).await?;
            }
            Ok(())
        };
        join_all(by_source.into_values().map(in_turn).collect_vec()).await.into_iter().collect()
    }

    async fn settle(&self, release: &Release) -> Result<()> {
        let Release { job, reader, definition, connection, .. } = release;
        let successor = catalog::jobs::find_by_reader(&self.pool, reader).await?.map(|record| record.definition);
        if let Some(table) = given_up(definition, successor.as_ref()) {
            let source = self.sources.database(&definition.source.connection, connection.as_ref());
            let attempt = async { self.release_in(source.await?, reader, table).await };
            match attempt.await {
                Ok(()) => {}
                Err(error) if release.is_hopeless => tracing::warn!(job, %error, "the job's triggers are left behind"),
                Err(error) => {
                    tracing::warn!(job, %error, "the job's triggers have yet to be removed");
                    return Ok(());
                }
            }
        }
        catalog::releases::forget(&self.pool, release.id).await
    }

    async fn release_in(&self, mut source: Database, reader: &str, table: &TableName) -> Result<()> {
        source.release(&catalog::jobs::full_reader(&self.pool, reader).await?, table).await?;
        source.close().await;
        Ok(())
    }

    /// Lets the stores forget what has expired, and prunes abandoned change tables.
    pub async fn tidy(&self) -> Result<()> {
        let mut conn = self.pool.acquire().await?;
        catalog::stores::expire(&mut conn, self.keep_undo).await?;
        let jobs = catalog::jobs::definitions(&mut conn).await?;
        drop(conn);
        for connection in
            jobs.iter().filter(|(_, job)| captures(job)).map(|(_, job)| &job.source.connection).unique().collect_vec()
        {
            if let Err(error) = self.prune(connection).await {
                tracing::warn!(connection, %error, "the change tables were not pruned");
            }
        }
        Ok(())
    }

    /// Takes out of each stream what harms its application. A source that is down is for the stream to report.
    pub async fn relieve_sources(&self) -> Result<()> {
        let relieve = |stream: Stream| async move {
            let mut source = match self.sources.database(&stream.connection, stream.way()).await {
                Err(_) if stream.life.is_none() => return Ok(()),
                source => source?,
            };
            source.relieve().await?;
            source.close().await;
            Ok(())
        };
        let streams = catalog::streams::all(&self.pool).await?;
        join_all(streams.into_iter().map(relieve).collect_vec()).await.into_iter().collect()
    }

    async fn prune(&self, connection: &str) -> Result<()> {
        let mut source = self.database(connection).await?;
        source.prune().await?;
        source.close().await;
        Ok(())
    }
}

//! Letting go of what loads keep, in the catalog and in sources.

use itertools::Itertools;

use super::loader::Loader;
use crate::catalog;
use crate::error::Result;
use crate::spec::{Job, MethodName};

fn captures(job: &Job) -> bool {
    job.extract.method == MethodName::Trigger
}

impl Loader {
    /// Gives up what `job` holds in its source. Call it once the job is deleted, or replaced by `successor`.
    pub async fn release(&self, name: &str, job: &Job, successor: Option<&Job>) -> Result<()> {
        let is_same_table = |next: &Job| {
            let tables = next.source.table.as_ref().zip(job.source.table.as_ref());
            next.source.connection == job.source.connection && tables.is_some_and(|(next, last)| next.resembles(last))
        };
        let is_given_up = captures(job) && !successor.is_some_and(|next| captures(next) && is_same_table(next));
        let Some(table) = job.source.table.as_ref().filter(|_| is_given_up) else { return Ok(()) };
        let mut source = self.database(&job.source.connection).await?;
        source.release(&catalog::targets::reader(&self.pool, name).await?, table).await?;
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

    async fn prune(&self, connection: &str) -> Result<()> {
        let mut source = self.database(connection).await?;
        source.prune().await?;
        source.close().await;
        Ok(())
    }
}

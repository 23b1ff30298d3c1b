//! Logical replication, by `pgoutput`: one slot and one publication for all of a connection's jobs.

mod decoder;
mod publication;
mod readiness;
mod slot;
mod stream;
mod survey;

use async_trait::async_trait;

use super::link::Link;
use super::locking::exclusively;
use super::session::Postgres;
use crate::error::Result;
use crate::model::answers::Need;
use crate::model::shape::Shape;
use crate::source::log::{Horizon, Log, Resumption, Site, Stream, Survey};
use crate::source::session::{field, only, unexpected};
use crate::sql::uptime::STARTED;

/// The log is streamed only as far as it is flushed, which a commit that waits for the disk brings about.
const FLUSH: &str = "BEGIN READ WRITE; SET LOCAL synchronous_commit = local;
                     SELECT pg_logical_emit_message(true, 'siltline', '') - '0/0'; COMMIT";

#[async_trait]
impl Log for Postgres {
    async fn needs(&mut self, site: &Site) -> Result<Vec<Need>> {
        readiness::needs(&mut self.link, &self.identity, site).await
    }

    async fn survey(&mut self, site: &Site, table: &Shape) -> Result<Survey> {
        survey::survey(&mut self.link, site, table).await
    }

    async fn publish(&mut self, site: &Site, table: &Shape) -> Result<()> {
        exclusively(&mut self.link, publication::script(site, table)).await.map_err(|error| match error.passing {
            true => error,
            false => error.hint(
                "Publishing a table takes its owner, with CREATE on the database. Or set `extract.install: manual`, \
                 and have a DBA run `install_capture` from `siltline sql`.",
            ),
        })
    }

    async fn withdraw(&mut self, site: &Site, relations: &[&str], is_last: bool) -> Result<()> {
        if is_last {
            slot::drop(&mut self.link, site).await?;
        }
        publication::withdraw(&mut self.link, site, relations, is_last).await
    }

    async fn relieve(&mut self, site: &Site) -> Result<()> {
        publication::relieve(&mut self.link, site).await
    }

    async fn settled(&mut self) -> Result<u64> {
        field(&only(self.link.run("SELECT pg_current_wal_flush_lsn() - '0/0'").await?)?, 0)
    }

    async fn horizon(&mut self) -> Result<Horizon> {
        let is_unseen = self.visibility.as_ref().ok_or_else(|| unexpected("there is no snapshot"))?.unseen_in_log();
        let sql = format!("SELECT {STARTED}, pg_current_wal_insert_lsn() - '0/0', pg_current_wal_flush_lsn() - '0/0'");
        let row = only(self.link.run(&sql).await?)?;
        let (started, mut end, flushed): (String, u64, u64) = (field(&row, 0)?, field(&row, 1)?, field(&row, 2)?);
        if flushed < end {
            let mut aside = match self.aside.take() {
                Some(aside) => aside,
                None => Link::connect(&self.link.endpoint).await?,
            };
            end = field(&only(aside.run(FLUSH).await?)?, 0)?;
            self.aside = Some(aside);
        }
        Ok(Horizon { life: stream::life(&self.identity, &started), end, is_unseen })
    }

    async fn retained_bytes(&mut self, site: &Site, _place: u64) -> Result<Option<i64>> {
        Ok(slot::find(&mut self.link, site).await?.map(|slot| slot.retained_bytes))
    }

    async fn stream(&mut self, site: &Site, resumption: Resumption) -> Result<Box<dyn Stream>> {
        Ok(Box::new(stream::open(&mut self.link, &self.identity, site, resumption).await?))
    }
}

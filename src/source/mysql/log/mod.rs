//! The binary log, in row format: one dump for all of a connection's jobs. Nothing is made or changed in the source.

mod cascade;
mod catalog;
mod cursor;
mod event;
mod group;
mod image;
mod place;
mod reader;
mod readiness;
mod replay;
mod resume;
mod settle;
mod spool;
mod statement;
mod stream;
mod survey;
mod words;

use async_trait::async_trait;

use self::place::Head;
use super::session::MySql;
use crate::error::Result;
use crate::model::answers::Need;
use crate::model::shape::Shape;
use crate::source::log::{Horizon, Log, Resumption, Site, Stream, Survey};
use crate::sql::Predicate;

#[async_trait]
impl Log for MySql {
    async fn needs(&mut self, _site: &Site) -> Result<Vec<Need>> {
        readiness::needs(&mut self.link, &self.identity).await
    }

    async fn survey(&mut self, _site: &Site, table: &Shape) -> Result<Survey> {
        survey::survey(&mut self.link, &self.identity, table).await
    }

    /// The log has every table.
    async fn publish(&mut self, _site: &Site, _table: &Shape) -> Result<()> {
        Ok(())
    }

    async fn withdraw(&mut self, _site: &Site, _relations: &[&str], _is_last: bool) -> Result<()> {
        Ok(())
    }

    /// Nothing tells whether a snapshot shows what is logged between this and its horizon, so that is noted at once.
    async fn settled(&mut self) -> Result<u64> {
        self.rider = Some(place::status_sql(&self.identity));
        settle::settled(&mut self.link, &self.identity).await
    }

    /// A transaction is logged before it shows.
    async fn horizon(&mut self) -> Result<Horizon> {
        let Head { life, end, .. } = Head::of(&mut self.link, &self.identity).await?;
        let noted = self.riders_row.as_ref().map(place::in_row).transpose()?;
        // A reset may have come between.
        let end = noted.map_or(end, |noted| noted.min(end));
        Ok(Horizon { life, end, is_unseen: Predicate::FALSE })
    }

    async fn retained_bytes(&mut self, _site: &Site, place: u64) -> Result<Option<i64>> {
        let ends = place::file_ends(&mut self.link).await?;
        let past = |end: &u64| end.saturating_sub(place.max(place::start_of_file(*end)));
        Ok(Some(ends.iter().map(past).sum::<u64>().cast_signed()))
    }

    async fn stream(&mut self, site: &Site, resumption: Resumption) -> Result<Box<dyn Stream>> {
        Ok(Box::new(stream::open(&self.link.endpoint, &self.identity, site, resumption).await?))
    }
}

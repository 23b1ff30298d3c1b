//! The binary log.

use async_trait::async_trait;

use super::session::MySql;
use crate::error::{Error, Result};
use crate::model::answers::Need;
use crate::model::shape::Shape;
use crate::source::log::{Horizon, Log, Resumption, Site, Stream, Survey};

fn refusal<T>() -> Result<T> {
    Err(Error::invalid_job("extract.method", "`replication` cannot read a binary log yet"))
}

#[async_trait]
impl Log for MySql {
    async fn needs(&mut self, _site: &Site) -> Result<Vec<Need>> {
        Ok(vec![Need::new("`replication` cannot read a binary log yet", "Use `trigger`.")])
    }

    async fn survey(&mut self, _site: &Site, _table: &Shape) -> Result<Survey> {
        refusal()
    }

    async fn publish(&mut self, _site: &Site, _table: &Shape) -> Result<()> {
        refusal()
    }

    async fn withdraw(&mut self, _site: &Site, _relations: &[&str], _is_last: bool) -> Result<()> {
        Ok(())
    }

    async fn settled(&mut self) -> Result<u64> {
        refusal()
    }

    async fn horizon(&mut self) -> Result<Horizon> {
        refusal()
    }

    async fn retained_bytes(&mut self, _site: &Site, _place: u64) -> Result<Option<i64>> {
        Ok(None)
    }

    async fn stream(&mut self, _site: &Site, _resumption: Resumption) -> Result<Box<dyn Stream>> {
        refusal()
    }
}

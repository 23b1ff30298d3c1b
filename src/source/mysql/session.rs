//! A session with MySQL or MariaDB.

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::TryStreamExt;
use futures_util::stream::BoxStream;
use itertools::Itertools;
use url::Url;

use super::fault::{NO_SUCH_PARTITION, VIEW_NOT_EXPLAINED, is_among, misfit, refused};
use super::link::{self, Link};
use super::rows::Encoder;
use super::server::{self, Flavour, Identity};
use super::syntax::{MySqlSyntax, table_name};
use super::{cleanup, describe, footing, warnings};
use crate::error::Result;
use crate::model::answers::{Server, SourceTable};
use crate::model::batch::Marks;
use crate::model::shape::{Column, Shape, Storage};
use crate::source::bad_values;
use crate::source::point::Clock;
use crate::source::session::{
    CHUNK_BYTES, Footing, Frame, LogCleanup, Open, OwnZone, RowsOf, Session, Snapshot, unexpected,
};
use crate::source::syntax::{Row, Syntax};
use crate::sql::{TableName, Zone};

pub struct MySql {
    pub(super) link: Link,
    pub(super) identity: Identity,
    in_transaction: bool,
    /// A writing connection that is in good order and holds no lock.
    pub(super) spare_writer: Option<Link>,
    /// A statement to run in the same round trip as the next snapshot is taken, and its row for the present one.
    pub(super) rider: Option<&'static str>,
    pub(super) riders_row: Option<Row>,
}

impl MySql {
    pub async fn connect(url: &Url) -> Result<Self> {
        let mut link = Link::connect(link::options(url)?).await?;
        let identity = Identity::of(&mut link).await?;
        link.run(&warnings::settings(identity.flavour)).await?;
        Ok(Self { link, identity, in_transaction: false, spare_writer: None, rider: None, riders_row: None })
    }

    /// Hand it back only after success: dropping it is what undoes its work and frees its locks.
    pub(super) async fn writer(&mut self) -> Result<Link> {
        match self.spare_writer.take() {
            Some(writer) => Ok(writer),
            None => self.link.writer().await,
        }
    }
}

#[async_trait]
impl Session for MySql {
    fn syntax(&self) -> &'static dyn Syntax {
        &MySqlSyntax
    }

    fn server_name(&self) -> &str {
        &self.identity.name
    }

    async fn refresh(&mut self) -> Result<bool> {
        for link in [&mut self.link].into_iter().chain(&mut self.spare_writer) {
            link.run("DO 0").await?;
        }
        Ok(true)
    }

    async fn disconnect(self: Box<Self>) {
        for link in [self.link].into_iter().chain(self.spare_writer) {
            link.close().await;
        }
    }

    async fn server(&mut self) -> Result<Server> {
        self.identity.describe(&mut self.link).await
    }

    async fn tables(&mut self) -> Result<Vec<SourceTable>> {
        describe::tables(&mut self.link).await
    }

    async fn table(&mut self, name: &TableName) -> Result<Option<Shape>> {
        describe::table(&mut self.link, &self.identity, name).await
    }

    async fn query(&mut self, select: &str) -> Result<Shape> {
        let columns = describe::query(&mut self.link, select).await?;
        Ok(Shape::of_query(columns))
    }

    async fn ask(&mut self, sql: &str) -> Result<Vec<Row>> {
        self.link.run(sql).await
    }

    async fn check(&mut self, sql: &str, field: &str) -> Result<()> {
        self.link.try_run(sql).await.map(drop).map_err(|cause| misfit(cause, field))
    }

    async fn explain(&mut self, select: &str) -> Result<String> {
        match self.link.try_run(&format!("EXPLAIN FORMAT=JSON {select}")).await {
            Err(cause) if is_among(&cause, &[VIEW_NOT_EXPLAINED]) => {
                Ok("The plan of a view takes SHOW VIEW on it and SELECT on its tables.".to_owned())
            }
            plan => Ok(plan.map_err(|cause| misfit(cause, "extract"))?.into_iter().flatten().flatten().join("\n")),
        }
    }

    /// The session stays in UTC, where no TIMESTAMP is ambiguous, and which a server without zone tables knows too.
    async fn clock(&mut self, _zone: Zone) -> Result<Clock> {
        let now = server::now(&mut self.link).await?;
        Ok(Clock { now, replayed: now })
    }

    async fn last_issued(&mut self, table: &str, column: &Column) -> Result<Option<i128>> {
        let Some(table) = table_name(table) else { return Ok(None) };
        describe::last_issued(&mut self.link, self.identity.flavour, &table, &column.name).await
    }

    async fn open_transactions(&mut self, _own: (&str, &str)) -> Result<Open> {
        server::open_transactions(&mut self.link).await
    }

    /// A table that was rebuilt between the snapshot and its lock fails the read, and never looks empty.
    async fn snapshot(&mut self, relations: &[&str]) -> Result<Snapshot> {
        self.finish().await?;
        self.in_transaction = true;
        let start = ["START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY"].into_iter().chain(self.rider.take());
        self.riders_row = self.link.run(&start.chain(["SAVEPOINT unlocked"]).join("; ")).await?.pop();
        for from in relations {
            self.link.run(&format!("SELECT 1 FROM {from} LIMIT 0")).await?;
        }
        let read_at = server::now(&mut self.link).await?;
        Ok(Snapshot { server: self.identity.name.clone(), age: 0, read_at, storage: Storage::default(), horizon: None })
    }

    async fn footing(&mut self, source: &Shape) -> Result<Footing> {
        footing::footing(&mut self.link, self.identity.flavour, source).await
    }

    async fn own_zone(&mut self) -> Result<Option<OwnZone>> {
        footing::own_zone(&mut self.link).await
    }

    async fn may_hold_rows(&mut self, parts: &[&str], among: RowsOf<'_>) -> Result<bool> {
        let names = parts.iter().filter_map(|part| describe::partition_name(part)).join(", ");
        if names.is_empty() {
            return Ok(false);
        }
        let RowsOf { from, condition } = among;
        let sql = format!("SELECT 1 FROM {from} PARTITION ({names}) {} LIMIT 1", condition.clause());
        match self.link.try_run(&sql).await {
            // InnoDB spells some names in a code of its own.
            Err(cause) if is_among(&cause, &[NO_SUCH_PARTITION]) => Ok(true),
            rows => Ok(!rows.map_err(refused)?.is_empty()),
        }
    }

    /// MySQL hashes such a join unasked.
    async fn avoid_lookups(&mut self) -> Result<()> {
        if self.identity.flavour == Flavour::MariaDb {
            self.link.run("SET join_cache_level = 4, join_buffer_size = 16777216").await?;
        }
        Ok(())
    }

    async fn finish(&mut self) -> Result<()> {
        if self.link.is_busy() {
            return Err(unexpected("a statement was left unfinished"));
        }
        if std::mem::take(&mut self.in_transaction) {
            let rollback = match self.identity.flavour {
                Flavour::MariaDb => "ROLLBACK; SET join_cache_level = DEFAULT, join_buffer_size = DEFAULT",
                Flavour::MySql => "ROLLBACK",
            };
            self.link.run(rollback).await?;
        }
        Ok(())
    }

    fn marks(&self, frame: &Frame) -> Marks {
        bad_values::marks(frame)
    }

    fn copy(&mut self, sql: String, frame: Frame, hold: bool) -> BoxStream<'_, Result<Bytes>> {
        Box::pin(async_stream::try_stream! {
            let is_last = frame.on_bad_value.is_some();
            let mut encoder = Encoder::new(frame);
            let (mut rows, mut chunk) = (self.link.stream(&sql), Vec::new());
            while let Some(row) = rows.try_next().await.map_err(refused)? {
                encoder.write(&row, &mut chunk)?;
                if chunk.len() >= CHUNK_BYTES {
                    yield std::mem::replace(&mut chunk, Vec::with_capacity(CHUNK_BYTES * 9 / 8)).into();
                }
            }
            drop(rows);
            warnings::require_whole(&mut self.link).await?;
            encoder.report();
            if !hold {
                self.finish().await?;
            } else if is_last {
                // The clean-up needs the snapshot, but no lock while the warehouse takes its time.
                self.link.run("ROLLBACK TO unlocked").await?;
            }
            if !chunk.is_empty() {
                yield chunk.into();
            }
        })
    }

    fn check_cleanup(&self, log: &Shape) -> Result<()> {
        cleanup::key_of(log).map(drop)
    }

    async fn prepare_cleanup(&mut self, _cleanup: &LogCleanup) -> Result<bool> {
        Ok(true)
    }

    async fn clean_up(&mut self, cleanup: &LogCleanup) -> Result<()> {
        let mut writer = self.writer().await?;
        cleanup::apply(cleanup, self.identity.flavour, &mut self.link, &mut writer).await?;
        writer.close().await;
        Ok(())
    }
}

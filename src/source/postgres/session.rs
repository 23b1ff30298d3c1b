//! A session with PostgreSQL.

use async_trait::async_trait;
use bytes::{Bytes, BytesMut};
use futures_util::TryStreamExt;
use futures_util::stream::BoxStream;
use itertools::Itertools;

use super::link::{Link, misfit};
use super::server::{self, Identity};
use super::snapshot::{self, Visibility};
use super::{partitions, syntax};
use crate::error::{Error, Result};
use crate::introspect;
use crate::model::answers::{Server, SourceTable};
use crate::model::batch::Marks;
use crate::model::shape::{Column, Shape};
use crate::source::point::Clock;
use crate::source::session::{
    CHUNK_BYTES, Frame, LogCleanup, Open, RowsOf, Session, Snapshot, field, only, unexpected,
};
use crate::source::syntax::{Row, Syntax};
use crate::sql::{TableName, Zone, literal};
use crate::wire::postgres::Endpoint;

pub struct Postgres {
    pub(super) link: Link,
    pub(super) identity: Identity,
    /// What the read's transaction sees, while there is one.
    pub(super) visibility: Option<Visibility>,
}

impl Postgres {
    pub async fn connect(endpoint: &Endpoint) -> Result<Self> {
        let mut link = Link::connect(endpoint).await?;
        Ok(Self { identity: Identity::of(&mut link).await?, link, visibility: None })
    }
}

#[async_trait]
impl Session for Postgres {
    fn syntax(&self) -> &'static dyn Syntax {
        &syntax::PostgresSyntax
    }

    fn server_name(&self) -> &str {
        &self.identity.lineage
    }

    async fn refresh(&mut self) -> Result<bool> {
        if self.link.is_pooled() {
            // The pooler may have been pointed at another server, and the connection has stayed open.
            let now = Identity::of(&mut self.link).await?;
            return Ok(now.name == self.identity.name && now.standby == self.identity.standby);
        }
        let row = only(self.link.pinned("SELECT pg_is_in_recovery()").await?)?;
        Ok(snapshot::is_true(&row, 0) == self.identity.standby)
    }

    async fn disconnect(self: Box<Self>) {
        self.link.close().await;
    }

    async fn server(&mut self) -> Result<Server> {
        server::describe(&mut self.link).await
    }

    async fn tables(&mut self) -> Result<Vec<SourceTable>> {
        self.link.with(|mut conn| async move { introspect::tables(&mut conn).await }).await.map_err(Error::source)
    }

    async fn table(&mut self, name: &TableName) -> Result<Option<Shape>> {
        self.link.with(|mut conn| async move { introspect::table(&mut conn, name).await }).await.map_err(Error::source)
    }

    async fn query(&mut self, select: &str) -> Result<Shape> {
        let columns = self.link.with(|mut conn| async move { introspect::query(&mut conn, select).await }).await;
        let columns = columns.map_err(|cause| misfit(cause, "source.query"))?;
        Ok(Shape::of_query(columns))
    }

    async fn ask(&mut self, sql: &str) -> Result<Vec<Row>> {
        self.link.run(sql).await
    }

    async fn check(&mut self, sql: &str, field: &str) -> Result<()> {
        self.link.try_run(sql).await.map(drop).map_err(|cause| misfit(cause, field))
    }

    async fn explain(&mut self, select: &str) -> Result<String> {
        let plan = self.link.try_run(&format!("EXPLAIN {select}")).await.map_err(|cause| misfit(cause, "extract"))?;
        Ok(plan.into_iter().flatten().flatten().join("\n"))
    }

    async fn clock(&mut self, zone: Zone) -> Result<Clock> {
        self.identity.clock(&mut self.link, zone).await
    }

    async fn last_issued(&mut self, table: &str, column: &Column) -> Result<Option<i128>> {
        self.identity.last_issued(&mut self.link, table, &column.name).await
    }

    async fn open_transactions(&mut self, own: (&str, &str)) -> Result<Open> {
        self.identity.open_transactions(&mut self.link, own).await
    }

    async fn snapshot(&mut self, relations: &[&str]) -> Result<Snapshot> {
        self.finish().await?;
        let (snapshot, visibility) = snapshot::take(&mut self.link, &self.identity.name, relations).await?;
        self.visibility = Some(visibility);
        Ok(snapshot)
    }

    async fn may_hold_rows(&mut self, parts: &[&str], among: RowsOf<'_>) -> Result<bool> {
        partitions::may_hold_rows(&mut self.link, parts, among).await
    }

    async fn avoid_lookups(&mut self) -> Result<()> {
        self.link.run("SET LOCAL enable_nestloop = off").await.map(drop)
    }

    async fn finish(&mut self) -> Result<()> {
        if self.link.is_busy() {
            return Err(unexpected("a statement was left unfinished"));
        }
        if self.visibility.take().is_some() {
            // This also undoes any setting that a job's SQL changed.
            self.link.run("ROLLBACK").await?;
        }
        Ok(())
    }

    fn marks(&self, frame: &Frame) -> Marks {
        frame.marks
    }

    fn copy(&mut self, sql: String, _frame: Frame, hold: bool) -> BoxStream<'_, Result<Bytes>> {
        Box::pin(async_stream::try_stream! {
            let mut rows = Box::pin(self.link.copy_out(&sql));
            let mut chunk = BytesMut::new();
            while let Some(row) = rows.try_next().await.map_err(Error::source)? {
                chunk.extend_from_slice(&row);
                if chunk.len() >= CHUNK_BYTES {
                    yield std::mem::replace(&mut chunk, BytesMut::with_capacity(CHUNK_BYTES * 9 / 8)).freeze();
                }
            }
            drop(rows);
            if !hold {
                // Every row is here, even if the server has hung up while the last ones waited for the warehouse.
                self.finish().await.ok();
            }
            if !chunk.is_empty() {
                yield chunk.freeze();
            }
        })
    }

    fn check_cleanup(&self, _log: &Shape) -> Result<()> {
        Ok(())
    }

    async fn clean_up(&mut self, cleanup: &LogCleanup) -> Result<()> {
        let log = &cleanup.from;
        let export =
            format!("SELECT pg_export_snapshot() WHERE EXISTS (SELECT FROM {log} WHERE {})", cleanup.condition);
        let Some(row) = self.link.run(&export).await?.pop() else { return Ok(()) };
        let mut writer = self.link.another().await?;
        // The time-out also frees this from behind DDL that waits for the reading transaction, which waits for this.
        let sql = format!(
            "BEGIN ISOLATION LEVEL REPEATABLE READ READ WRITE; SET TRANSACTION SNAPSHOT {}; SET LOCAL lock_timeout = '5s';
             SELECT set_config('TimeZone', {}, true); {}; COMMIT",
            literal(&field::<String>(&row, 0)?),
            literal(cleanup.zone.name()),
            cleanup.sql()
        );
        writer.run(&sql).await?;
        writer.close().await;
        Ok(())
    }
}

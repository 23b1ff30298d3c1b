//! A session with PostgreSQL.

use async_trait::async_trait;
use bytes::{Bytes, BytesMut};
use futures_util::TryStreamExt;
use futures_util::stream::BoxStream;
use itertools::Itertools;

use super::link::{Link, misfit};
use super::rows::Screen;
use super::server::{self, Identity};
use super::snapshot::{self, Visibility};
use super::{cleanup, footing, partitions, probe, syntax};
use crate::error::{Code, Error, Result, state_of};
use crate::introspect;
use crate::model::answers::{Server, SourceTable};
use crate::model::batch::Marks;
use crate::model::report::Progress;
use crate::model::shape::{Column, Shape};
use crate::source::bad_values;
use crate::source::point::Clock;
use crate::source::session::{
    CHUNK_BYTES, Footing, Frame, LogCleanup, Open, OwnZone, Question, RowsOf, Session, Snapshot, only, unexpected,
};
use crate::source::syntax::{Row, Syntax};
use crate::sql::{TableName, Zone};
use crate::wire::postgres::Endpoint;

pub struct Postgres {
    pub(super) link: Link,
    pub(super) identity: Identity,
    /// What the read's transaction sees, while there is one.
    pub(super) visibility: Option<Visibility>,
    /// The log's entries that the last read saw.
    log_entries: Option<Row>,
    /// For what must commit while the read's transaction is open.
    pub(super) aside: Option<Link>,
}

impl Postgres {
    pub async fn connect(endpoint: &Endpoint) -> Result<Self> {
        let mut link = Link::connect(endpoint).await?;
        Ok(Self { identity: Identity::of(&mut link).await?, link, visibility: None, log_entries: None, aside: None })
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
        for link in [self.link].into_iter().chain(self.aside) {
            link.close().await;
        }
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

    async fn probe(&mut self, question: Question<'_>, progress: &Progress) -> Result<Option<(Clock, u64)>> {
        probe::probe(&mut self.link, &self.identity, question, progress).await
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

    async fn footing(&mut self, source: &Shape) -> Result<Footing> {
        footing::footing(&mut self.link, &self.identity, source).await
    }

    async fn own_zone(&mut self) -> Result<Option<OwnZone>> {
        footing::own_zone(&mut self.link).await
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
        if Screen::of(frame, self.identity.leniency).is_some() { bad_values::marks(frame) } else { frame.marks }
    }

    fn copy(&mut self, sql: String, frame: Frame, hold: bool) -> BoxStream<'_, Result<Bytes>> {
        Box::pin(async_stream::try_stream! {
            let mut screen = Screen::of(&frame, self.identity.leniency);
            if screen.is_some() && self.identity.leniency.any_bytes {
                self.link.run("SET LOCAL client_encoding = 'SQL_ASCII'").await?;
            }
            let mut rows = Box::pin(self.link.copy_out(&sql));
            let mut chunk = BytesMut::new();
            while let Some(piece) = rows.try_next().await.map_err(unreadable)? {
                match &mut screen {
                    Some(screen) => screen.pass(piece, &mut chunk)?,
                    None => chunk.extend_from_slice(&piece),
                }

                if chunk.len() >= CHUNK_BYTES {
                    yield std::mem::replace(&mut chunk, BytesMut::with_capacity(CHUNK_BYTES * 9 / 8)).freeze();
                }
            }
            drop(rows);
            screen.into_iter().for_each(Screen::report);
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

    async fn prepare_cleanup(&mut self, cleanup: &LogCleanup) -> Result<bool> {
        self.log_entries = cleanup::list(&mut self.link, cleanup).await?.pop();
        Ok(false)
    }

    async fn clean_up(&mut self, cleanup: &LogCleanup) -> Result<()> {
        let Some(entries) = self.log_entries.take() else { return Ok(()) };
        self.finish().await?;
        cleanup::apply(&mut self.link, cleanup, &entries).await
    }
}

/// Only `SQL_ASCII` lets its bytes through to be screened. The server converts any other encoding, or fails.
fn unreadable(cause: sqlx::Error) -> Error {
    match cause.as_database_error().filter(|_| ["22P05", "22021"].contains(&state_of(&cause).as_str())) {
        Some(refusal) => Error::new(Code::BadValue, "the source holds bytes that its own encoding does not define")
            .values(refusal.message())
            .hint("Correct the row, or leave it out with `source.where`."),
        None => Error::source(cause),
    }
}

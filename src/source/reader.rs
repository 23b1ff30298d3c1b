//! A [`Source`] made of one database's session and the extract methods that all databases share.

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream::BoxStream;
use url::Url;

use super::idle::Idle;
use super::method::{self, Context, Extraction};
use super::origin::{self, Origin};
use super::session::{LogCleanup, Session, statement};
use super::{Reading, Request, Source};
use crate::error::{Code, Error, Result};
use crate::model::answers::{Backlog, Server, SourceTable};
use crate::model::batch::Batch;
use crate::model::checkpoint::{Position, SourceMark};
use crate::model::report::{Progress, Statement};
use crate::model::shape::Shape;
use crate::spec::{Job, Method, Relation};
use crate::sql::comment;

const READ: &str = "read_source";

pub struct Reader {
    session: Box<dyn Session>,
    idle: Idle,
    url: Option<Url>,
    begun: Option<Begun>,
}

struct Begun {
    sql: String,
    shown: String,
    position: Position,
    cleanup: Option<LogCleanup>,
}

impl Reader {
    pub fn new(session: Box<dyn Session>, idle: Idle, url: Option<Url>) -> Self {
        Self { session, idle, url, begun: None }
    }

    fn reading(&mut self, request: Request<'_>, extraction: Extraction, progress: &Progress) -> Reading {
        let format = self.session.syntax().format();
        let marks = self.session.frame(request, extraction.select.marks(), progress);
        let Extraction { scope, complete, read_at, next, truncations, .. } = extraction;
        Reading { batch: Batch { scope, marks, read_at, truncations, complete }, format, next }
    }
}

#[async_trait]
impl Source for Reader {
    async fn server(&mut self) -> Result<Server> {
        self.session.server().await
    }

    async fn tables(&mut self) -> Result<Vec<SourceTable>> {
        self.session.tables().await
    }

    async fn describe(&mut self, relation: Relation<'_>) -> Result<Shape> {
        origin::describe(&mut *self.session, relation).await
    }

    async fn outline(&mut self, request: Request<'_>, explain: bool) -> Result<(Reading, Vec<Statement>)> {
        // A plan quotes its constants, so the rejected keys are blanked.
        let blanks = vec![vec![None; request.retry_by.len()]; request.retry.len()];
        let origin = Origin::new(Request { retry: &blanks, revisit: &[], ..request }, self.session.syntax())?;
        let context = Context { origin: &origin, runs: false, progress: &Progress::default() };
        let extraction = method::extract(&mut *self.session, &context).await?;
        let plan = self.session.explain(&extraction.select.sql(&origin)).await?;
        self.session.finish().await?;

        let install = extraction.script.clone().map(|script| statement("install_capture", script));
        let read =
            Statement { plan: explain.then_some(plan), ..statement(READ, extraction.select.statements(&origin).1) };
        let clean_up = extraction.cleanup.as_ref().map(|cleanup| statement("clean_up_log", shown(cleanup)));
        let reading = self.reading(request, extraction, context.progress);
        Ok((reading, install.into_iter().chain([read]).chain(clean_up).collect()))
    }

    async fn begin(&mut self, request: Request<'_>, progress: &Progress) -> Result<Reading> {
        let origin = Origin::new(request, self.session.syntax())?;
        let mut extraction =
            method::extract(&mut *self.session, &Context { origin: &origin, runs: true, progress }).await?;
        let (sql, shown) = extraction.select.statements(&origin);
        let cleanup = extraction.cleanup.take().filter(|_| request.run.writes());
        self.begun = Some(Begun { sql, shown, position: extraction.next.position.clone(), cleanup });
        Ok(self.reading(request, extraction, progress))
    }

    fn statement(&self) -> Statement {
        statement(READ, self.begun.as_ref().map(|begun| begun.shown.clone()).unwrap_or_default())
    }

    async fn rows(&mut self) -> Result<BoxStream<'_, Result<Bytes>>> {
        let begun = self.begun.as_ref().ok_or_else(|| Error::new(Code::Internal, "no read was begun"))?;
        // Only the snapshot knows which log rows were read.
        Ok(self.session.copy(&begun.sql, begun.cleanup.is_some()))
    }

    async fn committed(&mut self, request: Request<'_>, changed: bool) -> Result<()> {
        let Some(begun) = self.begun.take().filter(|_| request.run.writes()) else { return Ok(()) };
        if let Some(cleanup) = &begun.cleanup {
            self.session.clean_up(cleanup).await?;
        }
        self.session.finish().await?;
        let (Method::Trigger(trigger), Position::Capture(read)) = (request.job.extract.checked()?, &begun.position)
        else {
            return Ok(());
        };
        let revertible = changed && request.job.target.keeps_undo();
        self.session.acknowledge(request.reader, trigger, read, revertible).await
    }

    async fn backlog(&mut self, _job: &Job, mark: &SourceMark) -> Result<Option<Backlog>> {
        match &mark.position {
            Position::Capture(read) => self.session.backlog(read).await,
            _ => Ok(None),
        }
    }

    async fn release(&mut self, reader: &str, job: &Job) -> Result<()> {
        let (Ok(Method::Trigger(_)), Relation::Table(name)) = (job.extract.checked(), job.source.relation()) else {
            return Ok(());
        };
        let table = self.session.table(name).await?;
        self.session.release(reader, table.as_ref()).await
    }

    async fn prune(&mut self) -> Result<()> {
        self.session.prune().await
    }

    async fn close(mut self: Box<Self>) {
        if self.session.finish().await.is_ok() {
            self.idle.park(self.url, self.session);
        }
    }
}

fn shown(cleanup: &LogCleanup) -> String {
    let log = comment(&cleanup.log.title());
    format!("-- Once the load has committed, clean up those rows of {log} that the read saw.\n{}", cleanup.sql())
}

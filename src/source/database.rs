//! A SQL database as a source: one session, and the extract methods that all kinds of database share.

use std::time::Duration;

use async_trait::async_trait;
use futures_util::TryStreamExt;
use itertools::Itertools;
use url::Url;

use super::capture::{Driver, Keep, Scrub, Scrubbed};
use super::extractor::{Extractor, Reading, Request, RowStream};
use super::idle::Idle;
use super::log::{Feed, Resumption, Stream, Wait};
use super::method::{self, Extraction, ReadContext};
use super::scan::{self, Scan};
use super::select::{Select, with_given};
use super::session::{Frame, LogCleanup, statement};
use super::syntax::{Row, Syntax};
use crate::error::{Code, Error, Result};
use crate::model::answers::{Backlog, Server, SourceTable};
use crate::model::batch::{Batch, Marks, Scope};
use crate::model::journal::Revisit;
use crate::model::position::{Position, SourceMark};
use crate::model::report::{Progress, Statement};
use crate::model::shape::{Column, Kind, Shape};
use crate::model::unit::UnitKind;
use crate::spec::{CaptureSettings, Method, MethodName, Relation};
use crate::sql::{TableName, Zone, comment};

pub struct Database {
    session: Box<dyn Driver>,
    idle: Idle,
    url: Option<Url>,
    feed: Feed,
    read: Option<OpenRead>,
}

/// A read whose snapshot has been taken.
struct OpenRead {
    changes: Option<Export>,
    rows: Export,
    /// The columns that name a unit, and the pending units' values in them.
    by: Vec<Column>,
    pending: Vec<Row>,
    revisits: Vec<Revisit>,
    next: SourceMark,
    cleanup: Option<LogCleanup>,
    /// The clean-up needs it, once the rows have been read.
    holds_snapshot: bool,
    scripts: Vec<(&'static str, String)>,
    /// The reader of captured changes, if the run will commit its position.
    reader: Option<(String, CaptureSettings)>,
}

/// A statement that sends rows. Its texts may have lists to be filled in.
struct Export {
    name: &'static str,
    select: String,
    sql: String,
    frame: Frame,
}

impl Export {
    fn new(name: &'static str, select: &Select, scan: &Scan, frame: Frame) -> Self {
        let text = select.sql(scan, &frame.columns, frame.marks);
        Self { name, sql: select.export(scan, &text), select: text, frame }
    }

    fn shown(&self) -> Statement {
        statement(self.name, with_given(&self.sql, |_| "/* what to read again, whose values are not shown */".into()))
    }
}

impl OpenRead {
    /// `sql` with the values of `units` filled in.
    fn fill(&self, sql: &str, units: &[Row], syntax: &dyn Syntax) -> String {
        with_given(sql, |list| {
            let revisit = list.checked_sub(1).map(|at| &self.revisits[at]);
            let (columns, rows) = revisit.map_or((&self.by, units), |revisit| (&revisit.columns, &revisit.values));
            let columns = columns.iter().collect_vec();
            match rows {
                [] => format!("{} LIMIT 0", syntax.constants(&columns, &[vec![None; columns.len()]])),
                _ => syntax.constants(&columns, rows),
            }
        })
    }
}

impl Database {
    pub(super) fn new(session: Box<dyn Driver>, idle: Idle, url: Option<Url>, feed: Feed) -> Self {
        Self { session, idle, url, feed, read: None }
    }

    pub async fn server(&mut self) -> Result<Server> {
        let replication_needs = self.session.needs(&self.feed.site().await?).await?;
        Ok(Server { replication_needs, ..self.session.server().await? })
    }

    pub fn server_name(&self) -> &str {
        self.session.server_name()
    }

    /// Whether a job could replicate all of the table by its first key, with nothing more asked of anyone.
    pub async fn can_replicate(&mut self, table: &Shape) -> Result<bool> {
        let site = self.feed.site().await?;
        let is_table = matches!(table.kind, Kind::Table | Kind::Partitioned);
        let Some(key) = table.keys().next().filter(|_| is_table) else { return Ok(false) };
        if !self.session.needs(&site).await?.is_empty() {
            return Ok(false);
        }
        let survey = match self.session.survey(&site, table).await {
            Err(error) if error.code == Code::InvalidJob => return Ok(false),
            survey => survey?,
        };
        let is_covered = survey.identity.is_none_or(|identity| key.iter().all(|name| identity.contains(name)));
        let is_plain =
            survey.computed.is_empty() && !table.columns.iter().any(|column| column.ty.element().is("money"));
        Ok(is_covered && is_plain && (survey.script.is_none() || survey.may_publish))
    }

    /// Whether the login has what it takes to set up the capture of the table by `method`.
    pub async fn may_capture(&mut self, table: &Shape, method: MethodName) -> Result<bool> {
        match method {
            MethodName::Replication => Ok(self.session.survey(&self.feed.site().await?, table).await?.may_publish),
            _ => self.session.may_install(table).await,
        }
    }

    /// Opens the stream of the source's log, which outlasts this.
    pub async fn stream(&mut self, resumption: Resumption) -> Result<Box<dyn Stream>> {
        self.session.stream(&self.feed.site().await?, resumption).await
    }

    /// Takes these relations out of the stream. With the last go its slot and its publication.
    pub async fn withdraw(&mut self, relations: &[&str], is_last: bool) -> Result<()> {
        self.session.withdraw(&self.feed.site().await?, relations, is_last).await
    }

    /// Takes out of the stream any table whose being there now fails the application's writes.
    pub async fn relieve(&mut self) -> Result<()> {
        self.session.relieve(&self.feed.site().await?).await
    }

    /// How much of its log the source must keep for a stream that has come to `place`.
    pub async fn retained_bytes(&mut self, place: u64) -> Result<Option<i64>> {
        self.session.retained_bytes(&self.feed.site().await?, place).await
    }

    pub async fn tables(&mut self) -> Result<Vec<SourceTable>> {
        self.session.tables().await
    }

    /// The zone in which the application's sessions stamp zoneless times, unless it is UTC or has no IANA name.
    pub async fn own_zone(&mut self) -> Result<Option<Zone>> {
        Ok(self.session.own_zone().await?.and_then(|zone| zone.name.parse().ok()))
    }

    /// The captured changes past `mark`. `None` unless it is a position in triggers that are installed.
    pub async fn backlog(&mut self, mark: &SourceMark) -> Result<Option<Backlog>> {
        match &mark.position {
            Position::Capture(read) => self.session.backlog(read).await,
            _ => Ok(None),
        }
    }

    /// Forgets a reader of the table's captured changes. The triggers go with the last one.
    pub async fn release(&mut self, reader: &str, table: &TableName) -> Result<()> {
        let table = self.session.table(table).await?;
        self.session.release(reader, table.as_ref()).await
    }

    /// Takes erased values out of the table's captured changes.
    pub async fn scrub(&mut self, table: &TableName, scrub: &Scrub<'_>) -> Result<Scrubbed> {
        let Some(table) = self.session.table(table).await? else { return Ok(Scrubbed::default()) };
        self.session.scrub(&table, scrub).await
    }

    /// Gives up the table's captured changes that the reader has loaded, and that were kept for a revert.
    pub async fn discard(&mut self, table: &TableName, reader: &str, writes: bool) -> Result<Scrubbed> {
        let Some(table) = self.session.table(table).await? else { return Ok(Scrubbed::default()) };
        self.session.discard(&table, reader, writes).await
    }

    /// Prunes the change tables past readers that have been away for longer than their `retain`.
    pub async fn prune(&mut self) -> Result<()> {
        self.session.prune().await
    }

    /// Ends any transaction, and offers the connection to the next run.
    pub async fn close(mut self) {
        if self.session.finish().await.is_ok() {
            self.idle.park(self.url, self.session);
        }
    }

    /// A read of nothing, if that is all there is.
    async fn probe(&mut self, request: Request<'_>, progress: &Progress) -> Result<Option<Reading>> {
        let scan = Scan::new(request, self.session.syntax())?;
        let context = ReadContext { scan: &scan, runs: true, progress, feed: &self.feed };
        let read_at = method::finds_nothing(&mut *self.session, &context).await?;
        Ok(read_at.zip(request.previous).map(|(read_at, previous)| Reading {
            batch: Batch::new(Scope::Nothing, read_at),
            format: scan.syntax.format(),
            next: previous.clone(),
            lists_changes: false,
            undecodable: Vec::new(),
            highest: None,
            parcel: None,
        }))
    }

    async fn open(
        &mut self,
        request: Request<'_>,
        runs: bool,
        progress: &Progress,
    ) -> Result<Option<(OpenRead, Reading)>> {
        let scan = Scan::new(request, self.session.syntax())?;
        let context = ReadContext { scan: &scan, runs, progress, feed: &self.feed };
        let Some(extraction) = method::extract(&mut *self.session, &context).await? else { return Ok(None) };
        let Extraction { select, changes, scope, complete, read_at, next, history, cleanup, scripts, named, highest } =
            extraction;

        let (images, marks) = history.images.unzip();
        let frame = frame(request, select.marks().and(marks.unwrap_or_default()), progress);
        let by = scan.by.iter().copied().cloned().collect_vec();
        let changes = changes.map(|changes| {
            let marks = Marks { gone: true, row_id: true, ..Marks::default() };
            let frame = Frame { columns: by.clone(), marks, on_bad_value: None, ..frame.clone() };
            Export::new("list_changes", &changes, &scan, frame)
        });
        let (marks, signed, truncations) = (self.session.marks(&frame), history.signed, history.truncations);
        let reading = Reading {
            batch: Batch { marks, truncations, complete, signed, images, ..Batch::new(scope, read_at) },
            format: scan.syntax.format(),
            next: next.clone(),
            lists_changes: changes.is_some(),
            highest,
            parcel: None,
            undecodable: history.undecodable,
        };
        let reader = match request.extract.checked()? {
            Method::Trigger(trigger) if request.writes => Some((request.reader.to_owned(), trigger)),
            _ => None,
        };
        let revisit = |revisit: &Revisit| Revisit {
            columns: revisit.columns.iter().map(|column| scan.as_given(column)).collect(),
            values: revisit.values.clone(),
        };
        let rows = Export::new("read_source", &select, &scan, frame);
        Ok(Some((
            OpenRead {
                changes,
                rows,
                by,
                pending: [request.pending_units(), named.0].concat(),
                revisits: request.revisits.iter().chain(&named.1).map(revisit).collect(),
                next,
                cleanup,
                holds_snapshot: false,
                scripts,
                reader,
            },
            reading,
        )))
    }
}

#[async_trait]
impl Extractor for Database {
    async fn describe(&mut self, relation: Relation<'_>) -> Result<Shape> {
        scan::describe(&mut *self.session, relation).await
    }

    async fn outline(&mut self, request: Request<'_>, explain: bool) -> Result<(Reading, Vec<Statement>)> {
        let opened = self.open(request, false, &Progress::default()).await?;
        let (read, reading) = opened.expect("an outline waits for nothing");
        // A plan quotes its constants, so the pending units are blanked.
        let blanks = vec![vec![None; read.by.len()]; read.pending.len()];
        let mut statements = read.scripts.iter().map(|(name, script)| statement(name, script.clone())).collect_vec();
        for export in read.changes.iter().chain([&read.rows]) {
            let select = read.fill(&export.select, &blanks, self.session.syntax());
            let plan = self.session.explain(&select).await?;
            statements.push(Statement { plan: explain.then_some(plan), ..export.shown() });
        }
        self.session.finish().await?;
        statements.extend(read.cleanup.as_ref().map(|cleanup| statement("clean_up_log", shown(cleanup))));
        Ok((reading, statements))
    }

    async fn read(&mut self, request: Request<'_>, progress: &Progress) -> Result<Option<Reading>> {
        if let Some(reading) = self.probe(request, progress).await? {
            return Ok(Some(reading));
        }
        let Some((read, reading)) = self.open(request, true, progress).await? else { return Ok(None) };
        let cleanup = read.cleanup.filter(|_| request.writes);
        let holds_snapshot = match &cleanup {
            Some(cleanup) => self.session.prepare_cleanup(cleanup).await?,
            None => false,
        };
        self.read = Some(OpenRead { cleanup, holds_snapshot, ..read });
        Ok(Some(reading))
    }

    async fn get_ready(&mut self) -> Result<()> {
        self.session.finish().await?;
        self.feed.wait(Wait::Joined).await.map(drop)
    }

    fn changes(&mut self) -> Result<RowStream<'_>> {
        let listing = self.read.as_ref().and_then(|read| Some((read, read.changes.as_ref()?)));
        let (read, changes) = listing.ok_or_else(|| Error::new(Code::Internal, "no read lists its changes"))?;
        let sql = read.fill(&changes.sql, &[], self.session.syntax());
        let chunks = self.session.copy(sql, changes.frame.clone(), true);
        Ok(RowStream { statement: changes.shown(), chunks })
    }

    fn rows(&mut self, further: &[Row]) -> Result<RowStream<'_>> {
        let read = self.read.as_ref().ok_or_else(|| Error::new(Code::Internal, "no read was begun"))?;
        let sql = read.fill(&read.rows.sql, &[&read.pending, further].concat(), self.session.syntax());
        let session = &mut self.session;
        let chunks = Box::pin(async_stream::try_stream! {
            let mut chunks = session.copy(sql, read.rows.frame.clone(), read.holds_snapshot);
            while let Some(chunk) = chunks.try_next().await? {
                yield chunk;
            }
            drop(chunks);
            if let (Some((reader, trigger)), Position::Capture(mark)) = (&read.reader, &read.next.position) {
                session.vouch(reader, *trigger, mark).await?;
            }
        });
        Ok(RowStream { statement: read.rows.shown(), chunks })
    }

    async fn acknowledge(&mut self, request: Request<'_>, keep: Option<(&SourceMark, Duration)>) -> Result<()> {
        let Some(read) = self.read.take().filter(|_| request.writes) else { return Ok(()) };
        if let Some(cleanup) = &read.cleanup {
            self.session.clean_up(cleanup).await?;
        }
        self.session.finish().await?;
        let (Method::Trigger(trigger), Position::Capture(mark)) = (request.extract.checked()?, &read.next.position)
        else {
            return Ok(());
        };
        let keep = keep.map(|(earlier, duration)| match &earlier.position {
            Position::Capture(since) if earlier.server == read.next.server => Keep { since: Some(since), duration },
            _ => Keep { since: None, duration },
        });
        self.session.acknowledge(request.reader, trigger, mark, keep).await
    }

    async fn close(self: Box<Self>) {
        Self::close(*self).await;
    }
}

fn frame(request: Request<'_>, marks: Marks, progress: &Progress) -> Frame {
    let key = match request.target_key {
        [] => request.shape.keys().next().unwrap_or_default(),
        key => key,
    };
    let group = if request.unit.kind == UnitKind::Group { &request.unit.by[..] } else { &[] };
    Frame {
        columns: request.columns.to_vec(),
        marks,
        key: key.to_vec(),
        identifying: [key, group].concat(),
        on_bad_value: Some(request.source.on_bad_value),
        warehouse_version: request.warehouse_version,
        progress: progress.clone(),
    }
}

fn shown(cleanup: &LogCleanup) -> String {
    let log = comment(&cleanup.log.title());
    format!("-- Once the load has committed, clean up those rows of {log} that the read saw.\n{}", cleanup.sql())
}

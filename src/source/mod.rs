//! All talk with a source database. A source supplies rows, a scope and a next position, and knows no strategy.

mod calendar;
mod fence;
mod idle;
mod method;
mod mysql;
mod origin;
mod point;
mod postgres;
mod reader;
mod select;
mod session;
mod syntax;
mod wanted;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream::BoxStream;
use sqlx::postgres::PgConnectOptions;
use url::Url;

use self::idle::Idle;
use self::reader::Reader;
use self::session::Session;
use crate::error::{Code, Error, Result};
use crate::model::answers::{Backlog, Server, SourceTable};
use crate::model::batch::Batch;
use crate::model::checkpoint::SourceMark;
use crate::model::report::{Progress, Statement};
use crate::model::shape::{Column, Shape};
use crate::model::task::RunRequest;
use crate::spec::{Connection, Job, Relation};

/// Opens sources, and keeps a connection that was left in good order for a moment, for the next run.
#[derive(Clone)]
pub struct Sources {
    warehouse: PgConnectOptions,
    idle: Idle,
}

impl Sources {
    pub fn new(warehouse: PgConnectOptions) -> Self {
        Self { warehouse, idle: Idle::default() }
    }

    /// `None` is the built-in connection, the warehouse itself.
    pub async fn open(&self, connection: Option<&Connection>) -> Result<Box<dyn Source>> {
        let url = connection.map(url_of).transpose()?;
        let session = match self.idle.take(&url).await {
            Some(session) => session,
            None => self.connect(url.as_ref()).await?,
        };
        Ok(Box::new(Reader::new(session, self.idle.clone(), url)))
    }

    async fn connect(&self, url: Option<&Url>) -> Result<Box<dyn Session>> {
        Ok(match url {
            None => Box::new(postgres::Postgres::connect(self.warehouse.clone()).await?),
            Some(url) if matches!(url.scheme(), "mysql" | "mariadb") => Box::new(mysql::MySql::connect(url).await?),
            Some(url) => Box::new(postgres::Postgres::connect(postgres::options(url)?).await?),
        })
    }
}

fn url_of(connection: &Connection) -> Result<Url> {
    connection.validate()?;
    let Some(name) = &connection.url_env else {
        return Connection::parse_url(connection.url.as_deref().unwrap_or_default());
    };
    let unset = |_| {
        Error::new(Code::InvalidConnection, format!("the variable {name} is not set in the daemon's environment"))
            .at("url_env")
            .hint("Set it where `siltline serve` runs. Variables whose names start with PG are not read.")
    };
    Connection::parse_url(&std::env::var(name).map_err(unset)?)
        .map_err(|error| Error { message: format!("{name}: {}", error.message), ..error })
}

/// What a run asks of its source.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// Tells this job from every other that reads the source, in any warehouse.
    pub reader: &'a str,
    pub job: &'a Job,
    pub run: &'a RunRequest,
    /// What `describe` answered. A read that finds another shape under its lock fails with a passing error.
    pub shape: &'a Shape,
    /// The columns to send, each in its `wire_type`.
    pub columns: &'a [Column],
    /// The source columns that become the target's key unchanged. Empty if there is no key, or it is computed.
    pub key: &'a [String],
    /// The source columns that `retry` holds values of: `regroup`, else `key`, or under `replace` the window's.
    pub retry_by: &'a [String],
    /// Rows to read again, whatever the position says. Values are as PostgreSQL prints them.
    pub retry: &'a [Vec<Option<String>>],
    /// Values of `extract.column` whose rows are read again too.
    pub revisit: &'a [String],
    /// Where the last run got to.
    pub previous: Option<&'a SourceMark>,
    /// Read everything, whatever `previous` says. Captured history since `previous` is still wanted.
    pub everything: bool,
    /// The warehouse's transaction, as `virtualxid`, and its backend's `application_name`. No fence waits for it.
    pub own_transaction: (&'a str, &'a str),
    /// Sort a read of everything by `key`, if it comes in the binary format.
    pub sorted: bool,
}

/// A read that is ready to flow.
pub struct Reading {
    pub batch: Batch,
    pub format: Format,
    /// Where the source will have been read to, once the rows are loaded.
    pub next: SourceMark,
}

/// Which of `COPY`'s formats the rows come in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Binary,
    Text,
}

/// One connection to a source. Dropping it in mid-query stops the query on the server.
#[async_trait]
pub trait Source: Send {
    async fn server(&mut self) -> Result<Server>;

    async fn tables(&mut self) -> Result<Vec<SourceTable>>;

    /// A missing table, or a query that does not compile, is `invalid_job`.
    async fn describe(&mut self, relation: Relation<'_>) -> Result<Shape>;

    /// What `begin` would answer and run, having checked the job against the source. Reads no row and writes nothing.
    async fn outline(&mut self, request: Request<'_>, explain: bool) -> Result<(Reading, Vec<Statement>)>;

    /// Takes the fence and the snapshot. Warnings and the statements run go to `progress`.
    async fn begin(&mut self, request: Request<'_>, progress: &Progress) -> Result<Reading>;

    /// The statement that `rows` runs, for the run's record.
    fn statement(&self) -> Statement;

    /// The rows of the read that was begun, as `COPY` data: the request's columns, then the batch's marks.
    /// Each item holds whole rows.
    async fn rows(&mut self) -> Result<BoxStream<'_, Result<Bytes>>>;

    /// Ends the read once the load has committed: cleans the log up, and prunes the change table.
    /// `changed` says whether the run changed the target, and so may be reverted.
    async fn committed(&mut self, request: Request<'_>, changed: bool) -> Result<()>;

    /// `None` unless the job's triggers are installed.
    async fn backlog(&mut self, job: &Job, mark: &SourceMark) -> Result<Option<Backlog>>;

    /// Forgets a reader of the job's table. The triggers go with the last one.
    async fn release(&mut self, reader: &str, job: &Job) -> Result<()>;

    /// Prunes the change tables past readers that have been away for longer than their `retain`.
    async fn prune(&mut self) -> Result<()>;

    /// Ends any transaction, and offers the connection to the next run.
    async fn close(self: Box<Self>);
}

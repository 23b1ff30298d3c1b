//! What the extract methods need of a database, whatever its kind.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use chrono::{DateTime, TimeDelta, Utc};
use futures_util::stream::BoxStream;

use super::point::Clock;
use super::syntax::{Row, Syntax};
use crate::error::{Code, Error, Result};
use crate::model::answers::{Server, SourceTable};
use crate::model::batch::Marks;
use crate::model::position::{SourceMark, Uptime};
use crate::model::report::{Progress, RunsOn, Statement};
use crate::model::shape::{Column, Shape, Storage};
use crate::spec::BadValue;
use crate::sql::{Predicate, TableName, Zone, render};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Rows are passed on in pieces of about this size.
pub const CHUNK_BYTES: usize = 128 * 1024;

#[async_trait]
pub trait Session: Send {
    fn syntax(&self) -> &'static dyn Syntax;

    /// See [`Shape::server`].
    fn server_name(&self) -> &str;

    /// Restores the settings of a connection that has served before. False if it must not serve again.
    async fn refresh(&mut self) -> Result<bool>;

    async fn disconnect(self: Box<Self>);

    async fn server(&mut self) -> Result<Server>;

    async fn tables(&mut self) -> Result<Vec<SourceTable>>;

    async fn table(&mut self, name: &TableName) -> Result<Option<Shape>>;

    /// `select` is a checked fragment.
    async fn query(&mut self, select: &str) -> Result<Shape>;

    /// Runs SQL that writes nothing.
    async fn ask(&mut self, sql: &str) -> Result<Vec<Row>>;

    /// Runs SQL that reads no row, and blames a mistake in it on the job's `field`.
    async fn check(&mut self, sql: &str, field: &str) -> Result<()>;

    async fn explain(&mut self, select: &str) -> Result<String>;

    /// Reads the clock, and from now on takes zoneless times to be in `zone`.
    async fn clock(&mut self, zone: Zone) -> Result<Clock>;

    /// The clock and the server's age, if one statement can show that the answer is yes.
    async fn probe(&mut self, _question: Question<'_>, _progress: &Progress) -> Result<Option<(Clock, u64)>> {
        Ok(None)
    }

    /// The last number that the column's own sequence has issued, if it has one that the login may read.
    async fn last_issued(&mut self, table: &str, column: &Column) -> Result<Option<i128>>;

    /// Whatever may yet commit a row that is already stamped. See [`Open`].
    async fn open_transactions(&mut self, own: (&str, &str)) -> Result<Open>;

    /// Starts the transaction of a read, in which none of `relations` can be emptied or altered.
    async fn snapshot(&mut self, relations: &[&str]) -> Result<Snapshot>;

    /// It is asked within the snapshot.
    async fn footing(&mut self, source: &Shape) -> Result<Footing>;

    /// The zone in which the application's sessions stamp zoneless times, unless it is UTC.
    async fn own_zone(&mut self) -> Result<Option<OwnZone>>;

    /// Whether any of `parts`, as a [`Storage`] names them, may hold a row. It is asked within the snapshot.
    async fn may_hold_rows(&mut self, parts: &[&str], among: RowsOf<'_>) -> Result<bool>;

    /// Keeps a planner that expects few keys from scanning a table once for each, until the transaction ends.
    async fn avoid_lookups(&mut self) -> Result<()>;

    /// Ends the transaction, if there is one.
    async fn finish(&mut self) -> Result<()>;

    /// The marks that `copy` sends, which may be more than the SELECT gives.
    fn marks(&self, frame: &Frame) -> Marks;

    /// The rows of an exported SELECT, after which the transaction ends unless `hold` is set.
    fn copy(&mut self, sql: String, frame: Frame, hold: bool) -> BoxStream<'_, Result<Bytes>>;

    /// Refuses a log that `clean_up` could not serve.
    fn check_cleanup(&self, log: &Shape) -> Result<()>;

    /// Called within the snapshot. Says whether that must last until `clean_up`, to tell which log rows it holds.
    async fn prepare_cleanup(&mut self, cleanup: &LogCleanup) -> Result<bool>;

    /// Applies a clean-up to the log rows that the snapshot holds, and to no row that committed since.
    async fn clean_up(&mut self, cleanup: &LogCleanup) -> Result<()>;
}

/// What a SELECT's rows hold, for a database whose values must be checked on their way to `COPY`.
#[derive(Clone)]
pub struct Frame {
    pub columns: Vec<Column>,
    pub marks: Marks,
    /// The columns that name a row in a message.
    pub key: Vec<String>,
    /// The columns in which an altered value would speak for other rows.
    pub identifying: Vec<String>,
    /// `None` for rows that are not loaded, where a bad value just becomes NULL.
    pub on_bad_value: Option<BadValue>,
    /// As `server_version_num` gives it.
    pub warehouse_version: u32,
    pub progress: Progress,
}

/// Whether the server has run on since `previous`, the table `from` is no copy of another, and `condition` holds.
pub struct Question<'a> {
    pub from: &'a str,
    pub condition: String,
    /// The sequence of this column must also have reached this number.
    pub issued: Option<(&'a Column, i128)>,
    pub zone: Zone,
    pub previous: &'a SourceMark,
}

/// Those rows of a table that meet a condition.
#[derive(Clone, Copy)]
pub struct RowsOf<'a> {
    pub from: &'a str,
    pub condition: &'a Predicate,
}

pub enum Open {
    /// A name starts with [`SESSION`] or [`TRANSACTION`].
    Listed(Vec<String>),
    /// This server never shows them, for the reason given.
    Hidden(&'static str),
    /// They could not be listed this time.
    Unknown,
}

/// Work that may outlive its name, as one of the transactions that are listed once the name is gone.
pub const SESSION: &str = "session ";
/// Work that has ended once its name is gone.
pub const TRANSACTION: &str = "transaction ";

pub struct Snapshot {
    pub server: String,
    pub age: u64,
    pub read_at: DateTime<Utc>,
    pub storage: Storage,
    /// Where rows carry their writer's id: every transaction below this one had ended.
    pub horizon: Option<u64>,
}

impl Snapshot {
    /// Whether positions taken at `previous` still count on this server.
    pub fn follows(&self, previous: &SourceMark) -> bool {
        self.server == previous.server && self.age >= previous.age
    }

    /// Why rows may have changed unseen since `previous`.
    pub fn break_with(&self, previous: &SourceMark) -> Option<String> {
        if !self.follows(previous) {
            return Some("the source database was restored, replaced or failed over".to_owned());
        }
        let replaced = !self.storage.continues(&previous.storage);
        replaced.then(|| "the source table was replaced, truncated, rewritten, refreshed or redefined".to_owned())
    }
}

/// What a fenced position rests on.
pub struct Footing {
    pub uptime: Option<Uptime>,
    /// Where in its log the server was last shut down in good order, for as long as it can show that.
    pub shut_down_at: Option<u64>,
    /// If the rows are a copy that may lag behind another server's, why no fence holds.
    pub copy: Option<&'static str>,
    /// A foreign key changes rows without stamping them or firing a trigger.
    pub cascades: bool,
    /// A table beneath the view or query has a sequence, which may be cached, or be behind a stray number.
    pub hides_sequence: bool,
    /// The server's own zone can only be guessed.
    pub hides_zone: bool,
}

impl Footing {
    /// Whether the server is certain to hold all that it did at `previous`, and to give out no number twice.
    pub fn follows(&self, previous: &SourceMark) -> bool {
        let Some((now, then)) = self.uptime.as_ref().zip(previous.uptime.as_ref()) else { return true };
        now.recovered == then.recovered && (now.started == then.started || self.shut_down_at >= Some(then.log_position))
    }
}

pub struct OwnZone {
    pub name: String,
    /// The furthest that its clocks are behind UTC in the year.
    pub behind: TimeDelta,
}

impl OwnZone {
    /// From its name, and its lowest and highest offset in seconds.
    pub fn from_row(row: &Row) -> Result<Option<Self>> {
        let (name, lowest, highest): (String, i64, i64) = (field(row, 0)?, field(row, 1)?, field(row, 2)?);
        Ok(((lowest, highest) != (0, 0)).then(|| Self { name, behind: TimeDelta::seconds(-lowest.min(0)) }))
    }
}

#[derive(Clone)]
pub struct LogCleanup {
    pub log: Shape,
    /// The log's columns that say what an entry stands for: its id, and the key.
    pub entry: Vec<String>,
    /// The log's name in SQL.
    pub from: String,
    /// What marks a row. Without one, the row is deleted.
    pub assignment: Option<String>,
    /// The mark is a time without a zone, to be written in `zone`.
    pub zoneless_mark: bool,
    pub zone: Zone,
    /// The rows that are still to be cleaned up.
    pub condition: Predicate,
}

impl LogCleanup {
    pub fn sql(&self) -> String {
        let action = match &self.assignment {
            Some(assignment) => format!("UPDATE {} SET {assignment}", self.from),
            None => format!("DELETE FROM {}", self.from),
        };
        render!("{action}\n {filter}", action, filter = self.condition.clause())
    }
}

pub fn statement(name: &str, sql: String) -> Statement {
    Statement { name: name.to_owned(), runs_on: RunsOn::Source, sql, rows: None, duration_ms: None, plan: None }
}

/// Adds a statement that began at `start` to the run's record.
pub fn record(progress: &Progress, name: &str, sql: String, start: std::time::Instant) {
    let executed = Statement { duration_ms: Some(start.elapsed().as_secs_f64() * 1000.0), ..statement(name, sql) };
    progress.update(|report| report.statements.push(executed));
}

/// The driver would wait for ever on a host that does not answer.
pub async fn connected<T>(connecting: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(CONNECT_TIMEOUT, connecting).await.unwrap_or_else(|_| {
        let seconds = CONNECT_TIMEOUT.as_secs();
        Err(Error::new(Code::SourceUnavailable, format!("the source is out of reach: no answer in {seconds} s"))
            .hint("Check the connection's host and port, and any firewall on the way."))
    })
}

/// A fault that another attempt is likely to get past.
pub fn passing(message: impl Into<String>) -> Error {
    Error { passing: true, ..Error::new(Code::SourceError, message) }
}

pub fn unexpected(what: &str) -> Error {
    Error::new(Code::SourceError, format!("the source's reply was not understood: {what}"))
}

/// A field that is never NULL.
pub fn field<T: std::str::FromStr>(row: &Row, place: usize) -> Result<T> {
    let text = row.get(place).and_then(Option::as_deref);
    text.and_then(|text| text.parse().ok()).ok_or_else(|| unexpected("a field is missing or malformed"))
}

/// A field that counts microseconds from 1970.
pub fn instant(row: &Row, place: usize) -> Result<DateTime<Utc>> {
    DateTime::from_timestamp_micros(field(row, place)?).ok_or_else(|| unexpected("a time is out of range"))
}

pub fn only(rows: Vec<Row>) -> Result<Row> {
    rows.into_iter().next_back().ok_or_else(|| unexpected("a row is missing"))
}

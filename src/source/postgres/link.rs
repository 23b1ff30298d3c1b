//! One connection to PostgreSQL, with its settings pinned.
//!
//! Behind a pooler, the backend is the link's for one transaction only, and then the application's again. There every
//! statement runs in a transaction that sets all it needs with `SET LOCAL`, and none is prepared under a name.

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use itertools::Itertools;
use sqlx::postgres::{PgConnection, PgQueryResult, PgRow, PgStatement, PgTypeInfo};
use sqlx::{ConnectOptions, Connection, Either, Execute, Executor, Postgres, Row as _, SqlStr};
use tokio::sync::OwnedMutexGuard;

use super::backend::{PostgresBackend, SERVER};
use super::script::{self, Step};
use crate::error::{Code, Error, Result};
use crate::source::session::{connected, field, only};
use crate::source::syntax::Row;
use crate::sql::{built, literal};
use crate::wire::activity::Wait;
use crate::wire::copy;
use crate::wire::line::{IDLE_LIMIT, Line};
use crate::wire::postgres::{Connected, Endpoint};

/// Fences pass over sessions whose names start so, which write none of the application's rows.
pub const APPLICATION: &str = "siltline source";
const OLDEST_VERSION: u32 = 12;

/// What a role's or a database's defaults could otherwise change: how text reads and prints, and which rows show.
pub const SETTINGS: [(&str, &str); 9] = [
    ("row_security", "off"),
    ("standard_conforming_strings", "on"),
    ("array_nulls", "on"),
    ("xmloption", "content"),
    ("DateStyle", "ISO, MDY"),
    ("IntervalStyle", "postgres"),
    ("extra_float_digits", "3"),
    ("bytea_output", "hex"),
    ("jit", "off"),
];

/// For a backend of the link's own. Planning the queries on the catalog afresh would be most of an idle run.
const SESSION: &str = "SET default_transaction_read_only = on; SET default_transaction_isolation = 'read committed';
                       SET plan_cache_mode = force_generic_plan";

pub struct Link {
    line: Line<PgConnection>,
    version: Option<u32>,
    settings: Vec<(&'static str, String)>,
    pooled: bool,
    /// Known only behind a pooler.
    in_transaction: bool,
    /// The host that answered.
    pub endpoint: Endpoint,
}

impl Link {
    pub async fn connect(endpoint: &Endpoint) -> Result<Self> {
        let _wait = Wait::begin();
        let reached = endpoint.connect().await.map_err(Error::source)?;
        connected(Self::over(endpoint.narrowed(&reached), reached)).await
    }

    async fn over(endpoint: Endpoint, Connected { mut conn, options, pooled }: Connected) -> Result<Self> {
        let version = conn.server_version_num();
        if let Some(major) = version.map(|number| number / 10_000).filter(|major| *major < OLDEST_VERSION) {
            let message = format!("the source is PostgreSQL {major}, and siltline reads {OLDEST_VERSION} or later");
            return Err(Error::new(Code::SourceError, message).hint("Upgrade it, or read from a newer replica."));
        }
        let mut name = options.get_application_name().unwrap_or(APPLICATION).to_owned();
        // A pooler would leave a name from start-up on the backend, and an empty one it passes over.
        let nameless = options.application_name("");
        if pooled {
            conn.close().await.ok();
            conn = nameless.clone().statement_cache_capacity(0).connect().await.map_err(Error::source)?;
            name.retain(|c| c.is_ascii_graphic() || c == ' ');
            name = format!("{name:.46} {:016x}", rand::random::<u64>());
        }
        let mut settings = SETTINGS.map(|(name, value)| (name, value.to_owned())).to_vec();
        settings.push(("idle_in_transaction_session_timeout", IDLE_LIMIT.as_millis().to_string()));
        settings.push(("application_name", name.clone()));
        let mut link = Self { line: Line::new(conn), version, settings, pooled, in_transaction: false, endpoint };

        // Not every platform has this, and not every version.
        if link.try_run("SET LOCAL client_connection_check_interval = '1s'; SELECT").await.is_ok() {
            link.settings.push(("client_connection_check_interval", "1s".to_owned()));
        }
        // A role that the login takes on may not see the login's backends.
        let started = format!(
            "SET LOCAL ROLE NONE;
             SELECT pid, extract(epoch FROM backend_start), {SERVER} FROM pg_stat_activity WHERE pid = pg_backend_pid()"
        );
        let row = only(link.pinned(&started).await?)?;
        let (pid, start): (i32, f64) = (field(&row, 0)?, field(&row, 1)?);
        let condition = match pooled {
            true => format!("application_name = {}", literal(&name)),
            false => format!("pid = {pid} AND abs(extract(epoch FROM backend_start) - {start}) < 0.001"),
        };
        link.line.identify(PostgresBackend { options: nameless, server: field(&row, 2)?, condition });
        Ok(link)
    }

    pub fn is_pooled(&self) -> bool {
        self.pooled
    }

    /// Whether a statement was left unfinished.
    pub fn is_busy(&self) -> bool {
        self.line.is_busy()
    }

    /// Gives a setting this value in all later transactions. Call it outside one.
    pub async fn pin(&mut self, name: &'static str, value: &str) -> Result<()> {
        if self.settings.iter().any(|setting| setting.0 == name && setting.1 == value) {
            return Ok(());
        }
        let scope = if self.pooled { "LOCAL" } else { "SESSION" };
        self.run(&format!("SET {scope} {name} = {}", literal(value))).await?;
        self.settings.retain(|setting| setting.0 != name);
        self.settings.push((name, value.to_owned()));
        Ok(())
    }

    /// Pins the settings again, and then runs `sql`.
    pub async fn pinned(&mut self, sql: &str) -> Result<Vec<Row>> {
        match self.pooled {
            true => self.run(sql).await,
            false => self.run(&format!("{SESSION}; {}; {sql}", self.setting("SESSION"))).await,
        }
    }

    fn setting(&self, scope: &str) -> String {
        self.settings.iter().map(|(name, value)| format!("SET {scope} {name} = {}", literal(value))).join("; ")
    }

    /// Runs any number of statements, in one round trip unless there is a pooler. They may leave nothing in the session.
    pub async fn run(&mut self, sql: &str) -> Result<Vec<Row>> {
        self.try_run(sql).await.map_err(Error::source)
    }

    pub async fn try_run(&mut self, sql: &str) -> sqlx::Result<Vec<Row>> {
        if !self.pooled {
            return self.send(sql).await;
        }
        let mut rows = Vec::new();
        for step in script::steps(sql).map_err(|why| sqlx::Error::InvalidArgument(why.to_owned()))? {
            match step {
                Step::Begin(modes) => self.begin(&modes).await?,
                Step::Work(sql) => rows.extend(self.with(|conn| fetch(conn, &sql)).await?),
                Step::End(sql) => self.end(&sql).await?,
            }
        }
        Ok(rows)
    }

    /// Lends the driver's connection for one piece of work, which may neither begin nor end a transaction.
    pub async fn with<T, F>(&mut self, work: impl FnOnce(OwnedMutexGuard<PgConnection>) -> F) -> sqlx::Result<T>
    where
        F: Future<Output = sqlx::Result<T>>,
    {
        if !self.pooled || self.in_transaction {
            return self.line.talk(work).await;
        }
        self.begin("").await?;
        let outcome = self.line.talk(work).await;
        let ended = self.end(if outcome.is_ok() { "COMMIT" } else { "ROLLBACK" }).await;
        outcome.and_then(|value| ended.map(|()| value))
    }

    /// For a query with bound parameters.
    pub fn conn(&mut self) -> Queries<'_> {
        Queries(self)
    }

    /// The rows of a `COPY … TO STDOUT` in the open transaction. If it is dropped before its end, the link stays busy.
    pub fn copy_out<'a>(&'a mut self, sql: &'a str) -> impl futures_util::Stream<Item = sqlx::Result<Bytes>> + 'a {
        async_stream::try_stream! {
            let mut conn = self.line.begin().await?;
            let mut pieces = self.line.reply(copy::out(&mut conn, sql)).await?;
            while let Some(piece) = self.line.reply(pieces.try_next()).await? {
                yield piece;
            }
            self.line.end();
        }
    }

    /// In a message of its own, because the settings say how the next one is parsed. A later mode overrides an earlier.
    async fn begin(&mut self, modes: &str) -> sqlx::Result<()> {
        self.in_transaction = true;
        let sql = format!("BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY {modes}; {}", self.setting("LOCAL"));
        self.send(&sql).await.map(drop)
    }

    /// In a message of its own, so that a statement which is given up never hands its backend on as it ends.
    async fn end(&mut self, sql: &str) -> sqlx::Result<()> {
        if std::mem::take(&mut self.in_transaction) {
            self.send(sql).await?;
        }
        Ok(())
    }

    async fn send(&mut self, sql: &str) -> sqlx::Result<Vec<Row>> {
        self.line.talk(|conn| fetch(conn, sql)).await
    }

    pub async fn close(self) {
        self.line.close().await;
    }
}

async fn fetch(mut conn: OwnedMutexGuard<PgConnection>, sql: &str) -> sqlx::Result<Vec<Row>> {
    let rows = conn.fetch_all(sqlx::raw_sql(built(sql))).await?;
    rows.iter().map(|row| (0..row.len()).map(|place| row.try_get_unchecked(place)).collect()).collect()
}

/// Runs the driver's queries by [`Link::with`].
pub struct Queries<'a>(&'a mut Link);

impl Queries<'_> {
    pub fn server_version_num(&self) -> Option<u32> {
        self.0.version
    }
}

impl std::fmt::Debug for Queries<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Queries").finish_non_exhaustive()
    }
}

impl<'c> Executor<'c> for Queries<'c> {
    type Database = Postgres;

    fn fetch_many<'e, 'q: 'e, E>(self, query: E) -> BoxStream<'e, sqlx::Result<Either<PgQueryResult, PgRow>>>
    where
        'c: 'e,
        E: 'q + Execute<'q, Postgres>,
    {
        let all = self.0.with(|mut conn| async move { conn.fetch_many(query).try_collect::<Vec<_>>().await });
        all.map_ok(|all| stream::iter(all).map(Ok)).try_flatten_stream().boxed()
    }

    fn fetch_optional<'e, 'q: 'e, E>(self, query: E) -> BoxFuture<'e, sqlx::Result<Option<PgRow>>>
    where
        'c: 'e,
        E: 'q + Execute<'q, Postgres>,
    {
        self.0.with(|mut conn| async move { conn.fetch_optional(query).await }).boxed()
    }

    fn prepare_with<'e>(self, sql: SqlStr, types: &'e [PgTypeInfo]) -> BoxFuture<'e, sqlx::Result<PgStatement>>
    where
        'c: 'e,
    {
        self.0.with(move |mut conn| async move { conn.prepare_with(sql, types).await }).boxed()
    }

    fn describe<'e>(self, sql: SqlStr) -> BoxFuture<'e, sqlx::Result<sqlx::Describe<Postgres>>>
    where
        'c: 'e,
    {
        self.0.with(|mut conn| async move { conn.describe(sql).await }).boxed()
    }
}

pub fn misfit(cause: sqlx::Error, field: &str) -> Error {
    Error::mistake_in(field, &cause).unwrap_or_else(|| Error::source(cause))
}

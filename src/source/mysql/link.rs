//! One connection to MySQL or MariaDB, with its settings pinned.

use async_trait::async_trait;
use futures_util::TryStreamExt;
use futures_util::stream::BoxStream;
use sqlx::mysql::{MySqlConnection, MySqlRow};
use sqlx::{Connection, Executor, Row as _};
use url::Url;

use super::fault::refused;
use crate::error::Result;
use crate::source::session::{field, only};
use crate::source::syntax::Row;
use crate::sql::built;
use crate::wire::activity::Wait;
use crate::wire::address::Address;
use crate::wire::deadline::within;
use crate::wire::line::{Backend, IDLE_LIMIT, Line, PROMPTLY, Sighting};
use crate::wire::mysql::Endpoint;

/// Starts each statement. Fences pass over these, which write none of the application's rows.
pub const SIGNATURE: &str = "/* siltline */";

/// Triggers keep the mode that they were created in: any stored date may be copied, and nothing is cut silently.
pub const SQL_MODE: &str = "'STRICT_ALL_TABLES,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION'";

/// What the server's defaults could otherwise change: how text reads and prints, and which rows show.
/// A read waits for the warehouse, so the server must be patient with it.
const SETTINGS: &str = "
    time_zone = '+00:00', autocommit = 1, completion_type = 0, sql_auto_is_null = 0, sql_safe_updates = 0,
    sql_big_selects = 1, sql_select_limit = 18446744073709551615, max_sort_length = 4096,
    net_write_timeout = 86400";

/// A writer locks no gaps, and gives up soon, because the application may queue behind it.
const WRITER_SETTINGS: &str = "
    SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED, READ WRITE;
    SET lock_wait_timeout = 1, innodb_lock_wait_timeout = 5";

/// Tells one server from another.
const SERVER: &str = "sha2(concat_ws(' ', @@hostname, @@port, @@server_id), 256)";

pub fn options(url: &Url) -> Result<Endpoint> {
    Endpoint::new(&Address::of(url)?)
}

pub struct Link {
    line: Line<MySqlConnection>,
    /// The host that answered.
    pub endpoint: Endpoint,
}

impl Link {
    pub async fn connect(endpoint: Endpoint) -> Result<Self> {
        let _wait = Wait::begin();
        let (conn, endpoint) = endpoint.connect().await.map_err(refused)?;
        let mut link = Self { line: Line::new(conn), endpoint: endpoint.clone() };
        let pinned = format!(
            "SET NAMES utf8mb4; SET sql_mode = {SQL_MODE}, {SETTINGS}, wait_timeout = {};
             SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY;
             SELECT id, sha2(host, 256), {SERVER} FROM information_schema.processlist WHERE id = connection_id()",
            IDLE_LIMIT.as_secs()
        );
        let row = only(link.run(&pinned).await?)?;
        link.line.identify(Thread { endpoint, id: field(&row, 0)?, client: field(&row, 1)?, server: field(&row, 2)? });
        Ok(link)
    }

    /// Another connection to the same server, which may write.
    pub async fn writer(&self) -> Result<Self> {
        let mut writer = Self::connect(self.endpoint.clone()).await?;
        writer.run(WRITER_SETTINGS).await?;
        Ok(writer)
    }

    /// Runs any number of statements in one round trip.
    pub async fn run(&mut self, sql: &str) -> Result<Vec<Row>> {
        self.try_run(sql).await.map_err(refused)
    }

    pub async fn try_run(&mut self, sql: &str) -> sqlx::Result<Vec<Row>> {
        self.fetch(sql).await?.iter().map(texts).collect()
    }

    pub async fn fetch(&mut self, sql: &str) -> sqlx::Result<Vec<MySqlRow>> {
        self.stream(sql).try_collect().await
    }

    /// If it is dropped before its end or an error, the link stays busy.
    pub fn stream(&mut self, sql: &str) -> BoxStream<'_, sqlx::Result<MySqlRow>> {
        let sql = built(format!("{SIGNATURE} {sql}"));
        Box::pin(async_stream::try_stream! {
            let mut conn = self.line.begin().await?;
            let mut rows = conn.fetch(sqlx::raw_sql(sql));
            let last = loop {
                match self.line.reply(rows.try_next()).await {
                    Ok(Some(row)) => yield row,
                    last => break last,
                }
            };
            self.line.end();
            last?;
        })
    }

    pub fn is_busy(&self) -> bool {
        self.line.is_busy()
    }

    pub async fn close(self) {
        self.line.close().await;
    }
}

pub fn bytes(row: &MySqlRow, place: usize) -> sqlx::Result<Option<&[u8]>> {
    row.try_get_unchecked(place)
}

pub fn texts(row: &MySqlRow) -> sqlx::Result<Row> {
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    (0..row.len()).map(|place| Ok(bytes(row, place)?.map(text))).collect()
}

/// The server's end of a link.
struct Thread {
    endpoint: Endpoint,
    id: u64,
    /// Digests of the address that the link comes from, and of [`SERVER`].
    client: String,
    server: String,
}

impl Thread {
    /// After a restart of the server the id may be another's, but not together with the client's port or the signature.
    async fn find(&self, conn: &mut MySqlConnection) -> sqlx::Result<Sighting> {
        let Self { id, client, server, .. } = self;
        let sql = format!(
            "{SIGNATURE} SELECT {SERVER} = '{server}', max(command), max(state) FROM information_schema.processlist
              WHERE id = {id} AND id <> connection_id()
                AND (info LIKE '{SIGNATURE}%' OR host LIKE '%:%' AND sha2(host, 256) = '{client}')"
        );
        let row = texts(&conn.fetch_all(sqlx::raw_sql(built(sql))).await?.pop().ok_or(sqlx::Error::RowNotFound)?)?;
        Ok(match (row[1].as_deref(), row[2].as_deref()) {
            _ if !is_true(&row, 0) => Sighting::Elsewhere,
            (None, _) => Sighting::Gone,
            (Some("Sleep"), _) => Sighting::Idle,
            (_, Some("Writing to net" | "Sending to client")) => Sighting::Sending,
            _ => Sighting::Working,
        })
    }
}

#[async_trait]
impl Backend for Thread {
    fn place(&self) -> String {
        self.endpoint.place()
    }

    async fn look(&self) -> sqlx::Result<Sighting> {
        let (mut conn, _) = self.endpoint.connect().await?;
        let sighting = within(PROMPTLY, self.find(&mut conn)).await?;
        conn.close().await.ok();
        Ok(sighting)
    }

    async fn end(&self) -> sqlx::Result<()> {
        let (mut conn, _) = self.endpoint.connect().await?;
        if !matches!(self.find(&mut conn).await?, Sighting::Gone | Sighting::Elsewhere) {
            conn.execute(sqlx::raw_sql(built(format!("KILL {}", self.id)))).await?;
        }
        conn.close().await
    }
}

pub fn is_true(row: &Row, place: usize) -> bool {
    row[place].as_deref() == Some("1")
}

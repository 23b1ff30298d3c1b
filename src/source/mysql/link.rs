//! One connection to MySQL or MariaDB, with its settings pinned.

use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use sqlx::mysql::{MySqlConnectOptions, MySqlConnection, MySqlRow};
use sqlx::{ConnectOptions, Connection, Row as _};
use url::Url;

use super::fault::refused;
use crate::error::{Code, Error, Result};
use crate::source::session::{connected, field, only};
use crate::source::syntax::Row;
use crate::sql::built;

/// Starts each statement. Fences pass over these, which write none of the application's rows.
pub const SIGNATURE: &str = "/* siltline */";

/// Triggers keep the mode that they were created in: any stored date may be copied, and nothing is cut silently.
pub const SQL_MODE: &str = "'STRICT_ALL_TABLES,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION'";

/// What the server's defaults could otherwise change: how text reads and prints, and which rows show.
/// A read waits for the warehouse, so the server must be patient with it.
const SETTINGS: &str = "
    time_zone = '+00:00', autocommit = 1, completion_type = 0, sql_auto_is_null = 0, sql_safe_updates = 0,
    sql_big_selects = 1, sql_select_limit = 18446744073709551615, max_sort_length = 4096,
    net_write_timeout = 86400, wait_timeout = 86400";

/// A writer locks no gaps, and gives up soon, because the application may queue behind it.
const WRITER_SETTINGS: &str = "
    SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED, READ WRITE;
    SET lock_wait_timeout = 1, innodb_lock_wait_timeout = 5";

pub fn options(url: &Url) -> Result<MySqlConnectOptions> {
    let options = MySqlConnectOptions::from_url(url)
        .map_err(|cause| Error::new(Code::InvalidConnection, cause.to_string()).at("url"))?;
    Ok(options.pipes_as_concat(false).no_engine_substitution(false).timezone(None).set_names(false))
}

pub struct Link {
    /// Taken only to close it.
    conn: Option<MySqlConnection>,
    options: MySqlConnectOptions,
    id: u64,
    /// Set while the server works on a statement.
    busy: bool,
}

impl Link {
    pub async fn connect(options: MySqlConnectOptions) -> Result<Self> {
        let options = options.disable_statement_logging();
        let conn = connected(async { options.connect().await.map_err(refused) }).await?;
        let mut link = Self { conn: Some(conn), options, id: 0, busy: false };
        let pinned = format!(
            "SET NAMES utf8mb4; SET sql_mode = {SQL_MODE}, {SETTINGS};
             SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY; SELECT connection_id()"
        );
        link.id = field(&only(link.run(&pinned).await?)?, 0)?;
        Ok(link)
    }

    /// Another connection to the same server, which may write.
    pub async fn writer(&self) -> Result<Self> {
        let mut writer = Self::connect(self.options.clone()).await?;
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
        Box::pin(async_stream::stream! {
            self.busy = true;
            let mut rows = sqlx::raw_sql(sql).fetch(self.conn.as_mut().expect("a link is open until it is consumed"));
            while let Some(row) = rows.next().await {
                self.busy = row.is_ok();
                yield row;
            }
            self.busy = false;
        })
    }

    pub fn is_busy(&self) -> bool {
        self.busy
    }

    pub async fn close(mut self) {
        if let Some(conn) = self.conn.take() {
            conn.close().await.ok();
        }
    }
}

pub fn bytes(row: &MySqlRow, place: usize) -> sqlx::Result<Option<&[u8]>> {
    row.try_get_unchecked(place)
}

pub fn texts(row: &MySqlRow) -> sqlx::Result<Row> {
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    (0..row.len()).map(|place| Ok(bytes(row, place)?.map(text))).collect()
}

/// The server does not notice a closed socket until it has something to send.
impl Drop for Link {
    fn drop(&mut self) {
        let (true, Ok(runtime)) = (self.busy, tokio::runtime::Handle::try_current()) else { return };
        let (options, id) = (self.options.clone(), self.id);
        runtime.spawn(connected(async move {
            let mut conn = options.connect().await?;
            // After a restart of the server, the id may be another's.
            let ours =
                format!("SELECT 1 FROM information_schema.processlist WHERE id = {id} AND info LIKE '{SIGNATURE}%'");
            if !sqlx::raw_sql(built(ours)).fetch_all(&mut conn).await?.is_empty() {
                sqlx::raw_sql(built(format!("KILL {id}"))).execute(&mut conn).await?;
            }
            Ok(conn.close().await?)
        }));
    }
}

pub fn is_true(row: &Row, place: usize) -> bool {
    row[place].as_deref() == Some("1")
}

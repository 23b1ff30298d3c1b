//! One connection to PostgreSQL, with its settings pinned.

use sqlx::postgres::{PgConnectOptions, PgConnection};
use sqlx::{ConnectOptions, Connection, Row as _};
use url::Url;

use crate::error::{Code, Error, Result};
use crate::source::session::{connected, field, only};
use crate::source::syntax::Row;
use crate::sql::built;

/// Fences pass over sessions of this name, which write none of the application's rows.
pub const APPLICATION: &str = "siltline source";

/// What a role's or a database's defaults could otherwise change: how text reads and prints, and which rows show.
const SETTINGS: &str = "
    SET default_transaction_read_only = on; SET default_transaction_isolation = 'read committed';
    SET row_security = off; SET standard_conforming_strings = on; SET array_nulls = on; SET xmloption = content;
    SET DateStyle = 'ISO, MDY'; SET IntervalStyle = postgres; SET extra_float_digits = 3; SET bytea_output = hex;
    SET idle_in_transaction_session_timeout = 0; SET jit = off";

pub fn options(url: &Url) -> Result<PgConnectOptions> {
    let options = PgConnectOptions::from_url(url)
        .map_err(|cause| Error::new(Code::InvalidConnection, cause.to_string()).at("url"))?;
    // The driver would fill the gap from the daemon's own password file.
    let has_password = url.password().is_some() || url.query_pairs().any(|(name, _)| name == "password");
    Ok(if has_password { options } else { options.password("") })
}

pub struct Link {
    /// Taken only to close it.
    conn: Option<PgConnection>,
    options: PgConnectOptions,
    /// A condition on `pg_stat_activity` that only this connection's backend meets.
    backend: String,
    /// Set while the server works on a statement that may take long.
    pub busy: bool,
}

impl Link {
    pub async fn connect(options: PgConnectOptions) -> Result<Self> {
        let options = options.application_name(APPLICATION).disable_statement_logging();
        let conn = connected(async { options.connect().await.map_err(Error::source) }).await?;
        let mut link = Self { conn: Some(conn), options, backend: "false".to_owned(), busy: false };
        // Not every platform has this, and not every version.
        link.run("SET client_connection_check_interval = '1s'").await.ok();
        // Planning the queries on the catalog afresh would be most of an idle run.
        link.run("SET plan_cache_mode = force_generic_plan").await.ok();
        // A role that the login takes on may neither see the login's backends nor cancel them.
        let started = "SET LOCAL ROLE NONE;
            SELECT pid, extract(epoch FROM backend_start) FROM pg_stat_activity WHERE pid = pg_backend_pid()";
        let row = only(link.pinned(started).await?)?;
        let (pid, start): (i32, f64) = (field(&row, 0)?, field(&row, 1)?);
        link.backend = format!("pid = {pid} AND abs(extract(epoch FROM backend_start) - {start}) < 0.001");
        Ok(link)
    }

    pub async fn another(&self) -> Result<Self> {
        Self::connect(self.options.clone()).await
    }

    pub fn conn(&mut self) -> &mut PgConnection {
        self.conn.as_mut().expect("a link is open until it is consumed")
    }

    /// Pins the settings, and then runs `sql`.
    pub async fn pinned(&mut self, sql: &str) -> Result<Vec<Row>> {
        self.run(&format!("{SETTINGS}; {sql}")).await
    }

    /// Runs any number of statements in one round trip.
    pub async fn run(&mut self, sql: &str) -> Result<Vec<Row>> {
        self.try_run(sql).await.map_err(Error::source)
    }

    pub async fn try_run(&mut self, sql: &str) -> sqlx::Result<Vec<Row>> {
        self.busy = true;
        let rows = sqlx::raw_sql(built(sql)).fetch_all(self.conn()).await;
        self.busy = false;
        rows?.iter().map(|row| (0..row.len()).map(|place| row.try_get_unchecked(place)).collect()).collect()
    }

    pub async fn close(mut self) {
        if let Some(conn) = self.conn.take() {
            conn.close().await.ok();
        }
    }
}

/// The server does not notice a closed socket until it has something to send.
impl Drop for Link {
    fn drop(&mut self) {
        let (true, Ok(runtime)) = (self.busy, tokio::runtime::Handle::try_current()) else { return };
        let options = self.options.clone();
        let cancel =
            format!("SET ROLE NONE; SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE {}", self.backend);
        runtime.spawn(connected(async move {
            let mut conn = options.connect().await?;
            sqlx::raw_sql(built(cancel)).execute(&mut conn).await?;
            Ok(conn.close().await?)
        }));
    }
}

pub fn misfit(cause: sqlx::Error, field: &str) -> Error {
    Error::mistake_in(field, &cause).unwrap_or_else(|| Error::source(cause))
}

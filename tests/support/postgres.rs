//! Connections to PostgreSQL databases.

use sqlx::postgres::{PgConnectOptions, PgConnection};
use sqlx::{AssertSqlSafe, ConnectOptions};
use url::Url;

use super::database::{Database, Driver, line};

pub type Db = Database<PgConnection>;

impl Driver for PgConnection {
    async fn open(url: &Url) -> sqlx::Result<Self> {
        PgConnectOptions::from_url(url)?.options([("lock_timeout", "60s")]).application_name("test").connect().await
    }

    async fn lines(&mut self, sql: &str) -> sqlx::Result<Vec<String>> {
        Ok(sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(self).await?.iter().map(line).collect())
    }
}

impl Db {
    /// A fresh database on the server at `url`.
    pub fn create(url: &str) -> Self {
        let mut db = Self::connect(url).create_another();
        db.on_drop(url, format!("drop database {} with (force)", db.name()));
        db
    }

    /// Polls until another session waits for a lock that this one holds.
    #[track_caller]
    pub fn await_blocked_session(&self) {
        let blocked = "select exists (select from pg_locks
                                       where not granted and pg_backend_pid() = any (pg_blocking_pids(pid)))";
        self.await_rows(blocked, &["t"]);
    }
}

//! Connections to PostgreSQL databases.

use std::process::{Command, Stdio};

use sqlx::postgres::{PgConnectOptions, PgConnection};
use sqlx::{AssertSqlSafe, ConnectOptions};
use url::Url;

use super::database::{Database, Driver, line};
use super::postgres_bin;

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

    /// Dumps this database and restores it into an empty one, where every table has another oid.
    #[track_caller]
    pub fn copy_to(&self, other: &Self) {
        let tool = |name| Command::new(postgres_bin().join(name));
        let mut dump = tool("pg_dump").arg(self.url()).stdout(Stdio::piped()).spawn().unwrap();
        let mut restore = tool("psql");
        restore.args(["-Xq1", "-v", "ON_ERROR_STOP=1", "-f", "-", other.url()]).stdin(dump.stdout.take().unwrap());
        let restored = restore.output().unwrap();
        assert!(restored.status.success(), "{}", String::from_utf8_lossy(&restored.stderr));
        assert!(dump.wait().unwrap().success(), "pg_dump failed");
    }

    /// Polls until another session waits for a lock that this one holds.
    #[track_caller]
    pub fn await_blocked_session(&self) {
        let blocked = "select exists (select from pg_locks
                                       where not granted and pg_backend_pid() = any (pg_blocking_pids(pid)))";
        self.await_rows(blocked, &["t"]);
    }
}

//! One connection to a database, speaking in text.

use std::sync::{Mutex, MutexGuard, PoisonError};

use itertools::Itertools;
use sqlx::postgres::{PgConnectOptions, PgConnection, PgRow};
use sqlx::{AssertSqlSafe, ConnectOptions, Row};
use url::Url;

use super::{RUNTIME, wait_until};

pub struct Db {
    url: Url,
    connection: Mutex<Option<PgConnection>>,
    /// Set on the value that made the database, and will drop it.
    server: Option<String>,
}

impl Db {
    /// Connects at first use.
    pub fn connect(url: &str) -> Self {
        Self { url: url.parse().unwrap(), connection: Mutex::default(), server: None }
    }

    /// A fresh database on the server at `url`.
    pub fn create(url: &str) -> Self {
        let mut db = Self::connect(url);
        db.url.set_path(&format!("test_{:x}", rand::random::<u64>()));
        Self::connect(url).exec(&format!("create database {}", db.name()));
        db.server = Some(url.to_owned());
        db
    }

    /// Another connection to the same database, such as for a transaction that stays open.
    pub fn session(&self) -> Self {
        Self::connect(self.url())
    }

    pub fn name(&self) -> &str {
        &self.url.path()[1..]
    }

    pub fn url(&self) -> &str {
        self.url.as_str()
    }

    /// `login` is `role` or `role:password`. Roles belong to the server, so build their names from [`Db::name`].
    pub fn url_as(&self, login: &str) -> String {
        self.url().replacen(&format!("//{}@", self.url.username()), &format!("//{login}@"), 1)
    }

    /// Runs any number of statements. Rows come as the server prints them, joined by `|`, with `~` for NULL.
    pub fn try_rows(&self, sql: &str) -> sqlx::Result<Vec<String>> {
        let mut slot = self.slot();
        let rows = RUNTIME.block_on(async {
            let connection = match &mut *slot {
                Some(connection) => connection,
                None => {
                    let options = PgConnectOptions::from_url(&self.url)?.options([("lock_timeout", "60s")]);
                    slot.insert(options.application_name("test").connect().await?)
                }
            };
            sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(connection).await
        });
        Ok(rows?.iter().map(line).collect())
    }

    /// The next statement connects anew, as it must after the server's restart.
    pub fn disconnect(&self) {
        let _context = RUNTIME.enter();
        self.slot().take();
    }

    fn slot(&self) -> MutexGuard<'_, Option<PgConnection>> {
        self.connection.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[track_caller]
    pub fn rows(&self, sql: &str) -> Vec<String> {
        match self.try_rows(sql) {
            Ok(rows) => rows,
            Err(fault) => panic!("{fault}\nin: {sql}"),
        }
    }

    #[track_caller]
    pub fn exec(&self, sql: &str) {
        self.rows(sql);
    }

    /// The only row.
    #[track_caller]
    pub fn value(&self, sql: &str) -> String {
        let mut rows = self.rows(sql);
        assert_eq!(rows.len(), 1, "{sql} gave {rows:?}");
        rows.remove(0)
    }

    #[track_caller]
    pub fn expect(&self, sql: &str, rows: &[&str]) {
        assert_eq!(self.rows(sql), rows, "{sql}");
    }

    /// Polls until the query gives these rows.
    #[track_caller]
    pub fn await_rows(&self, sql: &str, rows: &[&str]) {
        wait_until(&format!("{rows:?} from {sql}"), || self.try_rows(sql).is_ok_and(|found| found == rows));
    }

    /// Polls until another session waits for a lock that this one holds.
    #[track_caller]
    pub fn await_blocked_session(&self) {
        let blocked = "select exists (select from pg_locks
                                       where not granted and pg_backend_pid() = any (pg_blocking_pids(pid)))";
        self.await_rows(blocked, &["t"]);
    }
}

fn line(row: &PgRow) -> String {
    (0..row.len()).map(|column| row.try_get_unchecked::<Option<&str>, _>(column).unwrap().unwrap_or("~")).join("|")
}

impl Drop for Db {
    fn drop(&mut self) {
        self.disconnect();
        if let Some(server) = &self.server {
            // The test may have stopped the server.
            Self::connect(server).try_rows(&format!("drop database {} with (force)", self.name())).ok();
        }
    }
}

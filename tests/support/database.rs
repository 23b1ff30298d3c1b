//! One connection to a database, speaking in text.

use std::sync::{Mutex, MutexGuard, PoisonError};

use itertools::Itertools;
use sqlx::{ColumnIndex, Decode, Row};
use url::Url;

use super::{RUNTIME, wait_until};

pub trait Driver: Sized {
    async fn open(url: &Url) -> sqlx::Result<Self>;

    /// Runs any number of statements, and gives each row as a [`line`].
    async fn lines(&mut self, sql: &str) -> sqlx::Result<Vec<String>>;
}

pub struct Database<C: Driver> {
    url: Url,
    connection: Mutex<Option<C>>,
    /// A URL, and what to run there when this value goes.
    farewell: Option<(String, String)>,
}

impl<C: Driver> Database<C> {
    /// Connects at first use.
    pub fn connect(url: &str) -> Self {
        Self { url: url.parse().unwrap(), connection: Mutex::default(), farewell: None }
    }

    /// A fresh database on the same server.
    pub(super) fn create_another(&self) -> Self {
        let mut db = self.session();
        db.url.set_path(&format!("test_{:x}", rand::random::<u64>()));
        self.exec(&format!("create database {}", db.name()));
        db
    }

    pub(super) fn on_drop(&mut self, url: &str, sql: String) {
        self.farewell = Some((url.to_owned(), sql));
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

    /// `login` is `role` or `role:password`. Roles belong to the server, so build their names from [`Self::name`].
    pub fn url_as(&self, login: &str) -> String {
        self.url().replacen(&format!("//{}@", self.url.username()), &format!("//{login}@"), 1)
    }

    /// Runs any number of statements. Rows come as the server prints them, joined by `|`, with `~` for NULL.
    pub fn try_rows(&self, sql: &str) -> sqlx::Result<Vec<String>> {
        let mut slot = self.slot();
        RUNTIME.block_on(async {
            let connection = match &mut *slot {
                Some(connection) => connection,
                None => slot.insert(C::open(&self.url).await?),
            };
            connection.lines(sql).await
        })
    }

    /// The next statement connects anew, as it must after the server's restart.
    pub fn disconnect(&self) {
        let _context = RUNTIME.enter();
        self.slot().take();
    }

    fn slot(&self) -> MutexGuard<'_, Option<C>> {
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
}

pub(super) fn line<R: Row>(row: &R) -> String
where
    usize: ColumnIndex<R>,
    for<'r> &'r str: Decode<'r, R::Database>,
{
    (0..row.len()).map(|column| row.try_get_unchecked::<Option<&str>, _>(column).unwrap().unwrap_or("~")).join("|")
}

impl<C: Driver> Drop for Database<C> {
    fn drop(&mut self) {
        self.disconnect();
        if let Some((url, sql)) = &self.farewell {
            // The test may have stopped the server.
            Self::connect(url).try_rows(sql).ok();
        }
    }
}

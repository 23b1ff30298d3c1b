//! Opening the catalog, and the connections and transactions that reach it.

use std::time::Duration;

use anyhow::Context;
use chrono::{DateTime, Utc};
use sqlx::postgres::{PgConnectOptions, PgListener, PgNotification, PgPoolOptions};
use sqlx::{ConnectOptions, Connection, PgConnection, PgExecutor, PgPool, PgTransaction};
use tokio::time::timeout;

use crate::error::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(5);
const POOL_SIZE: u32 = 6;

/// Connects, and creates or upgrades the catalog. Any number of processes may do so at once.
pub async fn open(warehouse: PgConnectOptions) -> anyhow::Result<PgPool> {
    let place = format!("{}:{}", warehouse.get_host(), warehouse.get_port());
    let connecting = async { anyhow::Ok(timeout(CONNECT_TIMEOUT, warehouse.connect()).await?.map_err(Error::from)?) };
    let mut conn = connecting.await.with_context(|| format!("cannot connect to {place}"))?;
    let mut migrator = sqlx::migrate!();
    migrator.dangerous_set_table_name("siltline.migrations");
    // CREATE SCHEMA IF NOT EXISTS asks for a right on the database, which a role that was given its schema may lack.
    if sqlx::query_scalar("SELECT to_regnamespace('siltline') IS NULL").fetch_one(&mut conn).await? {
        migrator.create_schema("siltline");
    }
    migrator.run_direct(None, &mut conn, false).await.context("cannot create or upgrade the schema `siltline`")?;
    conn.close().await?;
    Ok(pool(warehouse))
}

/// A pool that connects as it needs to.
pub fn pool(warehouse: PgConnectOptions) -> PgPool {
    PgPoolOptions::new()
        .max_connections(POOL_SIZE)
        .acquire_timeout(ACQUIRE_TIMEOUT)
        .idle_timeout(Duration::from_secs(60))
        .after_connect(|conn, _| Box::pin(read_committed(conn)))
        // The pool pings a connection as it comes back, so a busy one needs no second ping.
        .test_before_acquire(false)
        .before_acquire(|conn, seen| {
            Box::pin(async move {
                if seen.idle_for > Duration::from_millis(100) {
                    conn.ping().await?;
                }
                Ok(true)
            })
        })
        // That ping has no deadline, so a connection that has gone silent would keep its place for ever.
        .after_release(|conn, _| {
            Box::pin(async move {
                let silent = |_| sqlx::Error::Io(std::io::ErrorKind::TimedOut.into());
                timeout(ACQUIRE_TIMEOUT, conn.ping()).await.map_err(silent)?.map(|()| true)
            })
        })
        .connect_lazy_with(warehouse)
}

/// The queue's statements count on READ COMMITTED, whatever the database's default.
pub async fn read_committed(conn: &mut PgConnection) -> sqlx::Result<()> {
    sqlx::query("SET default_transaction_isolation = 'read committed'").execute(conn).await.map(drop)
}

/// A transaction whose locks a frozen daemon cannot keep.
pub async fn begin(pool: &PgPool) -> Result<PgTransaction<'static>> {
    Ok(pool.begin_with("BEGIN; SET LOCAL idle_in_transaction_session_timeout = '5s'").await?)
}

/// A transaction in which no one else changes a job or a connection.
pub async fn begin_edit(pool: &PgPool) -> Result<PgTransaction<'static>> {
    let mut tx = begin(pool).await?;
    sqlx::query("SELECT pg_advisory_xact_lock(hashtext('siltline'), hashtext('edit'))").execute(&mut *tx).await?;
    Ok(tx)
}

/// The one clock that all daemons share.
pub async fn now(db: impl PgExecutor<'_>) -> Result<DateTime<Utc>> {
    Ok(sqlx::query_scalar("SELECT clock_timestamp()").fetch_one(db).await?)
}

/// What daemons tell each other.
#[derive(Clone, Copy)]
pub enum News {
    /// This run is queued, finished or asked to stop.
    Run(i64),
    /// Someone waits for this stream to reach this place in its log, or for its readers to be heeded.
    Wanted { stream_id: i32, place: u64 },
    /// The inbox has new changes.
    Changes,
}

impl News {
    pub fn of(notification: &PgNotification) -> Option<Self> {
        match (notification.channel(), notification.payload().split_once(' ')) {
            ("siltline_runs", _) => notification.payload().parse().ok().map(Self::Run),
            (_, Some((id, place))) => Some(Self::Wanted { stream_id: id.parse().ok()?, place: place.parse().ok()? }),
            (_, None) => Some(Self::Changes),
        }
    }
}

pub async fn listen(pool: &PgPool) -> Result<PgListener> {
    let mut listener = PgListener::connect_with(pool).await?;
    listener.listen_all(["siltline_runs", "siltline_streams"]).await?;
    Ok(listener)
}

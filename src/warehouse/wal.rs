//! Keeping the server's WAL writer at work beside a load.
//!
//! Left alone it sleeps for 200 ms at a time, in which a load fills the WAL buffers many times over. The load's own backend
//! then writes and syncs the log, while the other cores idle. An asynchronous commit wakes the writer.

use std::sync::Arc;
use std::time::Duration;

use sqlx::PgPool;
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::error::state_of;
use crate::wire::deadline::within;
use crate::wire::line::PROMPTLY;

/// A busy load fills PostgreSQL's default buffers in this time.
const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(160);

/// A transaction that takes an id and writes nothing commits asynchronously, whatever `synchronous_commit` says.
const WAKE: &str =
    "SELECT pg_current_xact_id()::text WHERE pg_current_wal_insert_lsn() - pg_current_wal_lsn() > 256 * 1024";

#[derive(Clone)]
pub struct WalWriter {
    pool: PgPool,
    /// One statement at a time wakes it for all. False once the server has refused.
    may_wake: Arc<Mutex<bool>>,
}

impl WalWriter {
    pub fn new(pool: PgPool) -> Self {
        Self { pool, may_wake: Arc::new(Mutex::new(true)) }
    }

    pub async fn alongside<T>(&self, statement: impl Future<Output = T>) -> T {
        let mut statement = std::pin::pin!(statement);
        if let Ok(outcome) = timeout(SHORTEST_PAUSE, &mut statement).await {
            return outcome;
        }
        // In a task of its own, since a query that is dropped costs the pool its connection.
        let ended = CancellationToken::new();
        tokio::spawn(self.clone().wake_until(ended.clone()));
        let _ending = ended.drop_guard();
        statement.await
    }

    async fn wake_until(self, ended: CancellationToken) {
        let Some(mut may_wake) = ended.run_until_cancelled(self.may_wake.lock()).await.filter(|may| **may) else {
            return;
        };
        let Ok(mut conn) = self.pool.acquire().await else { return };
        let mut pause = SHORTEST_PAUSE;
        while !ended.is_cancelled() {
            match within(PROMPTLY, sqlx::query(WAKE).execute(&mut *conn)).await {
                Ok(woken) if woken.rows_affected() > 0 => pause = SHORTEST_PAUSE,
                Ok(_) => pause = LONGEST_PAUSE.min(pause * 2),
                // Some hosted servers have no such log, or do not show it.
                Err(cause) => return *may_wake = !["0A000", "42501", "55000"].contains(&&*state_of(&cause)),
            }
            ended.run_until_cancelled(sleep(pause)).await;
        }
    }
}

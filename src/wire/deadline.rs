//! Giving up on a server that does not answer, which the driver by itself never does.

use std::io;
use std::time::Duration;

pub async fn within<T>(limit: Duration, talk: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<T> {
    let silent = |_| io::Error::new(io::ErrorKind::TimedOut, format!("no answer in {} s", limit.as_secs()));
    tokio::time::timeout(limit, talk).await.map_err(silent)?
}

//! How long background work waits for the warehouse.

use std::time::Duration;

use tokio::time::timeout;

use crate::error::Result;

/// Gives up on a warehouse that has gone silent, which the driver by itself never does.
pub async fn promptly<T>(talk: impl Future<Output = Result<T>>) -> Result<T> {
    let silent = |_| sqlx::Error::Io(std::io::ErrorKind::TimedOut.into());
    timeout(Duration::from_secs(15), talk).await.map_err(silent)?
}

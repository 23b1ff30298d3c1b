//! Taking the rows of a `COPY … TO STDOUT` in bulk. The driver gives one at a time, and each layer above it costs again.

use bytes::{Bytes, BytesMut};
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, Stream, StreamExt, TryStreamExt};
use sqlx::PgConnection;
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

const GATHERED_BYTES: usize = 64 * 1024;

/// Starts the statement. Each piece of the stream holds whole rows.
pub async fn out<'a>(conn: &'a mut PgConnection, sql: &str) -> sqlx::Result<BoxStream<'a, sqlx::Result<Bytes>>> {
    // The driver would enter the run's span anew for each row.
    let rows = conn.copy_out_raw(sql).with_subscriber(NoSubscriber::new()).await?.fuse();
    Ok(stream::try_unfold(rows, |mut rows| async { Ok(gather(&mut rows).await?.map(|piece| (piece, rows))) }).boxed())
}

/// Waits for one row, and adds those that have arrived with it. `rows` must be fused.
async fn gather(rows: &mut (impl Stream<Item = sqlx::Result<Bytes>> + Unpin)) -> sqlx::Result<Option<Bytes>> {
    let Some(first) = rows.try_next().await? else { return Ok(None) };
    if first.len() >= GATHERED_BYTES {
        return Ok(Some(first));
    }
    let mut gathered = BytesMut::with_capacity(GATHERED_BYTES * 9 / 8);
    gathered.extend_from_slice(&first);
    drop(first);
    while gathered.len() < GATHERED_BYTES
        && let Some(row) = rows.try_next().now_or_never().transpose()?.flatten()
    {
        gathered.extend_from_slice(&row);
    }
    Ok(Some(gathered.freeze()))
}

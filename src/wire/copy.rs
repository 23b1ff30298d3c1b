//! Taking the rows of a `COPY … TO STDOUT` in bulk. The driver gives one at a time, and each layer above it costs again.

use bytes::{Bytes, BytesMut};
use futures_util::{FutureExt, Stream, TryStreamExt};

const GATHERED_BYTES: usize = 64 * 1024;

/// Waits for one row, and adds those that have arrived with it. `rows` must be fused.
pub async fn gather(rows: &mut (impl Stream<Item = sqlx::Result<Bytes>> + Unpin)) -> sqlx::Result<Option<Bytes>> {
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

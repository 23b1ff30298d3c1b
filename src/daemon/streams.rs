//! Taking up each stream that no daemon holds.

use std::collections::HashMap;
use std::time::Duration;

use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};
use tracing::Instrument;

use super::patience::promptly;
use crate::catalog::{News, captures, streams};
use crate::error::Result;
use crate::service::Service;

const POLL: Duration = Duration::from_secs(1);

pub async fn hold(service: Service) {
    let (mut holders, mut held) = (JoinSet::new(), HashMap::<i32, AbortHandle>::new());
    let mut news = service.signals.about_streams();
    loop {
        while holders.try_join_next().is_some() {}
        held.retain(|_, holder| !holder.is_finished());
        match promptly(vacant(&service)).await {
            Ok(vacant) => {
                for (id, connection) in vacant {
                    held.entry(id).or_insert_with(|| {
                        let span = tracing::error_span!("stream", connection);
                        holders.spawn(hold_one(service.clone(), id).instrument(span))
                    });
                }
            }
            Err(error) => tracing::warn!(%error, "looking for streams failed"),
        }
        // A new stream asks for its readers to be heeded.
        let is_new = |news| matches!(news, Ok(News::Wanted { stream_id, place: 0 }) if !held.contains_key(&stream_id));
        timeout(POLL, async { while !is_new(news.recv().await) {} }).await.ok();
    }
}

async fn vacant(service: &Service) -> Result<Vec<(i32, String)>> {
    captures::dismiss_readers(&service.pool).await?;
    streams::vacant(&service.pool).await
}

async fn hold_one(service: Service, id: i32) {
    if let Err(error) = service.loader.hold_stream(id, service.signals.about_streams()).await {
        tracing::warn!(%error, "the stream lost the warehouse");
        sleep(POLL).await;
    }
}

//! What every daemon keeps doing beside its runs. None of it needs a leader.

use std::sync::Arc;
use std::time::Duration;

use sqlx::postgres::PgListener;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tracing::Instrument;

use super::logging::run_span;
use super::patience::promptly;
use super::settings::Settings;
use super::webhooks::Courier;
use super::{continuous, lineage, scheduler, streams, worker};
use crate::catalog::{self, News, queue};
use crate::error::{Code, Error, Result};
use crate::model::report::Report;
use crate::service::Service;

const SCHEDULER_POLL: Duration = Duration::from_millis(500);
/// In a stream of news, the scheduler rests this long between looks.
const SCHEDULER_REST: Duration = Duration::from_millis(50);
const SECOND: Duration = Duration::from_secs(1);
/// A listening connection that has been silent for this long is replaced, in case it is dead.
const LONGEST_SILENCE: Duration = Duration::from_secs(60);
const HOUSEKEEPING: Duration = Duration::from_secs(600);
const PRUNING: Duration = Duration::from_secs(10);
const FORGET_AT_ONCE: i64 = 1000;

pub async fn spawn(service: &Service, settings: &Settings) -> anyhow::Result<JoinSet<()>> {
    let mut duties = JoinSet::new();
    duties.spawn(relay_news(service.clone(), catalog::listen(&service.pool).await?));
    duties.spawn(schedule(service.clone()));
    duties.spawn(every(SECOND, "taking over runs", service.clone(), take_over));
    let release = |service: Service| async move { service.loader.release_overdue().await };
    duties.spawn(every(SECOND, "removing triggers", service.clone(), release));

    duties.spawn(streams::hold(service.clone()));
    duties.spawn(continuous::watch_inbox(service.clone()));
    duties.spawn(continuous::look(service.clone()));
    duties.spawn(every(PRUNING, "pruning the inbox", service.clone(), prune));
    let relieve = |service: Service| async move { service.loader.relieve_sources().await };
    duties.spawn(every(PRUNING, "checking publications", service.clone(), relieve));

    let (keep_runs, keep_undo) = (settings.keep_runs.duration(), settings.keep_undo.duration());
    let pause = HOUSEKEEPING.min(keep_runs).min(keep_undo).max(SECOND);
    duties.spawn(every(pause, "housekeeping", service.clone(), move |service| tidy(service, keep_runs)));

    if let Some(secret) = &settings.webhook_secret {
        let courier = Arc::new(Courier::new(service.clone(), secret.clone())?);
        duties.spawn(every(SECOND, "sending webhooks", courier, |courier| async move { courier.deliver_due().await }));
    }
    if let Some(collector) = &settings.collector {
        let courier = Arc::new(lineage::courier::Courier::new(service.pool.clone(), collector.clone())?);
        duties.spawn(every(SECOND, "sending lineage", courier, |courier| async move { courier.deliver_due().await }));
    }
    Ok(duties)
}

async fn every<T: Clone, F: Future<Output = Result<()>>>(pause: Duration, name: &str, with: T, duty: impl Fn(T) -> F) {
    loop {
        if let Err(error) = duty(with.clone()).await {
            tracing::warn!(%error, "{name} failed");
        }
        sleep(pause).await;
    }
}

async fn relay_news(service: Service, mut listener: PgListener) {
    loop {
        match timeout(LONGEST_SILENCE, listener.recv()).await {
            Ok(Ok(news)) => News::of(&news).into_iter().for_each(|news| service.signals.announce(news)),
            Ok(Err(_)) | Err(_) => match promptly(catalog::listen(&service.pool)).await {
                Ok(fresh) => listener = fresh,
                Err(_) => sleep(SECOND).await,
            },
        }
    }
}

async fn schedule(service: Service) {
    let mut news = service.signals.about_any_run();
    loop {
        if let Err(error) = promptly(scheduler::queue_due_runs(&service.pool)).await {
            tracing::warn!(%error, "scheduling failed");
        }
        sleep(SCHEDULER_REST).await;
        timeout(SCHEDULER_POLL, news.changed()).await.ok();
    }
}

async fn take_over(service: Service) -> Result<()> {
    let lost = Error::new(Code::WorkerLost, "the daemon that had the run died, froze or lost the warehouse");
    for (attempt, job) in promptly(queue::abandoned(&service.pool)).await? {
        let span = run_span(attempt.run_id, &job);
        worker::end_attempt(&service, attempt, &job, Some(&lost), &Report::default()).instrument(span).await?;
    }
    Ok(())
}

async fn prune(service: Service) -> Result<()> {
    catalog::looks::thin_runs(&service.pool).await?;
    catalog::inbox::prune(&service.pool).await
}

async fn tidy(service: Service, keep_runs: Duration) -> Result<()> {
    service.metrics.compact();
    catalog::batches::expire(&service.pool, keep_runs).await?;
    while catalog::runs::forget(&service.pool, keep_runs, FORGET_AT_ONCE).await? > 0 {}
    service.loader.tidy().await
}

//! A worker: claims a run, performs it while keeping its lease, and records how it ended.

use std::panic::AssertUnwindSafe;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use sqlx::{Connection, PgConnection};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::lineage::recorder::Recorder;
use super::logging::run_span;
use super::patience::promptly;
use crate::catalog;
use crate::catalog::queue::{self, Attempt};
use crate::error::{Code, Error, Result};
use crate::model::report::{Progress, Report};
use crate::model::run::Status;
use crate::model::task::Task;
use crate::service::Service;
use crate::service::crew::Duty;
use crate::wire::activity::Activity;

/// How often an idle worker looks at the queue unprompted: for retries that have come due, and lost notifications.
const POLL: Duration = Duration::from_secs(1);
const HEARTBEAT: Duration = Duration::from_millis(400);
/// How often a run that is not at its source is checked for a link to the warehouse that has gone silent.
const LOOK_EVERY: Duration = Duration::from_secs(5);
const LONGEST_STANDSTILL: Duration = Duration::from_secs(20);
/// A backend's caches grow with each scratch table that it has seen, and never shrink.
const RUNS_PER_CONNECTION: u64 = 100;

pub struct Worker {
    service: Service,
    seat: usize,
    hand_back: CancellationToken,
    lineage: Option<Recorder>,
}

enum Outcome {
    Succeeded,
    Fault(Error),
    HandedBack,
}

impl Worker {
    pub fn new(service: Service, seat: usize, hand_back: CancellationToken, lineage: Option<Recorder>) -> Self {
        Self { service, seat, hand_back, lineage }
    }

    pub async fn work(self) {
        let Service { signals, crew, .. } = &self.service;
        let mut calls = signals.about_work();
        let (mut kept, mut runs) = (None, 0);
        while !signals.draining.is_cancelled() {
            calls.mark_unchanged();
            let conn = kept.take();
            if let Some(avoided) = crew.admit(self.seat) {
                match promptly(self.claim(conn, &avoided)).await {
                    Ok((conn, Some(task))) => {
                        kept = self
                            .perform_with_lineage(conn, &task)
                            .instrument(run_span(task.run_id, &task.job_name))
                            .await;
                        runs += 1;
                        if let Some(worn) = kept.take_if(|_| runs % RUNS_PER_CONNECTION == 0) {
                            promptly(async { Ok(worn.close().await?) }).await.ok();
                        }
                        crew.report(self.seat, Duty::Free);
                        continue;
                    }
                    Ok((conn, None)) => {
                        kept = Some(conn);
                        crew.report(self.seat, Duty::Free);
                    }
                    Err(error) => {
                        tracing::warn!(%error, "a worker cannot reach the queue");
                        if matches!(crew.report(self.seat, Duty::CutOff), Duty::Free) {
                            signals.call_worker();
                        }
                    }
                }
            }
            let called = async { while calls.changed().await.is_ok() && !crew.is_next(self.seat) {} };
            signals.draining.run_until_cancelled(timeout(POLL, called)).await;
        }
    }

    async fn claim(&self, kept: Option<PgConnection>, avoided: &[String]) -> Result<(PgConnection, Option<Task>)> {
        let mut conn = match kept {
            Some(conn) => conn,
            None => {
                let mut conn = self.service.loader.connect().await?;
                catalog::read_committed(&mut conn).await?;
                conn
            }
        };
        let task = queue::claim(&mut conn, avoided).await?;
        Ok((conn, task))
    }

    async fn perform_with_lineage(&self, mut conn: PgConnection, task: &Task) -> Option<PgConnection> {
        let progress = Progress::default();
        let recording = match &self.lineage {
            Some(recorder) => recorder.begin(&self.service, &mut conn, task, &progress).await,
            None => None,
        };
        let performing = self.perform(conn, task, &progress);
        let Some(recording) = recording else { return performing.await };
        let kept = tokio::select! {
            kept = performing => kept,
            never = recording.follow() => match never {},
        };
        recording.end().await;
        kept
    }

    /// Returns the connection if it is fit for another run.
    async fn perform(&self, mut conn: PgConnection, task: &Task, progress: &Progress) -> Option<PgConnection> {
        let attempt = Attempt { run_id: task.run_id, number: task.attempt };
        let (job, started) = (&*task.job_name, Instant::now());
        tracing::info!(attempt = task.attempt, mode = %task.request.mode, "run started");
        let activity = Activity::new();
        let connection = task.job.source.connection.clone();
        self.service.crew.report(self.seat, Duty::Running { connection, activity: activity.clone() });
        // More runs may be waiting, for which no one else was woken.
        self.service.signals.call_worker();
        // Whichever branch wins, the load is dropped, and that stops the query in the source.
        let outcome = tokio::select! {
            biased;
            loaded = activity.record(self.load(&mut conn, task, progress)) => {
                loaded.map_or_else(Outcome::Fault, |()| Outcome::Succeeded)
            }
            lost = self.hold(attempt, progress) => Outcome::Fault(lost),
            silent = self.watch(attempt, &activity) => Outcome::Fault(silent),
            () = self.hand_back.cancelled() => Outcome::HandedBack,
        };
        let report = progress.report();
        let fault = match outcome {
            Outcome::Fault(error) => Some(error),
            Outcome::HandedBack => None,
            Outcome::Succeeded => {
                let (rows, took) = (report.rows, started.elapsed());
                self.service.metrics.attempt_ended(job, Status::Succeeded);
                if task.request.writes() && task.request.mode.reads() {
                    self.service.metrics.loaded(job, rows, took);
                }
                let seconds = took.as_secs_f64();
                tracing::info!(seconds, read = rows.read, changed = rows.changed(), "run succeeded");
                return promptly(self.service.loader.rename(&mut conn)).await.ok().map(|()| conn);
            }
        };
        drop(conn);
        if let Err(error) = end_attempt(&self.service, attempt, job, fault.as_ref(), &report).await {
            tracing::warn!(%error, "the attempt's end was not recorded, so the run will be taken over");
        }
        None
    }

    async fn load(&self, conn: &mut PgConnection, task: &Task, progress: &Progress) -> Result<()> {
        if task.request.mode.reads() {
            // The job may have been edited while the run waited.
            task.request.validate(&task.job)?;
        }
        let loading = AssertUnwindSafe(Box::pin(self.service.loader.run(conn, task, progress))).catch_unwind();
        let loaded = match task.job.timeout {
            None => loading.await,
            Some(limit) => timeout(limit.duration(), loading).await.map_err(|_| {
                Error::new(Code::Timeout, format!("the run took longer than the job's timeout of {limit}"))
                    .hint("Raise `timeout`, or see in the run's SQL how far it came.")
            })?,
        };
        loaded.unwrap_or_else(|_| Err(Error::new(Code::Internal, "siltline met a bug; its standard error says where")))
    }

    /// Keeps the lease until the run is cancelled, is taken over, or loses its backend.
    async fn hold(&self, attempt: Attempt, progress: &Progress) -> Error {
        let mut news = self.service.signals.about_run(attempt.run_id);
        loop {
            news.wait(HEARTBEAT).await;
            let (phase, rows) = progress.update(|report| (report.phase, report.rows));
            // In a task of its own: the run may end meanwhile, and a query that is dropped costs the pool its connection.
            let pool = self.service.pool.clone();
            let renewal = tokio::spawn(async move { promptly(queue::renew(&pool, attempt, phase, rows)).await });
            match renewal.await.unwrap_or(Ok(true)) {
                Ok(true) => {}
                Ok(false) => return Error::new(Code::WarehouseUnavailable, "the run lost its warehouse connection"),
                Err(error) => {
                    tracing::warn!(%error, "the lease was not renewed");
                    sleep(HEARTBEAT).await;
                }
            }
        }
    }

    /// Returns once the run and the warehouse have each been waiting for the other: their link is dead.
    async fn watch(&self, attempt: Attempt, activity: &Activity) -> Error {
        let (mut last, mut since) = (None, Instant::now());
        loop {
            sleep(LOOK_EVERY).await;
            let (pool, others) = (&self.service.pool, activity.warehouse_backends());
            let seen = match activity.away_from_source() < LOOK_EVERY {
                true => None,
                false => promptly(queue::standstill(pool, attempt, &others)).await.ok().flatten(),
            };
            if seen.is_none() || seen != last {
                (last, since) = (seen, Instant::now());
            } else if since.elapsed() >= LONGEST_STANDSTILL {
                return Error::new(Code::WarehouseUnavailable, "the run's warehouse connection has gone silent");
            }
        }
    }
}

/// Records, counts and logs an attempt that did not succeed. Call it inside the run's span.
pub async fn end_attempt(
    service: &Service,
    attempt: Attempt,
    job: &str,
    fault: Option<&Error>,
    report: &Report,
) -> Result<()> {
    let number = attempt.number;
    let Some(status) = promptly(queue::end(&service.pool, attempt, fault, report)).await? else {
        tracing::info!(attempt = number, "attempt had ended already");
        return Ok(());
    };
    service.metrics.attempt_ended(job, status);
    match (status, fault) {
        (Status::Cancelled, _) => tracing::info!("run cancelled"),
        (_, None) => tracing::info!("run handed back"),
        (Status::Queued, Some(error)) => {
            tracing::warn!(attempt = number, code = %error.code, %error, "run will be tried again");
        }
        (_, Some(error)) => tracing::error!(attempt = number, code = %error.code, %error, "run failed"),
    }
    Ok(())
}

//! What `/metrics` shows. Gauges come from the catalog, so all daemons agree on them.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use metrics::{describe_gauge, gauge, with_local_recorder};
use metrics_exporter_prometheus::PrometheusBuilder;

use super::access::Caller;
use super::state::Service;
use crate::catalog::jobs::Record;
use crate::catalog::{self, queue};
use crate::error::Result;
use crate::model::answers::Backlog;

/// A scrape leaves out the backlogs that it has not heard of by then.
const BACKLOG_PATIENCE: Duration = Duration::from_secs(4);
const BACKLOGS_AT_ONCE: usize = 4;

impl Service {
    /// In Prometheus's text format.
    pub async fn scrape(&self, _: &Caller) -> Result<String> {
        let depth = queue::depth(&self.pool).await?;
        let jobs = catalog::jobs::list(&self.pool, None, None).await?;
        let now = catalog::now(&self.pool).await?;
        let lags = catalog::looks::lags(&self.pool, &jobs.iter().map(|job| &*job.name).collect::<Vec<_>>()).await?;
        let (backlogs, retained) = tokio::join!(self.backlogs(jobs.clone()), self.retained(None));
        let retained = retained?;
        // A recorder for each scrape, so that a deleted job's gauges go with it.
        let gauges = PrometheusBuilder::new().build_recorder();
        with_local_recorder(&gauges, || {
            describe_gauges();
            gauge!("siltline_queue_depth").set(depth.queued as f64);
            gauge!("siltline_queue_longest_wait_seconds").set(depth.longest_wait_seconds);
            gauge!("siltline_runs_running").set(depth.running as f64);
            gauge!("siltline_webhooks_pending").set(depth.webhooks as f64);
            for job in &jobs {
                let labels = [("job_name", job.name.clone())];
                let since = now - job.last_success_at.unwrap_or(job.created_at);
                gauge!("siltline_seconds_since_last_success", &labels).set(since.as_seconds_f64());
                gauge!("siltline_job_paused", &labels).set(u8::from(job.paused));
            }
            for (job, lag) in lags {
                gauge!("siltline_lag_seconds", "job_name" => job).set(lag);
            }
            for (connection, bytes) in retained {
                gauge!("siltline_retained_bytes", "connection" => connection).set(bytes as f64);
            }
            for (job, backlog) in backlogs {
                let labels = [("job_name", job)];
                gauge!("siltline_capture_backlog_changes", &labels).set(backlog.changes as f64);
                gauge!("siltline_capture_backlog_bytes", &labels).set(backlog.bytes as f64);
                gauge!("siltline_capture_backlog_age_seconds", &labels).set(backlog.age_seconds.unwrap_or(0.0));
            }
        });
        Ok(gauges.handle().render() + &self.metrics.render())
    }

    async fn backlogs(&self, jobs: Vec<Record>) -> Vec<(String, Backlog)> {
        stream::iter(jobs)
            .map(|job| async move { self.backlog(&job.name, &job.definition).await.map(|backlog| (job.name, backlog)) })
            .buffer_unordered(BACKLOGS_AT_ONCE)
            .take_until(tokio::time::sleep(BACKLOG_PATIENCE))
            .filter_map(std::future::ready)
            .collect()
            .await
    }
}

fn describe_gauges() {
    describe_gauge!("siltline_queue_depth", "Runs that are waiting.");
    describe_gauge!("siltline_queue_longest_wait_seconds", "The age of the oldest waiting run.");
    describe_gauge!("siltline_runs_running", "Runs in progress, on all daemons.");
    describe_gauge!("siltline_webhooks_pending", "Webhooks that are still to be delivered.");
    describe_gauge!("siltline_seconds_since_last_success", "Since the job's last load, or else since its creation.");
    describe_gauge!("siltline_job_paused", "1 while the job is paused.");
    describe_gauge!("siltline_lag_seconds", "For how long a committed change may have been waiting to be loaded.");
    describe_gauge!("siltline_retained_bytes", "How much log the source keeps for the connection's stream.");
    describe_gauge!("siltline_capture_backlog_changes", "Captured changes that the job has yet to load.");
    describe_gauge!("siltline_capture_backlog_bytes", "The size of the change table in the source.");
    describe_gauge!("siltline_capture_backlog_age_seconds", "The age of the oldest change not yet loaded.");
}

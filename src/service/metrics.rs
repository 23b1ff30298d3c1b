//! The Prometheus counters that are this daemon's own.

use std::time::Duration;

use metrics::{counter, describe_counter, describe_histogram, histogram, with_local_recorder};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusRecorder};

use crate::model::report::Counts;
use crate::model::run::Status;

const DURATION_BUCKETS: [f64; 10] = [0.1, 0.5, 1.0, 5.0, 15.0, 60.0, 300.0, 900.0, 3600.0, 14400.0];

pub struct Metrics(PrometheusRecorder);

impl Metrics {
    pub fn new() -> Self {
        let builder = PrometheusBuilder::new().set_buckets(&DURATION_BUCKETS).expect("there are buckets");
        let recorder = builder.build_recorder();
        with_local_recorder(&recorder, || {
            describe_counter!("siltline_runs_total", "Runs that this daemon brought to an end.");
            describe_counter!("siltline_requeues_total", "Attempts after which the run went back to the queue.");
            describe_counter!("siltline_rows_total", "Rows of successful loads, by what became of them.");
            describe_counter!("siltline_webhooks_total", "Attempts to deliver a webhook.");
            describe_histogram!("siltline_run_duration_seconds", "How long successful loads took.");
        });
        Self(recorder)
    }

    /// `status` is the run's, after the attempt.
    pub fn attempt_ended(&self, job: &str, status: Status) {
        with_local_recorder(&self.0, || match status {
            Status::Queued => counter!("siltline_requeues_total", "job_name" => job.to_owned()).increment(1),
            _ => counter!("siltline_runs_total", "job_name" => job.to_owned(), "status" => status.to_string())
                .increment(1),
        });
    }

    pub fn loaded(&self, job: &str, rows: Counts, took: Duration) {
        with_local_recorder(&self.0, || {
            histogram!("siltline_run_duration_seconds", "job_name" => job.to_owned()).record(took);
            for (kind, count) in rows.named() {
                counter!("siltline_rows_total", "job_name" => job.to_owned(), "kind" => kind)
                    .increment(count.unsigned_abs());
            }
        });
    }

    pub fn webhook_tried(&self, outcome: &'static str) {
        with_local_recorder(&self.0, || counter!("siltline_webhooks_total", "outcome" => outcome).increment(1));
    }

    pub fn render(&self) -> String {
        self.0.handle().render()
    }

    /// Folds recorded durations into their buckets, which otherwise only a scrape does.
    pub fn compact(&self) {
        self.0.handle().run_upkeep();
    }
}

impl Counts {
    pub fn named(self) -> [(&'static str, i64); 6] {
        [
            ("read", self.read),
            ("inserted", self.inserted),
            ("updated", self.updated),
            ("deleted", self.deleted),
            ("unchanged", self.unchanged),
            ("rejected", self.rejected),
        ]
    }
}

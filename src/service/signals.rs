//! News inside one daemon. All of it is a hint: whoever waits for news also looks now and then.

use std::time::Duration;

use tokio::sync::broadcast::error::RecvError;
use tokio::sync::{broadcast, watch};
use tokio_util::sync::CancellationToken;

use crate::catalog::News;

#[derive(Clone)]
pub struct Signals {
    runs: broadcast::Sender<i64>,
    any_run: watch::Sender<()>,
    work: watch::Sender<()>,
    streams: broadcast::Sender<News>,
    /// The daemon takes no more runs.
    pub draining: CancellationToken,
    /// The daemon's runs have ended or been handed back, and it is about to stop answering.
    pub closing: CancellationToken,
}

impl Signals {
    pub fn new() -> Self {
        Self {
            runs: broadcast::Sender::new(1024),
            any_run: watch::Sender::new(()),
            work: watch::Sender::new(()),
            streams: broadcast::Sender::new(1024),
            draining: CancellationToken::new(),
            closing: CancellationToken::new(),
        }
    }

    pub fn announce(&self, news: News) {
        if let News::Run(run_id) = news {
            self.runs.send(run_id).ok();
            self.any_run.send_replace(());
            self.call_worker();
        } else {
            self.streams.send(news).ok();
        }
    }

    /// There may be a run to claim.
    pub fn call_worker(&self) {
        self.work.send_replace(());
    }

    pub fn about_work(&self) -> watch::Receiver<()> {
        self.work.subscribe()
    }

    pub fn about_streams(&self) -> broadcast::Receiver<News> {
        self.streams.subscribe()
    }

    pub fn about_run(&self, run_id: i64) -> RunNews {
        RunNews { run_id, news: self.runs.subscribe() }
    }

    pub fn about_any_run(&self) -> watch::Receiver<()> {
        self.any_run.subscribe()
    }
}

pub struct RunNews {
    run_id: i64,
    news: broadcast::Receiver<i64>,
}

impl RunNews {
    /// Returns when the run may have changed, or after `patience`.
    pub async fn wait(&mut self, patience: Duration) {
        let heard = async {
            loop {
                match self.news.recv().await {
                    Ok(run_id) if run_id != self.run_id => {}
                    Ok(_) | Err(RecvError::Lagged(_)) => return,
                    Err(RecvError::Closed) => std::future::pending().await,
                }
            }
        };
        tokio::time::timeout(patience, heard).await.ok();
    }
}

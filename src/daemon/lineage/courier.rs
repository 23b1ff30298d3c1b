//! Delivers the outbox: each run's start and then its end, at least once.

use std::time::Duration;

use futures_util::future::try_join_all;
use reqwest::StatusCode;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE};
use sqlx::PgPool;

use super::collector::Collector;
use super::event;
use crate::catalog;
use crate::catalog::lineage::{self, Owed};
use crate::daemon::delivery::{self, MAX_ATTEMPTS, REPLY_TIMEOUT};
use crate::daemon::patience::promptly;
use crate::error::Result;

const AT_ONCE: usize = 16;
/// These find fault with the event, so sending it again would not help.
const REFUSALS: [StatusCode; 3] =
    [StatusCode::BAD_REQUEST, StatusCode::PAYLOAD_TOO_LARGE, StatusCode::UNPROCESSABLE_ENTITY];

pub struct Courier {
    pool: PgPool,
    collector: Collector,
    client: reqwest::Client,
}

impl Courier {
    pub fn new(pool: PgPool, collector: Collector) -> anyhow::Result<Self> {
        Ok(Self { pool, collector, client: delivery::client()? })
    }

    /// Goes on for as long as there is a backlog and the collector takes it.
    pub async fn deliver_due(&self) -> Result<()> {
        loop {
            let due = promptly(lineage::take_due(&self.pool, AT_ONCE as i64, 6 * REPLY_TIMEOUT)).await?;
            let is_more = due.len() == AT_ONCE;
            let faults = try_join_all(due.into_iter().map(|owed| self.deliver(owed))).await?;
            if let Some(error) = faults.iter().flatten().next() {
                tracing::warn!(runs = faults.iter().flatten().count(), error, "lineage events were not delivered");
                return Ok(());
            } else if !is_more {
                return Ok(());
            }
        }
    }

    /// Returns why an event has to be sent again, if one has.
    async fn deliver(&self, mut owed: Owed) -> Result<Option<String>> {
        let (pool, run_id) = (&self.pool, owed.run_id);
        let Some(run) = promptly(catalog::runs::find(pool, run_id, false)).await? else { return Ok(None) };
        while !owed.is_started || owed.has_ended {
            let body = event::next(&owed, &run, &self.collector.namespace).to_string();
            match self.post(body).await {
                Ok(status) if status.is_success() => {}
                Ok(status) if REFUSALS.contains(&status) => {
                    tracing::error!(run_id, job = run.job, %status, "the collector refused a lineage event");
                }
                Ok(status) => return self.try_later(&owed, format!("the collector answered {status}")).await,
                Err(error) => return self.try_later(&owed, format!("{error:#}")).await,
            }
            if std::mem::replace(&mut owed.is_started, true) {
                return promptly(lineage::remove(pool, run_id)).await.map(|()| None);
            }
        }
        promptly(lineage::postpone(pool, &Owed { attempts: 0, ..owed }, Duration::ZERO)).await.map(|()| None)
    }

    async fn try_later(&self, owed: &Owed, error: String) -> Result<Option<String>> {
        if owed.attempts < MAX_ATTEMPTS {
            promptly(lineage::postpone(&self.pool, owed, delivery::delay_after(owed.attempts))).await?;
        } else {
            tracing::error!(run_id = owed.run_id, job = owed.job, error, "lineage events abandoned");
            promptly(lineage::remove(&self.pool, owed.run_id)).await?;
        }
        Ok(Some(error))
    }

    async fn post(&self, body: String) -> anyhow::Result<StatusCode> {
        let mut request = self.client.post(self.collector.url.clone()).header(CONTENT_TYPE, "application/json");
        if let Some(bearer) = &self.collector.authorization {
            request = request.header(AUTHORIZATION, bearer);
        }
        Ok(request.body(body).send().await.map_err(reqwest::Error::without_url)?.status())
    }
}

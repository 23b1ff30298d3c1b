//! Delivers the outbox: each webhook at least once, signed, and without row values.

use futures_util::future::try_join_all;
use hmac::{Hmac, KeyInit, Mac};
use reqwest::header::CONTENT_TYPE;
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;
use sha2::Sha256;

use super::delivery::{self, MAX_ATTEMPTS, REPLY_TIMEOUT};
use super::logging::run_span;
use super::patience::promptly;
use crate::catalog;
use crate::catalog::webhooks::{self, Delivery};
use crate::error::Result;
use crate::model::run::Run;
use crate::service::Service;

const AT_ONCE: i64 = 32;

pub struct Courier {
    service: Service,
    secret: SecretString,
    client: reqwest::Client,
}

impl Courier {
    pub fn new(service: Service, secret: SecretString) -> anyhow::Result<Self> {
        anyhow::ensure!(!secret.expose_secret().is_empty(), "SILTLINE_WEBHOOK_SECRET is empty");
        Ok(Self { service, secret, client: delivery::client()? })
    }

    pub async fn deliver_due(&self) -> Result<()> {
        let due = promptly(webhooks::take_due(&self.service.pool, AT_ONCE, 3 * REPLY_TIMEOUT)).await?;
        try_join_all(due.iter().map(|delivery| self.deliver(delivery))).await.map(drop)
    }

    async fn deliver(&self, delivery: &Delivery) -> Result<()> {
        let (Service { pool, metrics, .. }, Delivery { run_id, url, attempts }) = (&self.service, delivery);
        let Some(run) = promptly(catalog::runs::find(pool, *run_id, false)).await? else { return Ok(()) };
        let span = run_span(*run_id, &run.job);
        match self.post(url, &run).await {
            Ok(()) => metrics.webhook_tried("delivered"),
            Err(error) if *attempts < MAX_ATTEMPTS => {
                metrics.webhook_tried("failed");
                tracing::warn!(parent: &span, attempts, error = format!("{error:#}"), "webhook failed");
                return promptly(webhooks::postpone(pool, *run_id, delivery::delay_after(*attempts))).await;
            }
            Err(error) => {
                metrics.webhook_tried("abandoned");
                tracing::error!(parent: &span, attempts, error = format!("{error:#}"), "webhook abandoned");
            }
        }
        promptly(webhooks::remove(pool, *run_id)).await
    }

    async fn post(&self, url: &str, run: &Run) -> anyhow::Result<()> {
        let url = self.service.webhook_hosts.check(url)?;
        let body = json!({"event": run.status, "run": run}).to_string();
        let timestamp = chrono::Utc::now().timestamp();
        let mut signature = Hmac::<Sha256>::new_from_slice(self.secret.expose_secret().as_bytes())?;
        signature.update(format!("{timestamp}.{body}").as_bytes());
        let request = (self.client.post(url))
            .header(CONTENT_TYPE, "application/json")
            .header("Siltline-Timestamp", timestamp)
            .header("Siltline-Signature", format!("sha256={}", hex::encode(signature.finalize().into_bytes())));
        let status = request.body(body).send().await.map_err(reqwest::Error::without_url)?.status();
        anyhow::ensure!(status.is_success(), "the receiver answered {status}");
        Ok(())
    }
}

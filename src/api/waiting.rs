//! What lets a client wait for work, and ask for it again without doubling it.

use std::time::Duration;

use axum::http::HeaderMap;
use serde::Deserialize;
use utoipa::IntoParams;

use crate::error::{Code, Error, Result};

const MAX_WAIT_SECONDS: f64 = 3600.0;
const MAX_KEY_LENGTH: usize = 255;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Wait {
    /// Answer when it has ended, or after this many seconds.
    #[param(minimum = 0, maximum = 3600)]
    wait: Option<f64>,
}

impl Wait {
    pub fn patience(&self) -> Result<Duration> {
        match self.wait.unwrap_or(0.0) {
            seconds @ 0.0..=MAX_WAIT_SECONDS => Ok(Duration::from_secs_f64(seconds)),
            _ => Err(Error::new(Code::InvalidRequest, format!("must be from 0 to {MAX_WAIT_SECONDS}")).at("wait")),
        }
    }
}

pub fn idempotency_key(headers: &HeaderMap) -> Result<Option<&str>> {
    match headers.get("idempotency-key").map(|key| key.to_str()) {
        None => Ok(None),
        Some(Ok(key)) if (1..=MAX_KEY_LENGTH).contains(&key.len()) => Ok(Some(key)),
        Some(_) => Err(Error::new(Code::InvalidRequest, format!("must be 1 to {MAX_KEY_LENGTH} ASCII characters"))
            .at("Idempotency-Key")),
    }
}

//! When a job runs by itself.

use chrono_tz::Tz;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Period;
use crate::error::{Error, Result};

/// Either `cron`, with an optional `timezone`, or `every`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Schedule {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cron: Option<Cron>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, example = "Europe/Oslo")]
    pub timezone: Option<Tz>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub every: Option<Period>,
}

/// A cron expression.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(example = "*/5 * * * *")]
pub struct Cron(String);

impl Schedule {
    pub fn validate(&self) -> Result<()> {
        match (&self.cron, self.every) {
            (Some(_), None) => Ok(()),
            (None, Some(every)) if every.count > 0 => Ok(()),
            _ => Err(Error::invalid_job("schedule", "give either `cron` or an `every` above zero")),
        }
    }
}

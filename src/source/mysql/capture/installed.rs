//! What a checkpoint records of the capture that it is a position in.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::objects::Objects;
use crate::model::position::CaptureMark;

#[derive(Serialize, Deserialize)]
pub struct Installed {
    pub objects: Objects,
    pub stamp: String,
    pub registered: String,
    /// Each column's declared type.
    pub columns: BTreeMap<String, String>,
    /// When the position was taken, by the source's clock.
    #[serde(default)]
    pub read_at: Option<DateTime<Utc>>,
    #[serde(default)]
    pub tally: Option<i64>,
    #[serde(default)]
    pub is_careful: bool,
}

impl Installed {
    pub fn of(mark: &CaptureMark) -> Option<(Self, u64)> {
        Self::deserialize(&mark.installation).ok().zip(mark.read.parse().ok())
    }
}

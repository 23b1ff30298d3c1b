//! What a checkpoint records of the capture that it is a position in.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::installation::SCHEMA;
use super::layout::Layout;
use crate::model::position::CaptureMark;
use crate::source::postgres::snapshot::Visibility;
use crate::sql::ident;

#[derive(Serialize, Deserialize)]
pub struct Installed {
    /// The change table's name.
    pub changes: String,
    pub stamp: String,
    pub layout: Layout,
    /// That of the offer which vouches for the position.
    #[serde(default)]
    pub history: Option<String>,
    /// The position that was offered before it in that history.
    #[serde(default)]
    pub follows: Option<String>,
    /// When the position was taken, by the source's clock.
    #[serde(default)]
    pub read_at: Option<DateTime<Utc>>,
    /// The source had a record of the columns that each job reads.
    #[serde(default)]
    pub has_columns: bool,
}

impl Installed {
    /// With the snapshot that was read up to.
    pub fn of(mark: &CaptureMark) -> Option<(Self, Visibility)> {
        Self::deserialize(&mark.installation).ok().zip(mark.read.parse().ok())
    }

    pub fn table(&self) -> String {
        format!("{SCHEMA}.{}", ident(&self.changes))
    }
}

//! What a checkpoint records of the capture that it is a position in.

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

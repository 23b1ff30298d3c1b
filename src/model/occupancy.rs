//! What the catalog knows of a table as a whole, whichever jobs have loaded it.

use chrono::{DateTime, Utc};
use sqlx::FromRow;

use super::erasure::Erasure;
use crate::spec::{Slice, Target};

#[derive(Clone, Default, FromRow)]
pub struct Occupancy {
    /// Some job has loaded it, so its columns are siltline's to change.
    pub is_loaded: bool,
    /// Another job has a slice of it.
    pub is_shared: bool,
    /// Another slice keeps history in it, even if that one's job is gone.
    pub others_are_versioned: bool,
    /// As of the job's last load, or else another's.
    #[sqlx(json(nullable))]
    pub last_spec: Option<Target>,
    /// When the rows of every slice were last known to be their source's.
    pub last_read_at: Option<DateTime<Utc>>,
    /// The slice that the job last loaded, if it names another now.
    #[sqlx(json(nullable))]
    pub former_slice: Option<Slice>,
    /// The slice of the job that has so far had the table to itself.
    #[sqlx(json(nullable))]
    pub heir: Option<Slice>,
    /// Slices with a column that the job's lacks, whose rows it would take for its own.
    #[sqlx(json(nullable))]
    pub finer: Option<Vec<Slice>>,
    /// Of any slice, and of the job.
    #[sqlx(json(nullable))]
    pub erasures: Option<Vec<Erasure>>,
}

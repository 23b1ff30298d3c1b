//! `source.mask`.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The daemon's variable that holds the key.
pub const MASK_KEY: &str = "SILTLINE_MASK_KEY";

/// What replaces a column's values before they reach the warehouse.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mask {
    /// The HMAC-SHA256 under the daemon's `SILTLINE_MASK_KEY`, in hex.
    Hash,
}

//! What a layout remembers of the source, beside the columns that are loaded.

use crate::model::layout::{Exclusion, SourceId};
use crate::model::mask::Masks;

#[derive(Default)]
pub struct Origin {
    pub source: SourceId,
    pub excluded: Vec<Exclusion>,
    pub masks: Masks,
    /// See `Layout::masks`.
    pub traced_masks: Vec<Exclusion>,
    /// Those of the source's columns that the last run did not mask.
    pub newly_masked: Vec<String>,
}

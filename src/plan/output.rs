//! The columns that a job's steps give, and where their values came from.

use crate::model::shape::Column;

/// A column keeps its lineage for as long as its values pass unchanged.
#[derive(Clone, Debug, PartialEq)]
pub enum Lineage {
    Source(String),
    /// A constant of `target.slice`.
    Slice(String),
    /// The place of the step that computed it, and its name there.
    Step(usize, String),
}

/// A column of the last step.
#[derive(Clone)]
pub struct Output {
    /// Its number is that of the source column which it copies.
    pub column: Column,
    pub lineage: Lineage,
    /// The job whose surrogate keys it holds.
    pub keys_of: Option<String>,
}

impl Output {
    /// The source column that it copies.
    pub fn source(&self) -> Option<&str> {
        match &self.lineage {
            Lineage::Source(name) => Some(name),
            Lineage::Slice(_) | Lineage::Step(..) => None,
        }
    }

    /// How many of the job's steps it takes to make it.
    pub fn steps_needed(&self) -> usize {
        match self.lineage {
            Lineage::Source(_) | Lineage::Slice(_) => 0,
            Lineage::Step(at, _) => at + 1,
        }
    }
}

//! A run's statements, in the order in which they are executed.

use super::action::Action;
use super::target::Partitions;
use crate::model::recipe::Recipe;

#[derive(Default)]
pub struct Plan {
    /// Ends with the rows in the warehouse.
    pub stage: Vec<Action>,
    /// Works out what changes. A dry run ends here.
    pub compare: Vec<Action>,
    /// What is written however many rows change.
    pub write: Vec<Action>,
    /// Skipped if no row changes.
    pub apply: Vec<Action>,
    pub finish: Vec<Action>,
    /// If no row is staged, `finish` is all that is left to do.
    pub may_idle: bool,
    /// Why the run must read everything instead, unless this read finds nothing at all.
    pub doubt: Option<&'static str>,
    /// Checks that are left out for speed. They run if a statement fails, to say why.
    pub diagnoses: Vec<Action>,
    /// When a statement fails on a value: parts of the job, each with a query that fails or finds a row if it is to blame.
    pub suspects: Vec<(String, String)>,
    pub partitions: Option<Partitions>,
    /// The target is empty, so nothing is kept of it.
    pub is_first_load: bool,
    /// How to revert the run.
    pub undo: Option<Recipe>,
    pub kept: Option<Kept>,
}

/// How a batch keeps its rows for the next to be compared with.
pub struct Kept {
    /// A hash of their columns.
    pub layout: u64,
    /// To be run outside any savepoint, where the old rows' file would stay until the commit.
    pub sql: String,
}

impl Plan {
    pub fn phases_mut(&mut self) -> [&mut Vec<Action>; 6] {
        [&mut self.stage, &mut self.compare, &mut self.write, &mut self.apply, &mut self.finish, &mut self.diagnoses]
    }

    pub fn actions(&self) -> impl Iterator<Item = &Action> {
        [&self.stage, &self.compare, &self.write, &self.apply, &self.finish].into_iter().flatten()
    }
}

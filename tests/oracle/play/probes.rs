//! What is tried after a good load: reverts, a rerun and `verify`.

use super::load::{succeeded, unchanged};
use super::{Pending, Play};
use crate::oracle::definition;
use crate::oracle::expected::Expected;
use crate::oracle::fault::{Fault, Verdict, require, same};
use crate::oracle::scenario::Probes;
use crate::oracle::table::Table;
use crate::oracle::versions::states;
use crate::support::{Bookkeeping, Run};

/// A load that changed rows.
pub struct Revertible {
    pub(super) id: i64,
    pub(super) before: Table,
    /// The key or the target's columns have changed since, so its revert must be refused.
    is_outdated: bool,
    // What is true of it or of a later load, and so of the one that follows its revert:
    needs_full: bool,
    reshapes: bool,
    rekeys: bool,
    records_every_state: bool,
}

impl Revertible {
    /// Whether the table has had the same columns and key since before it.
    pub(super) fn is_plain(&self) -> bool {
        !(self.is_outdated || self.reshapes || self.rekeys)
    }
}

impl Play<'_> {
    pub(super) fn keep_for_revert(&mut self, run: &Run, before: Table, done: &Pending) {
        if done.reshapes {
            // After other edits, what a revert of an earlier run does is not promised.
            let has_new_columns = !before.columns().is_empty() && before.columns().len() < self.table.columns().len();
            self.revertible.retain(|_| done.rekeys || has_new_columns);
            self.revertible.iter_mut().for_each(|load| load.is_outdated = true);
        }
        let records_every_state = done.trail.is_some();
        for load in &mut self.revertible {
            load.needs_full |= done.needs_full;
            load.records_every_state &= records_every_state;
        }
        if run.changed() > 0 {
            let Pending { needs_full, reshapes, rekeys, .. } = *done;
            let (id, is_outdated) = (run.id(), false);
            self.revertible.push(Revertible {
                id,
                before,
                is_outdated,
                needs_full,
                reshapes,
                rekeys,
                records_every_state,
            });
        } else if self.recipe.is_events() {
            // It may have remembered events all the same, which the source need not have for a second reading.
            self.revertible.clear();
        }
    }

    pub(super) fn probe(&mut self, probes: Probes, expected: &Expected) -> Verdict {
        self.revert_and_load(probes.reverts, expected)?;
        if probes.rerun {
            self.rerun(expected).map_err(|fault| fault.during("rerun"))?;
        }
        if probes.verify {
            succeeded(&self.desk.run("mode: verify")).map_err(|fault| fault.during("verify"))?;
        }
        Ok(())
    }

    fn rerun(&mut self, expected: &Expected) -> Verdict {
        let run = self.desk.run("");
        succeeded(&run)?;
        if self.recipe.replaces() {
            return self.judge(&run, expected);
        }
        require(run.changed() == 0, "a run with nothing to do counted changes", || run["rows"].to_string())?;
        unchanged("a run with nothing to do wrote", &self.table, &self.desk.table(&self.recipe), &[])
    }

    fn revert_and_load(&mut self, count: usize, expected: &Expected) -> Verdict {
        let target = definition::target(&self.desk.name, &self.recipe);
        let (names, tracked) = (Bookkeeping(&target), self.columns.tracked(&self.recipe));
        let (mut oldest, loaded) = (None, self.table.clone());
        // Events that an earlier run read may have left the source, and could not be loaded again.
        for _ in 0..if self.recipe.is_events() { count.min(1) } else { count } {
            let Some(load) = self.revertible.pop() else { break };
            if load.is_outdated {
                let is_refused = self.desk.revert(load.id).is_err_and(|reply| reply.status == 409);
                require(is_refused, "an outdated run was reverted", || format!("#{}", load.id))?;
                break;
            }
            self.revert(&load)?;
            // The twin has loaded states in between, which the job will now pass over.
            self.is_in_step &= Some(load.id) == self.last_load && !load.reshapes;
            oldest = Some(load);
        }
        let Some(Revertible { needs_full, reshapes, rekeys, records_every_state, .. }) = oldest else { return Ok(()) };
        self.pending = Pending { needs_full, reshapes, rekeys, may_version: true, ..Pending::default() };
        let run = self.desk.run(self.mode());
        self.judge(&run, expected).map_err(|fault| fault.during("after a revert"))?;
        if records_every_state {
            let [found, wanted] = [&self.table, &loaded].map(|table| states(table, &names, &tracked));
            same("a revert lost captured states", found, wanted)?;
        }
        Ok(())
    }

    fn revert(&mut self, load: &Revertible) -> Verdict {
        let run = self.desk.revert(load.id).map_err(|reply| Fault::new("a revert was refused", reply.text))?;
        succeeded(&run).map_err(|fault| fault.during("revert"))?;
        self.table = self.desk.table(&self.recipe);
        // A first run also makes the unknown member, which is part of the table and stays.
        let restored = if load.before.columns().is_empty() { &self.table.without_members() } else { &self.table };
        unchanged("a revert did not restore the table", &load.before, restored, &self.renumbered(load.rekeys))
    }
}

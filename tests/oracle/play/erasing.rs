//! Erasing people, and looking for what is left of them.

use serde_json::json;

use super::Play;
use super::load::{succeeded, unchanged};
use crate::oracle::fault::{Verdict, require};
use crate::oracle::people::{Erasure, Person, Reach};
use crate::oracle::recipe::{Grouping, Key, Method};

impl Play<'_> {
    /// All that is expected from now on, of earlier runs' reverts too, is what it was less the person's values.
    pub(super) fn erase(&mut self, person: Person, reach: Reach) -> Verdict {
        let key = person.key(&self.recipe);
        if key.is_empty() || self.pending.is_behind || self.pending.reshapes {
            return Ok(());
        }
        let request = json!({"keys": [key.values().collect::<Vec<_>>()], "columns": (reach == Reach::Email).then_some(["email"])});
        let runs = self.desk.erase(&request);
        runs.iter().try_for_each(succeeded).map_err(|fault| fault.during("erasure"))?;
        let erasure = Erasure { key, reach, marker: person.marker(&self.desk.name) };
        let tables = [&mut self.table, &mut self.twin_table]
            .into_iter()
            .chain(self.revertible.iter_mut().map(|load| &mut load.before));
        tables.for_each(|table| table.retain(|row| erasure.apply(row)));
        self.pending.trail.iter_mut().flatten().for_each(|committed| committed.erase(&erasure));
        self.events.erase(&erasure);
        self.erasures.push(erasure);
        unchanged("an erasure did more, or less", &self.table, &self.desk.table(&self.recipe), &[])?;
        // An emptied table starts afresh.
        if self.table.versions().next().is_none() {
            self.revertible.clear();
        }
        // A change may still be on its way to the inbox, and one that a step must see whole stays until it is loaded.
        let is_computed = matches!(self.recipe.key, Key::Lowered | Key::Cast)
            || self.recipe.steps.grouping == Grouping::Aggregate
            || self.recipe.steps.per_row_sql;
        if self.recipe.method == Method::Replication || self.recipe.replays() && is_computed {
            Ok(())
        } else {
            // The source may have written an earlier erasure's values again, which stay until the next load.
            self.leave_no_trace(&self.erasures[self.erasures.len() - 1..])
        }
    }

    pub(super) fn leave_no_trace(&self, erasures: &[Erasure]) -> Verdict {
        erasures.iter().try_for_each(|Erasure { marker, .. }| {
            let traces = self.desk.traces(marker);
            require(traces.is_empty(), "an erased value is left", || format!("{marker} in {traces:?}"))
        })
    }
}

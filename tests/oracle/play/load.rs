//! A round's load and its twin's, and all that must be true after them.

use super::{Pending, Play};
use crate::oracle::definition;
use crate::oracle::expected::Expected;
use crate::oracle::fault::{Fault, Verdict, require, same};
use crate::oracle::live::Load;
use crate::oracle::recipe::Method;
use crate::oracle::scenario::{Mishap, Round};
use crate::oracle::sight::Census;
use crate::oracle::table::{Table, show};
use crate::support::{Bookkeeping, Run};

pub fn succeeded(run: &Run) -> Verdict {
    let code = run["error"]["code"].as_str().unwrap_or(run.status());
    require(run.status() == "succeeded", &format!("a run failed with {code}"), || run["error"].to_string())
}

fn failed_with(run: &Run, codes: &[&str]) -> Verdict {
    if codes.iter().any(|code| run["error"]["code"] == *code) {
        return Ok(());
    }
    succeeded(run)?;
    Err(Fault::new("a run took a NULL or repeated key", format!("the plain statement shows {codes:?}")))
}

/// Compares every value, in the columns that both have.
pub fn unchanged(kind: &str, before: &Table, after: &Table, but_for: &[String]) -> Verdict {
    let mut columns = if before.columns().is_empty() { after.columns() } else { before.columns_shared_with(after) };
    columns.retain(|column| !but_for.iter().any(|other| other == column));
    same(kind, after.rows().map(|row| show(row, &columns)), before.rows().map(|row| show(row, &columns)))
}

impl Play<'_> {
    /// Gives what the target now holds, or nothing if the source's keys rule out a load.
    pub(super) fn load(&mut self, round: &Round) -> Verdict<Option<Expected>> {
        let census = Census::take(self.desk.source(), &self.desk.name, &self.recipe);
        self.pending.needs_full |= census.differs_unseen_from(&self.census, &self.recipe);
        // A first run reads everything, so there is nothing that it could miss.
        self.pending.needs_full &= self.last_load.is_some();
        // But a window takes the undated row of a table that it takes over for one that the source has purged.
        self.pending.needs_full |=
            self.last_load.is_none() && self.recipe.method == Method::Window && self.table.rows().next().is_some();
        let run = self.rehearse_and_run(round)?;
        let (twin_run, mut expected) = (self.desk.run_twin(), self.plain());
        let failures = expected.failures(&self.recipe);
        if !failures.is_empty() {
            failed_with(&twin_run, &failures).map_err(|fault| fault.during("twin"))?;
            return self.bear_bad_keys(&run, &failures).map(|()| None);
        }
        if self.recipe.is_events() {
            expected = self.events.remember(expected, &self.recipe);
        }
        self.judge_twin(&twin_run, &expected).map_err(|fault| fault.during("twin"))?;
        self.judge(&run, &expected)?;
        self.census = census;
        Ok(Some(expected))
    }

    pub(super) fn mode(&self) -> &'static str {
        if self.pending.needs_full { "mode: full" } else { "mode: load" }
    }

    fn rehearse_and_run(&mut self, round: &Round) -> Verdict<Run> {
        let mode = self.mode();
        if let Some(Mishap::Kill(looks)) = round.mishap {
            return Ok(self.desk.run_and_kill(mode, looks));
        }
        if !round.probes.dry_run {
            return Ok(self.desk.run(mode));
        }
        let dry_run = self.desk.run(&format!("{mode}, dry_run: true"));
        unchanged("a dry run wrote", &self.table, &self.desk.table(&self.recipe), &[])?;
        let run = self.desk.run(mode);
        // A source may have both a NULL and a repeated key, so failures need not be the same.
        let summary =
            |run: &Run| if run.status() == "succeeded" { run["rows"].to_string() } else { run.status().to_owned() };
        same("a dry run differs from its run", [summary(&dry_run)], [summary(&run)])?;
        Ok(run)
    }

    /// An incremental run need not meet the other row that has a key. What it then loads is mended by a full one.
    fn bear_bad_keys(&mut self, run: &Run, failures: &[&str]) -> Verdict {
        let reads_everything =
            self.recipe.method == Method::Full || self.pending.needs_full || self.last_load.is_none();
        let after = self.desk.table(&self.recipe);
        if run.status() == "succeeded" && !reads_everything {
            (self.pending.needs_full, self.is_in_step, self.table) = (true, false, after);
            self.revertible.clear();
        } else {
            failed_with(run, failures)?;
            unchanged("a failed run wrote", &self.table, &after, &self.renumbered(self.pending.rekeys))?;
        }
        (self.pending.is_behind, self.pending.trail) = (true, None);
        Ok(())
    }

    /// The column of version numbers, if an edit of the key may have changed it for good.
    pub(super) fn renumbered(&self, rekeys: bool) -> Vec<String> {
        let target = definition::target(&self.desk.name, &self.recipe);
        Vec::from_iter(Bookkeeping(&target).column("version").filter(|_| rekeys))
    }

    fn judge_twin(&mut self, run: &Run, expected: &Expected) -> Verdict {
        succeeded(run)?;
        let after = self.desk.twin_table(&self.recipe);
        Load { replays: false, ..self.seen(&self.twin_table, &after) }.has_live_rows_of(expected)?;
        self.twin_table = after;
        Ok(())
    }

    /// Judges a run that should have left `expected`, and takes it for the last good load.
    pub(super) fn judge(&mut self, run: &Run, expected: &Expected) -> Verdict {
        succeeded(run)?;
        let after = self.desk.table(&self.recipe);
        let load = self.seen(&self.table, &after);
        load.has_live_rows_of(expected)?;
        load.spares_members()?;
        load.leaks_nothing()?;
        self.judge_history(&load)?;
        if self.is_in_step {
            load.agrees_with(&self.twin_table)?;
        }
        let before = std::mem::replace(&mut self.table, after);
        let trail = self.recipe.records_every_state().then(Vec::new);
        let done = std::mem::replace(&mut self.pending, Pending { trail, ..Pending::default() });
        self.last_load = Some(run.id());
        self.keep_for_revert(run, before, &done);
        Ok(())
    }

    fn judge_history(&self, load: &Load) -> Verdict {
        let target = definition::target(&self.desk.name, &self.recipe);
        let names = Bookkeeping(&target);
        load.keeps_surrogate_keys(&names)?;
        if !self.recipe.has_versions() {
            return Ok(());
        }
        let unsound = self.desk.warehouse().db.rows(&names.unsound_versions(&format!("{}.d", self.desk.name)));
        if let Some((what, version)) = unsound.first().and_then(|row| row.split_once('|')) {
            return Err(Fault::new(format!("unsound history: {what}"), version));
        }
        if !self.pending.may_version {
            let [old, new] = [load.before, load.after].map(|table| table.rows().count());
            require(new <= old, "a version was made of no change", || format!("{old} rows became {new}"))?;
        }
        if self.recipe.is_events() {
            return load.follows(&self.events, &self.always_tracked, &names);
        }
        load.keeps_the_past(&names)?;
        load.leaves_no_gap(&names)?;
        load.dates_new_versions(&names)?;
        self.pending.trail.iter().try_for_each(|trail| load.records(trail, &names))
    }

    fn seen<'a>(&'a self, before: &'a Table, after: &'a Table) -> Load<'a> {
        let Pending { reshapes, rekeys, .. } = self.pending;
        Load {
            recipe: &self.recipe,
            columns: &self.columns,
            before,
            after,
            replays: self.recipe.replays(),
            reshapes,
            rekeys,
        }
    }
}

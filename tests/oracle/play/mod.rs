//! Acts out one scenario: changes the source and the job, has [`load`] judge each load, and tries [`probes`].

mod changes;
mod desk;
mod dumps;
mod erasing;
mod load;
mod probes;

use serde_json::json;

use super::columns::{Column, Columns};
use super::expected::{Events, Expected};
use super::fault::{Fault, Verdict, require};
use super::people::Erasure;
use super::recipe::{Neighbour, Recipe};
use super::scenario::{Alteration, Edit, Mishap, Round, Scenario, Transaction, Upheaval};
use super::sight::Census;
use super::source::{Application, change_kinds, create_kinds};
use super::stage::Stage;
use super::table::{Table, fetch};
use super::{definition, existing, plain};
use desk::Desk;
pub use dumps::play_dumps;
use load::unchanged;
use probes::Revertible;

pub struct Outcome {
    pub fault: Option<Fault>,
    /// All that was done, up to the fault.
    pub transcript: Vec<String>,
    pub runs: u64,
}

pub fn play(stage: &mut Stage, scenario: &Scenario) -> Outcome {
    let mut play = Play::new(Desk::new(stage, scenario.eager), &scenario.recipe);
    let fault = play.through(scenario).err();
    let plain = plain::statement(&play.desk.name, &play.recipe, &play.columns);
    play.desk.note(format!("plain SQL of the job:\n{plain}"));
    let (transcript, runs) = play.desk.clear();
    Outcome { fault, transcript, runs }
}

struct Play<'a> {
    desk: Desk<'a>,
    recipe: Recipe,
    columns: Columns,
    /// The two targets as they were last seen.
    table: Table,
    twin_table: Table,
    /// The other slice, as its job left it.
    neighbours_table: Table,
    last_load: Option<i64>,
    /// The source at the last load.
    census: Census,
    pending: Pending,
    events: Events,
    /// The columns that have been tracked from the start.
    always_tracked: Vec<Column>,
    /// Whether the job and its twin have loaded the very same states of the source.
    is_in_step: bool,
    /// Oldest first.
    revertible: Vec<Revertible>,
    erasures: Vec<Erasure>,
}

/// What has happened since the last good load.
#[derive(Default)]
struct Pending {
    /// There has been none, or a load has failed since.
    is_behind: bool,
    /// Something that the method cannot see.
    needs_full: bool,
    reshapes: bool,
    rekeys: bool,
    /// Something that may make a version, as tracking or adding a column may not.
    may_version: bool,
    /// The committed states, while all of them must become versions.
    trail: Option<Vec<Expected>>,
}

impl<'a> Play<'a> {
    fn new(desk: Desk<'a>, recipe: &Recipe) -> Self {
        Self {
            desk,
            recipe: recipe.clone(),
            columns: Columns::default(),
            table: Table::default(),
            twin_table: Table::default(),
            neighbours_table: Table::default(),
            last_load: None,
            census: Census::default(),
            pending: Pending { is_behind: true, may_version: true, ..Pending::default() },
            events: Events::default(),
            always_tracked: Columns::default().tracked(recipe),
            is_in_step: !recipe.replays(),
            revertible: Vec::new(),
            erasures: Vec::new(),
        }
    }

    fn through(&mut self, scenario: &Scenario) -> Verdict {
        self.set_up(scenario)?;
        self.admit_neighbour(Neighbour::Before)?;
        self.round(&Round { probes: scenario.first_probes, ..Round::default() })?;
        self.admit_neighbour(Neighbour::After)?;
        scenario.rounds.iter().try_for_each(|round| self.round(round))
    }

    fn set_up(&mut self, scenario: &Scenario) -> Verdict {
        let name = self.desk.name.clone();
        self.desk.in_source(&self.application().create(&scenario.rows, scenario.padding));
        self.desk.in_warehouses(&format!("create schema {name}"));
        if self.recipe.steps.join.is_some() {
            self.everywhere(create_kinds(&name));
        }
        if let Some(script) = existing::create(&name, &self.recipe) {
            self.desk.in_warehouses(&script);
            (self.table, self.twin_table) = (self.desk.table(&self.recipe), self.desk.twin_table(&self.recipe));
        }
        self.desk.save(&self.recipe)
    }

    fn admit_neighbour(&mut self, when: Neighbour) -> Verdict {
        if self.recipe.target.neighbour != when {
            return Ok(());
        }
        self.desk.load_neighbour(&self.recipe)?;
        let ours = self.desk.table(&self.recipe);
        unchanged("a slice was written by its neighbour", &self.table.without_members(), &ours.without_members(), &[])?;
        (self.table, self.neighbours_table) = (ours, self.desk.neighbours_table(&self.recipe));
        Ok(())
    }

    fn round(&mut self, round: &Round) -> Verdict {
        self.desk.note(String::new());
        let (early, late) = round.transactions.split_at(round.upheaval_after.min(round.transactions.len()));
        early.iter().for_each(|transaction| self.commit(transaction));
        round.erasures.iter().try_for_each(|(person, reach)| self.erase(*person, *reach))?;
        // One at a time: a rename can be told from a new column only if a load comes before the next rebuild.
        if let Some(upheaval) = round.upheaval.filter(|_| !self.pending.is_behind) {
            self.undergo(upheaval)?;
        }
        late.iter().for_each(|transaction| self.commit(transaction));
        if round.mishap == Some(Mishap::DumpAndRestore) {
            self.desk.dump_and_restore();
        }
        if let Some(expected) = self.load(round)? {
            self.tells_what_changed()?;
            self.probe(round.probes, &expected)?;
            self.leave_no_trace(&self.erasures)?;
        }
        if self.recipe.target.neighbour == Neighbour::Never {
            return Ok(());
        }
        unchanged("the other slice was written", &self.neighbours_table, &self.desk.neighbours_table(&self.recipe), &[])
    }

    fn commit(&mut self, transaction: &Transaction) {
        let application = self.application();
        let scripts = match *transaction {
            Transaction::Changes { ref changes, careless } => {
                let mut script: Vec<_> = changes.iter().flat_map(|change| application.change(change)).collect();
                script.extend(if careless { Vec::new() } else { application.mend_keys() });
                vec![script]
            }
            Transaction::Glitch(slot) if self.recipe.steps.factor > 0 => {
                application.glitch(slot).map(|statement| vec![statement]).to_vec()
            }
            Transaction::Glitch(_) => return,
        };
        scripts.iter().for_each(|script| self.desk.in_source(script));
        self.pending.may_version = true;
        if let Some(mut trail) = self.pending.trail.take() {
            trail.push(self.plain());
            self.pending.trail = Some(trail);
        }
    }

    fn undergo(&mut self, upheaval: Upheaval) -> Verdict {
        match upheaval {
            Upheaval::Alter(alteration) => self.alter(alteration),
            Upheaval::Edit(Edit::Key) if self.recipe.is_events() => self.refuses_another_key()?,
            Upheaval::Edit(edit) => self.edit(edit)?,
            Upheaval::Joined(kind) if self.recipe.steps.join.is_some() => {
                self.everywhere(change_kinds(&self.desk.name, kind));
                (self.pending.needs_full, self.pending.may_version, self.pending.trail) = (true, true, None);
            }
            Upheaval::Joined(_) => {}
            Upheaval::Rename => self.desk.rename(&self.recipe)?,
        }
        let tracked = self.columns.tracked(&self.recipe);
        self.always_tracked.retain(|column| tracked.contains(column));
        Ok(())
    }

    fn alter(&mut self, alteration: Alteration) {
        let (Some(statement), columns) = self.application().alter(alteration) else { return };
        self.desk.in_source(&[statement]);
        self.columns = columns;
        (self.pending.reshapes, self.pending.trail) = (true, None);
        self.pending.may_version |= alteration == Alteration::Narrow;
    }

    fn edit(&mut self, edit: Edit) -> Verdict {
        let edited = edit.apply(&self.recipe);
        if definition::job("", &edited) == definition::job("", &self.recipe) {
            return Ok(());
        }
        self.pending.rekeys = edited.key_columns() != self.recipe.key_columns();
        (self.pending.reshapes, self.pending.trail) = (true, None);
        self.pending.may_version |= !matches!(edit, Edit::Track(_));
        self.recipe = edited;
        if let Some(statement) = self.application().identify("t") {
            self.desk.in_source(&[statement]);
        }
        self.desk.save(&self.recipe)
    }

    /// The job may be refused when it is saved or when it runs. Then the edit is taken back.
    fn refuses_another_key(&mut self) -> Verdict {
        // Any key fits a table with no history.
        if self.table.versions().next().is_none() {
            return Ok(());
        }
        let mut job = definition::job(&self.desk.name, &self.recipe);
        job["target"]["key"] = json!(["team", "id"]);
        let reply = self.desk.try_save(&job);
        let error = if reply.status == 422 { reply.json() } else { self.desk.run("")["error"].clone() };
        require(error["code"] == "invalid_job", "a key edit of events was not refused", || error.to_string())?;
        self.pending.reshapes = true;
        self.desk.save(&self.recipe)
    }

    fn everywhere(&mut self, sql: String) {
        self.desk.in_warehouses(&sql);
        self.desk.in_source(&[sql]);
    }

    fn application(&self) -> Application<'_> {
        Application { name: &self.desk.name, recipe: &self.recipe, columns: &self.columns }
    }

    fn plain(&self) -> Expected {
        let statement = plain::statement(&self.desk.name, &self.recipe, &self.columns);
        let rows = fetch(self.desk.source(), &statement);
        let mut expected = Expected::from_plain(rows.unwrap_or_else(|error| panic!("{error}\nin: {statement}")));
        self.erasures.iter().for_each(|erasure| expected.erase(erasure));
        expected
    }
}

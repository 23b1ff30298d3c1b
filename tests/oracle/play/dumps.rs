//! Writes each state of the source out as a file. The twin loads each from the database as it arises, and the job
//! several files to a run. The two must end with the same table, history and all.

use std::fs;
use std::path::PathBuf;

use itertools::Itertools;
use serde_json::Value;

use super::load::{succeeded, unchanged};
use super::{Desk, Outcome, Play};
use crate::oracle::definition;
use crate::oracle::fault::{Fault, Verdict, require, same};
use crate::oracle::recipe::{Dumps, Key, Method, Neighbour};
use crate::oracle::scenario::{Alteration, Edit, Mishap, Probes, Round, Scenario, Upheaval};
use crate::oracle::stage::Stage;
use crate::oracle::table::{Row, Table, fetch};
use crate::support::Bookkeeping;

pub fn play_dumps(stage: &mut Stage, scenario: &Scenario) -> Outcome {
    let play = Play::new(Desk::new(stage, scenario.eager), &scenario.recipe);
    let folder = play.desk.warehouse().folder.path().join(&play.desk.name);
    let mut dumping = Dumping { play, folder, times: Vec::new(), unloaded: 0, is_edited: false };
    let fault = dumping.through(scenario).err();
    let (transcript, runs) = dumping.play.desk.clear();
    Outcome { fault, transcript, runs }
}

struct Dumping<'a> {
    play: Play<'a>,
    folder: PathBuf,
    /// Of each file. The twin read that state after it, and before the next.
    times: Vec<String>,
    unloaded: usize,
    /// Since the last load. A revert does not take back what an edit does to the table.
    is_edited: bool,
}

impl Dumping<'_> {
    fn through(&mut self, scenario: &Scenario) -> Verdict {
        fs::create_dir(&self.folder).unwrap();
        self.play.set_up(scenario)?;
        self.play.admit_neighbour(Neighbour::Before)?;
        let name = &self.play.desk.name;
        self.play.desk.source().exec(&format!("create table {name}.dumped (line jsonb)"));
        // What a failed first load leaves of a table that the job takes over is no matter of files.
        if !self.dump()? {
            return Ok(());
        }
        if scenario.first_probes.rerun {
            self.load(scenario.first_probes, None)?;
        }
        scenario.rounds.iter().try_for_each(|round| self.round(round))
    }

    fn round(&mut self, round: &Round) -> Verdict {
        for (at, transaction) in round.transactions.iter().enumerate() {
            if let Some(upheaval) = round.upheaval.filter(|_| at == round.upheaval_after % round.transactions.len()) {
                self.undergo(upheaval)?;
            }
            self.play.commit(transaction);
            self.dump()?;
        }
        self.load(round.probes, round.mishap)
    }

    fn undergo(&mut self, upheaval: Upheaval) -> Verdict {
        // The twin's last run failed, and it would meet the upheaval with another state than the last file has.
        if self.play.pending.is_behind {
            return Ok(());
        }
        match upheaval {
            // A file cannot say that a column was renamed.
            Upheaval::Alter(Alteration::Rename | Alteration::RenameExcluded) => return Ok(()),
            Upheaval::Edit(Edit::Key) if self.play.recipe.is_events() => return Ok(()),
            Upheaval::Alter(_) => {}
            _ => self.load(Probes::default(), None)?,
        }
        self.is_edited |= matches!(upheaval, Upheaval::Edit(_));
        self.play.undergo(upheaval)
    }

    /// Says whether the state can be loaded. A file that cannot must stop the run, and is then taken away.
    fn dump(&mut self) -> Verdict<bool> {
        let (desk, name) = (&self.play.desk, self.play.desk.name.clone());
        let time =
            desk.source().value("select to_char(clock_timestamp() at time zone 'UTC', 'YYYY-MM-DD\"T\"HH24:MI:SS.US')");
        let rows = fetch(desk.source(), &self.news()).unwrap();
        let is_json = self.times.len() % 3 == 2 && !rows.is_empty() && self.play.columns.spare.is_some();
        let file = self.folder.join(format!("{time}.{}", if is_json { "jsonl" } else { "csv" }));
        let text = if is_json { rows.iter().map(|row| Value::from(row.clone())).join("\n") } else { self.csv(&rows) };
        fs::write(&file, &text).unwrap();
        self.play.desk.note(format!("{}:\n{}", file.display(), text.lines().take(20).join("\n")));

        let twins = self.play.desk.run_twin();
        self.play.pending.is_behind = twins.status() != "succeeded";
        if !self.play.pending.is_behind {
            let remember =
                format!("truncate {name}.dumped; insert into {name}.dumped select to_jsonb(t) from {name}.t");
            self.play.desk.source().exec(&remember);
            self.times.push(time);
            self.unloaded += 1;
            return Ok(true);
        }
        if self.play.recipe.method == Method::Files(Dumps::Snapshots) {
            let run = self.play.desk.run("");
            let is_named = run["error"]["message"].as_str().is_some_and(|message| message.contains(&time));
            require(is_named, "a file that cannot be loaded was not named", || run.0.to_string())?;
            let renumbered = self.play.renumbered(self.is_edited);
            unchanged("a failed run wrote", &self.play.table, &self.play.desk.table(&self.play.recipe), &renumbered)?;
        }
        fs::remove_file(file).unwrap();
        Ok(false)
    }

    /// A query for the next file's rows.
    fn news(&self) -> String {
        let (name, recipe) = (&self.play.desk.name, &self.play.recipe);
        if recipe.method == Method::Files(Dumps::Snapshots) {
            return format!("table {name}.t");
        }
        let unit = match (recipe.regroup(), recipe.key) {
            (Some(column), _) => column.to_owned(),
            _ if recipe.is_events() => "team, at".to_owned(),
            (_, Key::Lowered | Key::Cast) => "ltrim(lower(code), '0')".to_owned(),
            _ => recipe.key_columns().join(", "),
        };
        let has_tombstones = recipe.source.soft_deletes && !recipe.is_events();
        format!(
            "with now as (select to_jsonb(t) as line, row({unit})::text as unit from {name}.t),
                  was as (select line, (select row({unit})::text from jsonb_populate_record(null::{name}.t, line - 'spare')) as unit from {name}.dumped),
                  changed as (select unit from ((table now except table was) union (table was except table now)) as differing)
             select t.* from (select line from now where unit in (table changed)
                               union all
                              select line - 'spare' || '{{\"gone\": true}}' from was where {has_tombstones} and unit not in (select unit from now)) as lines,
                    jsonb_populate_record(null::{name}.t, line) as t"
        )
    }

    /// Every other one has its columns the other way round.
    fn csv(&self, rows: &[Row]) -> String {
        let mut columns = self.play.columns.in_source(&self.play.recipe);
        if self.times.len() % 2 == 1 {
            columns.reverse();
        }
        let field = |value: &Value| if value.is_null() { String::new() } else { value.to_string() };
        let lines = rows.iter().map(|row| columns.iter().map(|column| field(&row[*column])).join(","));
        [columns.join(",")].into_iter().chain(lines).join("\n")
    }

    fn load(&mut self, probes: Probes, mishap: Option<Mishap>) -> Verdict {
        if self.unloaded == 0 {
            return Ok(());
        }
        let (desk, recipe, before) = (&mut self.play.desk, &self.play.recipe, self.play.table.clone());
        let dry_run = probes.dry_run.then(|| desk.run("dry_run: true"));
        unchanged("a dry run wrote", &before, &desk.table(recipe), &[])?;
        if mishap == Some(Mishap::DumpAndRestore) {
            desk.dump_and_restore();
        }
        let run = match mishap {
            Some(Mishap::Kill(looks)) => desk.run_and_kill("", looks),
            _ => desk.run(""),
        };
        succeeded(&run)?;
        if let Some(dry_run) = dry_run.filter(|_| mishap.is_none()) {
            same("a dry run differs from its run", [dry_run["rows"].to_string()], [run["rows"].to_string()])?;
        }
        self.agrees()?;
        let is_revertible = run.changed() > 0 && !std::mem::take(&mut self.is_edited);
        if is_revertible && (probes.reverts > 0 || self.unloaded > 2) {
            self.revert(run.id(), &before)?;
        }
        (self.unloaded, self.is_edited) = (0, false);
        let (desk, recipe) = (&mut self.play.desk, &self.play.recipe);
        if probes.rerun {
            let run = desk.run("");
            succeeded(&run)?;
            require(run.count("read") + run.changed() == 0, "a file was loaded twice", || run.0.to_string())?;
        }
        if probes.verify {
            succeeded(&desk.run("mode: verify")).map_err(|fault| fault.during("verify"))?;
        }
        unchanged("a run with nothing to do wrote", &self.play.table, &desk.table(recipe), &[])
    }

    fn revert(&mut self, id: i64, before: &Table) -> Verdict {
        let (desk, recipe) = (&mut self.play.desk, &self.play.recipe);
        succeeded(&desk.revert(id).map_err(|reply| Fault::new("a revert was refused", reply.text))?)?;
        unchanged(
            "a revert did not restore the table",
            &before.without_members(),
            &desk.table(recipe).without_members(),
            &[],
        )?;
        succeeded(&desk.run("")).and_then(|()| self.agrees()).map_err(|fault| fault.during("after a revert"))
    }

    fn agrees(&mut self) -> Verdict {
        let (desk, recipe) = (&self.play.desk, &self.play.recipe);
        let (ours, twins, target) =
            (desk.table(recipe), desk.twin_table(recipe), definition::target(&desk.name, recipe));
        let [key, run_id, from, to] =
            ["key", "run_id", "valid_from", "valid_to"].map(|role| Bookkeeping(&target).column(role));
        let mut columns = twins.columns_shared_with(&ours);
        // Each warehouse draws keys of its own.
        columns.retain(|column| {
            *column != "team_key" && ![&key, &run_id].iter().any(|own| own.as_deref() == Some(column))
        });
        let cell = |row: &Row, column: &str| {
            let text = row[column].as_str().map_or_else(|| row[column].to_string(), str::to_owned);
            // Padded, since the server leaves out the last zeros of a fraction.
            let time = text.trim_end_matches("+00:00");
            let time = format!("{:0<26}", if time.contains('.') { time.to_owned() } else { format!("{time}.") });
            let is_date = [&from, &to].iter().any(|own| own.as_deref() == Some(column))
                && text.starts_with('2')
                && text.len() > 10;
            match self.times.iter().rposition(|file| *file <= time).filter(|_| is_date) {
                Some(file) => format!("{column}=file {file}"),
                None => format!("{column}={text}"),
            }
        };
        let shown = |table: &Table| {
            table.versions().map(|row| columns.iter().map(|column| cell(row, column)).join(" ")).collect_vec()
        };
        same("the files gave another history than the table", shown(&ours), shown(&twins))?;
        self.play.table = ours;
        Ok(())
    }
}

//! Acts a star's history out, and judges it.

use std::collections::HashMap;

use serde_json::json;

use super::design::{Design, Table};
use super::history::{Star, Step};
use super::truth;
use crate::oracle::fault::{Verdict, require, same};
use crate::oracle::play::Outcome;
use crate::oracle::stage::{Stage, Warehouse};
use crate::support::Run;

struct Play<'a> {
    name: String,
    design: &'a Design,
    warehouse: &'a Warehouse,
    /// Each job's runs that changed rows, with the rows from before.
    undoable: HashMap<Table, Vec<(i64, Vec<String>)>>,
    transcript: Vec<String>,
    runs: u64,
}

pub fn play(stage: &mut Stage, star: &Star) -> Outcome {
    let name = stage.next_name();
    let warehouse = match star.short_cuts {
        "eager" => &stage.eager,
        "none" => &stage.twin,
        _ => &stage.usual,
    };
    let transcript = vec![format!("short cuts: {}", star.short_cuts)];
    let mut play = Play { name, design: &star.design, warehouse, undoable: HashMap::new(), transcript, runs: 0 };
    let fault = play
        .begin()
        .and_then(|()| star.steps.iter().try_for_each(|step| play.act(step)))
        .and_then(|()| play.end())
        .err();
    for job in play.jobs().into_iter().rev() {
        warehouse.delete(&play.path(job));
    }
    warehouse.db.exec(&format!("drop schema {0}, {0}_in cascade", play.name));
    Outcome { fault, transcript: play.transcript, runs: play.runs }
}

impl Play<'_> {
    fn jobs(&self) -> Vec<Table> {
        Table::ALL.into_iter().filter(|table| self.design.has_job(*table)).collect()
    }

    fn path(&self, job: Table) -> String {
        format!("/v1/jobs/{}_{}", self.name, job.name())
    }

    fn sql(&mut self, sql: &str) {
        self.transcript.push(sql.to_owned());
        self.warehouse.db.exec(sql);
    }

    /// None, if a table has been dropped.
    fn rows(&self, sql: &str) -> Vec<String> {
        self.warehouse.db.try_rows(sql).unwrap_or_default()
    }

    fn contents(&self, job: Table) -> Vec<String> {
        // A placeholder is another job's doing.
        let own = if job == Table::Customer { "not dw_inferred" } else { "true" };
        self.rows(&format!("select * from {}.{} where {own}", self.name, job.name()))
    }

    fn note(&mut self, what: &str, run: Run) -> Run {
        let result = if run.status() == "succeeded" { &run["rows"] } else { &run["error"] };
        self.transcript.push(format!("{what} -> #{} {result} {}", run.id(), run["warnings"]));
        self.runs += 1;
        run
    }

    fn run(&mut self, job: Table, request: &str) -> Run {
        let run = self.warehouse.run_with(&format!("{}_{}", self.name, job.name()), request);
        self.note(&format!("run {job:?} {{{request}}}"), run)
    }

    fn load(&mut self, job: Table) -> Run {
        let (before, run) = (self.contents(job), self.run(job, ""));
        if run.status() == "succeeded" && run.changed() > 0 {
            self.undoable.entry(job).or_default().push((run.id(), before));
        }
        run
    }

    fn load_all(&mut self, jobs: &[Table]) -> Verdict {
        jobs.iter().try_for_each(|job| succeeded(&self.load(*job)))
    }

    fn begin(&mut self) -> Verdict {
        self.sql(&self.design.sources(&self.name));
        for job in self.jobs() {
            let definition = self.design.job(&self.name, job);
            self.transcript.push(format!("{job:?}: {definition}"));
            let reply = self.warehouse.put(&self.path(job), &definition);
            require(reply.status < 300, "the job was refused", || reply.text)?;
        }
        self.load_all(&self.jobs())
    }

    fn act(&mut self, step: &Step) -> Verdict {
        let (star, design) = (self.name.clone(), self.design);
        match *step {
            Step::Write { table, id, value, day } => {
                let key = if table == Table::Customer && design.customer == "events" { "id, at" } else { "id" };
                let (id, update) = match design.follows_writes(table) {
                    true => (id, "update set value = excluded.value, at = excluded.at, seq = default"),
                    // A window that has settled takes no more rows.
                    false if design.sale_method == "window" => return Ok(()),
                    false => (id + 20, "nothing"),
                };
                self.sql(&format!(
                    "insert into {star}_in.{} (id, value, at) values ({id}, nullif({value}, 0), date '2024-01-01' + {day})
                     on conflict ({key}) do {update}",
                    table.name()
                ));
            }
            // A fact that its source has lost can be re-pointed only from its own columns.
            Step::Delete { table, id }
                if design.follows_deletes(table) || (table == Table::Sale && design.keeps_match) =>
            {
                self.sql(&format!("delete from {star}_in.{} where id = {id}", table.name()));
            }
            Step::Run { job, is_foretold } if design.has_job(job) => {
                let (foretold, run) = (is_foretold.then(|| self.run(job, "dry_run: true")), self.load(job));
                if ["does not exist yet", "has no table or view"]
                    .iter()
                    .any(|gone| run["error"].to_string().contains(gone))
                {
                    return Ok(());
                }
                succeeded(&run)?;
                if let Some(foretold) = foretold {
                    require(foretold["rows"] == run["rows"], "the dry run's counts are not the run's", String::new)?;
                }
            }
            Step::Revert(job) => return self.revert(job),
            Step::Empty { job, drops } if design.has_job(job) => {
                self.undoable.remove(&job);
                let action = if drops { "drop table" } else { "truncate" };
                self.sql(&format!(
                    "do $$ begin {action} {star}.{}; exception when undefined_table then end $$",
                    job.name()
                ));
            }
            _ => {}
        }
        Ok(())
    }

    fn revert(&mut self, job: Table) -> Verdict {
        let Some((id, before)) = self.undoable.get(&job).and_then(|runs| runs.last()).cloned() else { return Ok(()) };
        let dangling = self.rows(&truth::dangling(&self.name));
        let reply = self.warehouse.try_revert(id);
        if reply.status >= 300 {
            self.transcript.push(format!("revert {job:?} #{id} -> {}", reply.text));
            return require(reply.text.contains("keys"), "a revert was refused", || reply.text.clone());
        }
        let run = self.warehouse.finished(Run(reply.json()).id());
        succeeded(&self.note(&format!("revert {job:?} #{id}"), run))?;
        self.undoable.entry(job).or_default().pop();
        same("a revert did not restore the table", self.contents(job), before)?;
        let now = self.rows(&truth::dangling(&self.name));
        require(now.iter().all(|key| dangling.contains(key)), "a revert left a key that points at nothing", || {
            format!("{now:?}")
        })
    }

    fn end(&mut self) -> Verdict {
        self.load_all(&self.jobs())?;
        let (db, design) = (&self.warehouse.db, self.design);
        for (fault, found, wanted) in truth::claims(design, &self.name) {
            same(fault, db.rows(&found), db.rows(&wanted))?;
        }
        for job in [Table::Customer, Table::Sale, Table::Summary] {
            require(self.warehouse.get(&self.path(job)).ok()["stale"] == json!(false), "a job is still stale", || {
                format!("{job:?}")
            })?;
        }
        // A rejected row stays, which a rebuild would not have.
        if design.missing == "reject" {
            return Ok(());
        }
        // Under `replace`, a row that only the source has lost is drift.
        if design.sale != "replace" {
            succeeded(&self.run(Table::Sale, "mode: verify"))?;
        }
        let facts = truth::facts(design, &self.name);
        let followed = db.rows(&facts);
        self.sql(&format!("drop table {}.sale", self.name));
        self.load_all(&[Table::Sale])?;
        same("the facts are not what a rebuild makes", followed, db.rows(&facts))
    }
}

fn succeeded(run: &Run) -> Verdict {
    require(run.status() == "succeeded", &format!("a run failed with {}", run["error"]["code"]), || {
        run["error"].to_string()
    })
}

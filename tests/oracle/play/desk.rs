//! Does things to one job and its twin, and keeps a transcript.

use serde_json::Value;

use crate::oracle::definition;
use crate::oracle::fault::{Verdict, require};
use crate::oracle::recipe::Recipe;
use crate::oracle::stage::{Stage, Warehouse};
use crate::oracle::table::Table;
use crate::support::{Db, Reply, Run};

pub struct Desk<'a> {
    /// Of the schemas, the twin, and the job until it is renamed.
    pub name: String,
    job: String,
    stage: &'a mut Stage,
    eager: bool,
    transcript: Vec<String>,
    runs: u64,
}

impl<'a> Desk<'a> {
    pub fn new(stage: &'a mut Stage, eager: bool) -> Self {
        let transcript = vec![format!("short cuts: {}", if eager { "eager" } else { "usual" })];
        let name = stage.next_name();
        Self { job: name.clone(), name, stage, eager, transcript, runs: 0 }
    }

    pub fn note(&mut self, line: String) {
        self.transcript.push(line);
    }

    pub fn source(&self) -> &Db {
        &self.stage.source
    }

    pub fn warehouse(&self) -> &Warehouse {
        if self.eager { &self.stage.eager } else { &self.stage.usual }
    }

    /// In one transaction.
    pub fn in_source(&mut self, statements: &[String]) {
        if !statements.is_empty() {
            self.note(format!("source: {}", statements.join(";\n        ")));
            self.source().exec(&statements.join(";\n"));
        }
    }

    pub fn in_warehouses(&mut self, sql: &str) {
        self.note(format!("warehouse: {sql}"));
        self.warehouse().db.exec(sql);
        self.stage.twin.db.exec(sql);
    }

    pub fn table(&self, recipe: &Recipe) -> Table {
        Table::read(&self.warehouse().db, &definition::target(&self.name, recipe))
    }

    pub fn twin_table(&self, recipe: &Recipe) -> Table {
        Table::read(&self.stage.twin.db, &definition::target(&self.name, recipe))
    }

    pub fn neighbours_table(&self, recipe: &Recipe) -> Table {
        Table::read(&self.warehouse().db, &definition::neighbour(&self.name, recipe)["target"]).without_members()
    }

    /// Its job then goes, so that it need not follow the edits of ours. Its run may fail, as ours may.
    pub fn load_neighbour(&mut self, recipe: &Recipe) -> Verdict {
        let (name, daemon) = (format!("{}_beside", self.name), self.warehouse());
        let reply = daemon.put(&path(&name), &definition::neighbour(&self.name, recipe));
        require(reply.status < 300, "the neighbour was refused", || reply.text)?;
        let run = daemon.run(&name);
        daemon.delete(&path(&name));
        let code = self.record("the neighbour's run", run)["error"]["code"].clone();
        require(code.is_null() || code == "null_key" || code == "duplicate_key", "the neighbour failed", || {
            code.to_string()
        })
    }

    pub fn try_save(&mut self, job: &Value) -> Reply {
        self.note(format!("job: {job}"));
        self.warehouse().put(&path(&self.job), job)
    }

    pub fn save(&mut self, recipe: &Recipe) -> Verdict {
        let ours = self.try_save(&definition::job(&self.name, recipe));
        let twins = self.stage.twin.put(&path(&self.name), &definition::twin(&self.name, recipe));
        [ours, twins]
            .into_iter()
            .try_for_each(|reply| require(reply.status < 300, "the job was refused", || reply.text))
    }

    /// The twin keeps its name.
    pub fn rename(&mut self, recipe: &Recipe) -> Verdict {
        let (mut job, old) = (definition::job(&self.name, recipe), self.job.clone());
        job["renamed_from"] = old.clone().into();
        self.job += "_r";
        let reply = self.try_save(&job);
        require(reply.status < 300, "the rename was refused", || reply.text)?;
        require(self.warehouse().get(&path(&old)).status == 404, "the old name stayed", || old)
    }

    pub fn run(&mut self, request: &str) -> Run {
        let run = self.warehouse().run_with(&self.job, request);
        self.record(&format!("run {{{request}}}"), run)
    }

    pub fn run_twin(&mut self) -> Run {
        let run = self.stage.twin.run_with(&self.name, "mode: full");
        self.record("the twin's run", run)
    }

    /// Asking how the run is doing passes the time, in steps that keep pace with the machine.
    pub fn run_and_kill(&mut self, request: &str, looks: u8) -> Run {
        let daemon = self.warehouse();
        let id = daemon.queue(&self.job, request);
        for _ in 0..looks {
            daemon.get(&format!("/v1/runs/{id}"));
        }
        daemon.restart();
        let run = daemon.finished(id);
        self.record(&format!("run {{{request}}}, with the daemon killed,"), run)
    }

    /// Of the job and its twin.
    pub fn erase(&mut self, request: &Value) -> [Run; 2] {
        let runs =
            [self.warehouse().erase(&self.job, "erase", request), self.stage.twin.erase(&self.name, "erase", request)];
        runs.map(|run| self.record(&format!("erase {request}"), run))
    }

    /// Where the job has left `text`: in its warehouse, in its source, in the daemon's log or in an answer.
    pub fn traces(&self, text: &str) -> Vec<String> {
        let warehouse = self.warehouse();
        [warehouse.db.traces(text), self.source().traces(text), warehouse.traces(&self.job, text)].concat()
    }

    /// The revert's run, or the refusal.
    pub fn revert(&mut self, id: i64) -> Result<Run, Reply> {
        let reply = self.warehouse().try_revert(id);
        if reply.status >= 300 {
            self.note(format!("revert of #{id} -> {}", reply.text));
            return Err(reply);
        }
        let run = self.warehouse().finished(Run(reply.json()).id());
        Ok(self.record(&format!("revert of #{id}"), run))
    }

    pub fn dump_and_restore(&mut self) {
        self.note("the warehouse is dumped and restored".to_owned());
        if self.eager { &mut self.stage.eager } else { &mut self.stage.usual }.dump_and_restore();
    }

    /// Removes the job from the stage, and gives the transcript and the number of runs.
    pub fn clear(self) -> (Vec<String>, u64) {
        let drop_schema = format!("drop schema {} cascade", self.name);
        for (warehouse, job) in [(self.warehouse(), &self.job), (&self.stage.twin, &self.name)] {
            warehouse.delete(&path(job));
            warehouse.db.exec(&drop_schema);
        }
        self.source().exec(&drop_schema);
        (self.transcript, self.runs)
    }

    fn record(&mut self, what: &str, run: Run) -> Run {
        let result = if run.status() == "succeeded" { &run["rows"] } else { &run["error"] };
        self.note(format!("{what} -> #{} {} {result} {}", run.id(), run.status(), run["warnings"]));
        self.runs += 1;
        run
    }
}

fn path(job: &str) -> String {
    format!("/v1/jobs/{job}")
}

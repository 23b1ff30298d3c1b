//! A rig whose every run is also held to what must be true of any run.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::Mutex;

use itertools::Itertools;
use rand::SeedableRng;
use rand::rngs::StdRng;
use serde_json::Value;

use super::citus;
use crate::support::{Bookkeeping, Rig, Run, assert_contains, yaml};

/// `SILTLINE_TEST_SEED` explores other histories.
pub fn seeded() -> StdRng {
    StdRng::seed_from_u64(std::env::var("SILTLINE_TEST_SEED").map_or(1, |seed| seed.parse().unwrap()))
}

pub struct Case {
    rig: Rig,
    targets: Mutex<HashMap<String, Value>>,
}

impl Case {
    #[track_caller]
    pub fn new(source_sql: &str) -> Self {
        Self::on(citus::rig().unwrap_or_else(Rig::new), source_sql)
    }

    #[track_caller]
    pub fn on(rig: Rig, source_sql: &str) -> Self {
        rig.source.exec(source_sql);
        Self { rig, targets: Mutex::default() }
    }

    #[track_caller]
    pub fn job(&self, name: &str, definition: &str) {
        let mut job = yaml(definition);
        citus::place(&mut job);
        let fields = job.as_object().unwrap().iter().map(|(field, value)| format!("{field}: {value}")).join(", ");
        self.rig.job(name, &fields);
        self.targets.lock().unwrap().insert(name.to_owned(), job["target"].clone());
    }

    /// Defines a job and loads it for the first time.
    #[track_caller]
    pub fn start(&self, name: &str, definition: &str) -> Run {
        self.job(name, definition);
        self.load(name)
    }

    /// Asserts that the job is refused, when saved or when run, with a message that holds `culprit`.
    #[track_caller]
    pub fn refuses(&self, definition: &str, culprit: &str) {
        let reply = self.try_job("refused", definition);
        if reply.status == 422 {
            assert_contains(&reply.text, culprit);
        } else {
            self.run("refused").failed("invalid_job").says(culprit);
        }
    }

    #[track_caller]
    pub fn load(&self, job: &str) -> Run {
        self.load_with(job, "")
    }

    #[track_caller]
    pub fn load_with(&self, job: &str, request: &str) -> Run {
        let run = self.run_with(job, request).succeeded();
        self.assert_sound_history(job);
        run
    }

    /// Changes the source, then loads.
    #[track_caller]
    pub fn change(&self, job: &str, source_sql: &str) -> Run {
        self.source.exec(source_sql);
        self.load(job)
    }

    /// A run that must write no row, not even with the same values.
    #[track_caller]
    pub fn untouched(&self, job: &str, request: &str) -> Run {
        let before = self.select(job, "xmin, *");
        let run = self.run_with(job, request);
        assert_eq!(self.select(job, "xmin, *"), before, "the target was written by {}", run.0);
        run
    }

    #[track_caller]
    pub fn idle(&self, job: &str) -> Run {
        self.untouched(job, "").quiet()
    }

    #[track_caller]
    pub fn fails(&self, job: &str, code: &str) -> Run {
        self.untouched(job, "").failed(code)
    }

    pub fn contents(&self, job: &str) -> Vec<String> {
        self.select(job, "*")
    }

    fn select(&self, job: &str, columns: &str) -> Vec<String> {
        let table = self.table(job);
        if self.warehouse.value(&format!("select to_regclass('{table}')")) == "~" {
            return Vec::new();
        }
        self.warehouse.rows(&format!("select {columns} from {table}")).into_iter().sorted().collect()
    }

    fn target(&self, job: &str) -> Value {
        self.targets.lock().unwrap()[job].clone()
    }

    fn table(&self, job: &str) -> String {
        self.target(job)["table"].as_str().unwrap_or(job).split('.').map(|part| format!("\"{part}\"")).join(".")
    }

    #[track_caller]
    pub fn assert_sound_history(&self, job: &str) {
        let target = self.target(job);
        if target["strategy"] == "scd2" {
            let unsound = Bookkeeping(&target).unsound_versions(&self.table(job));
            assert_eq!(self.warehouse.rows(&unsound), [""; 0], "the history of {job}");
        }
    }
}

impl Deref for Case {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}

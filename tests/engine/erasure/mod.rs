//! Erased keys leave every store, and stay out.

mod change_tables;
pub mod dependants;
mod edits;
pub mod loads;
mod requests;
pub mod stores;

use serde_json::Value;

use crate::support::{Db, Rig, Run};

const PEOPLE: &str = "
    create table t (id int primary key, email text, city text, n int default 1, at timestamptz default clock_timestamp());
    insert into t values (1, 'anj1@x', 'Oslo'), (2, 'bob1@x', 'Bern');";
const SCD2: &str = "target: {strategy: scd2, key: [id], on_delete: close}";
const POSITIVE: &str = "checks: [{name: positive, sql: n > 0}]";

#[track_caller]
pub fn erase(rig: &Rig, job: &str, request: Value) -> Run {
    rig.erase(job, "erase", &request)
}

#[track_caller]
pub fn assert_nowhere(db: &Db, text: &str) {
    assert_eq!(db.traces(text), [""; 0], "{text} is still there");
}

/// Each store in which the run found something, with its job.
fn places(run: &Run) -> Vec<String> {
    let place = |erased: &Value| format!("{} {}", erased["job"], erased["store"]).replace('"', "");
    run["erased"].as_array().into_iter().flatten().map(place).collect()
}

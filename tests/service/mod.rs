//! The daemon as a service: its queue, its API, who may use it, and what it survives.

mod access;
mod batches;
mod collector;
mod definitions;
mod faults;
mod lineage;
mod observing;
mod queue;
mod renames;
mod repairs;
mod requests;
mod schedules;
mod stopping;
mod stores;
mod views;
mod webhooks;

use serde_json::{Value, json};

use crate::support::{Api, Rig};

const SCD1: &str = "target: {strategy: scd1, key: [id]}";
const SCD2: &str = "target: {strategy: scd2, key: [id], on_delete: close}";

/// A rig whose source has a table `t` of three rows.
fn small_rig() -> Rig {
    with_table(Rig::new())
}

fn with_table(rig: Rig) -> Rig {
    rig.source.exec("create table t (id int primary key, city text)");
    rig.source.exec("insert into t values (1, 'Oslo'), (2, 'Lima'), (3, 'Pune')");
    rig
}

/// The run as it is now.
fn peek(api: &Api, id: i64) -> Value {
    api.get(&format!("/v1/runs/{id}")).ok()
}

/// A POST with nothing to say.
fn act(api: &Api, path: &str) -> crate::support::Reply {
    api.post(path, &json!({}))
}

//! The daemon as a service: its queue, its API, who may use it, and what it survives.

mod access;
mod definitions;
mod faults;
mod gate;
mod link;
mod observing;
mod queue;
mod repairs;
mod requests;
mod schedules;
mod stopping;
mod webhooks;

use serde_json::{Value, json};

use crate::support::{Api, Rig, siltline};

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

/// Makes a token named after its role, and gives its secret.
fn token(rig: &Rig, role: &str) -> String {
    let made = token_command(rig, &["create", role, "--role", role]);
    made.split_whitespace().find(|word| word.starts_with("silt_")).expect("a token").to_owned()
}

fn token_command(rig: &Rig, args: &[&str]) -> String {
    let output = siltline().arg("token").args(args).env("DATABASE_URL", rig.warehouse.url()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The run as it is now.
fn peek(api: &Api, id: i64) -> Value {
    api.get(&format!("/v1/runs/{id}")).ok()
}

/// A POST with nothing to say.
fn act(api: &Api, path: &str) -> crate::support::Reply {
    api.post(path, &json!({}))
}

//! The dashboard, in a real browser and over plain HTTP.

mod access;
mod changes;
mod editing;
mod everywhere;
mod looking;
mod making;
mod nights;
mod operating;

use crate::support::{Api, Cluster, Reply, Rig};

const SCD2: &str = "target: {strategy: scd2, key: [id], on_delete: close}";

fn rig() -> Rig {
    with_table(Rig::new())
}

/// Its source can be replicated.
fn logging_rig() -> Rig {
    with_table(Rig::on(Cluster::shared_logical().database(), Cluster::shared().database(), |launch| launch))
}

fn with_table(rig: Rig) -> Rig {
    rig.source.exec("create table t (id int primary key, city text, note text)");
    rig.source.exec("insert into t values (1, 'Oslo', ''), (2, 'Lima', null), (3, 'Pune', 'x')");
    rig
}

fn page(api: &Api, path: &str) -> Reply {
    api.request("GET", path).header("Accept", "text/html").send()
}

fn form(api: &Api, path: &str, fields: &str) -> Reply {
    api.request("POST", path).header("Accept", "text/html").body("application/x-www-form-urlencoded", fields).send()
}

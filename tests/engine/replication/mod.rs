//! `replication` from PostgreSQL.

pub mod columns;
mod edits;
mod recovery;
mod setup;
mod short_cuts;
pub mod states;
mod storm;
pub mod values;

use super::case::Case;
use super::citus;
use crate::support::{Cluster, Rig};

const TABLE: &str = "create table t (id int primary key, v text); insert into t values (1, 'a');";
const JOB: &str = "extract: {method: replication}, target: {strategy: scd2, key: [id], on_delete: close}";
const HISTORY: &str = "select id, v, dw_current from d order by id, dw_version";
const SLOTS: &str = "select count(*) from pg_replication_slots where database = current_database()";

pub fn case(source_sql: &str) -> Case {
    on(Cluster::shared_logical(), source_sql)
}

fn on(source: &Cluster, source_sql: &str) -> Case {
    let mut rig = citus::rig().unwrap_or_else(Rig::new);
    rig.source = source.database();
    rig.connection("src", rig.source.url());
    Case::on(rig, source_sql)
}

/// Each statement commits by itself.
fn commit_each(case: &Case, statements: &str) {
    statements.split(';').for_each(|statement| case.source.exec(statement));
}

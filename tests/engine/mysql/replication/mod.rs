//! `replication` from the binary log.

mod changes;
mod resuming;
mod settings;
mod values;

use std::sync::LazyLock;

use super::MySqlCase;
use crate::support::{MySqlServer, Run};

const JOB: &str = "extract: {method: replication}, target: {strategy: scd2, key: [id], on_delete: close}";
const TABLE: &str = "create table t (id int primary key, v int); insert into t values (1, 0)";

/// For tests that leave the server's settings alone, and log nothing that puts every table in doubt.
fn shared() -> &'static MySqlServer {
    // With GTIDs, which the other servers have, MySQL would not let a transaction mix engines.
    const WITHOUT_GTIDS: [&str; 2] = ["--loose-gtid-mode=off", "--loose-enforce-gtid-consistency=off"];
    static SHARED: LazyLock<MySqlServer> = LazyLock::new(|| MySqlServer::logging_with(&WITHOUT_GTIDS));
    &SHARED
}

/// Asserts that the log told the run all.
#[track_caller]
fn followed(run: Run) -> Run {
    assert_eq!(run["warnings"], serde_json::json!([]), "{}", run.0);
    run
}

impl MySqlCase {
    /// Asserts the values that row 1 has had in the job `d`.
    #[track_caller]
    fn has_had(&self, states: &str) {
        self.warehouse.expect("select string_agg(v::text, ' ' order by dw_version) from d where id = 1", &[states]);
    }

    #[track_caller]
    fn is_level(&self) {
        self.same("select id, v from d where dw_current", "select id, v from t");
    }
}

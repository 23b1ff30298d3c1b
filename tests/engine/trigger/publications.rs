//! Sources that publish all their tables.

use std::process::Command;

use super::recovery::{on_source, pass_through};
use super::{Case, HISTORY, STAGES, change_table};
use crate::support::{Cluster, Db, assert_contains, postgres_bin};

fn publisher() -> (Cluster, Case) {
    let server = Cluster::new();
    server.configure("wal_level = logical");
    server.restart();
    let case = on_source(&server);
    (server, case)
}

fn subscribe(case: &Case, subscriber: &Db) {
    case.source.exec("create publication everything for all tables");
    subscriber.exec(&format!("create subscription s connection '{}' publication everything", case.source.url()));
    subscriber.await_rows("select distinct srsubstate from pg_subscription_rel", &["r"]);
}

#[test]
fn a_capture_that_would_stop_a_subscriber_is_refused_until_that_has_its_tables() {
    let ((server, case), subscriber) = (publisher(), Cluster::shared().database());
    subscriber.exec("create table t (id int primary key, stage text)");
    subscribe(&case, &subscriber);
    case.job("d", HISTORY);
    let run = case.run("d");
    pass_through(&case, &["weighed"]);
    subscriber.await_rows("table t", &["1|weighed"]);
    run.failed("invalid_job").says("prepare_subscribers");

    case.job("d", &HISTORY.replace("trigger", "trigger, install: manual"));
    let script = case.capture_script("d");
    assert_contains(&case.source.session().try_rows(&script).unwrap_err().to_string(), "subscriber");
    subscriber.exec(&case.statement("d", "prepare_subscribers"));
    case.source.exec(&format!("set siltline.subscribers = prepared; {script}"));
    case.load("d");
    pass_through(&case, &["loaded", "shipped"]);
    subscriber.await_rows("table t", &["1|shipped"]);
    subscriber.exec("drop subscription s");
    server.crash();
    server.start();
    case.load("d");
    case.warehouse.expect(STAGES, &["weighed loaded shipped"]);
}

#[test]
fn a_later_subscriber_may_copy_the_schema_with_its_capture() {
    let ((_server, case), subscriber) = (publisher(), Cluster::shared().database());
    case.start("d", &HISTORY.replace("close", "close, undo: false"));
    let schema = tempfile::NamedTempFile::new().unwrap();
    let succeeds = |tool, options: &[&str], db: &Db| {
        let mut command = Command::new(postgres_bin().join(tool));
        assert!(command.args(options).arg(schema.path()).arg(db.url()).output().unwrap().status.success(), "{tool}");
    };
    succeeds("pg_dump", &["-s", "-f"], &case.source);
    succeeds("psql", &["-X", "-v", "ON_ERROR_STOP=1", "-f"], &subscriber);
    subscribe(&case, &subscriber);
    pass_through(&case, &["loaded", "shipped"]);
    case.load("d");
    case.warehouse.expect(STAGES, &["packed loaded shipped"]);
    // The copied triggers add nothing, which no one would prune.
    subscriber
        .await_rows(&format!("select stage, (select count(*) from {}) from t", change_table(&case)), &["shipped|0"]);
    case.connection("copy", subscriber.url());
    case.refuses(&format!("source: {{connection: copy}}, {HISTORY}"), "copied from a publisher");

    // As release 0.1.0 left it, the capture lacks a table, and goes on without.
    case.source.exec("drop table siltline_capture.columns");
    subscriber.exec("drop table siltline_capture.columns");
    case.job("d", &format!("source: {{columns: [id]}}, {HISTORY}"));
    case.load("d").says("subscriber");
    pass_through(&case, &["landed"]);
    subscriber.await_rows("select stage from t", &["landed"]);
    subscriber.exec("drop subscription s");
}

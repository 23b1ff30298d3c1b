//! Sources whose rows are written somewhere else, where no open transaction shows.

use super::case::Case;
use super::reconciling::{let_a_day_pass, next_reconcile};
use crate::support::Cluster;

const TABLE: &str = "create table t (id serial primary key, stamp timestamptz default now())";
const BY_ID: &str =
    "extract: {method: watermark, column: id}, target: {strategy: scd1, key: [id]}, schedule: {every: 1y}";

/// Row 1 commits after row 2 has been loaded.
fn outlasts_a_late_commit(case: &Case, origin: &crate::support::Db) {
    let slow = origin.session();
    slow.exec("begin; insert into t default values");
    origin.exec("insert into t default values");
    case.source.await_rows("select id from t", &["2"]);
    case.start("d", BY_ID);
    case.idle("d");
    slow.exec("commit");
    case.source.await_rows("select count(*) from t", &["2"]);
    case.load("d").counts("inserted: 1").says("lookback");
    assert!(next_reconcile(case, "d").is_some());

    case.warehouse.exec(
        "update siltline.targets set checkpoint = jsonb_set(
             checkpoint::jsonb, '{source, position, watermark, fence, pending, since}', to_jsonb(now() - interval '61 s'))",
    );
    case.idle("d");
    assert!(case.idle("d").count("read") < 2, "the checkpoint has not moved");
}

fn foreign(origin: &crate::support::Db) -> Case {
    origin.exec(TABLE);
    Case::new(&format!(
        "create extension postgres_fdw;
         create server far foreign data wrapper postgres_fdw options (host '127.0.0.1', port '{}', dbname '{}');
         create user mapping for postgres server far options (user 'postgres');
         create foreign table beneath (id int, stamp timestamptz) server far options (table_name 't');
         create view t as table beneath",
        Cluster::shared().port,
        origin.name(),
    ))
}

#[test]
fn a_foreign_table_beneath_a_view() {
    let origin = Cluster::shared().database();
    outlasts_a_late_commit(&foreign(&origin), &origin);
}

#[test]
fn a_subscribers_table() {
    let publisher = Cluster::new();
    publisher.configure("wal_level = logical");
    publisher.restart();
    let origin = publisher.session("postgres");
    origin.exec(&format!("{TABLE}; create publication everything for all tables"));
    let case = Case::new(TABLE);
    case.source.exec(&format!("create subscription copy connection '{}' publication everything", origin.url()));
    case.source.await_rows("select srsubstate from pg_subscription_rel", &["r"]);
    outlasts_a_late_commit(&case, &origin);
    case.source.exec("drop subscription copy");
}

#[test]
fn a_window_of_a_copy_stays_open_until_a_later_row_has_arrived() {
    let origin = Cluster::shared().database();
    let case = foreign(&origin);
    origin.exec("insert into t values (1, '2020-01-01 12:00+00'), (2, '2020-01-02 12:00+00')");
    case.start("d", "extract: {method: window, column: stamp, every: 1d}, target: {strategy: append, key: [id]}");
    origin.exec("insert into t values (3, '2020-01-02 13:00+00')");
    case.load("d").counts("read: 2, inserted: 1");
}

#[test]
fn a_late_commit_in_a_settled_window_is_loaded_within_a_day_and_purged_rows_stay() {
    let origin = Cluster::shared().database();
    let case = foreign(&origin);
    origin.exec("insert into t values (1, '2020-01-01'), (2, '2020-01-02'), (4, '2020-01-09')");
    case.start(
        "d",
        "extract: {method: window, column: stamp, every: 1d}, target: {strategy: append, key: [id]}, schedule: {every: 1y}",
    );
    origin.exec("insert into t values (3, '2020-01-03'); delete from t where id = 1");
    case.load("d").counts("read: 1");
    assert!(next_reconcile(&case, "d").is_some());
    // That tick would queue a run in `mode: full`.
    case.warehouse.expect("select next_reconcile_at from siltline.jobs", &["~"]);
    let_a_day_pass(&case);
    case.load("d").says("reconcile");
    case.warehouse.expect("select id from d order by 1", &["1", "2", "3", "4"]);
}

#[test]
fn replaced_windows_stay_open_for_a_day_and_older_ones_keep_what_was_purged_around_a_straggler() {
    let origin = Cluster::shared().database();
    let case = foreign(&origin);
    origin.exec("insert into t values (1, '2020-01-01'), (2, '2020-01-02'), (4, '2020-01-09 12:00+00')");
    case.start("d", "extract: {method: window, column: stamp, every: 1d}, target: {strategy: replace}");
    origin.exec("insert into t values (3, '2020-01-08 12:00+00'); delete from t where id = 2");
    let_a_day_pass(&case);
    case.load("d").counts("read: 2");
    case.warehouse.expect("select id from d order by 1", &["1", "2", "3", "4"]);
}

#[test]
fn a_refreshed_materialized_view_is_read_whole() {
    let case = Case::new(
        "create table base (id int primary key); insert into base values (2);
         create materialized view t as table base; create unique index on t (id); create view above as table t",
    );
    case.start("d", BY_ID);
    case.start("e", &format!("source: {{table: above}}, {BY_ID}"));
    case.source.exec("insert into base values (1)");
    case.source.exec("refresh materialized view concurrently t");
    for job in ["d", "e"] {
        case.load(job).counts("inserted: 1").says("refreshed");
        case.idle(job).counts("read: 0");
    }
}

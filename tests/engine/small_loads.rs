//! A run costs what its changes do, and no short cut to that hides a change.

use super::case::Case;
use crate::support::{Cluster, Link, Rig, Run};

const TABLE: &str = "
    create table t (id serial primary key, v text default 'a', at timestamptz default '2024-01-01');
    create index on t (at); insert into t select from generate_series(1, 3);";
const TARGET: &str = "target: {strategy: scd2, key: [id], on_delete: close, max_delete_ratio: 1}";

fn by(column: &str) -> String {
    format!("extract: {{method: watermark, column: {column}}}, {TARGET}")
}

fn statements(case: &Case, run: &Run) -> Vec<String> {
    let script = case.get(&format!("/v1/runs/{}/sql", run.id())).ok();
    script["statements"].as_array().unwrap().iter().map(|step| step["name"].as_str().unwrap().to_owned()).collect()
}

#[track_caller]
fn assert_at_rest(case: &Case, job: &str) {
    assert_eq!(statements(case, &case.idle(job)), ["probe"]);
}

/// With a server of its own, where no other test's transaction holds back the horizon of the ties.
fn alone(server: &Cluster, source_sql: &str) -> Case {
    Case::on(Rig::on(server.database(), Cluster::shared().database(), |launch| launch), source_sql)
}

#[test]
fn an_idle_watermark_asks_its_source_three_times_and_makes_no_table() {
    let server = Cluster::new();
    let case = alone(&server, TABLE);
    let link = Link::to(&case.source);
    case.connection("src", &link.url);
    for column in ["at", "id"] {
        case.start(column, &by(column));
        link.round_trips();
        assert_at_rest(&case, column);
        assert_eq!(link.round_trips(), 3);
    }
}

#[test]
fn a_probe_hides_nothing_that_a_read_would_find() {
    let server = Cluster::new();
    let case = alone(&server, TABLE);
    case.start("d", &by("at"));
    for (change, counts) in [
        ("update t set v = 'tied' where id = 1", "read: 1, updated: 1"),
        ("update t set v = 'later', at = '2024-01-02' where id = 2", "read: 1, updated: 1"),
        ("alter table t add w int default 7", "read: 3"),
        ("truncate t; insert into t (id, at) values (9, '2024-01-02')", "inserted: 1, deleted: 3"),
    ] {
        assert_at_rest(&case, "d");
        case.change("d", change).counts(counts);
    }
    assert_at_rest(&case, "d");
    case.change("d", "insert into t (id, at) values (10, null)").counts("inserted: 1");
    case.change("d", "update t set at = '2024-01-02' where id = 10");
    assert_at_rest(&case, "d");
    case.warehouse.exec("delete from d");
    case.load("d").counts("inserted: 2");
}

#[test]
fn a_probe_does_not_hold_a_checkpoint_that_has_to_go_back() {
    let server = Cluster::new();
    let case = alone(&server, &format!("{TABLE} delete from t where id = 1"));
    case.start("d", &by("id"));
    assert_at_rest(&case, "d");
    case.change("d", "alter sequence t_id_seq restart; insert into t default values").counts("inserted: 1");

    case.source.exec("update t set at = now() - interval '1 hour'");
    case.start("e", &by("at"));
    assert_at_rest(&case, "e");
    case.job("e", &by("at, lookback: 3h"));
    case.change("e", "insert into t values (8, 'late', now() - interval '2 hours')").counts("inserted: 1");
}

#[test]
fn a_view_has_its_ties_read_again_only_once_one_has_changed() {
    let case = Case::new(&format!("{TABLE} create view shown as table t"));
    case.start("d", &format!("source: {{table: shown, where: \"v <> 'hidden'\"}}, {}", by("at")));
    case.idle("d").counts("read: 0");
    case.change("d", "update t set v = 'b' where id = 1").counts("read: 3, updated: 1");
    case.change("d", "update t set v = 'hidden' where id = 2").counts("deleted: 1");
    let later = case.change("d", "insert into t (at) values ('2024-01-02')").counts("read: 1, inserted: 1");
    case.idle("d").counts("read: 0");
    case.revert(later.id()).succeeded();
    case.load("d").counts("read: 1, inserted: 1");
}

#[test]
fn an_inheritance_child_forces_a_full_read_only_if_it_brings_old_rows() {
    let server = Cluster::new();
    let case = alone(&server, TABLE);
    case.start("d", &by("at"));
    let child = "create table child () inherits (t); insert into child values (4, 'a', '2024-01-01')";
    case.change("d", child).counts("read: 1, inserted: 1");
    case.change("d", "update child set v = 'b'").counts("read: 1, updated: 1");
    let old = "create table old () inherits (t); insert into old values (5, 'a', '2020-01-01')";
    case.change("d", old).counts("read: 5, inserted: 1");
}

#[test]
fn a_later_load_renews_the_statistics_if_it_is_large() {
    let case = Case::new(TABLE);
    case.start("d", TARGET);
    case.warehouse.exec("alter table d set (autovacuum_enabled = off)");
    for (added, estimate) in [(5_000, "0"), (10_000, "3")] {
        case.change("d", &format!("insert into t select from generate_series(1, {added})"));
        case.warehouse.expect("select round(reltuples / 5000) from pg_class where relname = 'd'", &[estimate]);
    }
}

//! A run costs what its changes do, and no short cut to that hides a change.

use super::case::Case;
use crate::support::{Cluster, Db, Link, Rig, Run, wait_until};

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

/// A run advances its reader in the source only after it has succeeded, and until then a probe fails.
#[track_caller]
fn await_rest(case: &Case, job: &str) {
    case.source.await_rows("select count(distinct read_to::text) from siltline_capture.readers", &["1"]);
    assert_at_rest(case, job);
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
fn a_probe_does_not_hide_a_job_that_could_no_longer_read() {
    let server = Cluster::new();
    let case = alone(&server, &format!("{TABLE} create table wanted (id int); insert into wanted values (1)"));
    let jobs = [("stamped", by("at")), ("captured", BY_TRIGGER.to_owned())];
    for (name, job) in &jobs {
        case.start(name, &format!("source: {{where: id in (table wanted)}}, {job}"));
    }
    await_rest(&case, "captured");
    assert_at_rest(&case, "stamped");
    case.source.exec("drop table wanted");
    jobs.iter().for_each(|(name, _)| drop(case.fails(name, "invalid_job").says("wanted")));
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

const BY_TRIGGER: &str =
    "extract: {method: trigger}, target: {strategy: scd2, key: [id], on_delete: close, max_delete_ratio: 1}";

#[test]
fn an_idle_trigger_job_asks_its_source_three_times_and_writes_nothing_there() {
    let case = Case::new(TABLE);
    let link = Link::to(&case.source);
    case.connection("src", &link.url);
    case.start("d", BY_TRIGGER);
    let readers = || case.source.rows("select xmin, changes from siltline_capture.readers order by 2");
    // The first load cleans up its source after it has succeeded, and only then gives up its connection.
    wait_until("an idle run of three round trips", || {
        link.round_trips();
        case.idle("d");
        link.round_trips() == 3
    });
    let before = readers();
    assert_at_rest(&case, "d");
    assert_eq!(readers(), before);
}

#[test]
fn a_probe_hides_nothing_that_a_capture_holds_or_lacks() {
    let case = Case::new(TABLE);
    case.start("d", BY_TRIGGER);
    let unseen = |value| format!("alter table t disable trigger user; update t set v = '{value}' where id = 3;");
    for (change, counts) in [
        ("update t set v = 'b' where id = 1", "read: 1, updated: 1"),
        (&unseen("c"), "read: 3, updated: 1"),
        (&(unseen("d") + "alter table t enable trigger user"), "read: 3, updated: 1"),
        ("update t set v = 'e' where id = 1; delete from siltline_capture.readers", "updated: 1"),
        ("alter table t add w int default 7", "read: 3"),
        ("drop schema siltline_capture cascade; update t set v = 'f' where id = 2", "read: 3, updated: 1"),
        ("truncate t", "deleted: 3"),
    ] {
        await_rest(&case, "d");
        case.change("d", change).counts(counts);
    }
    let last = case.change("d", "insert into t default values").counts("inserted: 1");
    await_rest(&case, "d");
    case.revert(last.id());
    case.load("d").counts("inserted: 1");

    let late = case.source.session();
    late.exec("begin; insert into t default values");
    case.change("d", "insert into t default values").counts("inserted: 1");
    await_rest(&case, "d");
    late.exec("commit");
    case.load("d").counts("inserted: 1");
}

#[test]
fn an_idle_trigger_job_still_renews_its_record_in_the_source() {
    let case = Case::new(TABLE);
    case.start("d", BY_TRIGGER);
    await_rest(&case, "d");
    case.source.exec("update siltline_capture.readers set seen_at = now() - interval '11 min'");
    case.idle("d");
    let own = "from siltline_capture.readers where changes !~ '@'";
    case.source.await_rows(&format!("select seen_at > now() - interval '5 min' {own}"), &["t"]);
    case.job("d", &BY_TRIGGER.replace("trigger", "trigger, retain: 3h"));
    case.idle("d");
    case.source.await_rows(&format!("select retain {own}"), &["03:00:00"]);
}

#[test]
fn a_captured_key_is_found_wherever_it_stands_in_its_row() {
    let uuid = "'00000000-0000-0000-0000-00000000000a'";
    for (columns, key, [first, second]) in [
        ("id bigint", "id", ["(-7)".to_owned(), "(8)".to_owned()]),
        ("n smallint, id int", "id", ["(null, -7)".to_owned(), "(1, 8)".to_owned()]),
        ("u uuid, id int, v text", "id, u", [format!("({uuid}, -7, '(,)')"), format!("({uuid}, 8, null)")]),
        ("v text, id int", "id", ["('1,2', -7)".to_owned(), "('\"', 8)".to_owned()]),
    ] {
        let case = Case::new(&format!("create table t ({columns}, primary key ({key})); insert into t values {first}"));
        case.start("d", &BY_TRIGGER.replace("[id]", &format!("[{key}]")));
        case.change("d", &format!("insert into t values {second}")).counts("read: 1, inserted: 1");
        case.change("d", "update t set id = 9 where id = -7").counts("read: 2, inserted: 1, deleted: 1");
        case.warehouse.expect("select id from d where dw_current order by 1", &["8", "9"]);
    }
}

#[test]
fn a_load_wakes_the_wal_writer_unless_the_server_refuses() {
    let server = Cluster::new();
    server.configure("log_statement = all");
    server.restart();
    let warehouse = server.database();
    warehouse.exec(&format!("create role loader login; alter database {} owner to loader", warehouse.name()));
    let login = Db::connect(&warehouse.url_as("loader"));
    let case = Case::on(Rig::on(Cluster::shared().database(), login, |launch| launch), TABLE);
    case.start("d", &format!("transform: [{{filter: pg_sleep(0.05) is not null}}], {TARGET}"));
    wait_until("a call to the writer", || server.log().contains("pg_current_wal_insert_lsn"));

    warehouse.exec("revoke execute on function pg_current_wal_insert_lsn from public");
    for value in ["b", "c"] {
        case.change("d", &format!("update t set v = '{value}'")).counts("updated: 3");
    }
    assert_eq!(server.log().matches("permission denied").count(), 1);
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

//! A target and a source are what they are called, whatever their oids say.

use super::case::Case;
use crate::support::{Cluster, Rig};

#[test]
fn a_restored_warehouse_keeps_its_events_undo_and_rejects() {
    let case = Case::new(
        "create table t (seq serial primary key, id int, port text, seen date);
         insert into t (id, port, seen) values (1, 'Cork', '2020-01-01'), (1, 'Cork', '2020-03-01'), (2, '', '2020-01-01')",
    );
    let rules = "extract: {method: watermark, column: seq}, checks: [{name: placed, sql: \"port <> ''\"}]";
    case.start(
        "d",
        &format!(
            "source: {{rows: events}}, {rules}, target: {{strategy: scd2, key: [id], track: [port], effective: seen}}"
        ),
    );
    let last =
        case.change("d", "delete from t where id = 1; insert into t (id, port, seen) values (3, 'Riga', '2020-01-01')");
    case.kill();
    let restored = Cluster::shared().database();
    case.warehouse.copy_to(&restored);
    let rig = Rig::on(case.source.session(), restored, |launch| launch);
    rig.revert(last.id());
    rig.source.exec(
        "update t set port = 'Oslo' where id = 2; insert into t (id, port, seen) values (1, 'Vigo', '2020-02-01')",
    );
    rig.run("d").succeeded();
    rig.warehouse
        .expect("select id, port from d order by 1, dw_version", &["1|Cork", "1|Vigo", "1|Cork", "2|Oslo", "3|Riga"]);
}

#[test]
fn column_numbers_tell_no_rename_in_another_database() {
    let case =
        Case::new("create table t (id int primary key, port text, flag text); insert into t values (1, 'Cork', 'red')");
    case.start("d", "target: {strategy: scd2, key: [id]}");
    // A copy of a database has the same oids.
    let (admin, copy) = (Cluster::shared().database(), format!("{}_copy", case.source.name()));
    case.source.disconnect();
    case.kill();
    admin.exec(&format!("create database {copy} template {}", case.source.name()));
    case.restart();
    let moved = Cluster::shared().session(&copy);
    moved.exec("alter table t rename port to x; alter table t rename flag to port; alter table t rename x to flag");
    moved.exec("update t set port = flag, flag = port");
    case.connection("src", moved.url());
    case.idle("d");
}

#[test]
fn renames_and_exclusions_outlast_a_rebuild_of_the_source_table() {
    let case = Case::new(
        "create table t (id int primary key, port text, code text); insert into t values (1, 'Cork', 'private')",
    );
    case.start("d", "source: {exclude: [code]}, target: {strategy: scd2, key: [id], track: [port]}");
    case.change("d", "alter table t rename port to berth; alter table t rename code to pin");
    let rebuild = "create table u as select pin, berth, id from t; drop table t; alter table u rename to t";
    case.change("d", rebuild).quiet();
    case.change("d", "update t set berth = 'Vigo'").counts("updated: 1");
    case.warehouse.expect("select berth from d order by dw_version", &["Cork", "Vigo"]);
    case.warehouse.expect(
        "select count(*) from information_schema.columns where table_name = 'd' and column_name = 'pin'",
        &["0"],
    );
}

#[test]
pub fn no_surrogate_key_is_issued_twice_however_the_target_is_emptied() {
    let case = Case::new("create table t (id int primary key); insert into t values (1), (2)");
    let jobs = [("streamed", "scd1"), ("stepped", "scd2, key_step: 10"), ("listed", "scd2, unknown_member: {}")];
    for (name, strategy) in jobs {
        case.job(name, &format!("target: {{key: [id], strategy: {strategy}}}"));
        let mut issued = Vec::new();
        for emptying in ["drop table {}", "truncate {} restart identity", "delete from {}", "drop table {}"] {
            case.load(name).counts("inserted: 2");
            let keys = case.warehouse.rows(&format!("select dw_key from {name} where dw_key > 0"));
            assert!(keys.iter().all(|key| !issued.contains(key)), "{name} issued {keys:?} after {issued:?}");
            issued.extend(keys);
            case.warehouse.exec(&emptying.replace("{}", name));
        }
    }
}

#[test]
fn a_table_that_is_taken_over_keeps_its_own_unknown_members() {
    let case =
        Case::new("create table t (id int primary key, port text); insert into t values (1, 'Cork'), (2, 'Vigo')");
    case.warehouse.exec(
        "create table d (sk int primary key, id int, port text, live bool);
         insert into d values (-1, -1, 'unknown', true), (-2, 2, 'not applicable', true), (1, 1, 'Cork', true)",
    );
    let target =
        "strategy: scd2, key: [id], on_delete: close, history: [flag], names: {key: sk, current: live, run_id: null}";
    let run = case
        .start("d", &format!("extract: {{method: trigger}}, target: {{{target}}}"))
        .counts("inserted: 1, deleted: 0");
    case.revert(run.id());
    case.load("d");
    case.source.exec("update t set port = 'Oslo' where id = 2");
    case.change("d", "delete from t where id = 2");
    case.untouched("d", "mode: verify").succeeded();
    case.warehouse.expect("select port from d where live order by sk", &["not applicable", "unknown", "Cork"]);
}

#[test]
fn a_partition_belongs_to_the_job_that_loads_its_table() {
    let case = Case::new("create table t as select date '2020-01-01' as day");
    case.start("sales", "target: {strategy: replace, partition: {column: day, every: 1y}}");
    case.refuses("target: {table: sales_2020_01, strategy: replace}", "sales");
}

#[test]
pub fn a_revert_brings_back_only_the_rows_that_its_run_removed() {
    let case = Case::new(
        "create table t (id int primary key, port text); insert into t values (1, 'Cork'), (2, 'Cork'), (3, 'Cork')",
    );
    let jobs = [("keyed", ""), ("bare", ", names: {key: null, run_id: null}")];
    for (name, names) in jobs {
        case.start(name, &format!("target: {{strategy: scd1, key: [id], on_delete: delete{names}}}"));
    }
    case.source.exec("update t set port = 'Vigo'; delete from t where id = 3");
    for (name, _) in jobs {
        let run = case.load(name);
        case.warehouse.exec(&format!("delete from {name} where id = 1"));
        case.revert(run.id());
        case.warehouse.expect(&format!("select id, port from {name} order by 1"), &["2|Cork", "3|Cork"]);
    }
}

#[test]
fn a_target_that_is_renamed_with_its_job_keeps_its_events_and_columns() {
    let case = Case::new(
        "create table t (seq serial primary key, id int, port text, seen date);
         insert into t (id, port, seen) values (1, 'Cork', '2020-01-01'), (1, 'Cork', '2020-03-01')",
    );
    let into = |table: &str| {
        let target = format!("target: {{table: {table}, strategy: scd2, key: [id], track: [port], effective: seen}}");
        format!("source: {{rows: events}}, extract: {{method: watermark, column: seq}}, {target}")
    };
    case.start("d", &into("d"));
    case.warehouse.exec("create schema fleet; alter table d set schema fleet; alter table fleet.d rename to ships");
    case.source.exec("delete from t; alter table t add flag text");
    case.source.exec("insert into t (id, port, seen) values (1, 'Vigo', '2020-02-01')");
    case.start("d", &into("fleet.ships"));
    case.warehouse.expect("select port from fleet.ships order by dw_version", &["Cork", "Vigo", "Cork"]);
    case.idle("d");
}

#[test]
fn a_row_index_is_kept_in_a_warehouse_that_publishes_all_its_tables() {
    let case = Case::new("create table t (n int primary key, code text); insert into t values (1, 'a')");
    case.warehouse.exec("create publication everything for all tables");
    let target = "target: {strategy: scd1, key: [id], on_delete: delete, max_delete_ratio: 1}";
    case.start("d", &format!("extract: {{method: trigger}}, transform: [{{derive: {{id: upper(code)}}}}], {target}"));
    case.change("d", "update t set code = 'b'");
    case.warehouse.expect("select id from d", &["B"]);
}

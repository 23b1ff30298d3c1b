//! A new target takes the rows straight in, and is then a table like any other.

use super::case::Case;
use crate::support::{Cluster, Rig};

const TARGET: &str = "target: {strategy: scd2, key: [id], on_delete: mark}";

#[test]
fn surrogate_keys_count_on_from_the_first_load_however_many_rows_it_had() {
    for rows in [0, 1, 30_000] {
        let case = Case::new(&format!(
            "create table t (id int primary key, port text); insert into t select -n, 'Hull' from generate_series(1, {rows}) as n"
        ));
        case.start("d", "target: {strategy: scd2, key: [id], unknown_member: {port: none}}");
        case.change("d", "insert into t values (1, 'Leith')");
        let keys = "select count(*), min(dw_key), max(dw_key) from d where id is not null";
        case.warehouse.expect(keys, &[&format!("{0}|1|{0}", rows + 1)]);
    }
}

#[test]
fn the_first_rows_keep_their_bookkeeping_through_a_rewrite_and_lend_it_to_no_other() {
    let case = Case::new("create table t (id int primary key); insert into t values (1)");
    let run = case.start("d", TARGET).id();
    let books = "select dw_valid_from < now(), dw_valid_to, dw_current, dw_version, dw_deleted, dw_run_id from d";
    for statement in ["select", "vacuum full d"] {
        case.warehouse.exec(statement);
        case.warehouse.expect(books, &[&format!("t|~|t|0|f|{run}")]);
    }
    let refusal = case.warehouse.try_rows("insert into d (id) values (2)").unwrap_err();
    crate::support::assert_contains(&refusal.to_string(), "dw_valid_from");
}

#[test]
fn logical_replication_is_sent_whole_rows() {
    let cluster = Cluster::new();
    cluster.configure("wal_level = logical");
    cluster.restart();
    let rig = Rig::on(cluster.database(), cluster.database(), |launch| launch);
    let case = Case::on(rig, "create table t (id int primary key); insert into t values (1)");
    case.warehouse.exec("select pg_create_logical_replication_slot('onward', 'test_decoding', temporary => true)");
    case.start("d", TARGET);
    let sent = "select data like '%dw_current[boolean]:true%' from pg_logical_slot_peek_changes('onward', null, null)
                 where data like 'table public.d: INSERT%'";
    case.warehouse.await_rows(sent, &["t"]);
}

#[test]
fn a_first_load_with_joins_judges_the_rows_that_they_give() {
    let case = Case::new(
        "create table t (id int primary key, code text, day date); insert into t values (88, 'a'), (2, null)",
    );
    case.warehouse.exec("create table kinds (code text, label text); insert into kinds values ('a', 'one')");
    let join = "transform: [{join: {table: kinds, match: {code: code}, take: {label: label}, type: inner}}]";
    case.start("kept", &format!("{join}, target: {{strategy: scd1, key: [code]}}")).counts("inserted: 1");
    let window = "extract: {method: window, column: day, every: 1d, start: 2099-01-01}";
    case.start("early", &format!("{window}, {join}, target: {{strategy: append, key: [id]}}")).quiet();
    case.warehouse.exec("insert into kinds values ('a', 'two')");
    case.job("doubled", &format!("{join}, target: {{strategy: scd2, key: [id]}}"));
    case.fails("doubled", "duplicate_key").says("88");
}

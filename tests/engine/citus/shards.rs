//! What only a distributed target can show: work on the workers, and the loss of one.

use super::cluster::Nodes;
use crate::engine::case::Case;
use crate::support::{Cluster, Rig, assert_contains};

const SHIPS: &str =
    "create table t (id int primary key, port text); insert into t select n, 'a' from generate_series(1, 2000) as n";
const JOB: &str = "target: {strategy: scd2, key: [id], on_delete: close, distribute_by: id}";

fn loaded() -> (Case, Nodes) {
    let (nodes, warehouse) = Nodes::create();
    let case = Case::on(Rig::on(Cluster::shared().database(), warehouse, |launch| launch), SHIPS);
    case.start("d", JOB).counts("inserted: 2000");
    (case, nodes)
}

#[test]
#[ignore = "needs Citus: scripts/test-citus"]
fn the_comparison_and_the_merge_run_on_the_shards() {
    let (case, _nodes) = loaded();
    let script = case.get("/v1/jobs/d/sql?explain=true").ok();
    for name in ["find_changes", "find_deleted", "close"] {
        let statement = script["statements"].as_array().unwrap().iter().find(|found| found["name"] == name).unwrap();
        let plan = statement["plan"].as_str().unwrap();
        assert!(plan.starts_with("Custom Scan (Citus Adaptive)") && !plan.contains("Subplan"), "{name}: {plan}");
        assert_contains(plan, " on d_");
    }
}

#[test]
#[ignore = "needs Citus: scripts/test-citus"]
fn a_worker_that_is_lost_in_mid_merge_loses_and_doubles_nothing() {
    let (case, nodes) = loaded();
    case.source.exec("update t set port = 'b' where id % 2 = 0; insert into t values (0, 'c')");
    let holder = nodes.worker(0);
    let shard = case.warehouse.value(&format!(
        "select min(shard_name) from citus_shards where table_name = 'd'::regclass and nodeport = {}",
        holder.value("show port")
    ));
    holder.exec(&format!("begin; select from {shard} for update"));
    let id = case.queue("d", "");
    holder.await_blocked_session();
    holder.exec(
        "select pg_terminate_backend(pid, 5000) from pg_stat_activity
          where datname = current_database() and backend_type = 'client backend' and pid <> pg_backend_pid();
         rollback",
    );
    let run = case.finished(id).succeeded().counts("inserted: 1, updated: 1000");
    assert_eq!(run["attempt"], 2);
    case.same("select id, port from d where dw_current", "table t");
    case.warehouse.expect("select count(*) from d", &["3001"]);
    case.assert_sound_history("d");
}

#[test]
#[ignore = "needs Citus: scripts/test-citus"]
fn partitions_are_added_to_a_distributed_table() {
    let (case, _nodes) = loaded();
    case.source.exec("alter table t add day date default '2024-01-31'");
    case.start("p", "target: {strategy: append, key: [id], partition: {column: day, every: 1mo}, distribute_by: id}");
    case.change("p", "insert into t values (0, 'b', '2024-02-01')").counts("inserted: 1");
    case.warehouse
        .expect("select count(*) from p_2024_01 union all select count(*) from p_2024_02 order by 1", &["1", "2000"]);
}

#[test]
#[ignore = "needs Citus: scripts/test-citus"]
fn no_run_goes_by_a_table_whose_worker_has_yet_to_finish_a_commit() {
    let (case, nodes) = loaded();
    case.start("m", "source: {connection: warehouse, table: d, columns: [dw_key, port]}, target: {strategy: replace}");
    let worker = nodes.worker(0);
    let (shard, group) = (
        case.warehouse.value(&format!(
            "select min(shard_name) from citus_shards where table_name = 'd'::regclass and nodeport = {}",
            worker.value("show port")
        )),
        worker.value("select groupid from pg_dist_local_group"),
    );
    worker.exec("set citus.enable_manual_changes_to_shards = on");
    let leave_half_done = |port: &str| {
        let gid = format!("citus_0_{}_999999_0", std::process::id());
        case.warehouse.exec(&format!(
            "insert into pg_dist_transaction (groupid, gid) values ({group}, '{gid}') on conflict do nothing"
        ));
        worker
            .exec(&format!("begin; update {shard} set port = '{port}' where dw_current; prepare transaction '{gid}'"));
    };
    leave_half_done("late");
    case.load("m");
    case.warehouse.expect("select count(*) > 0 from m where port = 'late'", &["t"]);
    leave_half_done("later");
    case.load("d");
    case.same("select id, port from d where dw_current", "table t");
}

#[test]
#[ignore = "needs Citus: scripts/test-citus"]
fn keys_in_quotes_and_long_names_load_and_what_cannot_be_followed_is_named() {
    let (case, _nodes) = loaded();
    case.source.exec(r#"alter table t rename id to "Ship Id"; alter table t add day date default '2024-01-31'"#);
    let plain = "strategy: scd2, key: [Ship Id]";
    let long = "a".repeat(58);
    for (job, more) in [("customer_subscription_history", "partition: {column: day, every: 1mo}"), (&long, "")] {
        case.start(job, &format!("target: {{{plain}, distribute_by: Ship Id, {more}}}"));
        case.change(job, r#"update t set port = port || 'x' where "Ship Id" = 1"#).counts("updated: 1");
    }
    case.source.exec(r#"alter table t alter "Ship Id" type bigint"#);
    case.run(&long).failed("schema_change").says("distributed by it");
    case.job(&long, &format!("target: {{{plain}}}"));
    case.run(&long).failed("invalid_job").says("is distributed by `Ship Id`");
}

#[test]
fn what_citus_cannot_do_is_refused_with_the_reason() {
    let case = Case::new("create table t (id int primary key, stay interval, day date)");
    case.refuses("target: {strategy: scd3, key: [id], distribute_by: id}", "`stay` is interval");
    case.refuses("target: {strategy: scd1, key: [id], distribute_by: day}", "must be one of `key`");
    case.refuses(
        "target: {strategy: scd1, key: [id], distribute_by: id, indexes: [{columns: [day], unique: true}]}",
        "to be unique",
    );
    case.refuses(
        "target: {strategy: replace, distribute_by: reference, partition: {column: day, every: 1d}}",
        "partitioned",
    );
}

#[test]
fn a_warehouse_without_citus_says_so() {
    Case::new(SHIPS).refuses(JOB, "needs Citus");
}

#[test]
#[ignore = "needs Citus: scripts/test-citus"]
fn a_member_is_not_erased_while_a_fact_is_distributed_by_its_key() {
    let (case, _nodes) = loaded();
    case.start("ports", "target: {strategy: scd1, key: [id], distribute_by: reference}");
    let lookup = "transform: [{lookup: {job: ports, match: {id: id}, as: port_key, missing: fail}}]";
    case.start("f", &format!("{lookup}, target: {{strategy: scd1, key: [port_key], distribute_by: port_key}}"));
    let erasure = case.erase("ports", "erase", &serde_json::json!({"keys": [[1]]}));
    erasure.failed("conflict").says("`port_key` would lose its values");
    case.warehouse.expect("select count(*) from ports", &["2000"]);
}

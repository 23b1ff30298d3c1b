//! `renamed_from`

use itertools::Itertools;
use serde_json::{Value, json};

use super::{SCD1, act, peek, small_rig};
use crate::support::{MySqlServer, Reply, Rig, assert_contains, wait_until, yaml};

const DIM: &str = "extract: {method: trigger}, target: {table: d, strategy: scd2, key: [id]}";
const HISTORY: &str = "select city from d where id = 1 order by dw_version";

fn apply(rig: &Rig, jobs: &[(&str, &str, &str)]) -> Reply {
    let job = |(name, table, rest): &(&str, &str, &str)| {
        let target = format!("target: {{table: {table}, strategy: scd2, key: [id]}}");
        (
            name.to_string(),
            yaml(&format!("source: {{connection: src, table: t}}, extract: {{method: trigger}}, {target}, {rest}")),
        )
    };
    rig.post("/v1/apply", &json!({"jobs": jobs.iter().map(job).collect::<Value>()}))
}

fn changes(reply: &Reply) -> String {
    reply.items().iter().map(|item| item["change"].as_str().unwrap()).join(" ")
}

#[test]
fn a_job_keeps_all_that_it_had_and_those_that_need_it_read_no_more() {
    let rig = small_rig();
    rig.source.exec("create table sales (n int primary key, who int, at timestamptz default '2100-01-01')");
    rig.source.exec("insert into sales values (1, 1), (2, 2)");
    rig.job("old", DIM);
    rig.job(
        "fact",
        "source: {table: sales}, extract: {method: trigger}, after: [old], target: {strategy: append, key: [n]}, \
         transform: [lookup: {job: old, match: {who: id}, as: k}]",
    );
    ["old", "fact"].iter().for_each(|job| drop(act(&rig, &format!("/v1/jobs/{job}/pause")).ok()));
    rig.run("old").succeeded();
    rig.run("fact").succeeded();
    rig.source.exec("insert into t values (4, 'Baku'); insert into sales values (3, 4)");
    let [of_dim, of_fact] = ["old", "fact"].map(|job| rig.run(job).succeeded().id());
    rig.source.exec("update t set city = 'Rome' where id = 1");
    rig.source.exec("update t set city = 'Kyiv' where id = 1");

    assert_eq!(rig.try_job("new", &format!("renamed_from: old, {DIM}")).status, 201);
    rig.get("/v1/jobs/old").problem(404, "not_found");
    let [new, fact] = ["new", "fact"].map(|job| rig.get(&format!("/v1/jobs/{job}")).ok());
    assert_eq!(json!([new["paused"], new["revision"], new["last_run"]["id"]]), json!([true, 2, of_dim]));
    assert_eq!(json!([fact["needs"], fact["definition"]["after"], fact["stale"]]), json!([["new"], ["new"], false]));
    assert_contains(&rig.try_revert(of_dim).text, "of `fact` took surrogate keys");
    rig.revert(of_fact);
    rig.revert(of_dim);
    assert_eq!(rig.run("new").succeeded().0["warnings"], json!([]));
    rig.warehouse.expect(HISTORY, &["Oslo", "Rome", "Kyiv"]);
    rig.run("fact").succeeded().counts("read: 1, inserted: 1");
}

/// `exec` runs a statement in the source, and `triggers` counts those in it.
fn the_old_name_is_free_for_another_reader(rig: &Rig, exec: impl Fn(&str), triggers: impl Fn() -> String) {
    let (renamed, mut cities) = (format!("renamed_from: old, {DIM}"), vec!["Oslo"]);
    let mut move_twice = |to: [&'static str; 2]| {
        to.iter().for_each(|city| exec(&format!("update t set city = '{city}' where id = 1")));
        cities.extend(to);
        cities.clone()
    };
    rig.job("old", DIM);
    rig.run("old").succeeded();
    move_twice(["Rome", "Kyiv"]);
    rig.job("new", &renamed);
    rig.job("old", &DIM.replace("table: d", "table: e"));
    rig.job("new", &format!("{renamed}, priority: 1"));
    rig.run("old").succeeded();
    rig.delete("/v1/jobs/old").ok();
    let cities = move_twice(["Bonn", "Cork"]);
    rig.run("new").succeeded();
    rig.warehouse.expect(HISTORY, &cities);

    rig.delete("/v1/jobs/new").ok();
    wait_until("the triggers to go", || triggers() == "0");
    rig.job("old", SCD1);
    rig.job("new", &renamed);
    rig.get("/v1/jobs/old").ok();
}

#[test]
fn a_later_job_with_the_old_name_is_left_alone_in_postgres() {
    let rig = small_rig();
    let triggers = || rig.source.value("select count(*) from pg_trigger where tgrelid = 't'::regclass");
    the_old_name_is_free_for_another_reader(&rig, |sql| rig.source.exec(sql), triggers);
}

#[test]
fn a_later_job_with_the_old_name_is_left_alone_in_mysql() {
    let (rig, source) = (Rig::new(), MySqlServer::shared().database());
    source.exec("create table t (id int primary key, city text); insert into t values (1, 'Oslo')");
    rig.connection("src", source.url());
    let triggers =
        || source.value("select count(*) from information_schema.triggers where trigger_schema = database()");
    the_old_name_is_free_for_another_reader(&rig, |sql| source.exec(sql), triggers);
}

#[test]
fn names_are_swapped_and_passed_on_once() {
    let rig = small_rig();
    let swap = [("a", "d", "renamed_from: b"), ("b", "e", "renamed_from: a")];
    assert_eq!(changes(&apply(&rig, &swap)), "created created");
    assert_eq!(changes(&apply(&rig, &swap)), "unchanged unchanged");
    let first = rig.run("a").succeeded().id();
    rig.source.exec("update t set city = 'Rome' where id = 1");
    rig.source.exec("update t set city = 'Kyiv' where id = 1");

    let swap = [("a", "e", "renamed_from: b"), ("b", "d", "renamed_from: a")];
    assert_eq!(changes(&apply(&rig, &swap)), "renamed renamed");
    assert_eq!(changes(&apply(&rig, &swap)), "unchanged unchanged");
    let chain = [("a", "f", ""), ("b", "e", "renamed_from: a"), ("c", "d", "renamed_from: b")];
    assert_eq!(changes(&apply(&rig, &chain)), "created renamed renamed");
    assert_eq!(changes(&apply(&rig, &chain)), "unchanged unchanged unchanged");
    assert_eq!(peek(&rig, first)["job"], "c");
    rig.run("c").succeeded();
    rig.warehouse.expect(HISTORY, &["Oslo", "Rome", "Kyiv"]);

    for (jobs, reason) in [
        (&[("x", "x", "renamed_from: x")][..], "own name"),
        (&[("a", "d", "renamed_from: c")], "there is such a job"),
        (&[("x", "d", "renamed_from: c"), ("y", "y", "renamed_from: c")], "`x` is also renamed"),
        (&[("x", "d", "renamed_from: c"), ("y", "y", "after: [c]")], "`c` is renamed to `x`"),
    ] {
        assert_contains(&apply(&rig, jobs).problem(422, "invalid_job").to_string(), reason);
    }
}

#[test]
fn queued_runs_and_batches_follow_and_a_load_is_waited_for() {
    let rig = small_rig();
    rig.source.exec("create table slow (id int primary key)");
    rig.job("first", &format!("source: {{table: slow}}, {SCD1}"));
    rig.job("old", &format!("after: [first], {DIM}"));
    let writer = rig.source.session();
    writer.exec("begin; lock table slow");
    rig.put("/v1/connections/src", &json!({"url": rig.source.url(), "max_concurrent_runs": 1})).ok();
    rig.post("/v1/batches", &json!({"select": ["*"]})).ok();
    wait_until("the first run to start", || peek(&rig, 1)["status"] == "running");
    let queued = rig.queue("old", "");
    rig.job("new", &format!("renamed_from: old, after: [first], {DIM}"));

    let second = format!("renamed_from: first, source: {{table: slow}}, {}", SCD1.replace("{", "{table: first, "));
    assert_contains(&rig.try_job("second", &second).problem(409, "conflict").to_string(), "run 1 of `first`");
    std::thread::scope(|scope| {
        scope.spawn(|| rig.job("second", &second));
        writer.exec("select pg_sleep(0.3); rollback");
    });
    let batch = rig.get("/v1/batches/1?wait=60").ok();
    assert_eq!(
        json!([batch["status"], batch["runs"][0]["job"], batch["runs"][1]["job"]]),
        json!(["succeeded", "second", "new"])
    );
    assert_eq!(rig.finished(queued).succeeded().0["job"], "new");
}

//! The views that other tools read, as a role with only the manual's grants sees them.

use itertools::Itertools;
use serde_json::json;

use super::{SCD1, SCD2, small_rig, with_table};
use crate::support::{Cluster, Db, Rig, Run, code_blocks, yaml};

const PAGE: &str = "docs/freshness.md";
const VIEWS: [&str; 3] = ["freshness", "job_status", "run_history"];

fn watcher(warehouse: &Db) -> Db {
    let role = format!("{}_watcher", warehouse.name());
    warehouse.exec(&code_blocks(PAGE, "sql").concat().replace("siltline_watcher", &role));
    let session = warehouse.session();
    session.exec(&format!("set role {role}"));
    session
}

/// Asserts which run each of the job's times is of.
#[track_caller]
fn stands_on(db: &Db, job: &str, load: &Run, change: &Run) {
    let time = |run: &Run, field: &str| format!("timestamptz '{}'", run[field].as_str().unwrap());
    let (started, ended, changed) = (time(load, "started_at"), time(load, "finished_at"), time(change, "finished_at"));
    let times = format!("fresh_as_of = {started}, loaded_at = {ended}, changed_at = {changed}");
    let wanted = format!("{}|t|t|t", load.id());
    db.expect(&format!("select loaded_by_run_id, {times} from siltline.job_status where job = '{job}'"), &[&wanted]);
    db.expect(&format!("select {times} from siltline.freshness where jobs = '{{{job}}}'"), &["t|t|t"]);
}

#[track_caller]
fn await_fresher_than_now(db: &Db) {
    let now = db.value("select clock_timestamp()");
    db.await_rows(&format!("select fresh_as_of > '{now}' from siltline.freshness"), &["t"]);
}

#[test]
fn only_a_load_that_succeeds_makes_a_table_fresher() {
    let rig = small_rig();
    let db = watcher(&rig.warehouse);
    rig.source.exec("alter table t add day date default '2024-01-01'; create index on t (day)");
    rig.job(
        "dim",
        "extract: {method: window, column: day, every: 1d}, target: {strategy: scd1, key: [city]}, tags: [a]",
    );
    let status = "select method, strategy, tags, table_name, last_status, last_error_code from siltline.job_status";
    db.expect(status, &["window|scd1|{a}|~|~|~"]);
    let first = rig.run("dim").succeeded();
    stands_on(&db, "dim", &first, &first);
    let idle = rig.run("dim").quiet();
    stands_on(&db, "dim", &idle, &first);

    rig.source.exec("insert into t values (4, 'Oslo')");
    rig.run_with("dim", "mode: full").failed("duplicate_key");
    rig.source.exec("update t set city = 'Bern' where id = 4");
    rig.run_with("dim", "mode: full, dry_run: true").succeeded();
    rig.run_with("dim", "mode: verify").failed("drift");
    stands_on(&db, "dim", &idle, &first);
    let backfill = rig.run_with("dim", "window: {from: '2024-01-01', to: '2024-01-02'}").counts("inserted: 1");
    rig.erase("dim", "erase", &json!({"keys": [["Lima"]]})).succeeded();
    stands_on(&db, "dim", &idle, &backfill);
    db.expect(status, &["window|scd1|{a}|dim|failed|duplicate_key"]);
    db.expect(
        "select mode, is_dry_run, is_backfill, status, error_code from siltline.run_history order by run_id offset 2",
        &[
            "full|f|f|failed|duplicate_key",
            "full|t|f|succeeded|~",
            "verify|f|f|failed|drift",
            "load|f|t|succeeded|~",
            "erase|f|f|succeeded|~",
        ],
    );
    db.expect(
        "select rows_read, rows_inserted, rows_deleted from siltline.run_history order by run_id limit 1",
        &["3|3|0"],
    );

    rig.warehouse.exec("delete from siltline.runs");
    stands_on(&db, "dim", &idle, &backfill);
    rig.warehouse.exec("drop table dim");
    db.expect("select from siltline.freshness", &[]);
}

#[test]
fn a_revert_takes_freshness_back_past_the_idle_loads_since() {
    let rig = small_rig();
    let db = watcher(&rig.warehouse);
    rig.job("dim", &format!("extract: {{method: watermark, column: id}}, {SCD2}"));
    let first = rig.run("dim").succeeded();
    let before = rig.run("dim").quiet();
    rig.source.exec("insert into t values (4, 'Bern')");
    for _ in 0..2 {
        let bad = rig.run("dim").counts("inserted: 1");
        let idle = rig.run("dim").quiet();
        stands_on(&db, "dim", &idle, &bad);
        let revert = rig.revert(bad.id()).succeeded();
        stands_on(&db, "dim", &before, &revert);
    }
    rig.revert(first.id()).succeeded();
    db.expect("select table_name, fresh_as_of, loaded_at from siltline.freshness", &["dim|~|~"]);

    // The loads of the job's former table say nothing of its new one.
    rig.run("dim").succeeded();
    rig.job("dim", "target: {table: other, strategy: scd1, key: [id]}");
    rig.revert(rig.run("dim").id()).succeeded();
    db.expect("select table_name, fresh_as_of from siltline.freshness", &["other|~"]);
}

#[test]
fn a_table_is_as_fresh_as_its_least_fresh_slice() {
    let rig = small_rig();
    let db = watcher(&rig.warehouse);
    for site in ["north", "south"] {
        rig.job(site, &format!("target: {{table: dw.both, strategy: scd1, key: [id], slice: {{site: {site}}}}}"));
    }
    let as_of =
        "select jobs, (select job from siltline.run_history where started_at = fresh_as_of) from siltline.freshness";
    for (job, row) in [("north", "{north}|~"), ("south", "{north,south}|north"), ("north", "{north,south}|south")] {
        rig.run(job).succeeded();
        db.expect(as_of, &[row]);
    }
    rig.delete("/v1/jobs/south").ok();
    db.expect(as_of, &["{north}|north"]);
}

#[test]
fn a_continuous_job_stays_fresh_without_runs_and_a_standby_shows_its_last_load() {
    let server = Cluster::new();
    let rig = with_table(Rig::on(Cluster::shared().database(), server.database(), |launch| launch));
    let db = watcher(&rig.warehouse);
    rig.job("dim", &format!("extract: {{method: trigger}}, schedule: {{continuous: true}}, {SCD1}"));
    await_fresher_than_now(&db);
    rig.source.exec("insert into t values (4, 'Bern')");
    rig.warehouse.await_rows("select count(*) from dim", &["4"]);
    await_fresher_than_now(&db);
    db.expect("select fresh_as_of > loaded_at from siltline.freshness", &["t"]);
    let standby = server.standby();
    standby.session(rig.warehouse.name()).expect("select fresh_as_of < loaded_at from siltline.freshness", &["t"]);

    super::act(&rig, "/v1/jobs/dim/pause").ok();
    rig.revert(db.value("select run_id from siltline.run_history where rows_inserted = 1").parse().unwrap())
        .succeeded();
    db.expect("select fresh_as_of < loaded_at from siltline.freshness", &["t"]);
}

#[test]
fn under_replication_a_table_is_no_fresher_than_the_last_sight_of_its_source() {
    let rig = with_table(Rig::on(Cluster::shared_logical().database(), Cluster::shared().database(), |launch| launch));
    let db = watcher(&rig.warehouse);
    rig.job("dim", &format!("extract: {{method: replication}}, {SCD2}"));
    let load = rig.run("dim").succeeded();
    rig.source.exec("alter table t rename to away");
    let now = db.value("select clock_timestamp()");
    rig.warehouse.await_rows(&format!("select current_at > '{now}' from siltline.streams"), &["t"]);
    stands_on(&db, "dim", &load, &load);

    rig.source.exec("alter table away rename to t");
    rig.job("dim", &format!("extract: {{method: replication}}, schedule: {{continuous: true}}, {SCD2}"));
    await_fresher_than_now(&db);
}

#[test]
fn a_table_that_is_made_anew_or_joined_by_a_slice_keeps_no_freshness_of_before() {
    let rig = small_rig();
    let db = watcher(&rig.warehouse);
    let slice = |job: &str, table: &str| {
        rig.job(job, &format!("target: {{table: {table}, strategy: scd1, key: [id], slice: {{site: {job}}}}}"));
    };
    let is_fresh = |answer: &str| {
        db.expect("select fresh_as_of is not null from siltline.freshness where table_name = 'shared'", &[answer]);
    };
    for (job, table) in [("a", "shared"), ("b", "shared"), ("c", "apart")] {
        slice(job, table);
        rig.run(job).succeeded();
    }
    is_fresh("t");
    rig.warehouse.exec("drop table shared");
    rig.run("a").succeeded();
    is_fresh("f");
    let last = rig.run("b").succeeded();
    is_fresh("t");
    rig.revert(last.id());
    is_fresh("f");
    rig.run("b").succeeded();
    is_fresh("t");
    slice("c", "shared");
    is_fresh("f");
}

#[test]
fn the_manuals_grants_show_its_columns_and_no_secret_or_value() {
    let rig = small_rig();
    let db = watcher(&rig.warehouse);
    rig.connection("src", &rig.source.url_as("postgres:hunter2"));
    rig.job("dim", "source: {where: \"city <> 'Xanadu'\"}, target: {strategy: scd1, key: [city]}");
    rig.run_with("dim", "dry_run: true").succeeded();
    rig.run("dim").succeeded();
    rig.source.exec("insert into t values (4, 'Oslo')");
    rig.run("dim").failed("duplicate_key").says("Oslo");
    // The first release put values in messages, and a file can hold a NUL.
    rig.warehouse.exec(
        r#"update siltline.runs set error = '{"code":"bad_value","message":"Oslo\u0000"}' where error is not null"#,
    );

    let readable =
        "select relname from pg_class where relnamespace = 'siltline'::regnamespace and relkind in ('r', 'v')
                       and has_any_column_privilege(oid, 'select') order by 1";
    db.expect(readable, &VIEWS);
    let definers = "select proname from pg_proc where pronamespace = 'siltline'::regnamespace and prosecdef";
    db.expect(definers, &["quiet_at"]);
    let page = include_str!("../../docs/freshness.md");
    for view in VIEWS {
        let shown = db.rows(&format!("select * from siltline.{view}")).concat();
        assert!(shown.contains("dim") && !["hunter2", "Oslo", "Xanadu"].iter().any(|it| shown.contains(it)), "{shown}");

        let section = page.split("\n## ").find(|section| section.starts_with(&format!("`siltline.{view}`"))).unwrap();
        let cells = section.lines().filter_map(|line| line.split('|').nth(1));
        let documented = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect_vec();
        let columns =
            format!("select attname from pg_attribute where attrelid = 'siltline.{view}'::regclass order by attnum");
        db.expect(&columns, &documented);
    }
}

#[test]
fn the_query_for_dbt_gives_a_time_even_for_a_table_that_was_never_loaded() {
    let rig = small_rig();
    let (db, source) = (watcher(&rig.warehouse), yaml(&code_blocks(PAGE, "yaml")[0])["sources"][0].take());
    let text = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
    let query = text(&source["config"]["loaded_at_query"])
        .replace("{{ this.schema }}", &text(&source["schema"]))
        .replace("{{ this.identifier }}", &text(&source["tables"][0]["name"]));
    db.expect(&format!("select ({query}) = 'epoch'"), &["t"]);
    rig.job("dim", "target: {table: dw.customers, strategy: replace}");
    let run = rig.run("dim").succeeded();
    db.expect(&format!("select ({query}) = '{}'", text(&run["started_at"])), &["t"]);
}

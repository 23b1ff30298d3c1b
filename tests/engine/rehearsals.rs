//! Dry runs and `verify` look without touching.

use super::case::Case;

const SHIPS: &str = "create table t (id int primary key, tons int, stamp date);
                     insert into t values (1, 10, '2020-01-01'), (2, 20, '2020-01-02'), (3, 30, '2020-01-03')";

#[test]
pub fn a_first_dry_run_creates_no_table_and_installs_no_trigger() {
    let case = Case::new(SHIPS);
    case.job("d", "extract: {method: trigger}, target: {strategy: scd2, key: [id]}");
    let run = case.untouched("d", "dry_run: true").succeeded().counts("inserted: 3");
    assert_eq!(run["samples"][0]["change"], "new");
    case.warehouse.expect("select to_regclass('d')", &["~"]);
    case.source.expect("select tgname from pg_trigger where not tgisinternal", &[]);
}

#[test]
pub fn verify_finds_a_change_that_left_the_watermark_alone() {
    let case = Case::new(SHIPS);
    case.start("d", "extract: {method: watermark, column: stamp}, target: {strategy: scd2, key: [id]}");
    case.untouched("d", "mode: verify").succeeded();
    case.source.exec("update t set tons = -tons where id = 1");
    case.idle("d");
    let run = case.untouched("d", "mode: verify").failed("drift").counts("updated: 1, unchanged: 2");
    assert_eq!(run["samples"][0]["columns"], serde_json::json!(["tons"]));
}

#[test]
pub fn verify_reports_overlapping_versions() {
    let case = Case::new(SHIPS);
    case.start("d", "target: {strategy: scd2, key: [id]}");
    case.change("d", "update t set tons = 11 where id = 1");
    case.warehouse.exec("update d set dw_valid_to = '2100-01-01' where not dw_current");
    case.untouched("d", "mode: verify").failed("drift").says("overlap");
}

#[test]
fn a_new_jobs_sql_shows_its_first_load_and_its_later_merge_with_plans_and_creates_nothing() {
    let case = Case::new(SHIPS);
    case.job("d", "transform: [{filter: tons > 0}], target: {table: mart.d, strategy: scd2, key: [id]}");
    let script = case.get("/v1/jobs/d/sql?explain=true").ok();
    let statements = script["statements"].as_array().unwrap();
    for name in ["read_source", "load", "later_shaped", "later_find_changes", "later_close"] {
        let statement = statements.iter().find(|statement| statement["name"] == name).expect(name);
        assert!(statement["plan"].as_str().is_some_and(|plan| plan.contains("cost=")), "{statement}");
    }
    case.warehouse.expect("select to_regnamespace('mart')", &["~"]);
}

#[test]
fn a_dry_run_sees_what_would_block_a_widening() {
    let case = Case::new(SHIPS);
    case.start("d", "target: {strategy: scd1, key: [id], partition: {column: stamp, every: 1y}}");
    case.warehouse
        .exec("alter table d alter tons set default 0; create index on d (tons); create view ids as select id from d");
    case.source.exec("alter table t alter tons type bigint");
    for (obstacle, removal, culprit) in [
        ("create view heavy as select tons from d_2020_01", "drop view heavy", "view heavy"),
        ("create policy light on d using (tons < 5)", "drop policy light on d", "policy light"),
        (
            "alter table d add kilos bigint generated always as (tons * 1000) stored",
            "alter table d drop kilos",
            "kilos",
        ),
    ] {
        case.warehouse.exec(obstacle);
        case.untouched("d", "dry_run: true").failed("schema_change").says(culprit);
        case.warehouse.exec(removal);
    }
    case.untouched("d", "dry_run: true").quiet();
    case.load("d").says("widened");
    case.source.exec("alter table t alter stamp type timestamp");
    case.untouched("d", "dry_run: true").failed("schema_change").says("stamp");
}

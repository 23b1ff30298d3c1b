//! What must not grow with the number of runs or steps, or with the size of a value.

use itertools::Itertools;

use super::case::Case;

#[test]
pub fn a_row_that_every_run_rejects_is_stored_once_and_listed_by_each() {
    let case = Case::new("create table t as select id, -1 as tons, 1 as seq from generate_series(1, 3) as id");
    case.source.exec("insert into t values (3, -1, 1)");
    let job = "extract: {method: watermark, column: seq}, checks: [{name: afloat, sql: tons > 0}], \
               target: {strategy: scd1, key: [id]}";
    let first = case.start("d", job).counts("rejected: 4");
    let second = case.idle("d").counts("rejected: 4");
    case.warehouse.expect("select count(*) from siltline.rejects", &["4"]);
    let third =
        case.change("d", "update t set tons = 5 - 7 * (id - 1) where id < 3").counts("inserted: 1, rejected: 3");
    case.warehouse.expect("select count(*) from siltline.rejects", &["5"]);

    let listed = |id: i64| {
        let rejects = case.get(&format!("/v1/runs/{id}/rejects")).items();
        rejects.iter().map(|reject| format!("{}:{}", reject["row"]["id"], reject["row"]["tons"])).sorted().join(" ")
    };
    assert_eq!([listed(first.id()), listed(second.id())], ["1:-1 2:-1 3:-1 3:-1"; 2]);
    assert_eq!(listed(third.id()), "2:-2 3:-1 3:-1");
    case.change("d", "update t set tons = 1 where id = 2").counts("inserted: 1, rejected: 2");
}

#[test]
fn steps_that_each_use_a_column_several_times_are_not_multiplied_out() {
    let case = Case::new("create table t as select 1 as id, 0 as n");
    let derive = "{derive: {n: 'CASE WHEN n > 1000 THEN n - 1 ELSE n + 1 END'}}";
    let sql = "{sql: 'SELECT id, CASE WHEN n > 1000 THEN n - 1 ELSE n + 1 END AS n FROM input'}";
    for (name, step) in [("derived", derive), ("own", sql)] {
        case.start(name, &format!("transform: [{}], target: {{strategy: scd1, key: [id]}}", [step; 40].join(", ")));
        case.warehouse.expect(&format!("select n from {name}"), &["40"]);
    }
}

#[test]
pub fn a_long_value_is_loaded_whole_and_shown_in_part() {
    let case = Case::new("create table t as select id, repeat('x', 1000000) as scan from generate_series(1, 2) as id");
    case.start("d", "checks: [{name: first, sql: id = 1}], target: {strategy: scd2, key: [id]}");
    case.source.exec("update t set scan = scan || 'y'");
    let dry_run = case.untouched("d", "dry_run: true").counts("updated: 1, rejected: 1");
    case.load("d");
    case.warehouse.expect("select length(scan) from d order by 1", &["1000000", "1000001"]);
    for path in
        [format!("runs/{}", dry_run.id()), format!("runs/{}/rejects", dry_run.id()), "jobs/d/history?key=1".into()]
    {
        let shown = case.get(&format!("/v1/{path}")).ok().to_string();
        assert!(shown.len() < 300_000 && shown.contains("1000001 characters"), "{path}: {} bytes", shown.len());
    }
}

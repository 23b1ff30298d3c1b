//! Full comparisons of tables large enough for unchanged rows to be sifted out.

use super::case::Case;

fn staged(case: &Case, run: i64) -> i64 {
    let script = case.get(&format!("/v1/runs/{run}/sql")).ok();
    let stage = script["statements"].as_array().unwrap().iter().find(|statement| statement["name"] == "stage");
    stage.unwrap()["rows"].as_i64().unwrap()
}

#[test]
fn only_the_differences_are_staged_and_nothing_is_missed() {
    let case = Case::new(
        "create table t (fleet text, id int, port text, tons numeric, primary key (fleet, id));
         insert into t select 'f' || n % 3, n - 6000, nullif('p' || n % 5, 'p0'), 1.0 from generate_series(1, 12000) as n",
    );
    case.start("d", "target: {strategy: scd2, key: [fleet, id], on_delete: mark}");
    let run = case.change(
        "d",
        "update t set port = coalesce(nullif(port, 'p1'), '') where id between 0 and 4;
         update t set tons = 1.00 where id = 7;
         delete from t where id in (-5999, 100, 6000);
         insert into t values ('a', 1), ('z', 1)",
    );
    let run = run.counts("read: 11999, inserted: 2, updated: 2, deleted: 3, unchanged: 11995");
    assert_eq!(staged(&case, run.id()), 8);

    case.warehouse.exec("update d set port = 'by hand' where id = 50; delete from d where id = 51");
    case.source.exec("insert into t values ('f1', 100, 'back')");
    case.untouched("d", "mode: verify").failed("drift").counts("inserted: 2, updated: 1");
    case.load("d").counts("inserted: 2, updated: 1, deleted: 0");
    case.same(
        "select fleet, id, port, tons::int from d where dw_current and not dw_deleted",
        "select fleet, id, port, tons::int from t",
    );
    case.source.exec("truncate t");
    case.fails("d", "guard_tripped").says("12000");
}

//! `method: upstream`.

use serde_json::json;

use super::{follows, follows_closely, stale};
use crate::engine::case::Case;

const FACTS: &str = "
    create table t (n int primary key, day date, amount int);
    insert into t values (1, '2024-01-01', 10), (2, '2024-01-01', 5), (3, '2024-01-02', 7), (4, '2024-01-09', 1), (5, null, 2)";
const DAILY: &str = "source: {connection: warehouse, table: fact}, extract: {method: upstream, regroup: [day]}, \
                     transform: [aggregate: {by: [day], measures: {total: sum(amount)}}], target: {strategy: replace, undo: true}";
const MOVE: &str =
    "update t set day = '2024-01-03' where n = 2; delete from t where n = 3; update t set amount = 3 where n = 5";

#[test]
pub fn a_summary_follows_writes_removals_and_reverts_of_any_strategy() {
    for target in ["strategy: scd1, key: [n], on_delete: delete", "strategy: replace, undo: true"] {
        let case = Case::new(FACTS);
        case.start("fact", &format!("target: {{{target}}}"));
        case.start("daily", DAILY);
        let same = || {
            case.same("select day, total from daily order by 1", "select day, sum(amount) from t group by 1 order by 1")
        };
        let moved = case.change("fact", MOVE);
        follows_closely(&case, "daily");
        same();
        case.revert(moved.id()).says("`daily`");
        follows_closely(&case, "daily");
        case.warehouse.expect("select total from daily order by day", &["15", "7", "1", "2"]);
        case.warehouse.exec("truncate fact");
        case.load("fact");
        follows(&case, "daily").says("truncated");
        same();
    }
}

#[test]
pub fn a_mart_reads_only_the_rows_that_were_written() {
    let case = Case::new(FACTS);
    case.start("dim", "target: {strategy: scd2, key: [n], on_delete: close}");
    let mart = |source: &str, key: &str| {
        format!(
            "source: {{connection: warehouse, table: dim, {source}}}, extract: {{method: upstream}}, \
             target: {{strategy: scd1, key: [{key}], on_delete: delete, names: {{key: null}}}}"
        )
    };
    case.start("versions", &mart("columns: [dw_key, amount, dw_current]", "dw_key"));
    case.start("current", &mart("columns: [n, amount], where: dw_current", "n"));
    for amount in [1, 2] {
        case.change(
            "dim",
            &format!("update t set amount = {amount} where n = 1; delete from t where n = {amount} + 1"),
        );
        follows_closely(&case, "versions").counts("read: 3, inserted: 1, updated: 2");
        follows_closely(&case, "current").counts("updated: 1, deleted: 1, unchanged: 0");
    }
    case.same("select n, amount from current order by 1", "select n, amount from t order by 1");
    assert_eq!(case.idle("versions").count("read"), 0);
}

#[test]
fn a_copy_leaves_out_the_bookkeeping_that_its_own_target_has() {
    let case = Case::new(FACTS);
    case.start("fact", "target: {strategy: scd1, key: [n]}");
    let read = "source: {connection: warehouse, table: fact}, extract: {method: upstream}";
    case.start("copy", &format!("{read}, target: {{strategy: scd2, key: [n], on_delete: close}}"));
    case.change("fact", "update t set amount = 9 where n = 1");
    follows_closely(&case, "copy").counts("read: 1, updated: 1");
}

#[test]
fn a_table_that_only_sql_names_is_needed_and_a_jobs_own_makes_it_stale() {
    let case = Case::new(FACTS);
    case.start("fact", "target: {table: dw.fact, strategy: scd1, key: [n]}");
    let keyed = "target: {strategy: scd1, key: [n]}";
    case.start("step", &format!("transform: [derive: {{most: (select max(amount) from dw.fact)}}], {keyed}"));
    case.start("query", &format!("source: {{connection: warehouse, query: select n from dw.fact}}, {keyed}"));
    case.change("fact", "update t set amount = 99 where n = 1");
    for job in ["step", "query"] {
        assert_eq!(case.get(&format!("/v1/jobs/{job}")).ok()["needs"], json!(["fact"]));
        assert_eq!(stale(&case, job), json!(true));
        follows(&case, job);
    }
    case.start("own", keyed);
    case.start(
        "own",
        &format!("transform: [join: {{table: own, match: {{amount: n}}, take: {{day: theirs}}}}], {keyed}"),
    );
    assert_eq!(stale(&case, "own"), json!(true));
    follows(&case, "own");
}

#[test]
fn it_takes_a_job_to_follow() {
    let case = Case::new(FACTS);
    case.refuses("extract: {method: upstream}, target: {strategy: scd1, key: [n]}", "`warehouse`");
    case.refuses(DAILY, "none loads fact");
    case.start("fact", "target: {strategy: append, key: [n]}");
    case.start("daily", DAILY);
    case.delete("/v1/jobs/fact").problem(409, "conflict");
}

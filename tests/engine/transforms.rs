//! Steps, checks, partitions and indexes.

use itertools::Itertools;

use super::case::Case;

const CATCHES: &str = "
    create table t (id int primary key, boat text, fish text, kilos int, year int, month int);
    insert into t values (1, 'Ada', 'COD', 30, 2020, 1), (2, 'Ada', 'EEL', 2, 2020, 2), (3, 'Ada', 'EEL', 4, 2021, 1),
                         (4, 'Bo', 'COD', 10, 2020, 1), (5, 'Bo', 'RAY', null, null, null)";

/// Loads the catches through `steps`, and gives the sorted `columns` of the result.
#[track_caller]
fn shaped(case: &Case, steps: &str, columns: &str) -> String {
    let name = format!("shaped_{}", rand::random::<u32>());
    case.start(&name, &format!("transform: [{steps}], target: {{strategy: replace}}"));
    case.warehouse.rows(&format!("select {columns} from {name}")).iter().sorted().join(" ")
}

#[test]
pub fn steps_on_single_rows() {
    let case = Case::new(CATCHES);
    let swap = "{filter: id = 1}, {derive: {year: month, month: year}}, {rename: {boat: vessel}}";
    assert_eq!(shaped(&case, swap, "vessel, year, month"), "Ada|1|2020");
    let fill = "{filter: id = 5}, {defaults: {kilos: 0}}, {select: [kilos, year]}";
    assert_eq!(shaped(&case, fill, "kilos, year"), "0|~");
    let bands = "{bucket: {column: kilos, as: size, edges: [4, 10, 20]}}";
    assert_eq!(shaped(&case, bands, "id, size"), "1|20.. 2|..4 3|4..10 4|10..20 5|~");
    let free = "{sql: \"select id, lower(fish) as fish from input where id > 3\"}";
    assert_eq!(shaped(&case, free, "id, fish"), "4|cod 5|ray");
}

#[test]
pub fn steps_across_rows() {
    let case = Case::new(CATCHES);
    assert_eq!(shaped(&case, "{latest: {by: [boat], order_by: [year, month]}}", "id"), "3 4");
    let running =
        "{filter: year > 0}, {running_total: {by: [boat], order_by: [year, month], value: kilos, as: so_far}}";
    assert_eq!(shaped(&case, running, "id, so_far"), "1|30 2|32 3|36 4|10");
    let wide = "{pivot: {by: [boat], column: fish, value: kilos, aggregate: sum, into: {COD: cod, EEL: eel}}}";
    assert_eq!(shaped(&case, wide, "boat, cod, eel"), "Ada|30|6 Bo|10|~");
    let folded = "{aggregate: {by: [boat], measures: {kinds: \"string_agg(distinct fish, '+' order by fish)\"}}}";
    assert_eq!(shaped(&case, folded, "boat, kinds"), "Ada|COD+EEL Bo|COD+RAY");
    let levels = "{filter: year > 0}, {aggregate: {rollup: [year, month], measures: {kilos: sum(kilos)}}}";
    assert_eq!(
        shaped(&case, levels, "dw_level, year, month, kilos"),
        "0|~|~|46 1|2020|~|42 1|2021|~|4 2|2020|1|40 2|2020|2|2 2|2021|1|4"
    );
}

#[test]
pub fn joins_to_a_warehouse_table() {
    let case = Case::new(CATCHES);
    case.warehouse.exec(
        "create table prices (code text, since int, euros int);
         insert into prices values ('COD', 2019, 5), ('COD', 2021, 7), ('COD', 2030, 99), ('EEL', 2019, 20)",
    );
    let join = |kind| {
        format!(
            "{{join: {{table: prices, type: {kind}, match: {{fish: code}}, take: {{euros: price}}, \
                       where: since < 2025, pick: [since]}}}}"
        )
    };
    assert_eq!(shaped(&case, &join("left"), "id, price"), "1|7 2|20 3|20 4|7 5|~");
    assert_eq!(shaped(&case, &join("inner"), "id"), "1 2 3 4");
}

#[test]
pub fn a_rejected_row_is_listed_once_and_never_taken_for_a_delete() {
    let case = Case::new("create table t (id int, kilos int); insert into t values (1, 5), (2, 6)");
    case.start(
        "d",
        "checks: [{name: keyed, sql: id is not null}, {name: weighed, sql: kilos > 0}, \
                  {name: light, sql: kilos < 100, on_fail: warn}, {name: afloat, sql: id is distinct from 13, on_fail: fail}], \
         max_rejects: 2, target: {strategy: scd2, key: [id], on_delete: close}",
    );
    let run = case.change("d", "update t set kilos = null where id = 2; insert into t values (null, -1), (3, 500)");
    let run = run.counts("inserted: 1, deleted: 0, rejected: 2").says("light");
    let rejects = case.get(&format!("/v1/runs/{}/rejects", run.id())).items();
    assert_eq!(rejects.iter().map(|reject| reject["check"].as_str().unwrap()).sorted().join(" "), "keyed weighed");
    case.warehouse.expect("select id, kilos from d where dw_current order by 1", &["1|5", "2|6", "3|500"]);
    case.source.exec("insert into t values (13, 1)");
    case.fails("d", "check_failed").says("afloat");
    case.source.exec("update t set id = 14, kilos = 0 where id = 13");
    case.fails("d", "check_failed").says("max_rejects");
}

#[test]
fn partitions_appear_as_rows_need_them_with_the_indexes_asked_for() {
    let case = Case::new(
        "create table t (id int primary key, landed date, boat text);
         insert into t values (1, '2020-02-29', 'Ada'), (2, '2020-03-01', 'Bo'), (3, '2020-03-31', 'Cy')",
    );
    case.start(
        "d",
        "target: {strategy: scd1, key: [id], partition: {column: landed, every: 1mo}, \
                  indexes: [{columns: [landed], using: brin}, {expression: upper(boat)}]}",
    );
    case.change("d", "update t set landed = '2023-11-11' where id = 1; insert into t values (4, null, 'Di')");
    case.same("select id, landed, boat from d", "table t");
    case.warehouse
        .expect("select array_agg(id order by id) from d group by tableoid order by 1", &["{1}", "{2,3}", "{4}"]);
    case.warehouse.expect("select count(*) from pg_indexes where tablename = 'd' and indexdef ~ 'brin|upper'", &["2"]);
}

#[test]
fn an_incremental_job_may_use_a_window_function_only_within_the_groups_that_it_reads() {
    let case = Case::new(CATCHES);
    let job = |regroup: &str, window: &str| {
        format!(
            "extract: {{method: watermark, column: id, regroup: [{regroup}]}}, target: {{strategy: scd1, key: [id]}}, \
             transform: [{{derive: {{total: 'sum(kilos) over ({window})'}}}}]"
        )
    };
    case.refuses(&job("", "partition by boat"), "looks across rows");
    case.refuses(&job("boat", "partition by fish order by boat"), "differ in `boat`");
    case.start("d", &job("boat", "partition by boat"));
    case.change("d", "insert into t values (6, 'Ada', 'COD', 4)").counts("inserted: 1, updated: 3");
    case.warehouse.expect("select distinct boat, total from d order by 1", &["Ada|40", "Bo|10"]);
}

#[test]
fn members_that_came_before_their_periods_partition_move_into_it() {
    let case = Case::new(
        "create table t (day date, boat text); insert into t values ('2020-01-01', 'Ada');
         create table sales as select 1 as id, date '2021-05-05' as day",
    );
    let monthly = "strategy: scd1, partition: {column: day, every: 1mo}";
    case.start("boats", &format!("target: {{{monthly}, key: [boat], unknown_member: {{day: '1900-01-01'}}}}"));
    case.start("days", &format!("target: {{{monthly}, key: [day], inferred_members: true}}"));
    case.start(
        "facts",
        "source: {table: sales}, target: {strategy: append, key: [id]}, \
         transform: [{lookup: {job: days, match: {day: day}, as: day_key, missing: infer}}]",
    );
    case.change("boats", "insert into t values ('1900-01-05', 'Bo'), ('2021-05-05', 'Cy')").counts("inserted: 2");
    case.warehouse.expect("select dw_key < 0, boat from boats_1900_01 order by day", &["t|~", "f|Bo"]);
    case.load("days").counts("inserted: 1, updated: 1");
    case.warehouse.expect("select boat from facts join days on dw_key = day_key", &["Cy"]);
}

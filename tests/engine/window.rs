//! Closed calendar windows.

use super::case::Case;

#[test]
fn days_end_in_the_business_zone_and_any_range_can_be_loaded_again() {
    // Clocks in Chicago went forward on 13 March 2022, a day of 23 hours.
    let case = Case::new(
        "create table t (id int, sold timestamptz, price int default 1);
         insert into t values (1, '2022-03-12 23:59:59-06'), (2, '2022-03-13 00:00-06'), (3, '2022-03-13 23:59:59-05'),
                              (4, '2022-03-14 00:00-05'), (5, now() + interval '10 minutes')",
    );
    case.start(
        "d",
        "extract: {method: window, column: sold, every: 1d, timezone: America/Chicago, start: '2022-03-13'}, \
         target: {strategy: replace}",
    );
    case.warehouse.expect("select id from d order by 1", &["2", "3", "4"]);
    case.source.exec("update t set price = 9; delete from t where id = 2");
    case.idle("d");
    case.load_with("d", "window: {from: '2022-03-13', to: '2022-03-14'}").counts("inserted: 1, deleted: 2");
    case.warehouse.expect("select id, price from d order by 1", &["3|9", "4|1"]);
    case.idle("d");
    case.load_with("d", "mode: full");
    case.warehouse.expect("select id, price from d order by 1", &["3|9", "4|9"]);
}

#[test]
fn a_window_is_read_again_until_the_transactions_of_its_time_have_ended() {
    let case = Case::new("create table t as select 1 as id, now() - interval '9 days' as sold");
    case.job(
        "d",
        "extract: {method: window, column: sold, every: 1d, start: '2022-01-01'}, target: {strategy: replace}",
    );
    let slow = case.source.session();
    slow.exec("begin; insert into t values (2, current_date - interval '1 minute')");
    case.load("d");
    slow.exec("commit");
    case.load("d");
    case.same("select id from d", "select id from t");
}

#[test]
fn a_target_that_holds_the_windows_column_in_another_type_loses_no_row() {
    let case = Case::new("create table t as select 1 as id, timestamptz '2022-01-05 00:30+09' as at");
    case.warehouse.exec("create table d (id int, at timestamp, dw_run_id bigint); create table refused (like d)");
    let job = "extract: {method: window, column: at, every: 1d, timezone: Asia/Tokyo}, target: {strategy: replace}";
    case.start("d", job);
    case.load_with("d", "window: {from: '2022-01-04', to: '2022-01-05'}").counts("deleted: 0");
    case.load_with("d", "window: {from: '2022-01-05', to: '2022-01-06'}").counts("inserted: 1, deleted: 1");
    case.warehouse.exec("alter table refused alter at type date; insert into refused values (1, '2022-01-05')");
    case.refuses(job, "as date");
}

#[test]
pub fn a_keyed_row_that_moves_to_a_reloaded_window_leaves_its_old_one() {
    let case = Case::new("create table t as select 1 as id, date '2022-01-05' as day");
    case.start("d", "extract: {method: window, column: day, every: 1d}, target: {strategy: replace, key: [id]}");
    case.source.exec("update t set day = '2022-01-09'");
    case.load_with("d", "window: {from: '2022-01-09', to: '2022-01-10'}").counts("inserted: 1, deleted: 1");
    case.same("select id, day from d", "table t");
}

#[test]
fn a_row_that_is_not_yet_due_holds_its_key_without_being_loaded() {
    let case = Case::new(
        "create table t (berth text, day date, sailed boolean);
         insert into t values ('A', '2022-01-05', false), ('B', '2022-01-05', false), ('C', '2022-01-05', false)",
    );
    case.start(
        "d",
        "source: {deleted_when: sailed}, extract: {method: window, column: day, every: 1d}, \
         target: {strategy: scd1, key: [berth], on_delete: delete, max_delete_ratio: 1}",
    );
    case.source.exec("update t set sailed = berth <> 'C'; insert into t values ('A', current_date + 2, false)");
    case.load_with("d", "window: {from: '2022-01-05', to: '2022-01-06'}").counts("updated: 0, deleted: 1");
    case.warehouse.expect("select berth, day from d order by 1", &["A|2022-01-05", "C|2022-01-05"]);
    case.untouched("d", "mode: full").quiet();
}

#[test]
fn a_rejected_row_is_read_again_with_all_that_share_its_time() {
    let case = Case::new(
        "create table t (day date, kilos int);
         insert into t values ('2022-01-05', 1), ('2022-01-05', -2), ('2022-01-06', 4)",
    );
    case.start(
        "d",
        "extract: {method: window, column: day, every: 1d}, \
         checks: [{name: weighed, sql: kilos > 0}], target: {strategy: replace}",
    )
    .counts("rejected: 1");
    case.change("d", "update t set kilos = 2 where kilos < 0").counts("read: 2, rejected: 0");
    case.same("select day, kilos from d", "table t");
}

#[test]
fn a_first_load_into_a_table_that_has_rows_deletes_those_that_the_source_lacks_and_has_not_purged() {
    let case = Case::new("create table t (id int primary key, day date); insert into t values (1, '2022-01-01')");
    for (name, target) in [
        ("d", "strategy: scd1, key: [id], on_delete: delete, names: {key: null, run_id: null}"),
        ("e", "strategy: replace, names: {run_id: null}"),
    ] {
        case.warehouse.exec(&format!(
            "create table {name} (id int, day date); insert into {name} values (2, '2022-01-02'), (3, '2021-01-01')"
        ));
        case.start(name, &format!("extract: {{method: window, column: day, every: 1d}}, target: {{{target}}}"));
        case.warehouse.expect(&format!("select id from {name} order by 1"), &["1", "3"]);
    }
}

#[test]
fn only_a_full_run_deletes_what_the_source_has_purged() {
    let case = Case::new(
        "create table t (id int, code text, day date, kilos int);
         insert into t values (1, 'a', '2022-01-01', 1), (2, 'b', '2022-01-02', 2), (3, 'c', '2022-01-02', 3)",
    );
    let job = |steps: &str, target: &str| {
        format!("extract: {{method: window, column: day, every: 1d}}, transform: [{steps}], target: {{{target}}}")
    };
    let keyed = |key: &str| format!("strategy: scd1, key: [{key}], on_delete: delete");
    let light = "filter: kilos < 3";
    let edits = [
        ("replaced", job("", "strategy: replace"), job(light, "strategy: replace")),
        ("filtered", job("", &keyed("id")), job(light, &keyed("id"))),
        ("rekeyed", job("", &keyed("id")), job(light, &keyed("code"))),
        (
            "computed",
            job("derive: {k: code}", &keyed("k")),
            job(&format!("derive: {{k: upper(code)}}, {light}"), &keyed("k")),
        ),
    ];
    edits.iter().for_each(|(name, before, _)| drop(case.start(name, before)));
    case.source.exec("delete from t where id = 1");
    for (name, _, after) in &edits {
        case.start(name, after).says("everything");
        case.warehouse.expect(&format!("select id from {name} order by 1"), &["1", "2"]);
        case.load_with(name, "mode: full");
        case.warehouse.expect(&format!("select id from {name}"), &["2"]);
    }
}

#[test]
fn a_key_that_a_row_has_left_is_deleted_again_after_a_revert() {
    let case = Case::new(
        "create table t (id int primary key, code text, day date);
         insert into t values (1, 'a', current_date - 2), (2, 'z', current_date - 2)",
    );
    let extract = "extract: {method: window, column: day, every: 1d, lookback: 7d}";
    case.start("d", &format!("{extract}, target: {{strategy: scd1, key: [code], on_delete: delete}}"));
    case.revert(case.change("d", "update t set code = 'b' where id = 1").counts("deleted: 1").id());
    case.load("d").counts("inserted: 1, deleted: 1");
}

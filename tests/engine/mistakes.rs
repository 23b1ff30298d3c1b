//! Bad jobs and bad data are named, and change nothing.

use super::case::Case;

#[test]
fn a_job_that_has_no_meaning_is_refused_by_name() {
    let case = Case::new(
        "create table t (id int primary key, port text, day date, tons int);
         create view ports as select id, port from t;
         create table clash (id int primary key, dw_key int);
         create table verbose_names (id int, a_column_name_that_leaves_no_room_for_the_prefix_of_type_three int)",
    );
    let scd1 = "target: {strategy: scd1, key: [id]}";
    for (definition, culprit) in [
        ("target: {strategy: scd2}".to_owned(), "key"),
        ("target: {strategy: scd2, key: [id], track: [prot]}".to_owned(), "prot"),
        ("target: {strategy: scd2, key: [id], overwite: [port]}".to_owned(), "overwite"),
        ("target: {strategy: scd3, key: [id], on_delete: close}".to_owned(), "on_delete"),
        ("target: {strategy: scd2, key: [id], history: [version], on_delete: close}".to_owned(), "close"),
        ("source: {table: verbose_names}, target: {strategy: scd3, key: [id]}".to_owned(), "63"),
        (format!("source: {{table: atlantis}}, {scd1}"), "atlantis"),
        (format!("source: {{table: clash}}, {scd1}"), "dw_key"),
        (format!("source: {{deleted_when: tons < 0}}, {scd1}"), "deleted_when"),
        (format!("source: {{where: 'true; drop table t'}}, {scd1}"), "where"),
        (format!("source: {{table: ports}}, extract: {{method: trigger}}, {scd1}"), "trigger"),
        (format!("extract: {{method: watermark, column: port}}, {scd1}"), "port"),
        (format!("transform: [{{derive: {{x: tonns + 1}}}}], {scd1}"), "derive"),
        ("extract: {method: watermark, column: day}, target: {strategy: replace}".to_owned(), "replace"),
        (
            format!("extract: {{method: trigger}}, transform: [{{latest: {{by: [port], order_by: [day]}}}}], {scd1}"),
            "regroup",
        ),
        (
            "extract: {method: window, column: day, every: 1d}, target: {strategy: replace}, \
             transform: [{running_total: {by: [port], order_by: [day], value: tons, as: so_far}}]"
                .to_owned(),
            "regroup",
        ),
    ] {
        case.refuses(&definition, culprit);
    }
}

#[test]
fn duplicate_and_null_keys_fail_first_and_later_loads_until_mended() {
    // The first two keys would be equal if their parts were strung together.
    let case = Case::new(
        "create table t (line text, berth text, copy int);
         insert into t values ('ab', 'c', 0), ('a', 'bc', 0), ('twin', 'north', 0), ('twin', 'north', 1)",
    );
    case.job("d", "target: {strategy: scd2, key: [line, berth]}");
    case.fails("d", "duplicate_key").says("twin");
    case.change("d", "delete from t where copy = 1").counts("inserted: 3");
    // An exact copy of an unchanged row is a duplicate too.
    case.source.exec("insert into t values ('twin', 'north', 0)");
    case.fails("d", "duplicate_key").says("north");
    case.source.exec("delete from t where line = 'twin'; insert into t values ('half', null, 0)");
    case.fails("d", "null_key").says("half");
}

#[test]
fn the_delete_guard_stops_a_shrunken_or_empty_source_until_forced() {
    let case = Case::new("create table t as select generate_series(1, 400) as id");
    case.start("kept", "target: {strategy: scd2, key: [id], on_delete: close}");
    case.start("swapped", "target: {strategy: replace}");
    case.start("unguarded", "target: {strategy: scd1, key: [id], on_delete: delete, max_delete_ratio: 1}");
    case.source.exec("delete from t where id > 37");
    case.fails("kept", "guard_tripped").says("363");
    case.fails("swapped", "guard_tripped");
    case.load("unguarded").counts("deleted: 363");
    case.load_with("kept", "force: true").counts("deleted: 363");
    case.source.exec("truncate t");
    case.fails("kept", "guard_tripped");
}

#[test]
fn an_ignored_deletion_draws_a_warning() {
    let case = Case::new("create table t as select generate_series(1, 3) as id");
    case.start("d", "target: {strategy: scd1, key: [id]}");
    case.source.exec("delete from t where id = 3");
    case.idle("d").says("on_delete");
}

#[test]
fn a_first_load_through_steps_names_the_rows_and_the_step_at_fault() {
    let case = Case::new("create table t (id int, tons int, since date); insert into t values (1, 5, '2020-01-01')");
    case.job(
        "d",
        "transform: [{derive: {share: 100 / tons}}], checks: [{name: light, sql: tons < 50, on_fail: fail}], \
         target: {strategy: scd2, key: [id], effective: since}",
    );
    let faults = [
        ("1, 6, '2020-01-01'", "duplicate_key", "(id) = (1)"),
        ("null, 6, '2020-01-01'", "null_key", "(id)"),
        ("2, 6, null", "bad_value", "`since`"),
        ("2, 60, '2020-01-01'", "check_failed", "`light`"),
        ("2, 0, '2020-01-01'", "bad_value", "transform[0].derive"),
    ];
    for (row, code, culprit) in faults {
        case.source.exec(&format!("delete from t where tons <> 5; insert into t values ({row})"));
        case.fails("d", code).says(culprit);
    }
    case.change("d", "delete from t where tons <> 5").counts("inserted: 1");
}

#[test]
fn what_only_a_run_can_find_wrong_is_still_blamed_on_its_field() {
    let case = Case::new("create table t (id int primary key, tons int); insert into t values (1, 5)");
    case.refuses("target: {strategy: scd2, key: [id], open_end: '2020-12-31'}", "target.open_end");
    case.refuses("target: {strategy: scd1, key: [id], unknown_member: {tons: heavy}}", "target.unknown_member");
    case.warehouse.exec("create table refused (id int, tons int, owner text not null, dw_run_id bigint)");
    case.refuses("target: {strategy: append, key: [id]}", "`owner`");
    case.job("d", "transform: [{derive: {n: 'generate_series(1, 2)'}}], target: {strategy: append, key: [id]}");
    case.fails("d", "duplicate_key");
}

//! What MySQL holds and PostgreSQL cannot.

use super::MySqlCase;

const FLAWED: &str = r"
    set sql_mode = 'ALLOW_INVALID_DATES';
    create table t (id int primary key, due date, seen timestamp null, note text, stamp int);
    insert into t values (1, '2022-02-28', null, 'sound', 1), (2, '2022-02-30', 0, 'sound', 1),
                         (3, '2022-00-00', null, 'sound', 1), (4, null, null, 'a\0b', 1), (5, null, null, null, 2)";

fn job(policy: &str, extract: &str, key: &str) -> String {
    format!(
        "source: {{on_bad_value: {policy}}}, extract: {{{extract}}}, \
         target: {{strategy: scd2, key: [{key}], on_delete: close}}"
    )
}

#[test]
fn a_bad_value_fails_the_run_and_is_named_with_its_key() {
    let case = MySqlCase::new(FLAWED);
    case.job("d", &job("fail", "", "id"));
    case.fails("d", "bad_value").says("`due`").says("id = 2");
    case.source.exec("delete from t where id in (2, 3)");
    case.fails("d", "bad_value").says("`note`").says("NUL").says("id = 4");
}

#[test]
fn bad_values_set_to_null_are_counted() {
    let case = MySqlCase::new(FLAWED);
    case.start("d", &job("set_null", "", "id")).counts("inserted: 5").says("`due`").says("NULL: 2");
    case.warehouse.expect(
        "select due, seen, note from d where id < 5 order by id",
        &["2022-02-28|~|sound", "~|~|sound", "~|~|sound", "~|~|~"],
    );
    case.idle("d");
}

#[test]
fn a_rejected_row_is_no_delete_and_loads_once_it_is_corrected() {
    let case = MySqlCase::new(FLAWED);
    case.start("d", &job("reject", "method: watermark, column: stamp", "id")).counts("inserted: 2, rejected: 3");
    case.change("d", "update t set note = 'mended' where id = 4").counts("inserted: 1, rejected: 2");
    case.source.exec("update t set due = 0 where id = 1");
    case.load_with("d", "mode: full").counts("updated: 0, deleted: 0, rejected: 3");
}

#[test]
fn a_key_is_never_altered() {
    let case = MySqlCase::new("set sql_mode = ''; create table t (day date); insert into t values (0), ('2022-01-01')");
    case.job("d", &job("set_null", "", "day"));
    case.fails("d", "bad_value").says("never altered");
    case.start("d", &job("reject", "method: trigger", "day")).counts("inserted: 1, rejected: 1");
    case.change("d", "update t set day = '2022-01-02' where day = 0").counts("inserted: 1, rejected: 0");
}

#[test]
fn a_bad_state_that_has_passed_does_not_stop_capture() {
    let case = MySqlCase::new("set sql_mode = ''; create table t (id int primary key, due timestamp null)");
    case.start("d", &job("fail", "method: trigger", "id"));
    case.source.exec("insert into t values (1, 0)");
    case.fails("d", "bad_value");
    case.change("d", "update t set due = '2022-01-01'").counts("inserted: 1").says("not recorded: 1");
}

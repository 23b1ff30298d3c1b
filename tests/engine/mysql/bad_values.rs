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
    case.change("d", "update t set due = '2022-01-01'").counts("inserted: 1, rejected: 1");
}

#[test]
fn a_byte_that_the_character_set_does_not_define_is_a_bad_value() {
    let case = MySqlCase::new(
        "set sql_mode = '';
         create table t (id int primary key, czech text charset cp1250, thai char(4) charset tis620,
                         japanese varchar(4) charset cp932);
         insert into t values (1, 'č?', 'ก', _cp932 x'EEE03F'), (2, _cp1250 x'3F81', '', null),
                              (3, '', _tis620 x'DB', null)",
    );
    case.job("d", &job("fail", "", "id"));
    case.fails("d", "bad_value").says("`czech`").says("does not define").says("id = 2");
    case.start("d", &job("set_null", "method: trigger", "id")).says("`czech`").says("`thai`");
    case.change("d", "insert into t select id + 3, czech, thai, japanese from t; delete from t where id < 4");
    case.warehouse.expect(
        "select czech, thai, japanese, count(*) from d group by 1, 2, 3 order by min(id)",
        &["č?|ก|髙?|2", "~||~|2", "|~|~|2"],
    );
}

#[test]
fn a_key_that_would_not_find_its_row_again_is_rejected_and_passes_for_no_other() {
    let case = MySqlCase::new(
        "set sql_mode = '';
         create table t (id varchar(4) charset cp1250 collate cp1250_bin, kanji varchar(4) charset cp932, stamp int);
         insert into t values ('?', '髙', 1), (_cp1250 x'81', _cp932 x'EEE0', 2), ('č', '魚', 3)",
    );
    case.job("d", &job("set_null", "", "id"));
    case.fails("d", "bad_value").says("never altered").says("id = 0x81");
    for key in ["id", "kanji"] {
        case.start(key, &job("reject", "method: watermark, column: stamp", key));
    }
    case.idle("id").counts("rejected: 1");
    case.idle("kanji").counts("rejected: 1");
    case.source.exec("update t set id = 'x', kanji = 'x' where stamp = 2");
    for key in ["id", "kanji"] {
        case.load(key).counts("inserted: 1, deleted: 0, rejected: 0");
        case.same(&format!("select id, kanji from {key} where dw_current"), "select id, kanji from t");
    }
}

#[test]
fn a_bad_group_does_not_pass_for_the_null_group() {
    let case = MySqlCase::new(
        "set sql_mode = ''; create table t (id int primary key, port varchar(4) charset cp1250, stamp int);
         insert into t values (1, null, 1), (2, 'Cork', 2)",
    );
    let by_port = "method: watermark, column: stamp, regroup: [port]";
    case.start("nulling", &job("set_null", by_port, "id"));
    case.start("d", &job("reject", by_port, "id"));
    case.change("d", "insert into t values (3, _cp1250 x'81', 3), (4, 'Cork', 4)").counts("deleted: 0, rejected: 1");
    case.fails("nulling", "bad_value").says("never altered");
    case.change("d", "update t set port = 'Riga' where id = 3").counts("inserted: 1, deleted: 0");
}

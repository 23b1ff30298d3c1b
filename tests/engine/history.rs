//! How `scd2` numbers, dates and ends versions.

use super::case::Case;

const SHIPS: &str = "create table t (id int primary key, port text, seen timestamptz);
                     insert into t values (1, 'Brest', '2021-05-01'), (2, 'Cork', '2021-05-01')";

#[test]
pub fn a_value_that_comes_back_is_a_new_version_starting_where_the_last_ends() {
    let case = Case::new(SHIPS);
    case.start("d", "target: {table: fleet.ships, strategy: scd2, key: [id]}").counts("read: 2, inserted: 2");
    for port in ["Vigo", "Brest"] {
        case.change("d", &format!("update t set port = '{port}' where id = 1")).counts("updated: 1, unchanged: 1");
    }
    case.warehouse.expect(
        "select port, dw_valid_from = lag(dw_valid_to) over (order by dw_version)
           from fleet.ships where id = 1 order by dw_version",
        &["Brest|~", "Vigo|t", "Brest|t"],
    );
}

#[test]
pub fn stepped_keys_under_other_names_with_version_numbers_alone() {
    let case = Case::new(SHIPS);
    case.source.exec("delete from t where id = 2");
    case.start(
        "d",
        "target: {strategy: scd2, key: [id], history: [version], key_step: 100, names: {key: sk, version: rev, run_id: null}}",
    );
    case.change("d", "update t set port = 'Vigo'; insert into t values (5, 'Riga')");
    case.change("d", "update t set port = 'Bari'");
    case.idle("d");
    case.warehouse.expect(
        "select sk, id, port, rev from d order by sk",
        &["100|1|Brest|0", "101|1|Vigo|1", "102|1|Bari|2", "200|5|Riga|0", "201|5|Bari|1"],
    );
    case.warehouse.expect("select count(*) from pg_attribute where attrelid = 'd'::regclass and attnum > 0", &["5"]);
}

#[test]
pub fn a_key_that_outgrows_its_step_fails_the_run() {
    let case = Case::new(SHIPS);
    case.start("d", "target: {strategy: scd2, key: [id], history: [flag], key_step: 2}");
    case.change("d", "update t set port = 'Vigo' where id = 2");
    case.warehouse
        .expect("select port, dw_current, dw_key % 2 from d where id = 2 order by 1", &["Cork|f|0", "Vigo|t|1"]);
    case.source.exec("update t set port = 'Bari'");
    case.fails("d", "key_step_exhausted");
}

#[test]
pub fn an_open_end_stands_in_for_null_and_bounds_effective_dates() {
    let case = Case::new(SHIPS);
    case.start(
        "d",
        "target: {strategy: scd2, key: [id], history: [dates], effective: seen, open_end: '2999-01-01', on_delete: mark}",
    );
    case.change("d", "delete from t where id = 2").counts("deleted: 1");
    case.idle("d");
    case.warehouse.expect(
        "select port, dw_deleted, dw_valid_to = '2999-01-01' from d order by id, dw_valid_from",
        &["Brest|f|t", "Cork|f|f", "Cork|t|t"],
    );
    for seen in ["null", "'infinity'", "'2999-01-01'"] {
        case.source.exec(&format!("update t set port = 'Vigo', seen = {seen}"));
        case.fails("d", "bad_value");
    }
}

#[test]
pub fn a_returning_key_starts_no_earlier_than_its_deletion() {
    let case = Case::new(SHIPS);
    case.start("d", "target: {strategy: scd2, key: [id], effective: seen, on_delete: close}");
    case.change("d", "delete from t where id = 2").counts("deleted: 1");
    case.change("d", "insert into t values (2, 'Cork', '2021-05-01')").counts("inserted: 1, updated: 0");
    case.warehouse.expect(
        "select dw_version, dw_valid_from > now() - interval '1 day' from d where id = 2 order by 1",
        &["0|f", "1|t"],
    );
}

#[test]
pub fn a_change_whose_date_has_not_advanced_is_dated_when_it_was_read() {
    let case = Case::new(SHIPS);
    case.start("d", "target: {strategy: scd2, key: [id], effective: seen}");
    case.change("d", "update t set port = 'Vigo', seen = seen - (id - 1) * interval '1 year'");
    case.warehouse.expect("select distinct dw_valid_from > now() - interval '1 hour' from d where dw_current", &["t"]);
}

#[test]
pub fn editing_track_makes_no_version_of_an_unchanged_row() {
    let case = Case::new(SHIPS);
    case.start("d", "target: {strategy: scd2, key: [id], track: [port]}");
    case.job("d", "target: {strategy: scd2, key: [id], track: [port, seen]}");
    case.idle("d");
}

#[test]
pub fn soft_deletes_and_filtered_rows_count_as_deleted_also_inside_the_warehouse() {
    let case = Case::new("");
    case.warehouse.exec(
        "create table berths (id int, depth int, closed boolean);
         insert into berths values (1, 9, false), (2, 9, null), (3, 9, false), (4, 9, true), (5, 1, false)",
    );
    case.start(
        "d",
        "source: {connection: warehouse, query: select * from berths, where: depth > 5, deleted_when: closed}, \
         target: {strategy: scd1, key: [id], on_delete: mark}",
    )
    .counts("inserted: 3");
    case.warehouse.exec("update berths set depth = 2 where id = 2; update berths set closed = true where id = 3");
    case.load("d").counts("deleted: 2");
    case.warehouse.expect("select id, depth, dw_deleted from d order by 1", &["1|9|f", "2|9|t", "3|9|t"]);
}

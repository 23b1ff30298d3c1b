//! Targets that siltline did not make, or that others have built on.

use super::case::Case;

const SHIPS: &str = "create table t (id int primary key, port text); insert into t values (1, 'Vigo'), (2, 'Cork')";

#[test]
fn a_table_with_its_own_names_flags_and_extra_columns_is_continued() {
    let case = Case::new(SHIPS);
    case.warehouse.exec(
        "create table d (ship_sk serial primary key, id int, port text, since timestamp, until timestamp, live smallint,
                         loaded_by text default 'legacy');
         insert into d (id, port, since, until, live)
         values (1, 'Riga', '2015-01-01', '2018-01-01', 0), (1, 'Brest', '2018-01-01', null, 1)",
    );
    case.start(
        "d",
        "target: {strategy: scd2, key: [id], history: [dates, flag], \
                  names: {key: ship_sk, valid_from: since, valid_to: until, current: live, run_id: null}}",
    )
    .counts("inserted: 1, updated: 1");
    case.warehouse.expect(
        "select port, live, until is null, loaded_by from d order by id, since",
        &["Riga|0|f|legacy", "Brest|0|f|legacy", "Vigo|1|t|legacy", "Cork|1|t|legacy"],
    );
}

#[test]
fn a_snapshot_table_without_a_surrogate_key_is_taken_over_with_no_new_versions() {
    let case = Case::new(SHIPS);
    case.warehouse.exec(
        "create table d (id int, port text, dbt_scd_id text, dbt_valid_from timestamp, dbt_valid_to timestamp);
         insert into d select *, md5(port), '2018-01-01' from (values (1, 'Vigo'), (2, 'Cork')) as ships (id, port)",
    );
    case.job(
        "d",
        "target: {strategy: scd2, key: [id], history: [dates], \
                  names: {key: null, run_id: null, valid_from: dbt_valid_from, valid_to: dbt_valid_to}}",
    );
    case.idle("d").counts("unchanged: 2");
    case.change("d", "update t set port = 'Bari' where id = 2");
    case.warehouse.expect("select port, dbt_valid_to is null from d order by 1", &["Bari|t", "Cork|f", "Vigo|t"]);
}

#[test]
fn replace_keeps_views_grants_and_what_an_open_reader_sees() {
    let case = Case::new("create table t as select unnest(array[4, 4, 5]) as tons");
    case.start("d", "target: {strategy: replace}");
    case.warehouse.exec("create view tonnage as select sum(tons) from d; grant select on d to pg_read_all_stats");
    let reader = case.warehouse.session();
    reader.exec("begin isolation level repeatable read; select 1");
    case.change("d", "update t set tons = tons + 1");
    reader.expect("table tonnage", &["13"]);
    case.warehouse.expect("select *, has_table_privilege('pg_read_all_stats', 'd', 'select') from tonnage", &["16|t"]);
}

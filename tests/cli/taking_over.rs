//! `siltline init --target`, on history tables laid out as other tools leave them.

use super::{cli, piped};
use crate::support::Rig;

const SOURCE: &str = r#"
    create table t (id int primary key, "homePort" text, updated_at timestamp not null);
    insert into t values (1, 'Vigo', '2020-01-01'), (2, 'Cork', '2018-01-01')"#;
/// Ship 1 has moved, and ship 2 has not.
const VERSIONS: &str = "(values (1, 'Riga', timestamp '2018-01-01', timestamp '2020-01-01', 0),
                                (1, 'Vigo', '2020-01-01', null, 1),
                                (2, 'Cork', '2018-01-01', null, 0)) as versions (id, port, since, until, version)";

/// Takes `d` over with no change to it, then loads one changed, one deleted and one new ship.
fn continued(columns: &str, values: &str, then: &str) -> Rig {
    let rig = Rig::new();
    rig.source.exec(SOURCE);
    rig.warehouse.exec(&format!(
        "create table d (id int, {columns}); insert into d select id, {values} from {VERSIONS}; {then}"
    ));
    let contents = || rig.warehouse.rows("select d::text from d order by 1");
    let before = contents();
    piped(&rig, "apply - --run", &cli(&rig, "init src t --target d").ok().out).ok().says("2 unchanged");
    assert_eq!(contents(), before);
    rig.source.exec(
        r#"update t set "homePort" = 'Bari', updated_at = '2022-01-01' where id = 1;
           delete from t where id = 2;
           insert into t values (3, 'Oban', '2023-01-01')"#,
    );
    rig.run("d").succeeded().counts("updated: 1, deleted: 1, inserted: 1");
    rig
}

#[test]
fn a_dbt_snapshot_keeps_its_dating_column_its_open_end_and_its_deletion_records() {
    let rig = continued(
        r#""homePort" text, updated_at timestamp, dbt_scd_id text, dbt_updated_at timestamp,
           dbt_valid_from timestamp, dbt_valid_to timestamp, dbt_is_deleted text"#,
        "port, since, md5(port), since, since, coalesce(until, '9999-12-31'), 'False'",
        "",
    );
    rig.warehouse.expect(
        r#"select "homePort", dbt_is_deleted, dbt_valid_from = updated_at from d
            where dbt_valid_to = '9999-12-31' order by id"#,
        &["Bari|False|t", "Cork|True|f", "Oban|False|t"],
    );
}

#[test]
fn a_dlt_table_keeps_its_spelling_and_gets_the_values_that_it_requires() {
    let rig = continued(
        "home_port varchar, updated_at timestamp, _dlt_valid_from timestamptz, _dlt_valid_to timestamptz,
         _dlt_load_id varchar not null, _dlt_id varchar not null",
        "port, since, since + '1 day', until + '1 day', '1700000000.1', md5(port)",
        "",
    );
    rig.warehouse.expect("select home_port from d where _dlt_valid_to is null order by id", &["Bari", "Oban"]);
}

#[test]
fn a_sqlmesh_table_is_found_through_its_view() {
    let rig = continued(
        "homeport text, updated_at timestamp, valid_from timestamp, valid_to timestamp",
        "port, since, case version when 0 then '1970-01-01' else since end, until",
        "create schema sqlmesh__marts; alter table d set schema sqlmesh__marts;
         alter table sqlmesh__marts.d rename to marts__d__123; create view d as table sqlmesh__marts.marts__d__123",
    );
    let current = "select homeport, valid_from::date from d where valid_to is null order by id";
    rig.warehouse.expect(current, &["Bari|2022-01-01", "Oban|2023-01-01"]);
}

#[test]
fn an_informatica_table_goes_on_in_steps_of_a_thousand() {
    let rig = continued(
        "homeport text, updated_at timestamp, pm_primarykey numeric(10) primary key, pm_current_flag smallint",
        "port, since, id * 1000 + version, (until is null)::int",
        "",
    );
    rig.warehouse.expect(
        "select pm_primarykey, pm_current_flag from d order by 1",
        &["1000|0", "1001|0", "1002|1", "2000|0", "3000|1"],
    );
}

#[test]
fn a_table_that_cannot_be_continued_is_refused_with_the_reason() {
    let rig = Rig::new();
    rig.source.exec(&format!("{SOURCE}; create view keyless as table t"));
    rig.warehouse
        .exec("create table d (id int, valid_from date, valid_to date, batch int not null); create view v as table d");
    cli(&rig, "init src t --target d").failed().says("needs a value in `batch`");
    cli(&rig, "init src keyless --target d").failed().says("has no key");
    cli(&rig, "init src t --target v").failed().says("is a view");
}

//! Sources whose columns change under a job.

use super::case::Case;

const SHIPS: &str = "
    create table t (id int primary key, telex text, harbor varchar(8), draught numeric(4, 1), built date);
    insert into t values (1, 'x1', 'Brest', 7.5, '1990-01-01'), (2, 'x2', 'Cork', 9.5, '1991-01-01')";

#[test]
pub fn an_added_column_is_filled_beyond_the_checkpoint_without_versions_then_tracked() {
    let case = Case::new(SHIPS);
    case.start("d", "extract: {method: watermark, column: built}, target: {strategy: scd2, key: [id]}");
    case.change("d", "alter table t add crew int default 12").says("crew");
    case.warehouse.expect("select id, crew, dw_version from d order by 1", &["1|12|0", "2|12|0"]);
    case.change("d", "update t set crew = 14 where id = 2").counts("updated: 1");
    case.warehouse.expect("select crew from d where id = 2 order by dw_version", &["12", "14"]);
}

#[test]
pub fn columns_are_dropped_renamed_and_widened_while_captured_changes_wait() {
    let case = Case::new(SHIPS);
    case.start("d", "extract: {method: trigger}, target: {strategy: scd2, key: [id]}");
    case.source.exec("update t set harbor = 'Vigo' where id = 2");
    case.change("d", "alter table t drop telex, alter draught type numeric(7, 3); alter table t rename harbor to port")
        .says("telex")
        .says("port")
        .says("draught");
    case.change("d", "insert into t values (3, 'Riga', 1234.567)");
    case.warehouse.expect(
        "select id, port, draught from d order by id, dw_version",
        &["1|Brest|7.500", "2|Cork|9.500", "2|Vigo|9.500", "3|Riga|1234.567"],
    );
    case.warehouse.expect("select telex from d where dw_version = 0 order by id", &["x1", "x2", "~"]);
}

#[test]
pub fn a_change_that_cannot_or_may_not_be_followed_writes_nothing() {
    let case = Case::new(SHIPS);
    case.start("d", "target: {strategy: scd2, key: [id]}");
    case.start("frozen", "target: {strategy: scd2, key: [id], on_schema_change: fail}");
    case.warehouse.exec("create view moorings as select harbor from d");
    case.source.exec("alter table t alter harbor type varchar(40)");
    case.fails("frozen", "schema_change").says("harbor");
    case.fails("d", "schema_change").says("moorings");
    case.untouched("d", "dry_run: true").failed("schema_change").says("moorings");
    case.warehouse.exec("drop view moorings");
    case.load("d").quiet();
    case.source.exec("alter table t alter telex type boolean using true");
    case.fails("d", "schema_change").says("telex").says("boolean").says("text");
}

#[test]
fn an_excluded_column_stays_out_under_a_new_name() {
    let case = Case::new("create table t as select 1 as id, 'private' as code");
    case.start("d", "source: {exclude: [code]}, target: {strategy: scd1, key: [id]}");
    for name in ["alter table t rename code to secret", "alter table t rename secret to hidden"] {
        case.change("d", name).quiet();
    }
    case.warehouse.expect("select * from d", &["1|1|1"]);
}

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

#[test]
pub fn a_key_that_was_deleted_when_a_fixed_column_was_filled_takes_its_value_on_return() {
    let case = Case::new("create table t (id int primary key); insert into t values (1), (2), (3)");
    let jobs = [
        ("closed", "full", "scd2, on_delete: close"),
        ("marked", "full", "scd2, on_delete: mark"),
        ("captured", "trigger", "scd2, on_delete: close"),
        ("in_place", "full", "scd1, on_delete: mark"),
    ];
    let change = |sql: &str, fixed: &str| {
        case.source.exec(sql);
        for (name, method, strategy) in jobs {
            let target = format!("target: {{key: [id], fixed: [{fixed}], strategy: {strategy}}}");
            case.start(name, &format!("extract: {{method: {method}}}, {target}"));
        }
    };
    change("", "");
    change("delete from t where id = 1", "");
    change("alter table t add yard int", "yard");
    change("delete from t where id = 2", "yard");
    change("insert into t values (1, 8), (2, 8)", "yard");
    for (name, ..) in jobs {
        let newest = format!("select distinct on (id) id, yard from {name} order by id, dw_key desc");
        case.warehouse.expect(&newest, &["1|8", "2|~", "3|~"]);
    }
}

#[test]
pub fn a_row_that_was_rejected_when_a_column_was_filled_is_filled_when_it_loads() {
    let case = Case::new("create table t (id int primary key, tons int); insert into t values (1, 5), (2, 5)");
    let job = |method: &str, roles: &str| {
        format!(
            "extract: {{method: {method}}}, checks: [{{name: weighed, sql: tons > 0}}], \
             target: {{strategy: scd2, key: [id], {roles}}}"
        )
    };
    let methods = ["full", "trigger"];
    let history = |name: &str, rows: &[&str]| {
        case.warehouse.expect(&format!("select id, crew, yard, note from by_{name} order by id, dw_version"), rows)
    };
    for method in methods {
        case.start(&format!("by_{method}"), &job(method, "track: [tons]"));
    }
    case.source.exec("alter table t add crew int default 3, add yard int default 3, add note int default 3");
    case.source.exec("update t set tons = 0 where id = 2");
    for method in methods {
        case.start(&format!("by_{method}"), &job(method, "track: [tons, crew], fixed: [yard]")).counts("updated: 1");
    }
    case.source.exec("update t set yard = 4, note = 4 where id = 1");
    for method in methods {
        case.idle(&format!("by_{method}")).counts("rejected: 1");
    }
    case.source.exec("update t set crew = 4 where id = 1");
    case.source.exec("update t set tons = 5 where id = 2");
    case.source.exec("update t set note = 6 where id = 2");
    for method in methods {
        let name = &format!("by_{method}");
        let before = case.contents(name);
        case.untouched(name, "dry_run: true").succeeded().counts("updated: 2");
        case.revert(case.load(name).counts("updated: 2").id());
        assert_eq!(case.contents(name), before);
        case.load(name);
        history(method, &["1|3|3|3", "1|4|3|4", "2|3|3|6"]);
    }
    case.source.exec("update t set crew = 7, yard = 7 where id = 2");
    for method in methods {
        case.load(&format!("by_{method}"));
        history(method, &["1|3|3|3", "1|4|3|4", "2|3|3|6", "2|7|3|6"]);
    }
}

#[test]
pub fn a_narrowed_column_keeps_its_type_and_history_its_long_values() {
    let case = Case::new(SHIPS);
    case.start("d", "extract: {method: trigger}, target: {strategy: scd2, key: [id]}");
    case.change(
        "d",
        "update t set harbor = 'Oslo'; alter table t alter harbor type varchar(4), alter id type smallint",
    );
    case.change("d", "alter table t alter harbor type varchar(12); update t set harbor = 'Southampton' where id = 1");
    case.warehouse.expect("select harbor from d where id = 1 order by dw_version", &["Brest", "Oslo", "Southampton"]);
}

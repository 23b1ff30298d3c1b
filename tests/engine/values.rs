//! Values and names arrive exactly, and compare exactly.

use itertools::Itertools;

use super::case::Case;
use crate::support::{Cluster, Rig};

/// A type, a value, and one that a careless comparison would take for it.
const LOOK_ALIKES: &[(&str, &str, &str)] = &[
    ("text", "null", "''"),
    ("text", "null", r"'\N'"),
    ("varchar(9)", "'a'", "'a '"),
    ("char(3)", "'a'", "'A'"),
    ("numeric(40, 12)", "987654321098765432109876543.000000000001", "987654321098765432109876543.000000000002"),
    ("numeric", "8", "-8"),
    ("float8", "'NaN'", "'-Infinity'"),
    ("float8", "0.1", "0.10000000000000002"),
    ("timestamptz", "'-infinity'", "'infinity'"),
    ("date", "'0753-04-21 BC'", "'0753-04-21'"),
    ("interval", "'1 mon'", "'30 days'"),
    ("json", r#"'{"k": 1}'"#, r#"'{"k":  1}'"#),
    ("jsonb", "null", "'null'"),
    ("xml", "'<p/>'", "'<q/>'"),
    ("point", "'(3,4)'", "'(4,3)'"),
    ("box", "'(0,0),(1,6)'", "'(0,0),(2,3)'"),
    ("bytea", r"'\x00'", r"'\x0000'"),
    ("int[]", "'{7,NULL}'", "'[3:4]={7,NULL}'"),
    ("tide", "'ebb'", "'flood'"),
    ("tide[]", "'{ebb,flood}'", "'{flood,ebb}'"),
    ("knots", "12", "13"),
    ("fix", "'(1,)'", r#"'(1,"")'"#),
    ("daterange", "'[2021-01-01,)'", "'empty'"),
    ("inet", "'192.0.2.0/24'", "'192.0.2.0/25'"),
    ("tsvector", "'sea:1'", "'sea:2'"),
    ("uuid", "null", "'00000000-0000-0000-0000-000000000000'"),
];

#[test]
fn every_type_survives_and_its_look_alikes_differ() {
    type LookAlikes<'a> = (&'a str, &'a str, &'a str);
    let list = |item: &dyn Fn(usize, LookAlikes) -> String| {
        LOOK_ALIKES.iter().enumerate().map(|(index, entry)| item(index, *entry)).join(", ")
    };
    let case = Case::new(&format!(
        "create type tide as enum ('ebb', 'flood'); create domain knots as int check (value >= 0);
         create type fix as (x int, label text);
         create table t (id int primary key, {});
         insert into t select id, {} from generate_series(0, {}) as id",
        list(&|index, (kind, _, _)| format!("c{index} {kind}")),
        list(&|_, (kind, value, _)| format!("({value})::{kind}")),
        LOOK_ALIKES.len()
    ));
    let jobs = ["full", "trigger"];
    let columns = list(&|index, _| format!("c{index}"));
    for job in jobs {
        case.start(job, &format!("extract: {{method: {job}}}, target: {{strategy: scd2, key: [id]}}"));
        case.idle(job);
    }
    // Each row changes in one column, and the last in none.
    for (index, (_, _, other)) in LOOK_ALIKES.iter().enumerate() {
        case.source.exec(&format!("update t set c{index} = {other} where id = {index}"));
    }
    for job in jobs {
        case.load(job).counts(&format!("updated: {}", LOOK_ALIKES.len()));
        case.same(&format!("select id, {columns} from \"{job}\" where dw_current"), "select * from t");
        case.untouched(job, "mode: full").quiet();
    }
}

#[test]
fn awkward_names_stay_names() {
    let case = Case::new(
        r#"create table "Cargo List" ("crateNo" int primary key, crateno int, "order" text, "x"");--" text, "λιμάνι" text);
           insert into "Cargo List" values (1, 10, 'a', 'b', 'Πάτρα')"#,
    );
    case.start("d", "source: {table: cargo list}, target: {table: Port.Cargo List, strategy: scd3, key: [crateNo]}");
    case.change("d", r#"update "Cargo List" set crateno = 11, "x"");--" = 'o''clock', "λιμάνι" = 'Βόλος'"#);
    case.warehouse.expect(
        r#"select "crateNo", previous_crateno, previous_order, "x"");--", "previous_λιμάνι" from "Port"."Cargo List""#,
        &["1|10|~|o'clock|Πάτρα"],
    );
}

#[test]
fn a_full_run_repairs_a_target_edited_by_hand() {
    let case = Case::new("create table t as select 1 as id, 'Brest' as port");
    case.start("d", "target: {strategy: scd1, key: [id]}");
    case.warehouse.exec("update d set port = 'Brets'");
    case.load("d").counts("updated: 1");
    case.same("select id, port from d", "select * from t");
}

#[test]
fn money_travels_as_its_amount() {
    let case = Case::new(
        "create table t (id int primary key, price money, fees money[]); insert into t values (1, 1500.25, '{2.5}')",
    );
    case.start("d", "target: {strategy: scd2, key: [id]}");
    case.warehouse.expect("select price, fees from d", &["1500.25|{2.50}"]);
    case.warehouse.exec("create table kept (dw_key bigserial, dw_run_id bigint, id int, price money, fees money[])");
    case.start("kept", "target: {strategy: scd1, key: [id]}");
    case.idle("kept");
    case.same("select id, price, fees from kept", "table t");
}

#[test]
fn money_keeps_its_amount_where_the_sources_currency_has_no_cents() {
    let server = Cluster::new();
    server.add_locale("ja_JP.UTF-8");
    server.session("postgres").exec("alter role postgres set lc_monetary = 'ja_JP.UTF-8'");
    let case = Case::on(
        Rig::on(server.database(), Cluster::shared().database(), |launch| launch),
        "create table t (id int primary key, price money); insert into t values (1, 1500)",
    );
    for job in ["full", "trigger"] {
        case.start(job, &format!("extract: {{method: {job}}}, target: {{strategy: scd2, key: [id]}}"));
    }
    case.source.exec("set lc_monetary = 'C'; update t set price = price * 2");
    case.source.exec("update t set price = price * 2");
    for (job, prices) in [("full", &["1500", "6000"][..]), ("trigger", &["1500", "3000", "6000"])] {
        case.load(job);
        case.warehouse.expect(&format!("select price from \"{job}\" order by dw_version"), prices);
    }
}

#[test]
pub fn a_column_that_is_named_like_a_system_column_loads_under_another_name() {
    let case = Case::new(
        "create table b (id int primary key, x int); insert into b values (1, 2), (2, -1);
         create view t as select id, x as xmin from b",
    );
    case.refuses("target: {strategy: scd1, key: [id]}", "`xmin`");
    case.start(
        "d",
        "source: {on_bad_value: reject}, transform: [{latest: {by: [id], order_by: [xmin]}}, {rename: {xmin: west}}], \
         checks: [{name: east, sql: west > 0}], target: {strategy: scd2, key: [id]}",
    );
    case.change("d", "update b set x = 3").counts("inserted: 1, updated: 1");
    case.warehouse.expect("select id, west from d order by 1, 2", &["1|2", "1|3", "2|3"]);
}

#[test]
fn a_renamed_label_of_an_enum_is_loaded_and_a_new_one_costs_nothing() {
    let case = Case::new(
        "create type sail as enum ('main', 'jib'); create table t (id serial primary key, sails sail[]);
         insert into t (sails) values ('{jib}')",
    );
    case.start("d", "extract: {method: watermark, column: id}, target: {strategy: scd1, key: [id]}");
    case.change("d", "alter type sail add value 'mizzen'").counts("read: 0");
    case.change("d", "alter type sail rename value 'jib' to 'genoa'").counts("updated: 1").says("enum");
    case.idle("d").counts("read: 0");
}

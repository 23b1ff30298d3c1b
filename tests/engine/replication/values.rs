//! Values that the log prints in its own way, or leaves out.

use super::{JOB, case, commit_each};
use crate::support::Db;

const LARGE: &str =
    "create table t (id int primary key, n int, body text); alter table t alter body set storage external;
                     insert into t values (1, 0, repeat('a', 9000));";
const SIZES: &str = "select id, n, size from d order by id, dw_version";

fn sized() -> String {
    format!("transform: [{{derive: {{size: length(body)}}}}, {{select: [id, n, size]}}], {JOB}")
}

#[test]
fn each_type_loads_as_a_read_of_the_table_does() {
    let case = case(
        "create type mood as enum ('ok', 'a b'); create type pair as (a int, b text); create domain short as varchar(3);
         create table t (id int primary key, f float8, r real, n numeric(9,3), m money, ts timestamptz, d date, i interval,
             b bytea, j json, jb jsonb, x xml, a text[], e mood, es mood[], p pair, s short, c char(4), bits bit(3), ip inet,
             g point, flag bool, odd text)",
    );
    for setting in
        ["datestyle = german", "intervalstyle = sql_standard", "extra_float_digits = -3", "bytea_output = escape"]
    {
        case.source.exec(&format!("alter database {} set {setting}", case.source.name()));
    }
    case.start("d", JOB);
    case.change(
        "d",
        r#"insert into t values (1, 0.1 + 0.2::float8, 1e-30, 1.5, -1234567.89, '2024-02-03 04:05:06.789+09', '0044-03-15 BC',
               '-1 day +2 hours', '\x00ff5c', '{"b": 1,  "a": 2}', '{"a": [1.10]}', 'text<a/>', '{NULL,"NULL","a,b"}', 'a b', '{ok}',
               (1, 'x "y"'), 'abc', 'ab', '101', '10.0.0.0/8', '(1.5,2)', true, E'tab\t\\N\n北');
           insert into t (id, f, ts, odd) values (2, 'NaN', 'infinity', '')"#,
    )
    .counts("inserted: 2");
    case.untouched("d", "mode: full").quiet();
    case.warehouse.expect("select m, d, b from d where id = 1", &[r"-1234567.89|0044-03-15 BC|\x00ff5c"]);
}

#[test]
fn a_large_value_that_an_update_leaves_alone_is_kept_through_changes_of_key() {
    let case = case(LARGE);
    case.start("d", &sized());
    commit_each(
        &case,
        "update t set n = 1; update t set id = 2; update t set n = 2; update t set id = 3;
         insert into t values (1, 7, repeat('b', 8000)); update t set n = 8 where id = 1; delete from t where id = 1",
    );
    case.load("d").counts("rejected: 0");
    case.warehouse.expect(SIZES, &["1|0|9000", "1|1|9000", "1|7|8000", "1|8|8000", "2|1|9000", "2|2|9000", "3|2|9000"]);
}

#[test]
pub fn a_large_value_that_has_since_been_replaced_comes_from_what_was_loaded() {
    let case = case(LARGE);
    case.start("copy", JOB);
    case.start("d", &sized());
    let replace =
        |n, size| commit_each(&case, &format!("update t set n = {n}; update t set body = repeat('b', {size})"));
    replace(1, 8000);
    case.load("copy");
    case.warehouse.expect("select n, length(body) from copy order by dw_version", &["0|9000", "1|9000", "1|8000"]);
    // Nothing holds the first value for this job, and it does not guess.
    assert_eq!(case.rejected(&case.load("d"), "n"), ["1"]);
    replace(2, 7000);
    case.load("d").counts("rejected: 0");
    case.warehouse.expect(SIZES, &["1|0|9000", "1|1|8000", "1|2|8000", "1|2|7000"]);
}

#[test]
fn a_generated_column_is_worked_out_for_each_state_or_refused_by_name() {
    let case = case(
        "create function own(int) returns int immutable return $1;
         create table t (id int primary key, n int, twice int generated always as (n * 2) stored,
                         mine int generated always as (own(n)) stored);
         insert into t values (1, 1)",
    );
    case.refuses(JOB, "`mine`");
    case.start("d", &format!("source: {{columns: [id, twice]}}, {JOB}"));
    commit_each(&case, "update t set n = 2; update t set n = 3");
    case.load("d");
    case.warehouse.expect("select twice from d order by dw_version", &["2", "4", "6"]);
}

#[test]
fn bytes_that_are_not_text_follow_on_bad_value_and_never_stop_the_stream() {
    let case = case("");
    let name = format!("{}_ascii", case.source.name());
    case.source.exec(&format!("create database {name} encoding 'SQL_ASCII' template template0"));
    let source = Db::connect(&case.source.url().replace(case.source.name(), &name));
    source.exec("create table t (id int primary key, v text); insert into t values (1, 'a'), (2, 'a')");
    case.connection("src", source.url());
    for policy in ["fail", "set_null", "reject"] {
        case.start(policy, &format!("source: {{on_bad_value: {policy}}}, {JOB}"));
    }
    source.exec(r"update t set v = convert_from('\xff', 'SQL_ASCII')");
    source.exec("update t set v = 'b' where id = 1");
    case.fails("fail", "bad_value").says("`v`");
    case.load("set_null").says("became NULL");
    case.warehouse.expect("select v from set_null order by id, dw_version", &["a", "~", "b", "a", "~"]);
    assert_eq!(case.rejected(&case.load("reject"), "id"), ["1", "2"]);
    source.exec("update t set v = 'c' where id = 2");
    for job in ["fail", "reject"] {
        case.load(job);
        case.warehouse.expect(&format!("select v from {job} order by id, dw_version"), &["a", "b", "a", "c"]);
    }
}

#[test]
fn a_composite_is_refused_where_the_log_and_a_read_would_write_its_times_differently() {
    let case = case("create type visit as (at timestamptz); create table t (id int primary key, last visit)");
    let job = "extract: {method: replication, timezone: Asia/Tokyo}, target: {strategy: scd2, key: [id]}";
    case.refuses(job, "`last`, of a composite");
}

//! Every value arrives from the log as it does from the table.

use itertools::Itertools;

use super::{JOB, MySqlCase, followed, shared};

/// A type, and values of it.
type Values = &'static [(&'static str, &'static [&'static str])];

const COMMON: Values = &[
    ("year", &["0", "1901", "2155"]),
    ("tinyint", &["-128", "127"]),
    ("bit(10)", &["b'1000110001'", "0"]),
    ("tinyint unsigned", &["255"]),
    ("smallint", &["-32768"]),
    ("mediumint unsigned", &["16777215"]),
    ("mediumint", &["-8388608", "-1", "8388607"]),
    ("int(8) unsigned zerofill", &["42", "4294967295"]),
    ("bigint", &["-9223372036854775808"]),
    ("bigint unsigned", &["18446744073709551615"]),
    ("decimal(65,30)", &["-12345678901234567890123456789012345.000000000000000000000000000007", "0", "1000000000"]),
    ("decimal(4,4)", &["-0.0001", "0.9999"]),
    ("decimal(18,0) unsigned", &["1000000001", "0"]),
    ("float", &["1.2345678", "-3.4e38", "1e-40", "-0e0"]),
    ("float(7,3)", &["1.14"]),
    ("double", &["1.7976931348623157e308", "5e-324", "0.1", "-0e0"]),
    ("double(10,2)", &["1.14", "-1.14"]),
    ("bit(64)", &["0x8000000000000001"]),
    ("time", &["'-838:59:59'", "'838:59:59'", "0"]),
    ("time(1)", &["'-00:00:00.1'", "'-01:02:03.9'", "'-00:00:01'"]),
    ("time(4)", &["'-00:00:00.0001'", "'100:00:00.5'"]),
    ("time(6)", &["'-838:59:58.999999'", "'00:00:00.000001'"]),
    ("date", &["'0001-01-01'", "'9999-12-31'"]),
    ("datetime", &["'1000-01-01 00:00:00'"]),
    ("datetime(3)", &["'2024-02-29 23:59:59.999'"]),
    ("datetime(6)", &["'9999-12-31 23:59:59.999999'"]),
    ("timestamp null", &["'1970-01-01 00:00:01'", "'2038-01-19 03:14:07'"]),
    ("timestamp(2) null", &["'2022-11-06 08:30:00.25'"]),
    ("point", &["point(1, 2)"]),
    ("enum('low','é') character set latin1", &["'é'", "'low'", "0"]),
    ("set('a','北','c')", &["'c,a'", "'北'", "''"]),
    ("enum('x','ü') character set utf16", &["2"]),
    ("set('a','b') character set binary", &["3"]),
    ("char(6)", &["'ab  '", "''", "' a'"]),
    ("char(255)", &["repeat('🚢', 255)"]),
    ("char(0)", &["''"]),
    ("char(3) character set ucs2", &["'é '", "_ucs2 x'2020'"]),
    ("binary(3)", &["0x00ff", "''", "'a  '"]),
    ("varbinary(300)", &["0x00", "''"]),
    ("varchar(9) character set latin1", &["'€uro é '", "_latin1 x'818D8F909DFF'"]),
    ("varchar(9) character set utf8mb3", &["'北京'"]),
    ("varchar(9) character set utf16", &["'🚢a'"]),
    ("varchar(9) character set utf16le", &["'🚢a'"]),
    ("char(9) character set utf32", &["'🚢a'"]),
    ("varchar(9) character set gbk", &["'仓库?'"]),
    ("varchar(9) character set cp932", &["'表ｱ'", "_cp932 x'ED40'"]),
    ("tinytext character set ujis", &["'日ｱ'", "_ujis x'8FB0A1'"]),
    ("text character set cp1251", &["'Жук'"]),
    ("mediumtext", &[r"'🚢\t\\.\r\n'", r"'\\N'"]),
    ("longblob", &["0x5c0a0900", "''"]),
    (
        "json",
        &[
            r#"'{"b": [1, -70000, 4294967296, 18446744073709551615, true, null], "aa": {"": "\\u0000\\u001f\\u007f\\n\\"/é"}}'"#,
            "'[1.0, -0.0, 1e14, 1e15, 1.5e300, 1e-15, 1e-16, 0.1, 1234567890123456.5, -1.2345678901234567e-15, [], {}]'",
            "json_array(1.50, -0.5, 0.0, date '2024-02-29', time '-100:00:00.5', timestamp '2024-01-02 03:04:05.6')",
            "json_object('large', repeat('x', 70000), 'n', -70000, 'list', json_array(70000, false))",
        ],
    ),
];

const MARIADB: Values = &[
    (
        "uuid",
        &[
            "'6ccd780c-baba-1026-9564-5b8c656024db'",
            "'f47ac10b-58cc-4372-a567-0e02b2c30000'",
            "'018f3a2b-7c00-7abc-8def-000000000020'",
            "'00000000-0000-0000-0000-000000000000'",
        ],
    ),
    ("inet4", &["'10.0.0.0'", "'0.0.0.0'"]),
    ("inet6", &["'2001:db8::'", "'::ffff:1.2.3.4'", "'::1.2.3.4'"]),
    ("varchar(255) compressed character set latin1", &["repeat('é', 255)", "'a'", "''"]),
    ("blob compressed", &["repeat('ab', 9000)"]),
    ("text unique", &["'behind a hidden hash'"]),
    ("varchar(5) collate utf8mb4_uca1400_ai_ci", &["'é'"]),
];

const MYSQL: Values = &[
    ("json", &["json_array(x'00ff', b'101')", "json_array(cast(repeat('a', 120) as binary))", "'\"text\"'", "'null'"]),
    ("vector(2)", &["string_to_vector('[1, 2]')"]),
    ("varchar(5) character set latin2", &["'ř'"]),
];

#[test]
fn values_of_every_type_are_those_of_a_read() {
    let case = MySqlCase::on(shared(), "set sql_mode = ''");
    let is_mariadb = case.source.is_mariadb();
    let all = [COMMON, if is_mariadb { MARIADB } else { MYSQL }].concat();
    let columns = all.iter().enumerate().map(|(place, (ty, _))| format!("c{place} {ty}")).join(", ");
    let indexes = if is_mariadb { "" } else { ", key ((n + 1)), key ((cast(tags as unsigned array)))" };
    case.source.exec(&format!(
        "create table t (id int primary key, n int, {columns}, tags json invisible, unseen int default 7 invisible,
                         doubled int as (n * 2) virtual, tripled int as (n * 3) stored {indexes})"
    ));
    case.start("d", JOB);
    for id in 0..4 {
        let values = all.iter().map(|(_, values)| *values.get(id).unwrap_or(&"null")).join(", ");
        case.source.exec(&format!("insert into t values ({id}, 1, {values}, default, default)"));
    }
    followed(case.change("d", "update t set n = 2")).counts("read: 8, inserted: 4");
    case.start("whole", "target: {strategy: scd1, key: [id]}");
    for column in (0..all.len()).map(|place| format!("c{place}")).chain(["unseen, doubled, tripled".to_owned()]) {
        let loaded = |from: &str| case.warehouse.rows(&format!("select {column} from {from} order by id"));
        assert_eq!(loaded("d where dw_current"), loaded("whole"), "{column} of {columns}");
    }
    case.warehouse.expect("select distinct doubled, tripled from d where not dw_current", &["2|3"]);
    case.untouched("d", "mode: full").quiet();
    followed(case.change("d", "delete from t")).counts("deleted: 4");
}

#[test]
fn a_value_that_the_warehouse_cannot_hold_is_a_bad_one() {
    let case = MySqlCase::on(
        shared(),
        "create table t (id int primary key, day date, at datetime, stamp timestamp null, note text,
                         wide text character set ucs2, narrow text character set cp1251);
         set sql_mode = 'ALLOW_INVALID_DATES'",
    );
    case.start("d", &format!("source: {{table: t, on_bad_value: reject}}, {JOB}"));
    let values = [
        ("day", "'0000-00-00'"),
        ("day", "'2023-02-30'"),
        ("at", "'2023-00-01 10:00:00'"),
        ("stamp", "0"),
        ("note", r"'a\0b'"),
        ("wide", "_ucs2 x'D800'"),
        ("narrow", "_cp1251 x'98'"),
        ("note", "'sound'"),
    ];
    for (id, (column, value)) in values.iter().enumerate() {
        case.source.exec(&format!("insert into t (id, {column}) values ({id}, {value})"));
    }
    case.load("d").counts("inserted: 1, rejected: 7");
}

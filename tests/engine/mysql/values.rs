//! Every value arrives as it was, by whichever road.

use itertools::Itertools;

use super::MySqlCase;
use crate::support::MySqlServer;

/// A MySQL type and value, and the PostgreSQL type and text that they become.
const VALUES: &[(&str, &str, &str, &str)] = &[
    ("bigint unsigned", "18446744073709551615", "numeric(20,0)", "18446744073709551615"),
    ("bigint", "-9223372036854775808", "bigint", "-9223372036854775808"),
    ("int(8) unsigned zerofill", "42", "bigint", "42"),
    ("smallint unsigned", "65535", "integer", "65535"),
    ("tinyint(1)", "4", "smallint", "4"),
    (
        "decimal(65,30)",
        "-12345678901234567890123456789012345.000000000000000000000000000007",
        "numeric(65,30)",
        "-12345678901234567890123456789012345.000000000000000000000000000007",
    ),
    ("float", "1.2345678", "real", "1.2345678"),
    ("double", "1.7976931348623157e308", "double precision", "1.7976931348623157e+308"),
    ("bit(1)", "b'1'", "bit(1)", "1"),
    ("bit(10)", "b'1000110001'", "bit(10)", "1000110001"),
    ("bit(64)", "0x8000000000000001", "bit(64)", "1000000000000000000000000000000000000000000000000000000000000001"),
    ("enum('low','it''s (high)')", "2", "text", "it's (high)"),
    ("set('a','b','c')", "'c,a'", "text", "a,c"),
    ("binary(3)", "0x00ff", "bytea", r"\x00ff00"),
    ("blob", "0x5c0a0900", "bytea", r"\x5c0a0900"),
    ("time(3)", "'-838:59:58.999'", "interval", "-838:59:58.999"),
    ("year", "2155", "smallint", "2155"),
    ("date", "'1000-01-01'", "date", "1000-01-01"),
    ("datetime(6)", "'9999-12-31 23:59:59.999999'", "timestamp(6) without time zone", "9999-12-31 23:59:59.999999"),
    ("timestamp(3) null", "'2022-11-06 08:30:00.25'", "timestamp(3) with time zone", "2022-11-06 08:30:00.25+00"),
    ("char(6)", "'ab'", "character varying(6)", "ab"),
    ("varchar(9) character set latin1", "'€uro é '", "character varying(9)", "€uro é "),
    ("varchar(9) character set gbk", "'仓库'", "character varying(9)", "仓库"),
    ("varchar(2000)", r"'\\N'", "character varying(2000)", r"\N"),
    ("text", r"'🚢\t\\.\r\n'", "text", "🚢\t\\.\r\n"),
];

fn each(part: impl Fn(usize, &(&str, &str, &str, &str)) -> String) -> String {
    VALUES.iter().enumerate().map(|(place, value)| part(place, value)).join(", ")
}

#[test]
fn values_survive_a_table_a_query_and_a_captured_image() {
    let case = MySqlCase::new(&format!(
        r#"create table t (id int primary key, n int, {}, doc json);
           insert into t values (1, 0, {}, '{{"a": [1, "\\u0000"]}}'); insert into t (id) values (2)"#,
        each(|place, (ty, ..)| format!("c{place} {ty}")),
        each(|_, (_, value, ..)| value.to_string())
    ));
    let target = "target: {strategy: scd2, key: [id]}";
    case.start("whole", target);
    case.start("queried", &format!("source: {{query: select * from t}}, {target}"));
    case.start("captured", &format!("extract: {{method: trigger}}, {target}"));
    case.source.exec("set time_zone = '+09:00'; update t set n = 1; update t set n = 2");
    case.load("captured").counts("updated: 2");

    let columns = each(|place, _| format!("c{place}"));
    let wanted = format!(r#"{}|{{"a": [1, "\u0000"]}}"#, VALUES.iter().map(|(.., text)| text).join("|"));
    let nulls = vec!["~"; VALUES.len() + 1].join("|");
    for (job, versions) in [("whole", 1), ("queried", 1), ("captured", 3)] {
        let loaded = case.warehouse.rows(&format!("select {columns}, doc from {job} order by id"));
        assert_eq!(loaded, [vec![wanted.clone(); versions], vec![nulls.clone(); versions]].concat(), "{job}");
    }
    let types = "select format_type(atttypid, atttypmod) from pg_attribute
                  where attrelid = 'whole'::regclass and attname ~ '^c\\d' order by attnum";
    case.warehouse.expect(types, &VALUES.iter().map(|(_, _, ty, _)| *ty).collect_vec());
    case.untouched("captured", "mode: full").quiet();
}

#[test]
fn a_key_of_any_type_is_found_again_when_captured_deleted_or_rejected() {
    let keys = VALUES.iter().enumerate().filter(|(_, (ty, ..))| !["blob", "text", "varchar(2000)"].contains(ty));
    let (key, columns, values): (Vec<_>, Vec<_>, Vec<_>) =
        keys.map(|(place, (ty, value, ..))| (format!("c{place}"), format!("c{place} {ty}"), *value)).multiunzip();
    let case = MySqlCase::new(&format!("create table t (n int, {})", columns.join(", ")));
    case.warehouse.exec("create table limits as select 0 as highest");
    case.start(
        "d",
        &format!(
            "extract: {{method: trigger}}, checks: [{{name: small, sql: 'n <= (select highest from limits)'}}], \
             target: {{strategy: scd1, key: [{}], on_delete: delete}}",
            key.join(", ")
        ),
    );
    case.change("d", &format!("insert into t values (1, {})", values.join(", "))).counts("rejected: 1");
    case.warehouse.exec("update limits set highest = 9");
    case.load("d").counts("read: 1, inserted: 1");
    case.change("d", "update t set n = 2").counts("read: 1, updated: 1");
    case.change("d", "delete from t").counts("deleted: 1");
}

#[test]
fn keys_that_a_collation_takes_for_equal_neither_double_nor_vanish() {
    let case = MySqlCase::new(
        "create table t (code varchar(9) collate utf8mb4_general_ci, n int, key (code));
         create table journal (entry serial, code varchar(20) character set latin1);
         insert into t values ('ab', 0), ('AB', 0), ('ab ', 0)",
    );
    let jobs = [("by_trigger", "method: trigger"), ("by_log", "method: log_table, table: journal, id: entry")];
    for (job, extract) in jobs {
        case.start(job, &format!("extract: {{{extract}}}, target: {{strategy: scd2, key: [code], on_delete: close}}"));
    }
    for change in [
        "update t set n = 1 where hex(code) = hex('AB'); insert into journal (code) values ('AB')",
        "delete from t where hex(code) = hex('ab'); insert into journal (code) values ('ab')",
        "update t set code = 'Ab' where hex(code) = hex('AB'); insert into journal (code) values ('AB'), ('Ab')",
        "update t set n = 2; insert into journal (code) values ('aB')",
    ] {
        case.source.exec(change);
        for (job, _) in jobs {
            case.load(job);
            case.same(&format!("select code, n from {job} where dw_current"), "select * from t");
        }
    }
}

#[test]
fn a_value_beyond_the_servers_packet_arrives_whole_or_fails_the_run() {
    let server = MySqlServer::new(&["--max-allowed-packet=64K"]);
    let case = MySqlCase::on(
        &server,
        "create table t (id int primary key, body longtext character set cp1251);
         insert into t values (1, repeat(_cp1251 x'E0', 50000)), (2, null)",
    );
    let target = "target: {strategy: scd1, key: [id]}";
    case.start("d", target);
    case.warehouse.expect("select body = repeat('а', 50000) from d order by id", &["t", "~"]);
    case.start(
        "listed",
        &format!("source: {{query: 'select 1 id, group_concat(left(body, 9000)) body from t'}}, {target}"),
    );
    case.warehouse.expect("select length(body) from listed", &["9000"]);
    case.job("doubled", &format!("source: {{query: 'select id, concat(body, body) body from t'}}, {target}"));
    case.fails("doubled", "source_error").says("max_allowed_packet");
}

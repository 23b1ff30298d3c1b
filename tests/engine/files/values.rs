//! Typed values, held to what PostgreSQL itself makes of their plain spelling.

use itertools::Itertools;

use super::*;

/// Loads `values` as `ty`, and gives what the target then prints for each, or `!` for one that was rejected.
fn read(case: &DropCase, (ty, format): (&str, &str), values: &[&str]) -> Vec<String> {
    let source =
        format!("source: {{files: '*', types: {{id: int, v: '{ty}'}}, format: {{{format}}}, on_bad_value: reject}}");
    case.warehouse.exec("drop table if exists d");
    case.define(&[&source, "extract: {settle: 0s, timezone: Europe/Oslo}", "target: {strategy: replace, key: [id]}"]);
    let rows = values.iter().enumerate().map(|(id, value)| format!("{id},\"{}\"", value.replace('"', "\"\"")));
    case.only("a.csv", format!("id,v\n{}", { rows }.join("\n"))).succeeded();
    case.warehouse.rows(&format!(
        "select case when d is null or id is null then '!' else v::text end from generate_series(0, {}) as n left join d on id = n order by n",
        values.len() - 1
    ))
}

#[test]
fn plain_spellings_read_as_postgres_reads_them() {
    let case = DropCase::new();
    let numbers = "0 -0 0.00 1 -1 +7 007 10000 9999 .5 5. 0.0001 0.00001230 12345678.90123 1e3 1.5E-7 -120e-1 NaN 123456789012345678901234567890.1";
    let all = [
        ("numeric", numbers),
        ("numeric(12,4)", "0 -1.5 99999999.9999 0.0001 1e7 2.50000"),
        ("float8", "0.1 -0 1e308 5e-324 NaN Infinity -inf"),
        ("real", "0.1 16777217 1e38"),
        ("smallint", "-32768 32767 +1"),
        ("bigint", "-9223372036854775808 9223372036854775807"),
        ("bool", "t TRUE yes N 0 1 off"),
        ("date", "2024-02-29 0001-01-01 9999-12-31 20240301 infinity"),
        ("time", "00:00 23:59:59.999999 8:30"),
        ("timestamp(3)", "2024-03-01T08:00:00.12345 1969-12-31T23:59:59.5 2024-03-01 -infinity"),
        ("timestamptz", "2024-03-01T08:00:00Z 2024-03-01T08:00:00.000001-03:30 2024-03-01T08:00+02"),
        ("uuid", "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11 a0eebc999c0b4ef8bb6d6bb9bd380a11"),
        ("jsonb", r#"{"b":1.50,"a":[null,"\u00e9"]} "x" null"#),
        ("bytea", r"\x00ff \x"),
        ("varchar(2)", "éé \\N"),
    ];
    for (ty, values) in all {
        let values = values.split(' ').collect_vec();
        let wanted =
            values.iter().map(|value| case.warehouse.value(&format!("select '{value}'::{ty}::text"))).collect_vec();
        assert_eq!(read(&case, (ty, ""), &values), wanted, "{ty}");
    }
}

#[test]
fn no_value_is_rounded_or_guessed_at() {
    let case = DropCase::new();
    let all = [
        (
            "int",
            "",
            "12.0=12|1,234,567=1234567|1 234=1234|\u{2212}3=-3| 4 =4|=~|1.5=!|1.000=!|1,000=!|1.2E+5=!|3000000000=!|x=!",
        ),
        ("numeric(6,2)", "", "1,234.5=1234.50|12,50=!|1.234=!|1.230=!|0.125=!|10000=!|1.234,5=!|$5=!"),
        ("numeric(8,2)", "decimal: ','", "12,5=12.50|1.234=1234.00|1.234,50=1234.50|1.5=!|1,2,3=!"),
        ("int", "decimal: '.'", "1,000=1000|1,00=!|12,34,567=1234567"),
        ("real", "", "1e39=!|1e-60=!"),
        ("date", "", "03/04/2024=!|2024-02-30=!|2024-03-01 00:00:00=2024-03-01|2024-03-01 08:00=!|45352=!"),
        (
            "date",
            "date: ['%d/%m/%Y', '%d-%b-%y']",
            "3/4/2024=2024-04-03|2024-03-04=2024-03-04|01-MAR-24=2024-03-01|3/4/24=!|4/13/2024=!",
        ),
        (
            "timestamp",
            "date: '%m/%d/%Y'",
            "3/4/2024 2:05 PM=2024-03-04 14:05:00|2024-01-01 1:02:03=2024-01-01 01:02:03|2024-07-01 10:00:00 UTC=2024-07-01 12:00:00",
        ),
        ("timestamptz", "", "2024-07-01 12:00=2024-07-01 10:00:00+00|2024-07-01 12:00:00 +0100=2024-07-01 11:00:00+00"),
        ("varchar(2)", "", "abc=!|=|a\0=!"),
        ("jsonb", "", r#"{a}=!|"\u0000"=!|"\ud800"=!"#),
        ("bool", "'null': n/a", "n/a=~|maybe=!"),
    ];
    for (ty, format, pairs) in all {
        let (values, wanted): (Vec<_>, Vec<_>) = pairs.split('|').map(|pair| pair.split_once('=').unwrap()).unzip();
        assert_eq!(read(&case, (ty, format), &values), wanted, "{ty} {values:?}");
    }
}

#[test]
fn a_bad_value_follows_its_policy_by_file_line_and_column() {
    let case = DropCase::new();
    let under = |policy: &str, rows: &str| {
        case.define(&[
            &format!("source: {{files: '*', types: {{id: int, born: date}}, on_bad_value: {policy}}}"),
            FULL,
            SCD2,
        ]);
        case.only("march.csv", format!("id,born\n\n1,2024-03-01\n{rows}"))
    };
    let place = "march.csv: line 4, column `born` (date): the value is not a date";
    let failed =
        under("fail", "2,3/4/2024").failed("bad_value").says(place).says("3/4/2024").says("source.format.date");
    under("set_null", "two,").failed("bad_value").says("column `id`");
    under("set_null", "2,3/4/2024").succeeded().counts("inserted: 2").says(place);
    under("reject", "2,3/4/2024\ntwo,").quiet().counts("rejected: 2").says(place);

    let viewer = case.with_token(&case.token("viewer"));
    let shown = viewer.get(&format!("/v1/runs/{}", failed.id())).text + &viewer.get("/v1/runs").text;
    assert!(shown.contains("line 4") && !shown.contains("3/4/2024"), "{shown}");
}

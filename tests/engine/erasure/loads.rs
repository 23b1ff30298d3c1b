//! Nothing that happens to a job afterwards brings erased values back, but `unerase`.

use serde_json::json;

use super::{PEOPLE, POSITIVE, SCD2, assert_nowhere, erase};
use crate::engine::case::Case;

#[test]
pub fn an_erasure_outlasts_renames_key_edits_another_table_and_another_job() {
    let case = Case::new(&format!("{PEOPLE} insert into t values (3, 'cy@x', 'Lima')"));
    case.start("d", SCD2);
    erase(&case, "d", json!({"keys": [[1]], "columns": ["email"]})).succeeded();
    erase(&case, "d", json!({"keys": [["3"]]})).succeeded();
    case.source
        .exec("alter table t rename email to mail; alter table t rename id to no; alter table t alter no type bigint");
    case.start("d", "target: {strategy: scd2, key: [no]}").quiet();
    case.change("d", "alter table t add contact text; update t set contact = mail; alter table t drop mail")
        .says("`contact` may be an erased column");
    case.warehouse.expect("select contact from d where dw_current order by no", &["~", "bob1@x"]);
    case.start("d", "target: {strategy: scd2, key: [no, city]}");
    case.start("e", "renamed_from: d, target: {table: e, strategy: scd1, key: [no]}").counts("inserted: 2");
    case.delete("/v1/jobs/e").ok();
    case.start("f", "target: {table: e, strategy: scd1, key: [no]}").quiet();
    case.job("f", "source: {exclude: [no]}, target: {table: g, strategy: scd1, key: [city]}");
    case.run("f").failed("invalid_job").says("keys were erased by (no)");
    ["anj", "cy@x"].iter().for_each(|text| assert_nowhere(&case.warehouse, text));
}

#[test]
pub fn a_key_is_known_in_any_spelling_and_before_its_first_load() {
    let case = Case::new(
        "create table t (amount numeric, at timestamptz, code char(4), v text);
         insert into t values (1.50, '2024-01-01 12:00+00', 'a', 'anj'), (2, '2024-01-01 12:00+00', 'a', 'bob')",
    );
    let target = "target: {strategy: scd1, key: [amount, at, code]}";
    case.job("d", &format!("checks: [{{name: long, sql: v <> 'anj' or amount > 5}}], {target}"));
    case.run_with("d", "dry_run: true").succeeded().counts("rejected: 1");
    erase(&case, "d", json!({"keys": [["1.5", "2024-01-01 13:00+01", "a "]]})).succeeded();
    case.start("d", &format!("extract: {{timezone: Asia/Tokyo}}, {target}")).counts("inserted: 1");
    assert_nowhere(&case.warehouse, "\"ann\"");
    case.warehouse.expect("select v from d", &["bob"]);
}

#[test]
pub fn unerase_lets_the_next_run_bring_what_the_source_has() {
    let case = Case::new(&format!("{PEOPLE} update t set at = at - interval '1 day'; insert into t values (3)"));
    case.start("d", &format!("extract: {{method: watermark, column: at}}, {SCD2}"));
    erase(&case, "d", json!({"keys": [[1]], "columns": ["email", "city"]})).succeeded();
    erase(&case, "d", json!({"keys": [[2]]})).succeeded();
    let last = case.change("d", "insert into t values (4)");
    let live = "select id, email, city from d where dw_current and id < 3 order by id";

    case.erase("d", "unerase", &json!({"keys": [[1], [2]], "dry_run": true})).succeeded().counts("updated: 2");
    case.idle("d");
    case.erase("d", "unerase", &json!({"keys": [[1], [2]], "columns": ["city"]})).succeeded().counts("updated: 1");
    case.revert(last.id());
    case.load("d").says("keys were let back in");
    case.warehouse.expect(live, &["1|~|Oslo"]);
    case.erase("d", "unerase", &json!({"keys": [[1], [2]]})).succeeded();
    case.load("d");
    case.warehouse.expect(live, &["1|anj1@x|Oslo", "2|bob1@x|Bern"]);
    case.warehouse.expect("select count(*) from siltline.erasures", &["0"]);
    case.erase("d", "unerase", &json!({"keys": [[1]]})).succeeded().says("none of these keys");
}

#[test]
pub fn no_later_error_or_early_reject_quotes_an_erased_value() {
    let case = Case::new(PEOPLE);
    case.start(
        "cities",
        "source: {query: \"select 'Bern' as city union select 'Oslo'\"}, target: {strategy: scd1, key: [city]}",
    );
    let steps = "{lookup: {job: cities, match: {city: city}, as: city_key, missing: reject}}, \
                 {derive: {tried: 'case when n = 0 then email::int end'}}, {latest: {by: [id], order_by: [n]}}";
    case.start("d", &format!("transform: [{steps}], {POSITIVE}, {SCD2}"));
    erase(&case, "d", json!({"keys": [[1]], "columns": ["email"]}))
        .succeeded()
        .says("transform[1].derive uses `email`");
    case.source.exec("update t set n = 0 where id = 1");
    case.fails("d", "bad_value").says("may be erased");
    let run = case.change("d", "update t set n = 1, city = 'Atlantis'").counts("rejected: 2");
    assert_eq!(case.rejected(&run, "email"), ["bob1@x", "null"]);
    assert_nowhere(&case.warehouse, "anj1");
    assert_eq!(case.traces("d", "anj1"), [""; 0]);
}

#[test]
fn no_later_warning_quotes_an_erased_value() {
    let case = Case::new(PEOPLE);
    case.start("d", &format!("checks: [{{name: positive, sql: n > 0, on_fail: warn}}], {SCD2}"));
    erase(&case, "d", json!({"keys": [[1]], "columns": ["email"]})).succeeded();
    case.change("d", "update t set n = 0").says("positive");
    assert_nowhere(&case.warehouse, "anj1");
}

#[test]
pub fn a_backfill_and_a_sifted_read_leave_erased_values_out() {
    let rows = "insert into t select n, 'p' || n from generate_series(3, 10100) as n; update t set at = '2024-01-01'";
    let case = Case::new(&format!("{PEOPLE} {rows}"));
    case.start("sifted", SCD2);
    case.start("days", "extract: {method: window, column: at, every: 1y}, target: {strategy: replace, key: [id]}");
    for job in ["sifted", "days"] {
        erase(&case, job, json!({"keys": [[1]], "columns": ["email"]})).succeeded();
        erase(&case, job, json!({"keys": [[2]]})).succeeded();
    }
    let idle = case.idle("sifted").counts("unchanged: 10099");
    let script = case.get(&format!("/v1/runs/{}/sql", idle.id())).ok();
    let staged = script["statements"].as_array().unwrap().iter().find(|step| step["name"] == "stage").unwrap();
    assert_eq!(staged["rows"], 0);
    case.change("sifted", "update t set n = 2 where id < 4").counts("updated: 2, inserted: 0");
    case.load_with("days", "window: {from: '2024-01-01', to: '2024-02-01'}").counts("inserted: 10099");
    ["anj1", "bob1"].iter().for_each(|text| assert_nowhere(&case.warehouse, text));
}

#[test]
pub fn verify_finds_erased_values_that_were_put_back() {
    for request in [json!({"keys": [[1]]}), json!({"keys": [[1]], "columns": ["email"]})] {
        let case = Case::new(PEOPLE);
        case.start("d", SCD2);
        case.change("d", "update t set city = 'Turku'");
        case.warehouse.exec("create table backup as select * from d where id = 1 and not dw_current");
        erase(&case, "d", request.clone()).succeeded();
        case.untouched("d", "mode: verify").succeeded();

        case.warehouse.exec("delete from d where id = 1 and not dw_current; insert into d table backup");
        case.warehouse.exec("update d set dw_current = true, dw_valid_to = null where id = 1 and 1 = (select count(*) from d where id = 1)");
        for pending in ["select", "alter table t add later int"] {
            case.source.exec(pending);
            let run = case.untouched("d", "mode: verify").failed("drift").says("holds values that were erased");
            assert!(!run.0.to_string().contains("anj1") && !run.0.to_string().contains("id = "), "{}", run.0);
        }
        case.source.exec("alter table t drop later");
        erase(&case, "d", request).succeeded();
        case.untouched("d", "mode: verify").succeeded();
    }
}

#[test]
fn verify_finds_an_erased_value_among_previous_ones_and_in_a_column_that_is_no_longer_loaded() {
    let case = Case::new(PEOPLE);
    let target = "target: {strategy: scd3, key: [id], track: [email]}";
    case.start("d", target);
    erase(&case, "d", json!({"keys": [[1]], "columns": ["email", "city"]})).succeeded();
    case.start("d", &format!("source: {{exclude: [city]}}, {target}"));
    for column in ["previous_email", "city"] {
        case.warehouse.exec(&format!("update d set {column} = 'back' where id = 1"));
        case.untouched("d", "mode: verify").failed("drift").says("holds values that were erased");
        case.warehouse.exec(&format!("update d set {column} = null where id = 1"));
        case.untouched("d", "mode: verify").succeeded();
    }
}

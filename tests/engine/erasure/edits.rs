//! Erasures meet jobs and tables that have changed, before them or after.

use serde_json::json;

use super::dependants::{SALES, joining, upstream};
use super::{PEOPLE, POSITIVE, assert_nowhere, erase};
use crate::engine::case::Case;

const SCD1: &str = "target: {strategy: scd1, key: [id]}";

#[test]
fn a_column_that_a_dependant_has_stopped_loading_is_erased_too() {
    let case = Case::new(&format!("{PEOPLE} {SALES}"));
    case.start("d", SCD1);
    let copy = |exclude: &str| {
        format!(
            "source: {{connection: warehouse, table: d, exclude: [{exclude}]}}, extract: {{method: upstream}}, {SCD1}"
        )
    };
    case.start("behind", &copy(""));
    for (take, exclude) in [("email: email", ""), ("email: contact", "email"), ("city: city", "email")] {
        case.start("f", &joining(&format!("match: {{buyer: id}}, take: {{{take}}}"), "scd1"));
        case.start("copy", &copy(exclude));
    }
    case.change("d", "alter table t rename email to mail");
    erase(&case, "d", json!({"keys": [[1]], "columns": ["mail"]})).succeeded();
    assert_nowhere(&case.warehouse, "anj1");
    case.warehouse.expect("select email, contact, city from f where no = 11", &["bob1@x|bob1@x|Bern"]);
}

#[test]
fn a_dropped_table_leaves_nothing_in_its_stores_or_in_its_dependants() {
    let case = Case::new(&format!("{PEOPLE} {SALES}"));
    case.start("d", &format!("{POSITIVE}, target: {{table: old, strategy: scd1, key: [id]}}"));
    case.change("d", "update t set n = 2");
    case.change("d", "update t set n = 0");
    case.start("d", SCD1);
    case.start("f", &joining("match: {buyer: id}, take: {email: email}", "append"));
    case.start("copy", &upstream("d", &format!("extract: {{method: upstream}}, {SCD1}")));
    case.change("d", "update t set n = 3");
    case.load("copy");
    case.warehouse.exec("drop table old, d, copy");
    erase(&case, "d", json!({"keys": [[1]]})).succeeded();
    assert_nowhere(&case.warehouse, "anj1");
}

#[test]
fn a_key_is_known_under_another_type_or_the_job_stops() {
    let case = Case::new(
        "create table t (id date primary key, email text); insert into t values ('2024-01-01', 'anj1'), ('2024-01-02', 'b');
         create table codes (id text primary key); insert into codes values ('007'), ('8')",
    );
    case.start("d", SCD1);
    erase(&case, "d", json!({"keys": [["2024-01-01"]]})).succeeded();
    case.warehouse.exec("alter table d alter id type timestamp");
    case.change("d", "alter table t alter id type timestamp").counts("inserted: 0");

    let codes = |steps: &str| format!("source: {{table: codes}}, transform: [{steps}], {SCD1}");
    case.start("e", &codes(""));
    erase(&case, "e", json!({"keys": [["007"]]})).succeeded();
    case.job("e", &codes("{derive: {id: \"ltrim(id, '0')\"}}"));
    case.fails("e", "invalid_job").says("worked out in another way");
    case.job("e", &codes(""));
    case.source.exec("alter table codes alter id type int using id::int");
    case.warehouse.exec("drop table e");
    case.fails("e", "invalid_job").says("is now integer");
    case.erase("e", "unerase", &json!({"all": true})).counts("updated: 1");
    case.load("e").counts("inserted: 2");
}

#[test]
fn an_erasure_is_lifted_after_its_key_was_reordered_or_replaced() {
    let case = Case::new(PEOPLE);
    let keyed = |key: &str| format!("target: {{strategy: scd1, key: [{key}]}}");
    case.start("d", &keyed("city, email"));
    erase(&case, "d", json!({"keys": [["Oslo", "anj1@x"], ["Bern", "bob1@x"]]})).succeeded();
    case.start("d", &keyed("email, city"));
    case.erase("d", "unerase", &json!({"keys": [["bob1@x", "Bern"]]})).counts("updated: 1");
    case.start("d", &keyed("id")).counts("inserted: 1");
    case.source.exec("alter table t drop email");
    case.fails("d", "invalid_job").says("unerase --all");
    case.post("/v1/jobs/d/erase", &json!({"all": true})).problem(422, "invalid_request");
    case.erase("d", "unerase", &json!({"all": true})).counts("updated: 1");
    case.load("d").counts("inserted: 1");
}

#[test]
fn what_a_later_step_makes_of_an_erased_column_is_erased() {
    let case = Case::new(PEOPLE);
    case.start("d", SCD1);
    erase(&case, "d", json!({"keys": [[1]], "columns": ["email"]})).succeeded();
    case.start(
        "d",
        &format!("transform: [{{derive: {{box: trim(email)}}}}, {{derive: {{town: trim(city)}}}}], {SCD1}"),
    );
    case.change("d", "update t set n = 2");
    case.warehouse.expect("select box, town from d order by id", &["~|Oslo", "bob1@x|Bern"]);
}

#[test]
fn a_column_that_an_edit_makes_of_an_erased_one_is_erased_and_no_other() {
    let case = Case::new(PEOPLE);
    let deriving = |columns: &str| format!("transform: [{{derive: {{{columns}}}}}], {}", super::SCD2);
    case.start("d", &deriving("size: length(email), town: city, tag: \"'none'\""));
    erase(&case, "d", json!({"keys": [[1]], "columns": ["email"]})).succeeded();
    case.start("d", &deriving("size: length(email), town: city, tag: trim(email), city: city || email"));
    assert_nowhere(&case.warehouse, "anj1");
    let current = "select size, town, tag, city from d where dw_current order by id";
    case.warehouse.expect(current, &["6|Oslo|~|~", "6|Bern|bob1@x|Bernbob1@x"]);
    case.change("d", "update t set n = 2");
    assert_nowhere(&case.warehouse, "anj1");
    case.untouched("d", "mode: verify").succeeded();
}

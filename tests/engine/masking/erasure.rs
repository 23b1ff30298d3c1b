//! Erasing keys and columns that are masked.

use serde_json::json;

use super::super::erasure::{assert_nowhere, erase};
use super::{MASK, SCD2, TABLE, assert_hidden, case, expect, hash, logical_case};

const PEOPLE: &str = "create table t (email text primary key, city text);
                      insert into t values ('ann@secret', 'Oslo'), ('bob@secret', 'Bern');";
const BY_EMAIL: &str = "target: {strategy: scd2, key: [email], on_delete: close}";

#[test]
fn a_masked_key_is_erased_by_its_clear_value_and_leaves_the_captured_changes() {
    for (case, method) in [(case(PEOPLE), "trigger"), (logical_case(PEOPLE), "replication")] {
        case.start("d", &format!("{MASK}, extract: {{method: {method}}}, {BY_EMAIL}"));
        case.change("d", "update t set city = 'Tartu' where city = 'Oslo'").counts("updated: 1");
        erase(&case, "d", json!({"keys": [["ann@secret"]]})).counts("deleted: 2");
        assert_nowhere(&case.warehouse, "Tartu");
        case.change("d", "update t set city = 'Turku' where city = 'Tartu'").counts("inserted: 0, updated: 0");
        case.source.exec("delete from t where city = 'Turku'");
        case.load("d");
        for text in ["Tartu", "Turku", &hash("ann@secret")] {
            assert_nowhere(&case.warehouse, text);
            assert_nowhere(&case.source, text);
        }
        expect(&case, "select email, city from d", &["<bob@secret>|Bern"]);
        assert_hidden(&case);
    }
}

#[test]
fn a_masked_key_may_be_given_as_its_hash_or_in_another_spelling() {
    let id = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a1";
    let case =
        case(&format!("create table t as select ('{id}' || n)::uuid as email, n from generate_series(1, 3) as n"));
    case.start("d", &format!("{MASK}, {BY_EMAIL}"));
    let keys = [[format!("{id}1").to_uppercase()], [hash(&format!("{id}2"))]];
    for [key] in &keys {
        assert_eq!(case.daemon.get(&format!("/v1/jobs/d/history?key={key}")).text.matches("valid_from").count(), 1);
    }
    erase(&case, "d", json!({"keys": keys})).counts("deleted: 2");
    case.load("d");
    case.warehouse.expect("select n from d", &["3"]);
}

#[test]
fn a_key_is_not_erased_while_its_mask_has_yet_to_be_applied() {
    let case = case(PEOPLE);
    case.start("d", BY_EMAIL);
    case.job("d", &format!("{MASK}, {BY_EMAIL}"));
    erase(&case, "d", json!({"keys": [["ann@secret"]]})).failed("conflict").says("Run `d` first");
}

#[test]
fn a_masked_column_is_erased_from_the_inbox() {
    let case = logical_case(TABLE);
    case.start("d", &format!("{MASK}, extract: {{method: replication}}, {SCD2}"));
    case.change("d", "update t set email = 'new@secret' where id = 1").counts("updated: 1");
    erase(&case, "d", json!({"keys": [[1]], "columns": ["email"]})).counts("updated: 2");
    assert_nowhere(&case.warehouse, &hash("new@secret"));
}

#[test]
fn a_dependant_that_masks_the_key_is_named() {
    let case = case(PEOPLE);
    case.start("d", BY_EMAIL);
    let source = "source: {connection: warehouse, table: d, columns: [email, city], mask: {email: hash}}";
    case.start("copy", &format!("{source}, {BY_EMAIL}"));
    erase(&case, "d", json!({"keys": [["ann@secret"]]})).says("`copy` may hold");
}

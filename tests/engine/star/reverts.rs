//! Reverts among tables that hold each other's keys.

use serde_json::json;

use super::{follows_closely, stale};
use crate::engine::case::Case;

const SALES: &str = "
    create table t (id int primary key, city text); insert into t values (1, 'Oslo');
    create table sales (n int primary key, who int); insert into sales values (1, 1)";
const FACT: &str = "source: {table: sales}, extract: {method: trigger}, target: {strategy: scd1, key: [n]}, \
                    transform: [lookup: {job: dim, match: {who: id}, as: who_key, take: {city: city}}]";

fn sales() -> Case {
    let case = Case::new(SALES);
    case.start("dim", "target: {strategy: scd1, key: [id], on_delete: delete, unknown_member: {}}");
    case.start("fact", FACT);
    case
}

#[test]
pub fn a_revert_names_the_jobs_that_it_makes_stale_and_they_follow_it() {
    let case = sales();
    case.start("later", "after: [dim], target: {strategy: scd1, key: [id]}");
    case.post("/v1/jobs/later/pause", &json!({})).ok();
    let renamed = case.change("dim", "update t set city = 'Bern'");
    let followed = case.load("fact");
    case.revert(followed.id());
    assert_eq!(stale(&case, "fact"), json!(true));
    case.load("fact");
    case.load("later");
    assert_eq!(["fact", "later"].map(|job| stale(&case, job)), [false, false]);
    case.revert(renamed.id()).says("`fact`, `later`");
    assert_eq!(["fact", "later", "dim"].map(|job| stale(&case, job)), [true, true, false]);
    follows_closely(&case, "fact").counts("updated: 1");
    case.warehouse.expect("select city from fact", &["Oslo"]);
}

#[test]
pub fn a_revert_brings_back_no_key_that_points_at_nothing() {
    let case = sales();
    let removed = case.change("dim", "insert into t values (2, 'Lima'); delete from t where id = 1");
    let orphaned = case.load("fact").counts("updated: 1").says("unknown member");
    let refusal = case.try_revert(orphaned.id()).problem(409, "conflict");
    assert!(refusal.to_string().contains("`dim` no longer has"), "{refusal}");
    case.revert(removed.id());
    case.revert(orphaned.id());
    case.warehouse.expect("select city from fact", &["Oslo"]);
}

#[test]
pub fn keys_that_a_summary_has_copied_are_protected_too() {
    let case = sales();
    let added = case.change("dim", "insert into t values (2, 'Lima'); insert into sales values (2, 2)");
    let sold = case.load("fact");
    let summary = "source: {connection: warehouse, table: fact}, extract: {method: upstream, regroup: [who_key]}, \
                   transform: [aggregate: {by: [who_key], measures: {n: count(*)}}], \
                   target: {strategy: scd1, key: [who_key], on_delete: delete}";
    case.start("sums", summary);
    case.revert(sold.id());
    assert!(case.try_revert(added.id()).problem(409, "conflict").to_string().contains("`sums`"));
    case.load("sums");
    case.revert(added.id());
}

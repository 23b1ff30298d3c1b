//! Masked columns in a target on Citus. Every value that must not be seen has `@secret` in it.

use hmac::{Hmac, KeyInit, Mac};
use serde_json::json;
use sha2::Sha256;

use crate::engine::case::Case;
use crate::engine::erasure::{assert_nowhere, erase};
use crate::support::Cluster;

const KEY: &str = "the key of these tests";
const PEOPLE: &str = "
    create table t (id int primary key, email text unique not null, city text, at timestamptz default clock_timestamp());
    alter table t replica identity full;
    insert into t values (1, 'ann@secret', 'Oslo'), (2, 'bob@secret', 'Bern')";
const MASK: &str = "source: {mask: {email: hash}}";
const BY_ID: &str = "target: {strategy: scd2, key: [id], on_delete: close}";
const BY_EMAIL: &str = "target: {strategy: scd2, key: [email], on_delete: close}";

fn case() -> Case {
    let mut rig = super::rig_with(|launch| launch.env("SILTLINE_MASK_KEY", KEY)).unwrap();
    rig.source = Cluster::shared_logical().database();
    rig.connection("src", rig.source.url());
    Case::on(rig, PEOPLE)
}

fn hash(text: &str) -> String {
    hex::encode(Hmac::<Sha256>::new_from_slice(KEY.as_bytes()).unwrap().chain_update(text).finalize().into_bytes())
}

pub fn every_method_loads_hashes_and_a_revert_brings_hashes_back() {
    let case = case();
    let methods = [("f", "full"), ("w", "watermark, column: at"), ("g", "trigger"), ("r", "replication")];
    for (job, method) in methods {
        case.start(job, &format!("{MASK}, extract: {{method: {method}}}, {BY_ID}")).counts("inserted: 2");
    }
    case.source.exec("update t set email = 'new@secret', at = default where id = 1");
    for (job, _) in methods {
        let versions = format!("select email from {job} where id = 1 order by dw_version");
        let run = case.load(job).counts("updated: 1");
        case.warehouse.expect(&versions, &[&hash("ann@secret"), &hash("new@secret")]);
        case.untouched(job, "mode: verify").succeeded();
        case.revert(run.id());
        case.warehouse.expect(&versions, &[&hash("ann@secret")]);
        assert_eq!(case.traces(job, "@secret"), [""; 0]);
    }
    assert_nowhere(&case.warehouse, "@secret");
}

pub fn a_masked_key_places_its_rows_and_is_erased_by_its_clear_value() {
    let case = case();
    case.start("d", &format!("{MASK}, extract: {{method: trigger}}, {BY_EMAIL}"));
    case.change("d", "update t set city = 'Tartu' where id = 1").counts("updated: 1");
    assert_eq!(case.get("/v1/jobs/d/history?key=ann@secret").items().len(), 2);
    erase(&case, "d", json!({"keys": [["ann@secret"]]})).succeeded().counts("deleted: 2");
    case.change("d", "update t set city = 'Turku' where id = 1").counts("inserted: 0, updated: 0");
    case.warehouse.expect("select email from d", &[&hash("bob@secret")]);
    for text in ["@secret", "Tartu", "Turku", &hash("ann@secret")] {
        assert_nowhere(&case.warehouse, text);
    }
}

pub fn a_loaded_column_is_not_rewritten_and_a_new_table_takes_its_mask() {
    let case = case();
    case.start("d", BY_ID);
    case.job("d", &format!("{MASK}, {BY_ID}"));
    case.fails("d", "invalid_job").says("a table of Citus is not rewritten");
    case.start("d", &format!("{MASK}, target: {{table: e, strategy: scd2, key: [id]}}")).counts("inserted: 2");
    case.warehouse.expect("select email from e order by id", &[&hash("ann@secret"), &hash("bob@secret")]);
}

//! What an erasure takes out of a job's own target and stores, and what it leaves.

use serde_json::json;

use super::{PEOPLE, POSITIVE, SCD2, assert_nowhere, erase, places};
use crate::engine::case::Case;
use crate::engine::replication;
use crate::support::{Cluster, Rig};

#[test]
pub fn a_column_leaves_every_version_and_store_and_other_keys_revert_exactly() {
    let case = Case::new(PEOPLE);
    let target = "target: {strategy: scd2, key: [id], overwrite: [email]}";
    case.start("d", &format!("extract: {{method: watermark, column: at}}, {POSITIVE}, {target}"));
    let bobs = || case.warehouse.rows("select * from d where id = 2 order by dw_key");
    let first = bobs();
    case.source.exec("update t set email = replace(email, '1', '2'), city = 'Lima', at = default");
    case.untouched("d", "dry_run: true").succeeded();
    case.untouched("d", "mode: verify").failed("drift");
    let second = case.load("d");
    let rejecting = case.change("d", "update t set n = -1, at = default").counts("rejected: 2");
    let (keys, before) = (case.warehouse.rows("select dw_key from d order by 1"), case.contents("d"));

    let request = json!({"keys": [[1]], "columns": ["EMAIL"]});
    let foretold = erase(&case, "d", json!({"keys": [[1]], "columns": ["email"], "dry_run": true})).succeeded();
    assert_eq!(case.contents("d"), before);
    assert_eq!(case.rejected(&rejecting, "email"), ["anj2@x", "bob2@x"]);
    let run = erase(&case, "d", request).succeeded().counts("read: 1, updated: 2");
    assert_eq!(run["erased"], foretold["erased"]);
    assert_eq!(places(&run), ["d target", "d undo", "d rejects", "d pending", "d runs"]);
    assert_nowhere(&case.warehouse, "anj");
    assert_eq!(case.traces("d", "anj"), [""; 0]);
    assert_eq!(case.warehouse.rows("select dw_key from d order by 1"), keys);
    assert_eq!(case.rejected(&rejecting, "email"), ["bob2@x", "null"]);

    case.revert(second.id());
    assert_eq!(bobs(), first);
    case.warehouse.expect("select email, city from d where id = 1", &["~|Oslo"]);
    case.load("d").counts("rejected: 2");
    case.change("d", "update t set n = 1, at = default").counts("updated: 2");
    case.untouched("d", "mode: verify").succeeded();
    assert_nowhere(&case.warehouse, "anj");
}

#[test]
pub fn whole_rows_stay_gone_under_every_strategy_through_reverts_and_rebuilds() {
    let case = Case::new(PEOPLE);
    let targets = [
        "scd1, on_delete: delete",
        "scd2, on_delete: mark",
        "scd2, names: {key: null, run_id: null}",
        "scd3",
        "append",
        "replace, undo: true",
    ];
    let jobs: Vec<_> = (0..targets.len()).map(|at| format!("d{at}")).collect();
    for (job, target) in jobs.iter().zip(targets) {
        case.start(job, &format!("target: {{key: [email], strategy: {target}}}"));
    }
    let bobs = |job: &str| case.warehouse.rows(&format!("select * from {job} where email <> 'anj1@x' order by at"));
    let first: Vec<_> = jobs.iter().map(|job| bobs(job)).collect();
    case.source.exec("update t set city = 'Kobe' where id = 1; update t set n = 2; insert into t values (3, 'cy@x')");
    for (job, first) in jobs.iter().zip(first) {
        let second = case.load(job);
        erase(&case, job, json!({"keys": [["anj1@x"], ["nobody"]]})).succeeded();
        case.revert(second.id());
        assert_eq!(bobs(job), first, "{job}");
        case.load(job);
        case.untouched(job, "mode: verify").succeeded();
        case.warehouse.exec(&format!("drop table {job}"));
        case.load(job).counts("inserted: 2");
    }
    ["anj1@x", "Kobe", "Oslo", "nobody"].iter().for_each(|text| assert_nowhere(&case.warehouse, text));
}

#[test]
pub fn scd3_forgets_the_previous_value_too() {
    let case = Case::new(PEOPLE);
    case.start("d", "target: {strategy: scd3, key: [id]}");
    case.change("d", "update t set email = replace(email, '1', '2')");
    erase(&case, "d", json!({"keys": [[1]], "columns": ["email"]})).succeeded();
    case.warehouse.expect("select email, previous_email from d order by id", &["~|~", "bob2@x|bob1@x"]);
    case.idle("d");
    assert_nowhere(&case.warehouse, "anj");
}

#[test]
pub fn events_keep_their_versions_and_a_late_one_brings_nothing_back() {
    let case = Case::new(
        "create table t (who text, email text, city text, at timestamptz);
         insert into t values ('a', 'anj1@x', 'Oslo', '2024-01-01'), ('a', 'anj2@x', 'Oslo', '2024-03-01'),
                              ('cyril', 'cy@x', 'Lima', '2024-01-01'), ('b', 'bob@x', 'Bern', '2024-01-01')",
    );
    case.start("d", "source: {rows: events}, target: {strategy: scd2, key: [who], effective: at}");
    let keys = case.warehouse.rows("select dw_key from d where who = 'a' order by 1");
    assert!(
        places(&erase(&case, "d", json!({"keys": [["a"]], "columns": ["email"]})).succeeded())
            .contains(&"d events".into())
    );
    erase(&case, "d", json!({"keys": [["cyril"]]})).succeeded().counts("deleted: 1");
    case.idle("d");
    case.change(
        "d",
        "insert into t values ('a', 'anj3@x', 'Kobe', '2024-02-01'), ('cyril', 'cy@x', 'Rome', '2023-01-01')",
    );
    case.warehouse
        .expect("select email, city from d where who = 'a' order by dw_valid_from", &["~|Oslo", "~|Kobe", "~|Oslo"]);
    assert_eq!(case.warehouse.rows("select dw_key from d where who = 'a' and city = 'Oslo' order by 1"), keys);
    case.untouched("d", "mode: verify").succeeded();
    ["anj", "cyril", "cy@x"].iter().for_each(|text| assert_nowhere(&case.warehouse, text));
}

#[test]
pub fn the_inbox_loses_the_values_once_every_job_that_reads_it_has() {
    let case = replication::case(PEOPLE);
    for job in ["d", "e"] {
        case.start(
            job,
            &format!("extract: {{method: replication}}, checks: [{{name: known, sql: email is not null}}], {SCD2}"),
        );
    }
    case.source.exec("update t set email = replace(email, '1', '2')");
    case.source.exec("update t set city = 'Lima'");
    let second = case.load("d");
    let request = json!({"keys": [[1]], "columns": ["email"]});
    erase(&case, "d", request.clone()).succeeded().says("keep the values for `e`");
    case.load("e");
    case.warehouse.expect("select email from e where id = 1 order by dw_version", &["anj1@x", "anj2@x", "anj2@x"]);
    assert!(places(&erase(&case, "e", request).succeeded()).contains(&"e inbox".into()));
    assert_nowhere(&case.warehouse, "anj");

    case.revert(second.id());
    case.load("d");
    case.warehouse
        .expect("select email, city from d where id = 2 order by dw_version", &["bob1@x|Bern", "bob2@x|Lima"]);
    case.warehouse.expect("select email, city from d where id = 1 and dw_current", &["~|Lima"]);
    case.change("d", "update t set email = 'anj3@x', city = 'Kobe' where id = 1").counts("updated: 1");
    case.load("e");
    assert_nowhere(&case.warehouse, "anj");
}

#[test]
pub fn a_computed_key_is_left_out_after_the_steps_and_its_captured_changes_are_not_kept() {
    let case = replication::case(&format!("{PEOPLE} alter table t replica identity full"));
    let rules = "transform: [{derive: {who: upper(email)}}], target: {strategy: scd2, key: [who], on_delete: close}";
    case.start("d", &format!("extract: {{method: replication}}, {POSITIVE}, {rules}"));
    case.change("d", "update t set city = 'Kobe' where id = 1");
    erase(&case, "d", json!({"keys": [["ANJ1@X"]]}))
        .succeeded()
        .counts("deleted: 2")
        .says("cannot lose just these values");
    let back = "insert into t values (3, 'anj1@x', 'Kobe')";
    for change in ["select", "update t set n = -1", "update t set n = 2", "delete from t where id = 1", back] {
        case.change("d", change);
        ["anj1@x", "ANJ1@X", "Kobe"].iter().for_each(|text| assert_nowhere(&case.warehouse, text));
    }
    case.warehouse.expect("select who, n from d where dw_current", &["BOB1@X|2"]);
}

#[test]
pub fn an_erased_row_still_says_that_its_group_was_read() {
    let case = Case::new(&format!(
        "{PEOPLE} insert into t values (3, 'cy@x', 'Oslo'); update t set at = at - interval '1 day'"
    ));
    let extract = "extract: {method: watermark, column: at, regroup: [city], reconcile: never}";
    case.start("d", &format!("{extract}, target: {{strategy: scd1, key: [id], on_delete: delete}}"));
    erase(&case, "d", json!({"keys": [[1]]})).succeeded();
    case.load_with("d", "mode: full");
    case.change("d", "delete from t where id = 3; update t set at = default where id = 1").counts("deleted: 1");
    case.warehouse.expect("select id from d", &["2"]);
}

#[test]
pub fn a_slice_is_erased_alone() {
    let case = Case::new(PEOPLE);
    for shard in ["east", "west"] {
        case.start(shard, &format!("target: {{table: d, strategy: scd2, key: [id], slice: {{shard: {shard}}}}}"));
    }
    erase(&case, "east", json!({"keys": [[1]]})).succeeded().says("`west` may hold");
    for shard in ["east", "west"] {
        case.idle(shard);
    }
    case.warehouse.expect("select shard, id from d order by 1, 2", &["east|2", "west|1", "west|2"]);
}

#[test]
fn captured_changes_lose_no_state_and_keep_no_value_whatever_reads_them() {
    let logical = Rig::on(Cluster::shared_logical().database(), Cluster::shared().database(), |launch| launch);
    for (case, method) in [(Case::new(PEOPLE), "trigger"), (Case::on(logical, PEOPLE), "replication")] {
        let extract = format!("extract: {{method: {method}}}");
        case.start("d", &format!("{extract}, transform: [{{filter: \"email like '%@%'\"}}], {SCD2}"));
        (2..4).for_each(|n| case.source.exec(&format!("update t set n = {n} where id = 1")));
        erase(&case, "d", json!({"keys": [[1]], "columns": ["email"]})).succeeded();
        case.load("d");
        let versions = "select n, dw_valid_to = lead(dw_valid_from) over (order by n) from d where id = 1 order by n";
        case.warehouse.expect(versions, &["1|t", "2|t", "3|~"]);

        case.start("d", &format!("{extract}, target: {{table: e, strategy: scd1, key: [id]}}"));
        erase(&case, "d", json!({"keys": [[1]]})).succeeded();
        case.change("d", "update t set n = 4 where id = 2");
        case.source.exec("update t set n = 5 where id = 1; delete from t where id = 1");
        case.load_with("d", "mode: full");
        case.load("d");
        [&case.source, &case.warehouse].iter().for_each(|db| assert_nowhere(db, "anj1"));
    }
}

#[test]
fn what_was_captured_of_a_table_that_has_been_replaced_keeps_no_erased_value() {
    let anew = PEOPLE.replace("anj1", "new1");
    for method in ["replication", "trigger"] {
        for erases_first in [true, false] {
            let case = replication::case(PEOPLE);
            case.start("d", &format!("extract: {{method: {method}}}, {SCD2}"));
            case.change("d", "update t set email = 'anj2@x' where id = 1");
            let erasure = || erase(&case, "d", json!({"keys": [[1]]})).succeeded();
            erases_first.then(erasure);
            case.source.exec("update t set email = 'anj3@x' where id = 1");
            case.change("d", &format!("drop table t; {anew}"));
            (!erases_first).then(erasure);
            assert_nowhere(&case.warehouse, "anj");
            assert_nowhere(&case.source, "anj");
        }
    }
}

#[test]
fn no_digest_of_an_erased_row_is_kept() {
    let case = Case::new(&format!("{PEOPLE} create view shown as table t"));
    case.start("d", &format!("source: {{table: shown}}, extract: {{method: watermark, column: id}}, {SCD2}"));
    case.change("d", "update t set city = 'Lima' where id = 2");
    let digests = "select count(checkpoint #>> '{source,position,watermark,digest}')
                     from (select checkpoint from siltline.targets union all select checkpoint from siltline.undo) as kept";
    case.warehouse.expect(digests, &["2"]);
    erase(&case, "d", json!({"keys": [[2]], "columns": ["city"]})).succeeded();
    case.warehouse.expect(digests, &["0"]);
    case.idle("d");
    case.warehouse.expect(digests, &["0"]);
}

//! Jobs that share a table, each with its own constant columns.

use serde_json::json;

use super::case::Case;
use super::star::{follows, follows_closely, stale};
use crate::support::yaml;

const SHARDS: &str = "
    create table north (id int primary key, v text, at timestamptz default '2024-01-01'); insert into north values (1, 'n1'), (2, 'n2');
    create table south (like north including all); insert into south values (1, 's1'), (3, 's3');
    create table sales (n int primary key, site text, who int, at timestamptz default '2024-06-01');
    insert into sales values (1, 'north', 1), (2, 'south', 1), (3, 'south', 2)";
const HISTORY: &str = "strategy: scd2, key: [id], on_delete: close";
const LIVE: &str = "select site, id, v from d where dw_current and dw_key > 0 order by 1, 2";

fn shard(site: &str, read: &str, target: &str) -> String {
    format!("source: {{table: {site}}}, extract: {{{read}}}, target: {{table: d, slice: {{site: {site}}}, {target}}}")
}

fn shards(read: &str, target: &str) -> Case {
    let case = Case::new(SHARDS);
    for site in ["north", "south"] {
        case.job(site, &shard(site, read, target));
        case.run(site).succeeded().counts("inserted: 2, deleted: 0");
    }
    case
}

#[test]
pub fn each_slice_has_its_own_deletes_guard_and_undo() {
    let case = shards("method: trigger", HISTORY);
    case.source.exec("delete from north where id = 1; update south set v = 'new' where id = 1");
    let [north, south] = ["north", "south"].map(|site| follows_closely(&case, site));
    north.counts("deleted: 1, updated: 0");
    south.counts("deleted: 0, updated: 1");
    case.warehouse.expect(LIVE, &["north|2|n2", "south|1|new", "south|3|s3"]);

    let changed = case.change("north", "update north set v = 'x'");
    case.change("south", "update south set v = 'y' where id = 3");
    case.revert(changed.id());
    case.warehouse.expect(LIVE, &["north|2|n2", "south|1|new", "south|3|y"]);
    let history = case.get("/v1/jobs/south/history?key=1").items();
    assert_eq!(history.iter().map(|version| version["row"]["v"].clone()).collect::<Vec<_>>(), ["s1", "new"]);

    case.source.exec("delete from south");
    case.job("south", &shard("south", "", HISTORY));
    case.fails("south", "guard_tripped");
    case.warehouse.exec("delete from d where site = 'north'");
    case.load("north").says("emptied").counts("inserted: 1");
    case.warehouse.expect("select count(*) - count(distinct dw_key) from d", &["0"]);
}

#[test]
pub fn a_lookup_matches_the_slice_and_follows_every_job_of_it() {
    let case = shards("", &format!("{HISTORY}, effective: at, unknown_member: {{v: none}}"));
    let lookup = "lookup: {job: north, match: {who: id}, at: at, as: k, take: {v: v}}";
    let read = "extract: {method: trigger}";
    case.start(
        "all",
        &format!("source: {{table: sales}}, {read}, transform: [{lookup}], target: {{strategy: append, key: [n]}}"),
    );
    case.start(
        "own",
        &format!(
            "source: {{table: sales, exclude: [site], where: site = 'south'}}, {read}, \
             transform: [{lookup}, derive: {{code: site || n}}], target: {{strategy: append, key: [n], slice: {{site: south}}}}"
        ),
    );
    case.warehouse.expect("select v from \"all\" order by n", &["n1", "s1", "none"]);
    assert_eq!(case.get("/v1/jobs/all").ok()["needs"], json!(["north", "south"]));

    let arrival = case.change("south", "insert into south values (2, 's2')");
    for job in ["all", "own"] {
        assert_eq!(stale(&case, job), json!(true));
        follows_closely(&case, job).counts("read: 0, updated: 1");
    }
    case.warehouse.expect("select site, code, v from own order by n", &["south|south2|s1", "south|south3|s2"]);
    case.try_revert(arrival.id()).problem(409, "conflict");
    let blind = format!(
        "source: {{table: sales, exclude: [site]}}, transform: [{lookup}], target: {{strategy: append, key: [n]}}"
    );
    case.refuses(&blind, "tells the slices");
}

#[test]
fn a_placeholder_is_filled_by_the_job_of_its_slice() {
    let case = shards("", "strategy: scd1, key: [id], inferred_members: true");
    let lookup = "lookup: {job: north, match: {site: site, who: id}, as: k, missing: infer}";
    case.start(
        "f",
        &format!("source: {{table: sales}}, transform: [{lookup}], target: {{strategy: append, key: [n]}}"),
    );
    case.idle("north");
    case.change("south", "insert into south values (2, 's2')");
    case.warehouse.expect("select v from f join d on dw_key = k order by n", &["n1", "s1", "s2"]);
    follows(&case, "f").quiet();
}

#[test]
pub fn a_table_that_one_job_has_loaded_gains_slices_whichever_runs_first() {
    for order in [["north", "south"], ["south", "north"]] {
        let case = Case::new(SHARDS);
        let target = format!("{HISTORY}, unknown_member: {{}}");
        case.start("north", &format!("source: {{table: north}}, target: {{table: d, {target}}}"));
        let keys = "select dw_key, id, v from d where v like 'n%' order by 1";
        let before = case.warehouse.rows(keys);
        for site in ["north", "south"] {
            case.job(site, &shard(site, "", &target));
        }
        for site in order {
            follows(&case, site).counts(if site == "north" { "inserted: 0, deleted: 0" } else { "inserted: 2" });
        }
        assert_eq!(case.warehouse.rows(keys), before);
        case.warehouse.expect(LIVE, &["north|1|n1", "north|2|n2", "south|1|s1", "south|3|s3"]);
        case.warehouse.expect("select site from d where dw_key = -1", &["~"]);
    }
}

/// Edits both jobs at once.
fn redesign(case: &Case, read: &str, target: &str) {
    let job = |site| {
        let mut job = yaml(&shard(site, read, target));
        job["source"]["connection"] = json!("src");
        job
    };
    case.post("/v1/apply", &json!({"jobs": {"north": job("north"), "south": job("south")}})).ok();
}

#[test]
fn a_dropped_table_is_made_anew_for_all_of_its_slices() {
    let case = shards("", HISTORY);
    case.warehouse.exec("drop table d");
    redesign(&case, "", "strategy: scd1, key: [v]");
    for site in ["north", "south"] {
        case.run(site).succeeded().counts("inserted: 2");
    }
}

#[test]
fn no_slice_goes_on_as_type_1_once_another_has_converted_the_table() {
    let case = shards("", "strategy: scd1, key: [id]");
    redesign(&case, "", HISTORY);
    case.run("north").succeeded();
    assert!(case.delete("/v1/jobs/north").status < 300);
    case.job("south", &shard("south", "", "strategy: scd1, key: [id]"));
    case.fails("south", "invalid_job").says("holds history");
}

#[test]
fn a_slice_keeps_the_times_of_its_captured_changes_when_another_converts_the_table() {
    let case = shards("method: trigger", "strategy: scd1, key: [id]");
    case.source.exec("update north set v = 'new' where id = 1");
    let changed_by = case.source.value("select clock_timestamp()");
    case.run("south").succeeded();
    redesign(&case, "method: trigger", HISTORY);
    for site in ["south", "north"] {
        case.run(site).succeeded();
    }
    case.warehouse
        .expect(&format!("select dw_version, dw_valid_from < '{changed_by}' from d where v = 'new'"), &["1|t"]);
}

#[test]
fn the_index_on_the_key_follows_a_finer_slice_and_spares_the_users_own() {
    let case = Case::new(SHARDS);
    let job =
        |slice| format!("source: {{table: north}}, target: {{table: d, slice: {slice}, strategy: scd1, key: [id]}}");
    let indexes = "select indexname from pg_indexes where tablename = 'd' and indexname <> 'd_pkey' order by 1";
    case.start("north", &job("{site: north}"));
    case.warehouse.exec("alter table d add part bigint default 1");
    case.start("north", &job("{site: north, part: 1}"));
    case.warehouse.exec("create unique index on d (id)");
    case.job("other", &job("{site: north, part: 2}"));
    case.fails("other", "warehouse_error").says("the slice's columns");
    case.warehouse.expect(indexes, &["d_id_idx", "d_site_part_id_idx"]);
}

#[test]
fn shards_may_differ_in_their_columns_but_none_renames_the_others() {
    let case = Case::new(SHARDS);
    case.source.exec("alter table south alter id type bigint, add more int default 7");
    for site in ["north", "south"] {
        case.start(site, &shard(site, "", "strategy: replace"));
    }
    case.load("north").counts("inserted: 2, deleted: 2");
    case.warehouse.expect(
        "select site, sum(more), pg_typeof(min(id)) from d group by 1 order by 1",
        &["north|~|bigint", "south|14|bigint"],
    );
    case.source.exec("alter table north rename v to w; alter table south rename v to w");
    case.fails("north", "schema_change").says("other jobs");
    case.warehouse.exec("alter table d rename v to w");
    for site in ["north", "south"] {
        case.load(site);
    }
    case.warehouse.expect("select w from d order by 1", &["n1", "n2", "s1", "s3"]);
}

#[test]
fn a_job_is_refused_rows_that_are_not_its_own() {
    let case = shards("", HISTORY);
    let third = |target: &str| format!("source: {{table: north}}, target: {{table: d, {target}}}");
    for (target, culprit) in [
        (format!("slice: {{Site: north}}, {HISTORY}"), "same slice"),
        (format!("slice: {{site: 3}}, {HISTORY}"), "other columns or types"),
        (format!("slice: {{site: 1.5}}, {HISTORY}"), "whole number"),
        (HISTORY.to_owned(), "already loads"),
        ("slice: {site: east}, strategy: scd1, key: [id]".to_owned(), "another `strategy`"),
        ("slice: {site: east}, strategy: scd2, key: [site, id]".to_owned(), "in the key already"),
    ] {
        case.refuses(&third(&target), culprit);
    }
    case.refuses("source: {table: north}, target: {slice: {v: x}, strategy: replace}", "the source has a column");

    case.job("north", &third(&format!("slice: {{site: \"n'th\"}}, {HISTORY}")));
    case.fails("north", "invalid_job").says("not in the slice");
    case.warehouse.exec("update d set site = 'n''th' where site = 'north'");
    case.idle("north");
    for site in ["north", "south"] {
        assert!(case.delete(&format!("/v1/jobs/{site}")).status < 300);
    }
    case.refuses(&third(HISTORY), "would take for its own");
}

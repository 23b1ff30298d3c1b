//! Edits of a job's key and of its columns' roles, on a target that has history.

use super::case::Case;

const SHIPS: &str = "
    create table t (id int, yard text, port text, seq serial);
    insert into t values (1, 'north', 'Cork'), (2, 'north', 'Vigo'), (3, 'north', 'Riga')";

fn job(method: &str, target: &str) -> String {
    format!("source: {{exclude: [seq]}}, extract: {{{method}}}, target: {{{target}}}")
}

#[test]
pub fn a_key_gains_a_new_column_while_rows_split_and_vanish() {
    let case = Case::new(SHIPS);
    let jobs = [
        ("dated", "method: watermark, column: seq", "strategy: scd2, on_delete: close"),
        ("flagged", "method: trigger", "strategy: scd2, on_delete: mark, history: [flag, version]"),
        ("numbered", "method: full", "strategy: scd2, on_delete: mark, history: [version]"),
        ("in_place", "method: full", "strategy: scd1, on_delete: delete"),
    ];
    let all = |key: &str| {
        jobs.iter().for_each(|(name, method, target)| case.job(name, &job(method, &format!("key: [{key}], {target}"))))
    };
    all("id");
    for change in ["", "update t set port = 'Oslo', seq = default where id = 1"] {
        jobs.iter().for_each(|(name, ..)| drop(case.change(name, change)));
    }
    case.source.exec("delete from t where id = 3; alter table t add hull int default 5");
    case.source.exec("insert into t (id, yard, port, hull) values (1, 'north', 'Bern', 4)");
    all("id, hull");
    for (name, ..) in jobs {
        let foretold = case.untouched(name, "dry_run: true").succeeded();
        let run = case.load(name).counts("inserted: 1, updated: 0, deleted: 1");
        assert_eq!(run["rows"], foretold["rows"]);
        case.idle(name);
        case.untouched(name, "mode: verify").succeeded();
        case.revert(run.id());
        case.load(name).counts("inserted: 1, updated: 0, deleted: 1");
    }
    case.warehouse.expect(
        "select id, hull, port, dw_version, dw_current from dated order by 1, 2, 4",
        &["1|4|Bern|0|t", "1|5|Cork|0|f", "1|5|Oslo|1|t", "2|5|Vigo|0|t", "3|~|Riga|0|f"],
    );
    let twice = case.warehouse.try_rows("insert into in_place (id, hull) values (2, 5)");
    assert!(twice.is_err(), "the new key has no unique index");
}

#[test]
pub fn a_tracked_column_joins_the_key_and_keeps_its_history() {
    let case = Case::new(SHIPS);
    case.start("d", &job("", "strategy: scd2, key: [id]"));
    let earlier = case.change("d", "update t set yard = 'south' where id = 1");
    case.start("d", &job("", "strategy: scd2, key: [id, yard]")).quiet();
    case.warehouse.expect("select yard, dw_version from d where id = 1 order by 1", &["north|0", "south|0"]);
    case.try_revert(earlier.id()).problem(409, "conflict");
    // The versions do not overlap, so the old key fits them again.
    case.start("d", &job("", "strategy: scd2, key: [id]")).quiet();
    case.warehouse.expect("select yard, dw_version from d where id = 1 order by 1", &["north|0", "south|1"]);
}

#[test]
pub fn rows_that_would_share_a_shorter_key_fail_the_run_and_stay() {
    let case = Case::new(&format!("{SHIPS}, (1, 'south', 'Oslo')"));
    for (name, strategy) in [("one", "scd1"), ("two", "scd2"), ("facts", "append")] {
        case.start(name, &job("", &format!("strategy: {strategy}, key: [id, yard]")));
        case.job(
            name,
            &format!(
                "transform: [{{filter: \"yard = 'north'\"}}], {}",
                job("", &format!("strategy: {strategy}, key: [id]"))
            ),
        );
        case.untouched(name, "dry_run: true").failed("duplicate_key");
        case.fails(name, "duplicate_key").says("(id) = (1)");
    }
}

#[test]
fn a_key_column_is_swapped_for_a_twin_at_once_or_in_two_steps() {
    let case = Case::new(SHIPS);
    let names = ["at_once", "stepwise"];
    names.iter().for_each(|name| case.job(name, &job("", "strategy: scd2, key: [id], on_delete: close")));
    for change in
        ["", "update t set port = 'Oslo' where id = 1", "alter table t add wide bigint; update t set wide = id"]
    {
        case.source.exec(change);
        names.iter().for_each(|name| drop(case.load(name)));
    }
    case.source.exec("alter table t rename id to narrow");
    case.run("stepwise").quiet();
    case.source.exec("alter table t rename wide to id");
    for name in names {
        case.load(name).counts("inserted: 0, deleted: 0");
        let versions = format!("select id, port from {name} order by 1, dw_version");
        case.warehouse.expect(&versions, &["1|Cork", "1|Oslo", "2|Vigo", "3|Riga"]);
    }
}

#[test]
pub fn swapping_the_tracked_column_swallows_no_change() {
    let case = Case::new(SHIPS);
    let strategies = ["scd1", "scd2", "scd3"];
    let track = |column: &str| {
        for name in strategies {
            case.start(name, &job("", &format!("strategy: {name}, key: [id], track: [{column}]")));
        }
    };
    track("port");
    case.source
        .exec("update t set port = 'Oslo', yard = 'south' where id = 1; update t set yard = 'east' where id = 2");
    track("yard");
    for name in strategies {
        let newest = format!("select distinct on (id) id, yard, port from {name} order by id, dw_key desc");
        case.warehouse.expect(&newest, &["1|south|Oslo", "2|east|Vigo", "3|north|Riga"]);
    }
    case.warehouse.expect("select id, yard, port from scd2 where not dw_current", &["1|north|Cork"]);
}

#[test]
pub fn a_column_that_moves_to_overwrite_agrees_on_all_versions_even_of_a_deleted_key() {
    let case = Case::new(SHIPS);
    let target = "strategy: scd2, key: [id], on_delete: close";
    case.start("d", &job("method: trigger", target));
    case.change("d", "update t set port = 'hidden' where id < 3");
    case.change("d", "delete from t where id = 2");
    let before = case.contents("d");
    let run = case
        .start("d", &job("method: trigger", &format!("{target}, overwrite: [port]")))
        .counts("updated: 2, unchanged: 1");
    case.warehouse.expect("select distinct port from d order by 1", &["Riga", "hidden"]);
    case.revert(run.id());
    assert_eq!(case.contents("d"), before);
    case.load("d").counts("updated: 2");
}

#[test]
pub fn a_key_edit_waits_for_the_rows_that_it_would_reject() {
    let case = Case::new(SHIPS);
    let target = |key: &str| job("", &format!("strategy: scd1, key: [{key}], on_delete: delete"));
    case.start("d", &target("id"));
    case.source.exec("alter table t add hull int; update t set hull = id where id > 1");
    case.job("d", &format!("checks: [{{name: built, sql: hull is not null}}], {}", target("id, hull")));
    case.untouched("d", "dry_run: true").failed("null_key");
    case.run("d").failed("null_key").says("(id) = (1)");
    case.change("d", "update t set hull = id").counts("inserted: 0, deleted: 0");
}

#[test]
pub fn a_key_edit_reaches_a_deleted_row_by_its_captured_states() {
    let case = Case::new(SHIPS);
    let define = |key: &str| {
        let target = format!("target: {{strategy: scd2, key: [{key}], on_delete: close}}");
        format!("transform: [select: [{key}, port]], extract: {{method: trigger}}, {target}")
    };
    case.start("d", &define("id"));
    case.source.exec("update t set port = 'Oslo' where id = 2");
    case.source.exec("delete from t where id = 2");
    case.start("d", &define("id, seq"));
    case.warehouse.expect("select seq, port, dw_version from d where id = 2 order by 3", &["2|Vigo|0", "2|Oslo|1"]);
}

#[test]
pub fn rows_that_got_no_new_key_are_deleted_once_the_job_deletes() {
    let case = Case::new(SHIPS);
    let target = |rest: &str| job("", &format!("strategy: scd1, {rest}"));
    case.start("d", &target("key: [id]"));
    case.source.exec("delete from t where id > 1; alter table t add hull int default 5");
    case.start("d", &target("key: [id, hull]"));
    let run = case.start("d", &target("key: [id, hull], on_delete: delete, max_delete_ratio: 1")).counts("deleted: 2");
    case.revert(run.id());
    case.load("d").counts("deleted: 2");
    case.idle("d");
    case.warehouse.expect("select id, hull from d", &["1|5"]);
}

#[test]
fn a_key_edit_that_splits_a_block_of_surrogate_keys_is_refused() {
    let case = Case::new(SHIPS);
    case.start("d", &job("", "strategy: scd2, key: [id], key_step: 100"));
    case.change("d", "update t set yard = 'south' where id = 1");
    case.job("d", &job("", "strategy: scd2, key: [id, yard], key_step: 100"));
    case.fails("d", "invalid_job").says("block");
    case.start("d", &job("", "strategy: scd2, key: [id, yard]"));
    case.change("d", "insert into t values (1, 'north', 'Bern')").counts("inserted: 1");
}

#[test]
fn the_unknown_member_takes_no_value_of_a_new_key() {
    let case = Case::new(SHIPS);
    case.start("d", &job("", "strategy: scd1, key: [id], unknown_member: {port: none}"));
    case.start("d", &job("", "strategy: scd1, key: [port], unknown_member: {}"));
    case.change("d", "insert into t values (4, 'north', 'none')").counts("inserted: 1");
}

#[test]
fn a_replace_that_changed_the_key_is_not_reverted() {
    let case = Case::new(&format!("{SHIPS}, (1, 'south', 'Oslo')"));
    case.start("d", &job("", "strategy: replace, key: [id, yard], undo: true"));
    case.source.exec("delete from t where yard = 'south'");
    let run = case.start("d", &job("", "strategy: replace, key: [id], undo: true"));
    case.try_revert(run.id()).problem(409, "conflict");
}

#[test]
pub fn a_tracked_column_that_is_swapped_for_a_twin_loses_no_version() {
    let case = Case::new(SHIPS);
    case.start("d", &job("method: watermark, column: seq", "strategy: scd2, key: [id]"));
    let swap = "alter table t add berth text; update t set berth = replace(port, 'Cork', 'Oslo');
                alter table t drop port; alter table t rename berth to port";
    let run = case.change("d", swap).counts("updated: 1, unchanged: 2");
    case.revert(run.id());
    case.load("d").counts("updated: 1");
    case.warehouse.expect("select port from d where id = 1 order by dw_version", &["Cork", "Oslo"]);
}

#[test]
fn a_replace_can_be_reverted_after_its_key_has_grown() {
    let case = Case::new("create table t (id int, site text, port text); insert into t values (1, 'north', 'Cork')");
    let job = |key| format!("target: {{strategy: replace, key: [{key}], undo: true}}");
    case.start("d", &job("id"));
    case.job("d", &job("id, site"));
    let run = case.change("d", "insert into t values (1, 'south', 'Vigo')");
    case.revert(run.id());
    case.warehouse.expect("select id, site, port from d", &["1|north|Cork"]);
}

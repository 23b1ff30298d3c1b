//! Changes to a table's columns and partitions, and which columns the inbox holds.

use super::{HISTORY, JOB, TABLE, case, commit_each};

#[test]
pub fn states_on_both_sides_of_a_change_of_columns_are_kept() {
    let case = case(
        "create table t (id int primary key, spare int, w varchar(3), n int); insert into t values (1, 0, 'a', 0)",
    );
    case.start("d", JOB);
    commit_each(
        &case,
        "update t set w = 'b', n = 1; alter table t drop spare; update t set w = 'c'; alter table t alter n type bigint;
         update t set n = 5000000000; alter table t rename w to v; update t set v = 'd'; alter table t add extra int default 7;
         update t set v = 'e'",
    );
    case.load("d");
    let states = ["a|0", "b|1", "c|1", "c|5000000000", "d|5000000000", "e|5000000000"];
    case.warehouse.expect("select v, n from d order by dw_version", &states);
    case.change("d", "update t set extra = 8").counts("read: 1, updated: 1");
    case.untouched("d", "mode: verify").succeeded();
}

#[test]
fn a_rewrite_that_the_log_leaves_out_outranks_older_images() {
    let case = case(TABLE);
    case.start("d", JOB);
    commit_each(&case, "update t set v = 'b'; alter table t alter v type text using upper(v)");
    case.load("d").says("everything is read");
    case.warehouse.expect(HISTORY, &["1|a|f", "1|b|f", "1|B|t"]);
}

#[test]
fn the_inbox_holds_no_column_that_no_job_reads() {
    let case = case(
        "create table t (id int primary key, secret text, v text); alter table t replica identity full;
         insert into t values (1, 'hush', 'a')",
    );
    case.start("d", &format!("source: {{exclude: [secret]}}, {JOB}"));
    commit_each(
        &case,
        "update t set v = 'b'; alter table t rename secret to private; update t set v = 'c'; delete from t",
    );
    case.load("d");
    case.warehouse.expect("select image from siltline.inbox order by position", &["{1,b}", "{1,c}", "{1,c}"]);

    case.change("d", "insert into t values (2, 'x', 'early')");
    case.start("whole", JOB);
    commit_each(&case, "update t set private = 'y'; update t set private = 'z'");
    case.load("whole");
    case.warehouse.expect("select private from whole order by dw_version", &["x", "y", "z"]);
}

#[test]
fn what_partitions_do_unlogged_is_found_by_reading() {
    let case = case(
        "create table t (id int primary key, v text) partition by range (id);
         create table low (v text, id int not null); alter table t attach partition low for values from (0) to (10);
         create table high partition of t for values from (10) to (20); insert into t values (1, 'a'), (11, 'k')",
    );
    case.start("d", JOB);
    commit_each(
        &case,
        "update low set v = 'b'; update t set id = 12 where id = 1; create table later partition of t default",
    );
    assert_eq!(case.load("d").0["warnings"], serde_json::json!([]));
    case.warehouse.expect(HISTORY, &["1|a|f", "1|b|f", "11|k|t", "12|b|t"]);
    for change in [
        "create table filled as select 21 as id, text 'x' as v; alter table filled alter id set not null;
         alter table t attach partition filled for values from (20) to (30)",
        "alter table t detach partition high; update high set v = 'unseen';
         alter table t attach partition high for values from (10) to (20)",
        "truncate filled",
        "insert into low values ('z', 2); alter table t detach partition high",
    ] {
        case.change("d", change).says("everything is read");
        case.same("select id, v from d where dw_current", "table t");
    }
    case.refuses(&format!("source: {{table: low}}, {JOB}"), "shares its rows");
}

#[test]
fn rows_go_with_a_partition_that_no_run_has_seen() {
    let case = case(
        "create table t (id int primary key, v text) partition by range (id);
         create table low partition of t for values from (0) to (10); insert into t values (1, 'a')",
    );
    case.start("d", JOB);
    for (id, end) in [(11, "drop table"), (12, "truncate")] {
        let life = format!("create table brief partition of t default; insert into t values ({id}, 'x'); {end} brief");
        commit_each(&case, &life);
        case.load("d");
        case.warehouse.expect(&format!("select v, dw_current from d where id = {id}"), &["x|f"]);
    }
}

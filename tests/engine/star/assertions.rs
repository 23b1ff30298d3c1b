//! Assertions over the whole target.

use crate::engine::case::Case;

const PEOPLE: &str =
    "create table t (id int primary key, email text, at timestamptz default now()); insert into t values (1, 'a')";

fn job(rest: &str, on_fail: &str) -> String {
    let sql = "select email from target group by email having count(distinct id) > 1";
    format!("assertions: [{{name: one_each, sql: '{sql}', on_fail: {on_fail}}}], {rest}")
}

#[test]
pub fn a_failed_assertion_leaves_the_target_and_the_checkpoint() {
    let case = Case::new(PEOPLE);
    let rest = "extract: {method: trigger}, target: {strategy: scd1, key: [id]}";
    case.start("d", &job(rest, "fail"));
    case.source.exec("insert into t values (2, 'a')");
    case.fails("d", "check_failed").says("one_each").says("(a)");
    case.start("d", &job(rest, "warn")).counts("read: 1, inserted: 1").says("1 row failed the assertion `one_each`");
    case.job("d", &job(rest, "fail"));
    case.untouched("d", "mode: verify").failed("check_failed");
}

#[test]
fn a_dry_run_judges_the_target_as_the_load_would_leave_it() {
    let case = Case::new(PEOPLE);
    let jobs = [
        ("merged", "target: {strategy: scd1, key: [id], on_delete: delete, unknown_member: {}}"),
        ("replaced", "target: {strategy: replace}"),
        ("appended", "target: {strategy: append, key: [id]}"),
        ("captured", "extract: {method: trigger}, target: {strategy: scd2, key: [id], on_delete: close}"),
        ("events", "source: {rows: events}, target: {strategy: scd2, key: [id], effective: at}"),
    ];
    let agree = |name: &str| {
        let foretold = case.untouched(name, "dry_run: true");
        assert_eq!(foretold["error"]["code"], case.run(name)["error"]["code"], "{}", foretold.0);
        foretold.status() == "succeeded"
    };
    for (name, rest) in jobs {
        case.job(name, &job(rest, "fail"));
        assert!(agree(name));
    }
    case.source.exec("delete from t; insert into t values (2, 'a'); alter table t add phone text");
    assert_eq!(jobs.map(|(name, _)| agree(name)), [true, true, false, false, false]);
}

#[test]
fn an_assertion_that_does_not_compile_or_that_writes_is_refused() {
    let case = Case::new(PEOPLE);
    for sql in ["select phone from target", "with gone as (delete from d returning 1) table gone", "select 1; select 2"]
    {
        case.refuses(
            &format!("assertions: [{{name: a, sql: '{sql}'}}], target: {{strategy: replace}}"),
            "assertions[0]",
        );
    }
}

#[test]
fn a_dry_run_does_not_judge_what_the_table_fills_itself() {
    let case = Case::new("create table t (n int primary key); insert into t values (1)");
    case.warehouse.exec("create table f (n int primary key, twice int generated always as (n * 2) stored)");
    case.start(
        "f",
        "assertions: [{name: doubled, sql: select n from target where twice is null}], \
         target: {strategy: scd1, key: [n], names: {key: null, run_id: null}}",
    );
    case.source.exec("insert into t values (2)");
    case.untouched("f", "dry_run: true").succeeded().says("`doubled` uses `twice`");
}

//! `schedule: {continuous: true}`.

use serde_json::json;

use super::case::Case;
use super::replication;
use crate::support::wait_until;

const CONTINUOUS: &str = "schedule: {continuous: true}";
const SOURCE: &str = "
    create table t (id int primary key, v text, stamp timestamptz default clock_timestamp()); create index on t (stamp);
    create table journal (entry serial primary key, id int); insert into t values (1, 'a')";
const TARGET: &str = "target: {strategy: scd2, key: [id], track: [v]}";

/// Returns once every continuous job has been looked at again, and had nothing to load.
fn await_quiet(case: &Case) {
    let now = case.warehouse.value("select clock_timestamp()");
    let jobs = "siltline.jobs left join siltline.looks on job = name where is_continuous";
    wait_until("a quiet look", || {
        case.warehouse.exec("update siltline.looks set due_at = now() where due_at < now() + interval '30 s'");
        case.warehouse.value(&format!("select bool_and((quiet_at > '{now}') is true) from {jobs}")) == "t"
    });
}

fn runs(case: &Case) -> Vec<String> {
    case.warehouse.rows("select job, count(*) from siltline.runs group by 1 order by 1")
}

#[test]
fn every_incremental_method_loads_by_itself_and_leaves_no_record_of_looking() {
    let case = replication::case(SOURCE);
    let jobs = [
        ("by_log", "method: log_table, table: journal, id: entry"),
        ("by_replication", "method: replication"),
        ("by_stamp", "method: watermark, column: stamp"),
        ("by_trigger", "method: trigger"),
    ];
    for (job, extract) in jobs {
        case.job(job, &format!("extract: {{{extract}}}, {CONTINUOUS}, {TARGET}"));
    }
    await_quiet(&case);
    let upstream = "source: {connection: warehouse, table: by_trigger}, extract: {method: upstream}";
    let steps = "transform: [{filter: dw_current}, {select: [id, v]}]";
    case.job("copy", &format!("{upstream}, {steps}, {CONTINUOUS}, {TARGET}"));
    await_quiet(&case);
    case.source.exec("update t set v = 'b', stamp = default; insert into journal (id) values (1)");
    for job in jobs.map(|(job, _)| job).into_iter().chain(["copy"]) {
        case.warehouse.await_rows(&format!("select v from {job} order by dw_version"), &["a", "b"]);
    }
    await_quiet(&case);
    let before = runs(&case);
    await_quiet(&case);
    await_quiet(&case);
    assert_eq!(runs(&case), before);
    for job in case.get("/v1/jobs").items() {
        assert_eq!(job["last_run"]["origin"], "continuous");
        assert!(job["lag_seconds"].as_f64().unwrap() < 60.0, "{job}");
    }
    case.refuses(&format!("{CONTINUOUS}, {TARGET}"), "incremental");
}

#[test]
fn a_window_is_loaded_as_it_closes() {
    let case = Case::new(SOURCE);
    let extract = "extract: {method: window, column: stamp, every: 2s, lookback: 0s}";
    case.job("d", &format!("{extract}, {CONTINUOUS}, target: {{strategy: append, key: [id]}}"));
    case.warehouse.await_rows("select count(*) > 0 from siltline.runs where status = 'succeeded'", &["t"]);
    case.source.exec("insert into t values (2, 'b')");
    case.warehouse.await_rows("select v from d order by id", &["a", "b"]);
}

#[test]
fn a_failing_job_backs_off_and_a_paused_one_waits() {
    let case = Case::new(SOURCE);
    let job = format!("extract: {{method: watermark, column: stamp}}, {CONTINUOUS}, {TARGET}");
    case.start("d", &format!("checks: [{{name: sound, sql: v <> 'bad', on_fail: fail}}], {job}"));
    case.start("other", &job);
    case.post("/v1/jobs/other/pause", &json!({})).ok();
    case.warehouse.await_rows("select count(*) from siltline.runs where finished_at is null", &["0"]);
    case.source.exec("update t set v = 'bad', stamp = default");
    case.warehouse.await_rows("select count(*) from siltline.runs where status = 'failed'", &["2"]);
    case.source.exec("update t set v = 'good', stamp = default");
    case.warehouse.await_rows("select v from d where dw_current", &["good"]);
    let rest = "select max(queued_at) - max(finished_at) filter (where status = 'failed') >= '8 s' from siltline.runs";
    case.warehouse.expect(rest, &["t"]);
    case.warehouse.expect("select v from other", &["a"]);
    assert!(case.get("/v1/jobs/other").ok()["lag_seconds"].as_f64().unwrap() > 8.0);
}

#[test]
fn dependants_follow_without_a_run_for_each_change() {
    let case = replication::case(SOURCE);
    let live = format!("extract: {{method: replication}}, {CONTINUOUS}");
    case.start("d", &format!("{live}, {TARGET}"));
    case.start("still", &format!("source: {{table: journal}}, {live}, target: {{strategy: scd1, key: [entry]}}"));
    let count = "source: {connection: warehouse, query: 'select 1 as id, count(*) as n from d'}";
    case.job("count", &format!("{count}, after: [d, still], target: {{strategy: scd1, key: [id]}}"));
    for change in 1..=12 {
        case.source.exec(&format!("update t set v = '{change}'"));
        case.warehouse.await_rows("select v from d where dw_current", &[&change.to_string()]);
    }
    case.warehouse.await_rows("select n from count", &["13"]);
    let gaps = "select queued_at - lag(finished_at) over (order by id) from siltline.runs where job = 'count'";
    case.warehouse.expect(&format!("select bool_and(gap >= '9 s') from ({gaps}) as runs (gap)"), &["t"]);
}

#[test]
fn lookups_and_joins_follow_a_continuous_dimension() {
    let case = replication::case(&format!(
        "{SOURCE}; create table sales (sale int primary key, id int, due timestamptz default '2100-01-01'); insert into sales values (10, 1), (20, 2)"
    ));
    let live = format!("extract: {{method: replication}}, {CONTINUOUS}");
    let history = "strategy: scd2, key: [id], track: [v], on_delete: close, unknown_member: {}";
    case.start("d", &format!("{live}, target: {{{history}}}"));
    let steps = [
        ("looked_up", "lookup: {job: d, match: {id: id}, at: due, missing: unknown, as: d_key, take: {v: v}}"),
        ("joined", "join: {table: d, match: {id: id}, where: dw_current, take: {v: v}}"),
    ];
    let mut facts = Vec::new();
    for (name, step) in steps {
        for (manner, settings) in [("live", &*live), ("after", "extract: {method: replication}, after: [d]")] {
            let (fact, target) = (format!("{name}_{manner}"), "target: {strategy: scd1, key: [sale]}");
            case.start(&fact, &format!("source: {{table: sales}}, {settings}, transform: [{{{step}}}], {target}"));
            facts.push(fact);
        }
    }
    let await_facts = |facts: &[String], rows: &[&str]| {
        await_quiet(&case);
        for fact in facts {
            case.warehouse.await_rows(&format!("select sale, v from {fact} order by 1"), rows);
        }
    };
    // Only the dimension changes, so nothing of the facts' own is in the inbox.
    case.source.exec("update t set v = 'b'");
    case.source.exec("update t set v = 'c'; insert into t values (2, 'late')");
    case.warehouse.await_rows("select v from d where dw_current and id > 0 order by id", &["c", "late"]);
    await_facts(&facts, &["10|c", "20|late"]);

    case.source.exec("insert into sales values (30, 3); insert into t values (3, 'new'); delete from t where id = 2");
    case.warehouse.await_rows("select v from d where dw_current and id > 0 order by id", &["c", "new"]);
    // A lookup takes the nearest version of a member that has ended.
    await_facts(&facts[..2], &["10|c", "20|late", "30|new"]);
    await_facts(&facts[2..], &["10|c", "20|~", "30|new"]);
    for fact in &facts {
        case.untouched(fact, "mode: verify").succeeded();
    }
    case.warehouse.expect("select job, error from siltline.runs where status = 'failed'", &[]);
}

#[test]
fn only_the_newest_runs_are_kept_with_those_that_need_a_look() {
    let case = Case::new(SOURCE);
    let job = format!("extract: {{method: trigger}}, checks: [{{name: sound, sql: v <> 'bad'}}], {TARGET}");
    let requested = case.start("d", &job).id();
    case.job("d", &format!("{job}, {CONTINUOUS}"));
    for value in ["bad", "b"] {
        case.source.exec(&format!("update t set v = '{value}'"));
        await_quiet(&case);
    }
    let rejecting = case.warehouse.value("select min(run_id) from siltline.rejections");
    case.warehouse.exec(
        r#"insert into siltline.runs (job, origin, request, status, finished_at)
           select 'd', 'continuous', '{"mode": "load"}', 'succeeded', now() from generate_series(1, 1200)"#,
    );
    case.restart();
    case.warehouse.await_rows("select count(*) from siltline.runs", &["1002"]);
    case.warehouse.expect("select id from siltline.runs order by id limit 2", &[&requested.to_string(), &rejecting]);
    case.warehouse.expect("select count(*) from siltline.undo", &["0"]);
}

#[test]
fn rows_that_an_earlier_look_found_are_news_if_the_target_has_left_them() {
    let case = Case::new(SOURCE);
    let jobs = [
        ("by_log", "method: log_table, table: journal, id: entry, lookback: 9"),
        ("by_stamp", "method: watermark, column: stamp, lookback: 1h"),
    ];
    for (job, extract) in jobs {
        let target = "target: {strategy: scd1, key: [id]}";
        case.start(job, &format!("source: {{exclude: [stamp]}}, extract: {{{extract}}}, {CONTINUOUS}, {target}"));
    }
    let set = |v: &str| {
        case.source.exec(&format!("update t set v = '{v}', stamp = default; insert into journal (id) values (1)"))
    };
    let unseen = |work: &dyn Fn()| {
        await_quiet(&case);
        case.warehouse.exec("update siltline.looks set due_at = now() + interval '1 h'");
        work();
        case.warehouse.exec("update siltline.looks set due_at = now()");
        await_quiet(&case);
        case.warehouse.expect("select v from by_log union all select v from by_stamp", &["b", "b"]);
    };
    set("b");
    unseen(&|| {
        set("c");
        jobs.iter().for_each(|(job, _)| drop(case.load(job)));
        set("b");
    });
    unseen(&|| {
        for run in case.warehouse.rows("select max(run_id) from siltline.undo group by job") {
            case.revert(run.parse().unwrap());
        }
    });
}

//! Undoing runs, and counting them beforehand.

use rand::RngExt;

use super::case::{Case, seeded};

const SHIPS: &str = "
    create sequence changes;
    create table t (id int primary key, port int default 0, radio int default 0, sunk boolean default false,
                    seq bigint default nextval('changes'));
    create table journal (entry serial, id int);
    insert into t select generate_series(1, 8)";

/// A target, and which of its rows stand for the source's.
const TARGETS: &[(&str, &str)] = &[
    ("strategy: scd1, on_delete: delete", "true"),
    ("strategy: scd2, on_delete: close, overwrite: [radio], track: [port]", "dw_current"),
    ("strategy: scd2, on_delete: close", "dw_current"),
    ("strategy: scd2, on_delete: mark, key_step: 100", "dw_current and not dw_deleted"),
    ("strategy: scd3, on_delete: mark", "not dw_deleted"),
];

/// Each round a dry run must foretell the load, a revert must restore the table, and the next load must catch up.
fn rehearse_load_and_revert(extract: &str, sees_deletes: bool) {
    let (case, mut random) = (Case::new(SHIPS), seeded());
    let mut jobs = Vec::new();
    for (index, (target, live)) in TARGETS.iter().enumerate() {
        let definition =
            format!("source: {{deleted_when: sunk}}, extract: {{{extract}}}, target: {{key: [id], {target}}}");
        jobs.push((format!("d{index}"), definition, format!("id, port, radio from d{index} where {live}"), "not sunk"));
    }
    let added_by = if extract.contains("log_table") { "id" } else { "seq" };
    let append = format!("extract: {{{extract}}}, target: {{strategy: append, key: [{added_by}]}}");
    jobs.push(("added".into(), append, String::new(), ""));
    if extract == "method: full" {
        let replace = "target: {strategy: replace, undo: true}".into();
        jobs.push(("swapped".into(), replace, "id, port, radio from swapped".into(), "true"));
    }
    for (job, definition, ..) in &jobs {
        case.start(job, definition);
    }
    for round in 0..5 {
        for _ in 0..6 {
            let (id, port, radio) = (random.random_range(2..12), random.random_range(0..3), random.random_range(0..2));
            let sunk = random.random_bool(0.25);
            let change = if sees_deletes && random.random_bool(0.2) {
                format!("delete from t where id = {id}")
            } else {
                format!(
                    "insert into t values ({id}, {port}, {radio}, {sunk}) on conflict (id)
                     do update set port = {port}, radio = {radio}, sunk = {sunk}, seq = default"
                )
            };
            case.source.exec(&format!("{change}; insert into journal (id) values ({id})"));
        }
        for (job, _, loaded, wanted) in &jobs {
            let before = case.contents(job);
            let foretold = case.untouched(job, "dry_run: true").succeeded();
            let run = case.load(job);
            assert_eq!(foretold["rows"], run["rows"], "{job} in round {round}");
            let rows_after = case.contents(job).len();
            if run.changed() > 0 && random.random_bool(0.7) {
                case.revert(run.id()).succeeded();
                assert_eq!(case.contents(job), before, "{job} in round {round}");
                case.load(job);
                assert_eq!(case.contents(job).len(), rows_after, "{job} in round {round}");
            }
            if !loaded.is_empty() {
                case.same(&format!("select {loaded}"), &format!("select id, port, radio from t where {wanted}"));
            }
        }
    }
}

#[test]
pub fn random_full_loads_are_foretold_and_undone() {
    rehearse_load_and_revert("method: full", true);
}

#[test]
pub fn random_watermark_loads_are_foretold_and_undone() {
    rehearse_load_and_revert("method: watermark, column: seq", false);
}

#[test]
pub fn random_trigger_loads_are_foretold_and_undone() {
    rehearse_load_and_revert("method: trigger", true);
}

#[test]
pub fn random_log_table_loads_are_foretold_and_undone() {
    rehearse_load_and_revert("method: log_table, table: journal, id: entry", true);
}

#[test]
pub fn runs_are_undone_newest_first_back_to_an_empty_table_and_keys_are_not_reissued() {
    let case = Case::new(SHIPS);
    let first = case.start("d", "target: {strategy: scd2, key: [id], on_delete: close}");
    let loaded = case.contents("d");
    let second = case.change("d", "update t set port = 1 where id < 3");
    let third = case.change("d", "delete from t where id = 1");
    let highest_key = case.warehouse.value("select max(dw_key) from d");
    case.idle("d");
    case.try_revert(second.id()).problem(409, "conflict");
    let undoing = case.revert(third.id()).succeeded();
    case.try_revert(undoing.id()).problem(409, "conflict");
    case.try_revert(third.id()).problem(409, "conflict");
    case.revert(second.id()).succeeded();
    assert_eq!(case.contents("d"), loaded);
    case.revert(first.id()).succeeded();
    assert_eq!(case.contents("d"), [""; 0]);
    case.load("d").counts("inserted: 7");
    case.warehouse.expect(&format!("select min(dw_key) > {highest_key} from d"), &["t"]);
}

#[test]
pub fn a_reverted_window_is_loaded_again() {
    let case = Case::new("create table t as select 1 as id, date '2022-01-05' as day");
    let run = case.start(
        "d",
        "extract: {method: window, column: day, every: 1d, start: '2022-01-01'}, target: {strategy: replace, undo: true}",
    );
    case.revert(run.id()).succeeded();
    case.load("d").counts("inserted: 1, deleted: 0");
}

#[test]
pub fn a_run_whose_keys_facts_have_taken_stays() {
    let case = Case::new(SHIPS);
    case.start("d", "target: {strategy: scd1, key: [id]}");
    let run = case.change("d", "insert into t values (9); insert into journal (id) values (9)");
    let facts = case.start(
        "facts",
        "source: {table: journal}, transform: [{lookup: {job: d, match: {id: id}, as: ship_key}}], \
         target: {strategy: append, key: [entry]}",
    );
    let problem = case.try_revert(run.id()).problem(409, "conflict");
    crate::support::assert_contains(problem["detail"].as_str().unwrap(), &format!("run {}", facts.id()));
    case.revert(facts.id()).succeeded();
    case.revert(run.id()).succeeded();
}

#[test]
fn a_row_that_bears_the_runs_id_from_elsewhere_is_not_removed() {
    let case = Case::new(SHIPS);
    let first = case.start("d", "target: {strategy: scd1, key: [id]}");
    case.warehouse.exec(&format!("update d set dw_run_id = {} where id = 5", first.id() + 1));
    let second = case.change("d", "update t set port = 1 where id = 1; insert into t values (9)");
    case.try_revert(second.id()).problem(409, "conflict");
}

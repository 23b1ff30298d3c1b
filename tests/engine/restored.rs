//! Servers that crash or go back to a backup, and then give out the same numbers again.

use super::case::Case;
use crate::support::{Cluster, Rig};

const SOURCE: &str = "
    create table t (id int primary key, n int default 0, day date default '2020-01-01', seq bigserial);
    insert into t (id) select generate_series(1, 5);
    create table journal (entry bigserial, id int)";
const JOBS: [(&str, &str); 4] = [
    ("by_day", "method: watermark, column: day"),
    ("by_seq", "method: watermark, column: seq"),
    ("by_log", "method: log_table, table: journal, id: entry"),
    ("by_window", "method: window, column: day, every: 1d"),
];

fn case(source: &Cluster, warehouse: &Cluster) -> Case {
    Case::on(Rig::on(source.database(), warehouse.database(), |launch| launch), SOURCE)
}

fn start_all(case: &Case) {
    for (job, extract) in JOBS {
        case.start(job, &format!("extract: {{{extract}}}, target: {{strategy: scd1, key: [id]}}"));
    }
}

fn change(case: &Case, id: u32) {
    case.source.exec(&format!(
        "update t set n = n + 1, seq = default where id = {id}; insert into journal (id) values ({id})"
    ));
}

fn assert_all_catch_up(case: &Case) {
    for (job, _) in JOBS {
        let run = case.load(job);
        case.same(&format!("select id, n from {job}"), "select id, n from t");
        run.says("everything is read");
        assert_eq!(case.idle(job)["warnings"].to_string().find("everything"), None);
    }
}

#[test]
fn a_crashed_source_issues_its_transaction_ids_again() {
    let server = Cluster::new();
    server.configure("wal_writer_delay = 10s");
    server.restart();
    let case = case(&server, Cluster::shared());
    case.source.exec(&"begin; select pg_current_xact_id(); rollback;".repeat(20));
    start_all(&case);
    server.crash();
    server.start();
    case.source.disconnect();
    (1..=5).for_each(|id| change(&case, id));
    case.source.exec(&"begin; select pg_current_xact_id(); commit;".repeat(30));
    assert_all_catch_up(&case);
}

#[test]
fn a_restored_source_is_noticed_though_it_has_run_past_the_checkpoint_and_a_clean_restart_costs_nothing() {
    for back_up in [Cluster::back_up, Cluster::back_up_cold] {
        let server = Cluster::new();
        let case = case(&server, Cluster::shared());
        back_up(&server);
        case.source.disconnect();
        change(&case, 1);
        start_all(&case);
        server.restore();
        case.source.disconnect();
        (2..=5).for_each(|id| change(&case, id));
        assert_all_catch_up(&case);

        server.restart();
        case.idle("by_seq").counts("read: 0");
    }
}

#[test]
fn a_warehouse_that_is_restored_or_crashes_misses_no_entry_that_was_deleted_from_the_log() {
    let server = Cluster::new();
    server.configure("wal_writer_delay = 10s\nsynchronous_commit = off");
    server.restart();
    let case = case(Cluster::shared(), &server);
    let job = "extract: {method: log_table, table: journal, id: entry, cleanup: delete}";
    case.start("d", &format!("{job}, target: {{strategy: scd1, key: [id]}}"));
    let load_change = |id| {
        change(&case, id);
        case.load("d").counts("updated: 1");
        case.source.await_rows("select count(*) from journal", &["0"]);
        case.kill();
    };
    load_change(1);
    server.crash();
    server.start();
    case.warehouse.disconnect();
    case.same("select id, n from d", "select id, n from t");

    server.back_up();
    case.restart();
    load_change(2);
    server.restore();
    case.warehouse.disconnect();
    case.restart();
    case.load("d").counts("updated: 1").says("restored");
    case.idle("d").counts("read: 0");
}

#[test]
fn a_full_read_that_nobody_asked_for_costs_no_window_that_the_source_has_purged() {
    let server = Cluster::new();
    let case = case(&server, Cluster::shared());
    let jobs = [("replaced", "strategy: replace"), ("keyed", "strategy: scd1, key: [id], on_delete: delete")];
    for (job, target) in jobs {
        case.start(job, &format!("extract: {{method: window, column: day, every: 1d}}, target: {{{target}}}"));
    }
    case.source.exec("insert into t (id, day) values (-1, '2001-01-01')");
    jobs.iter().for_each(|(job, _)| drop(case.load_with(job, "mode: full")));
    case.source.exec("delete from t where id = -1");
    let crash = || {
        server.crash();
        server.start();
        case.source.disconnect();
    };
    let upsets: [&dyn Fn(); 3] = [&crash, &|| case.source.exec("vacuum full t"), &|| {
        case.source.exec("alter table t add note text default 'n'")
    }];
    for upset in upsets {
        upset();
        for (job, _) in jobs {
            case.load(job).says("everything");
            case.warehouse.expect(&format!("select count(*) from {job} where id = -1"), &["1"]);
        }
    }
    for (job, _) in jobs {
        case.load_with(job, "mode: full");
        case.same(&format!("select id, note from {job} order by 1"), "select id, note from t order by 1");
    }
}

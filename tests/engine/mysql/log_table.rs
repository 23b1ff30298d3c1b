//! Logs that the application keeps itself.

use super::MySqlCase;
use crate::support::MySqlServer;

fn job(cleanup: &str) -> String {
    format!(
        "extract: {{method: log_table, table: journal, id: entry, log_key: [parcel], {cleanup}}}, \
         target: {{strategy: scd1, key: [id], on_delete: delete}}"
    )
}

/// Plays a quick change while a slow one is open, which clean-up must neither wait for nor touch.
fn follow_the_log(cleanup: &str, is_done: &str, done: [&str; 2]) {
    let case = MySqlCase::new(
        "create table t (id int primary key, label text); insert into t values (1, 'old'), (2, 'old'), (3, 'old');
         create table journal (entry int auto_increment, shard binary(1) default 0xff, parcel varchar(9),
                               handled boolean default false, handled_at datetime, primary key (entry, shard))",
    );
    case.start("d", &job(cleanup));
    let (slow, count) = (case.source.session(), format!("select count(*) from journal where {is_done}"));
    slow.exec("begin; insert into journal (parcel) values (1); update t set label = 'slow' where id = 1");
    case.source.exec("update t set label = 'quick' where id = 2; delete from t where id = 3");
    case.change("d", "insert into journal (parcel) values (2), (3), (2)").counts("updated: 1, deleted: 1");
    case.source.await_rows(&count, &done[..1]);
    slow.exec("commit");
    case.load("d").counts("updated: 1");
    case.same("select id, label from d", "select * from t");
    case.source.await_rows(&count, &done[1..]);
}

#[test]
fn a_log_is_kept() {
    follow_the_log("cleanup: keep", "not handled", ["3", "4"]);
}

#[test]
fn a_log_is_marked_by_a_flag() {
    follow_the_log("cleanup: mark, mark_column: handled", "handled", ["3", "4"]);
}

#[test]
fn a_log_is_marked_by_the_time_in_its_own_zone() {
    let in_tokyo = "timestampdiff(minute, utc_timestamp(), handled_at) between 510 and 540";
    follow_the_log("cleanup: mark, mark_column: handled_at, timezone: Asia/Tokyo", in_tokyo, ["3", "4"]);
}

#[test]
fn a_log_is_emptied() {
    follow_the_log("cleanup: delete", "true", ["0", "0"]);
}

#[test]
fn a_log_without_a_key_is_not_cleaned_up() {
    let case = MySqlCase::new("create table t (id int); create table journal (entry int, parcel int)");
    case.refuses(&job("cleanup: delete"), "primary key");
}

#[test]
fn a_logged_value_that_the_key_cannot_hold_names_no_row() {
    let misfits = [
        ("int", "1", "2", "99999999999"),
        ("int unsigned", "1", "2", "-1"),
        ("bit(2)", "2", "1", "4"),
        ("varchar(2)", "'ab'", "'cd'", "'abc'"),
        ("datetime", "'2020-01-01'", "'2020-01-02'", "'2020-01-01 00:00:00.4'"),
    ];
    for (ty, kept, deleted, misfit) in misfits {
        let case = MySqlCase::new(&format!(
            "create table t (id {ty} primary key); insert into t values ({kept}), ({deleted});
             create table journal (entry serial, parcel varchar(30))"
        ));
        case.start("d", &job("cleanup: keep"));
        case.source.exec(&format!("delete from t where id = {deleted}"));
        case.change("d", &format!("insert into journal (parcel) values ({deleted}), ({misfit})")).counts("deleted: 1");
    }
}

#[test]
fn a_log_that_is_purged_to_empty_between_runs_is_noticed() {
    let server = MySqlServer::new(&[]);
    let case = MySqlCase::on(
        &server,
        "create table t (id int primary key, n int); insert into t values (1, 0);
         create table journal (entry serial, parcel int)",
    );
    case.start("d", &job("cleanup: keep"));
    for n in 1..3 {
        case.source
            .exec(&format!("update t set n = {n}; insert into journal (parcel) values (1); delete from journal"));
        case.load("d").counts("updated: 1").says("purged");
        case.idle("d").counts("read: 0");
    }
}

#[test]
fn a_load_that_waits_in_the_warehouse_holds_no_lock_in_the_source() {
    let case = MySqlCase::new(
        "create table t (id int primary key, n int); insert into t values (1, 0);
         create table journal (entry serial, parcel int)",
    );
    case.start("d", &job("cleanup: delete"));
    case.source.exec("update t set n = 1; insert into journal (parcel) values (1)");
    let blocker = case.warehouse.session();
    blocker.exec("begin; select from d for update");
    let run = case.queue("d", "");
    let waiting =
        "select count(*) from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'";
    case.warehouse.await_rows(waiting, &["1"]);
    case.source.exec("set lock_wait_timeout = 1; lock tables t write, journal write; unlock tables");
    case.source.exec("insert into journal (parcel) values (7)");
    blocker.exec("commit");
    case.finished(run).succeeded().counts("updated: 1");
    case.source.await_rows("select parcel from journal", &["7"]);
}

//! Logs that the application keeps itself.

use super::case::Case;
use super::reconciling::next_reconcile;

/// Plays a quick and a slow change, then waits for `remaining` to give `wanted`.
fn follow_the_log(cleanup: &str, remaining: &str, wanted: &str) {
    let case = Case::new(
        "create table t as select generate_series(1, 4) as id, 'old' as label;
         create table journal (entry serial, parcel int, handled boolean default false, handled_at timestamptz)",
    );
    case.start(
        "d",
        &format!(
            "extract: {{method: log_table, table: journal, id: entry, log_key: [parcel], {cleanup}}}, \
             target: {{strategy: scd1, key: [id], on_delete: delete}}"
        ),
    );
    let slow = case.source.session();
    slow.exec("begin; insert into journal (parcel) values (1); update t set label = 'slow' where id = 1");
    case.source.exec("update t set label = 'quick' where id = 2; delete from t where id = 3");
    case.change("d", "insert into journal (parcel) values (2), (3), (2)").counts("updated: 1, deleted: 1");
    slow.exec("commit");
    case.source.expect("select handled, handled_at from journal where parcel = 1", &["f|~"]);
    case.load("d").counts("updated: 1");
    case.same("select id, label from d", "table t");
    case.source.await_rows(&format!("select count(*) from journal where {remaining}"), &[wanted]);
}

#[test]
fn a_log_is_kept() {
    follow_the_log("cleanup: keep", "not handled", "4");
}

#[test]
fn a_log_is_marked_by_a_flag() {
    follow_the_log("cleanup: mark, mark_column: handled", "handled", "4");
}

#[test]
fn a_log_is_marked_by_a_time() {
    follow_the_log("cleanup: mark, mark_column: handled_at", "handled_at is not null", "4");
}

#[test]
fn a_log_is_emptied() {
    follow_the_log("cleanup: delete", "true", "0");
}

#[test]
fn a_log_that_two_jobs_read_is_not_cleaned_up() {
    let case = Case::new("create table t (id int); create table journal (entry serial, id int)");
    let job = |cleanup| {
        format!(
            "extract: {{method: log_table, table: journal, id: entry, cleanup: {cleanup}}}, \
             target: {{strategy: scd1, key: [id]}}"
        )
    };
    case.job("d", &job("keep"));
    case.refuses(&job("delete"), "cleanup");
}

#[test]
fn entries_that_the_application_purges_unread_are_made_up_for() {
    let case = Case::new("create table t (id int); create table journal (entry serial, id int)");
    case.start("d", "extract: {method: log_table, table: journal, id: entry}, target: {strategy: scd1, key: [id]}");
    let logged = |id| format!("insert into t values ({id}); insert into journal (id) values ({id})");
    case.change("d", &logged(1)).counts("read: 1");
    case.change("d", &format!("{}; delete from journal", logged(2))).counts("inserted: 1").says("purged");
    case.change("d", &format!("{}; delete from journal", logged(3))).counts("inserted: 1").says("purged");
    case.idle("d").counts("read: 0");
    case.change("d", &logged(4)).counts("read: 1");
    case.same("select id from d", "table t");
}

#[test]
fn a_log_may_hold_the_key_in_a_wider_type_under_the_targets_name() {
    let case = Case::new(
        "create table t (id int primary key, label text); insert into t values (1, 'old'), (2, 'old');
         create table journal (entry serial, parcel bigint)",
    );
    case.start(
        "d",
        "extract: {method: log_table, table: journal, id: entry}, transform: [{rename: {id: parcel}}], \
         target: {strategy: scd1, key: [parcel], on_delete: delete}",
    );
    case.source.exec("update t set label = 'new'; delete from t where id = 2");
    case.change("d", "insert into journal (parcel) values (1), (2), (99999999999)").counts("updated: 1, deleted: 1");
}

#[test]
fn entries_that_were_purged_unread_from_a_log_that_was_empty_are_noticed() {
    let case =
        Case::new("create table t as select 1 as id, 'old' as label; create table journal (entry serial, id int)");
    case.start("d", "extract: {method: log_table, table: journal, id: entry}, target: {strategy: scd1, key: [id]}");
    case.source.exec("update t set label = 'new'; insert into journal (id) values (1); delete from journal");
    case.change("d", "insert into journal (id) values (7)").counts("updated: 1").says("purged");
}

#[test]
fn an_empty_log_is_followed_by_its_sequence_or_else_reconciled() {
    let case = Case::new(
        "create table t as select 1 as id, 'old' as label;
         create table journal (entry int generated always as identity (start 9), at timestamptz default now(), id int)",
    );
    for id in ["entry", "at"] {
        let extract = format!("method: log_table, table: journal, id: {id}");
        case.start(id, &format!("extract: {{{extract}}}, target: {{strategy: scd1, key: [id]}}"));
    }
    case.source.exec("alter table journal alter entry restart 1");
    case.source.exec("update t set label = 'new'; insert into journal (id) values (1); delete from journal");
    case.load("entry").counts("updated: 1").says("purged");
    case.idle("entry").counts("read: 0");
    assert_eq!(["entry", "at"].map(|job| next_reconcile(&case, job).is_some()), [false, true]);
}

#[test]
fn a_load_that_waits_in_the_warehouse_holds_nothing_in_the_source_and_spares_a_later_twin_of_an_entry() {
    let case = Case::new(
        "create table t as select 1 as id, 'old' as label; create table journal (day date default '2020-01-01', id int)",
    );
    case.start(
        "d",
        "extract: {method: log_table, table: journal, id: day, cleanup: delete}, target: {strategy: scd1, key: [id]}",
    );
    let change = |label: &str| format!("update t set label = '{label}'; insert into journal (id) values (1)");
    case.source.exec(&change("first"));
    let holder = case.warehouse.session();
    holder.exec("begin; select from d for update");
    let id = case.queue("d", "");
    holder.await_blocked_session();
    case.source.exec(&format!("begin; lock t, journal nowait; {}; commit", change("second")));
    holder.exec("rollback");
    case.finished(id).succeeded();
    case.load("d").counts("updated: 1");
    case.source.await_rows("select count(*) from journal", &["0"]);
}

//! Trigger capture sees every committed state, and stays out of the application's way.

mod columns;
mod publications;
mod recovery;

use super::case::Case;
use crate::support::wait_until;

const PARCELS: &str = "create table t (id int primary key, stage text); insert into t values (1, 'packed')";
const HISTORY: &str = "extract: {method: trigger}, target: {strategy: scd2, key: [id], on_delete: close}";
const TRIGGERS: &str = "select exists (select from pg_trigger where not tgisinternal)";
const STAGES: &str = "select string_agg(stage, ' ' order by dw_version) from d where id = 1";

fn change_table(case: &Case) -> String {
    case.source.value("select 'siltline_capture.' || tablename from pg_tables where tablename ~ '^t_[0-9]+$'")
}

#[test]
fn each_committed_state_is_a_version_and_nothing_else_is() {
    let case = Case::new(PARCELS);
    case.start("d", HISTORY);
    for transaction in [
        "update t set stage = 'loaded'",
        "update t set stage = stage",
        "begin; update t set stage = 'lost'; rollback",
        "update t set stage = 'passing'; update t set stage = 'landed'",
        "insert into t values (2, 'fleeting')",
        "delete from t where id = 2",
        "insert into t values (3, 'unseen'); delete from t where id = 3",
    ] {
        case.source.exec(transaction);
    }
    case.load("d");
    case.warehouse.expect(
        "select stage, dw_current from d order by id, dw_version",
        &["packed|f", "loaded|f", "landed|t", "fleeting|f"],
    );
    case.idle("d");
    case.untouched("d", "mode: full").quiet();
}

#[test]
fn keys_that_change_once_and_keys_that_change_again_are_dated_by_their_own_changes() {
    let case = Case::new(PARCELS);
    case.source.exec("insert into t values (2, 'packed'), (3, 'packed')");
    case.start("d", HISTORY);
    case.source.exec("update t set stage = 'loaded'");
    let between = case.source.value("select clock_timestamp()");
    for transaction in [
        "update t set stage = stage",
        "update t set stage = 'lost' where id = 2; update t set stage = 'loaded' where id = 2",
        "update t set id = 4 where id = 3",
    ] {
        case.source.exec(transaction);
    }
    case.load("d");
    case.warehouse.expect(
        &format!("select id, dw_valid_from < '{between}', dw_current from d where stage <> 'packed' order by id"),
        &["1|t|t", "2|t|t", "3|t|f", "4|f|t"],
    );
}

#[test]
fn two_jobs_share_the_triggers_and_the_last_to_go_removes_them() {
    let case = Case::new(PARCELS);
    case.start("eager", HISTORY);
    case.start("lazy", "extract: {method: trigger}, target: {strategy: scd1, key: [id]}");
    let slow = case.source.session();
    slow.exec("begin; insert into t values (2, 'slow')");
    case.change("eager", "insert into t values (3, 'quick')").counts("inserted: 1");
    slow.exec("commit");
    case.load("eager").counts("inserted: 1");
    case.idle("eager");
    case.delete("/v1/jobs/eager").ok();
    case.change("lazy", "insert into t values (4, 'later')").counts("read: 3, inserted: 3");
    case.source.expect(TRIGGERS, &["t"]);
    case.delete("/v1/jobs/lazy").ok();
    case.source.await_rows(TRIGGERS, &["f"]);
}

#[test]
fn changed_keys_truncation_and_disabled_triggers_lose_nothing() {
    let case = Case::new(PARCELS);
    case.source.exec("insert into t values (2, 'packed'), (3, 'packed')");
    case.start("d", HISTORY);
    case.change("d", "update t set id = 30 where id = 3").counts("inserted: 1, deleted: 1");
    for change in [
        "truncate t; insert into t values (1, 'packed'), (4, 'packed')",
        "alter table t disable trigger all; insert into t values (5, 'hidden'); alter table t enable trigger all",
        "set local session_replication_role = replica; insert into t values (6, 'replicated')",
    ] {
        case.change("d", change);
        case.same("select id, stage from d where dw_current", "table t");
    }
    case.warehouse.expect("select count(*) from d where id = 1", &["1"]);
}

#[test]
fn partitions_may_be_added_written_directly_and_detached() {
    let case = Case::new(
        "create table t (id int, depot text) partition by list (depot);
         create table north partition of t for values in ('north'); insert into t values (1, 'north'), (2, 'north')",
    );
    case.start("d", HISTORY);
    case.source
        .exec("create table south partition of t for values in ('south'); insert into south values (3, 'south')");
    case.change("d", "update t set depot = 'south' where id = 1").counts("inserted: 1, updated: 1, deleted: 0");
    case.change("d", "insert into north values (4, 'north')").counts("inserted: 1");
    case.change("d", "alter table t detach partition north").counts("deleted: 2");
    case.source.exec("create table west (depot text, id int); insert into west values ('west', 5)");
    case.change("d", "alter table t attach partition west for values in ('west')").counts("inserted: 1");
    case.change("d", "update west set id = 6").counts("read: 4, inserted: 1, deleted: 1");
    case.change("d", "truncate west").counts("deleted: 1");
}

#[test]
fn a_nested_trigger_that_rewrites_the_row_leaves_one_version() {
    let case = Case::new(
        "create table t (id int primary key, grams int, postage int); insert into t values (1, 10, 1);
         create function price() returns trigger language plpgsql
             as 'begin update t set postage = grams / 10 where id = new.id; return null; end';
         create trigger \"0_price\" after update of grams on t for each row execute function price()",
    );
    case.start("d", HISTORY);
    case.source.exec("update t set grams = 70");
    case.change("d", "update t set grams = 90");
    case.warehouse.expect("select grams, postage from d order by dw_version", &["10|1", "70|7", "90|9"]);
}

#[test]
fn a_writer_needs_no_privilege_and_its_settings_distort_nothing() {
    let case = Case::new(
        "create table t (id int primary key, scrap text, weight float8, due date, delay interval, label json);
         insert into t values (1)",
    );
    let clerk = format!("{}_clerk", case.source.name());
    case.source.exec(&format!("create role {clerk}; grant all on t to {clerk}"));
    case.start("d", &format!("source: {{exclude: [scrap]}}, {HISTORY}"));
    case.source.exec("alter table t drop scrap");
    case.load("d");
    let writer = case.source.session();
    writer.exec(&format!(
        "set role {clerk}; set datestyle = german; set intervalstyle = sql_standard; set extra_float_digits = -9"
    ));
    writer.exec(r#"update t set weight = pi(), due = '2022-03-04', delay = '-3 days -4 hours', label = '"\u0000"'"#);
    let passing_state = case.source.value("table t");
    writer.exec("update t set label = '1'");
    case.load("d");
    case.warehouse.expect("select id, weight, due, delay, label from d where dw_version = 1", &[&passing_state]);
    case.untouched("d", "mode: full").quiet();
}

#[test]
fn states_outlive_truncation_swapped_keys_and_changed_columns() {
    let case = Case::new(PARCELS);
    case.source.exec("alter table t drop constraint t_pkey, add primary key (id) deferrable, add scrap int");
    case.start("d", &format!("source: {{exclude: [scrap]}}, {HISTORY}"));
    for transaction in [
        "update t set stage = 'loaded'",
        "truncate t",
        "insert into t values (1, 'found'), (2, 'other')",
        "update t set id = 3 - id",
        "alter table t drop scrap",
        "update t set stage = 'landed' where id = 1",
    ] {
        case.source.exec(transaction);
    }
    case.load("d").says("everything");
    case.warehouse.expect(
        "select string_agg(stage, ' ' order by dw_version) from d group by id order by id",
        &["packed loaded found other landed", "other found"],
    );
}

#[test]
fn a_reader_that_stays_away_is_pruned_past_and_then_reads_everything() {
    let case = Case::new(PARCELS);
    let job = "extract: {method: trigger, retain: 1s}, target: {strategy: scd1, key: [id], undo: false}";
    case.start("away", job);
    case.start("busy", job);
    case.source.exec("insert into t values (2, 'pruned')");
    let backlog = || case.get("/v1/jobs/away").ok()["backlog"]["changes"].take();
    assert_eq!(backlog(), 1);
    wait_until("the change to be pruned", || {
        case.load("busy");
        backlog() == 0
    });
    case.load("away").counts("inserted: 1").says("pruned");
}

#[test]
fn a_value_that_a_transaction_only_passed_through_may_stop_being_valid() {
    let case = Case::new(
        "create type stage as enum ('packed', 'passing', 'landed');
         create table t (id int primary key, stage stage); insert into t values (1, 'packed'), (2, 'packed')",
    );
    case.start("d", HISTORY);
    case.source.exec("update t set stage = 'passing' where id = 1; update t set stage = 'landed' where id = 1");
    case.change("d", "alter type stage rename value 'passing' to 'afloat'").counts("updated: 1").says("renamed");
}

#[test]
fn a_row_that_leaves_the_job_is_deleted_then_however_it_changes_afterwards() {
    for source in ["where: stage <> 'lost'", "deleted_when: stage = 'lost'"] {
        let case = Case::new(PARCELS);
        case.source.exec("alter table t add note text");
        case.start("d", &format!("source: {{{source}}}, {HISTORY}"));
        case.source.exec("update t set stage = 'lost'");
        let between = case.source.value("select clock_timestamp()");
        case.change("d", "update t set note = 'written off'").counts("deleted: 1");
        case.warehouse.expect(&format!("select dw_valid_to < '{between}' from d"), &["t"]);
    }
}

#[test]
fn captured_states_outlast_several_reverts() {
    let case = Case::new(PARCELS);
    case.start("d", HISTORY);
    let runs = [["loaded", "shipped"], ["landed", "cleared"], ["sorted", "handed"]].map(|stages| {
        for stage in stages {
            case.source.exec(&format!("update t set stage = '{stage}'"));
        }
        case.load("d").id()
    });
    case.idle("d");
    for run in runs.into_iter().rev() {
        case.revert(run).succeeded();
    }
    assert_eq!(case.load("d")["warnings"], serde_json::json!([]));
    case.warehouse.expect(
        "select string_agg(stage, ' ' order by dw_version) from d",
        &["packed loaded shipped landed cleared sorted handed"],
    );
}

#[test]
fn a_state_that_no_longer_decodes_is_left_out_and_its_row_is_not_deleted() {
    for (ty, change) in [
        ("stage", "alter type stage rename value 'passing' to 'afloat'"),
        ("word", "alter domain word add check (value <> 'passing')"),
        ("varchar(9)", "alter table t alter stage type varchar(6)"),
    ] {
        let case = Case::new(&format!(
            "create type stage as enum ('packed', 'loaded', 'held', 'passing', 'landed'); create domain word as text;
             create table t (id int primary key, stage {ty}); insert into t values (1, 'packed'), (2, 'packed')"
        ));
        case.start("d", &format!("transform: [{{derive: {{stage: 'stage::text'}}}}], {HISTORY}"));
        for transaction in [
            "update t set stage = 'loaded'",
            "update t set stage = 'held'; update t set stage = 'passing' where id = 1",
            "update t set stage = 'landed'",
            change,
        ] {
            case.source.exec(transaction);
        }
        case.load("d").counts("deleted: 0").says("everything is read");
        case.warehouse.expect(
            "select string_agg(stage, ' ' order by dw_version) from d group by id order by id",
            &["packed loaded landed", "packed loaded held landed"],
        );
    }
}

#[test]
fn a_state_that_a_narrowed_column_would_round_is_left_out() {
    let case = Case::new("create table t (id int primary key, kilos numeric(6,2)); insert into t values (1, 1)");
    case.start("d", &format!("transform: [{{derive: {{kilos: 'kilos::float8'}}}}], {HISTORY}"));
    for kilos in ["2.5", "3.25", "4"] {
        case.source.exec(&format!("update t set kilos = {kilos}"));
    }
    case.change("d", "alter table t alter kilos type numeric(5,1)");
    case.warehouse.expect("select kilos from d order by dw_version", &["1", "2.5", "4"]);
}

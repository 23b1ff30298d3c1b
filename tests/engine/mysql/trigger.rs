//! Trigger capture skips no change, and stays out of the application's way.

use std::io::Write;
use std::process::Stdio;

use super::MySqlCase;
use crate::support::{MySqlServer, wait_until};

pub const PARCELS: &str = "create table t (id int primary key, stage varchar(9)); insert into t values (1, 'packed')";
pub const HISTORY: &str = "extract: {method: trigger}, target: {strategy: scd2, key: [id], on_delete: close}";
pub const OWN_OBJECTS: &str = "
    select table_name from information_schema.tables where table_schema = database() and table_name like 'siltline%'
     union all select trigger_name from information_schema.triggers where trigger_schema = database()
     union all select routine_name from information_schema.routines where routine_schema = database()";
pub const STAGES: &str = "select string_agg(stage, ' ' order by dw_version) from d where id = 1";
pub const INSTALLER: &str =
    "select, insert, update, delete, create, alter, drop, trigger, create routine, alter routine, execute";

pub fn change_table(case: &MySqlCase) -> String {
    case.source.rows(OWN_OBJECTS).into_iter().find(|name| name.ends_with("_changes")).unwrap()
}

#[test]
fn each_committed_statement_leaves_a_version() {
    let case = MySqlCase::new(PARCELS);
    case.job("d", HISTORY);
    case.run_with("d", "dry_run: true").succeeded().counts("inserted: 1");
    assert_eq!(case.source.rows(OWN_OBJECTS), [""; 0]);
    case.load("d");
    for transaction in [
        "update t set stage = 'loaded'",
        "update t set stage = stage",
        "begin; update t set stage = 'lost'; rollback",
        "replace into t values (1, 'shipped')",
        "insert into t values (1, '') on duplicate key update stage = 'landed'",
        "insert into t values (2, 'fleeting')",
        "update t set id = 3 where id = 2",
        "delete from t where id = 3",
    ] {
        case.source.exec(transaction);
    }
    assert_eq!(case.get("/v1/jobs/d").ok()["backlog"]["changes"], 8);
    case.untouched("d", "dry_run: true").succeeded().counts("updated: 1");
    case.load("d");
    case.warehouse.expect(
        "select id, stage, dw_current from d order by id, dw_version",
        &["1|packed|f", "1|loaded|f", "1|shipped|f", "1|landed|t", "2|fleeting|f", "3|fleeting|f"],
    );
    case.idle("d").counts("read: 0");
    case.untouched("d", "mode: full").quiet();
}

#[test]
fn two_jobs_share_the_triggers_and_the_last_to_go_removes_them() {
    let case = MySqlCase::new(PARCELS);
    case.log_in_to_install();
    case.start("eager", HISTORY);
    case.start("lazy", "extract: {method: trigger}, target: {strategy: scd1, key: [id], undo: false}");
    let slow = case.source.session();
    slow.exec("begin; insert into t values (2, 'slow')");
    case.change("eager", "insert into t values (3, 'quick')").counts("inserted: 1");
    slow.exec("commit");
    case.load("eager").counts("read: 1, inserted: 1");
    case.delete("/v1/jobs/eager").ok();
    case.source.exec("insert into t values (4, 'later')");
    slow.exec("begin; insert into t values (5, 'slow')");
    case.load("lazy").counts("read: 3, inserted: 3");
    case.source.await_rows(&format!("select count(*) from {}", change_table(&case)), &["0"]);
    slow.exec("commit");
    case.load("lazy").counts("read: 1, inserted: 1");
    slow.exec("begin; select * from t");
    case.delete("/v1/jobs/lazy").ok();
    case.restart();
    slow.exec("commit");
    case.source.await_rows(OWN_OBJECTS, &[]);
}

#[test]
fn an_account_that_could_not_record_changes_installs_no_trigger() {
    let case = MySqlCase::new(PARCELS);
    let database = case.source.name();
    case.log_in_with(&format!(
        "grant select, create, drop, trigger, create routine, alter routine on {database}.* to {{account}}"
    ));
    case.job("d", HISTORY);
    case.fails("d", "invalid_job").says("GRANT SELECT, INSERT");
    case.source.exec("update t set stage = 'loaded'");
}

#[test]
fn no_accident_fails_a_write_or_hides_it() {
    let case = MySqlCase::new("create table t (id int primary key, stage varchar(9), scrap int)");
    case.start("d", &format!("source: {{exclude: [scrap, junk]}}, {HISTORY}"));
    let changes = change_table(&case);
    let accidents = [
        "alter table t modify stage varchar(40)".to_owned(),
        "alter table t rename column scrap to junk".to_owned(),
        "alter table t drop junk".to_owned(),
        "truncate t".to_owned(),
        format!("drop table {changes}"),
        format!("drop table {}", changes.replace("_changes", "_readers")),
        format!("drop procedure {}", changes.replace("_changes", "_record")),
        format!("drop trigger {}", changes.replace("_changes", "_insert")),
        "create table successor like t; rename table t to former, successor to t".to_owned(),
    ];
    for (id, accident) in accidents.iter().enumerate() {
        case.source.exec(accident);
        case.change("d", &format!("insert into t (id, stage) values ({id}, 'longer than before')")).says("everything");
        case.change("d", &format!("update t set stage = 'seen again' where id = {id}")).counts("read: 1, updated: 1");
        case.same("select id, stage from d where dw_current", "select id, stage from t");
    }
}

#[test]
fn a_writer_may_lock_the_table_and_keeps_its_own_insert_id() {
    let case = MySqlCase::new("create table t (id int auto_increment primary key, n int) auto_increment = 70");
    case.start("d", HISTORY);
    for id in ["70", "71"] {
        case.source.exec("lock tables t write; insert into t (n) values (0); update t set n = n + 1; unlock tables");
        assert_eq!(case.source.rows("select last_insert_id()"), [id]);
        assert_eq!(case.load("d")["warnings"], serde_json::json!([]));
    }
    case.warehouse.expect("select id, n from d order by id, n", &["70|0", "70|1", "70|2", "71|0", "71|1"]);
}

#[test]
fn a_timestamp_is_captured_exactly_in_the_hour_that_the_writers_zone_repeats() {
    let server = MySqlServer::new(&[]);
    let case = MySqlCase::on(
        &server,
        "create table t (id int primary key, n int, seen timestamp null); insert into t values (1, 0, '2022-10-30 01:30');
         insert into mysql.time_zone values (1, 'N'); insert into mysql.time_zone_name values ('Autumn', 1);
         insert into mysql.time_zone_transition_type values (1, 0, 7200, 1, 'S'), (1, 1, 3600, 0, 'W');
         insert into mysql.time_zone_transition values (1, 1648342800, 0), (1, 1667091600, 1)",
    );
    case.start("d", HISTORY);
    case.change("d", "set time_zone = 'Autumn'; update t set n = 1; update t set n = 2");
    case.warehouse.expect("select seen, count(*) from d group by 1", &["2022-10-30 01:30:00+00|3"]);
}

#[test]
fn a_widened_column_keeps_its_values_and_rounds_none() {
    let case = MySqlCase::new("create table t (id int primary key, kilos decimal(5, 1)); insert into t values (1, 1)");
    case.start("d", HISTORY);
    case.source.exec("update t set kilos = 2.5; alter table t modify kilos decimal(12, 3); update t set kilos = 3");
    case.source.exec("update t set kilos = 1.234");
    case.change("d", "update t set kilos = 99999999").counts("updated: 1, deleted: 0");
    case.warehouse.expect("select kilos from d order by dw_version", &["1.000", "2.500", "3.000", "99999999.000"]);
}

#[test]
fn history_outlives_an_added_column_and_a_revert() {
    let case = MySqlCase::new(PARCELS);
    case.start("d", HISTORY);
    case.source.exec("update t set stage = 'loaded'; update t set stage = 'landed'");
    case.revert(case.load("d").id());
    case.change("d", "alter table t add grams int default 5");
    case.change("d", "update t set grams = 6; update t set grams = 7");
    case.warehouse.expect(
        "select stage, grams from d where stage = 'loaded' or dw_version > 1 order by dw_version",
        &["loaded|5", "landed|5", "landed|6", "landed|7"],
    );
}

#[test]
fn a_reader_that_stays_away_is_pruned_past_and_then_reads_everything() {
    let case = MySqlCase::new(PARCELS);
    let job = "extract: {method: trigger, retain: 1s}, target: {strategy: scd1, key: [id], undo: false}";
    case.start("away", job);
    case.start("busy", job);
    case.source.exec("insert into t values (2, 'pruned')");
    wait_until("the change to be pruned", || {
        case.load("busy");
        case.source.rows(&format!("select count(*) from {}", change_table(&case))) == ["0"]
    });
    case.load("away").counts("inserted: 1").says("pruned");
}

fn runs_as_dba(case: &MySqlCase, script: &str) -> bool {
    let mut client = case.source.client().stdin(Stdio::piped()).spawn().unwrap();
    writeln!(client.stdin.take().unwrap(), "{script};").unwrap();
    client.wait().unwrap().success()
}

#[test]
fn a_dbas_stale_script_takes_no_column_from_another_job() {
    let case = MySqlCase::new(&format!("{PARCELS}; alter table t add grams int, add scan text"));
    let history = HISTORY.replace("trigger", "trigger, install: manual");
    case.job("d", &format!("source: {{columns: [id, stage]}}, {history}"));
    case.job("other", &format!("source: {{columns: [id, grams]}}, {history}"));
    let [first, stale] = ["d", "other"].map(|job| case.capture_script(job));
    assert!(runs_as_dba(&case, &first));
    case.load("d");
    assert!(runs_as_dba(&case, &first) && !runs_as_dba(&case, &stale));
    case.source.exec("update t set stage = 'loaded'");
    assert!(runs_as_dba(&case, &case.capture_script("other")));
    case.load("other");
    assert!(!runs_as_dba(&case, &first));
    case.change("d", "update t set stage = 'landed'");
    case.warehouse.expect(STAGES, &["packed loaded landed"]);
}

#[test]
fn a_dba_installs_the_printed_script() {
    let case = MySqlCase::new(&format!("{PARCELS}; alter table t add scan text default ('secret')"));
    case.log_in_with("grant select on t to {account}");
    case.job(
        "d",
        "source: {exclude: [scan]}, extract: {method: trigger, install: manual}, target: {strategy: scd1, key: [id]}",
    );
    case.fails("d", "invalid_job").says("install_capture");
    assert!(runs_as_dba(&case, &case.capture_script("d")));
    case.load("d");
    case.source.exec("insert into t (id, stage) values (2, 'packed')");
    case.source.expect(&format!("select id, scan from {}", change_table(&case)), &["2|~"]);
    assert_eq!(case.load("d").counts("read: 1, inserted: 1")["warnings"], serde_json::json!([]));
    case.delete("/v1/jobs/d").ok();
    let readers = change_table(&case).replace("_changes", "_readers");
    case.source.await_rows(&format!("select count(*) from {readers}"), &["0"]);
}

#[test]
fn a_cascade_draws_a_warning_and_a_full_run_finds_it() {
    let case = MySqlCase::new(
        "create table depot (id int primary key); insert into depot values (1), (2);
         create table t (id int primary key, constraint housed foreign key (id) references depot (id) on delete cascade);
         insert into t values (1), (2)",
    );
    case.start("d", HISTORY).says("`housed`");
    case.warehouse.expect("select checkpoint -> 'source' ->> 'is_blind' from siltline.targets", &["true"]);
    case.source.exec("delete from depot where id = 1");
    case.load_with("d", "mode: full").counts("deleted: 1");
}

#[test]
fn captured_states_outlast_several_reverts() {
    let case = MySqlCase::new(PARCELS);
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

//! The triggers copy the columns that some job reads, and no value or change of a column fails a write.

use serde_json::json;

use super::{Case, HISTORY, STAGES, change_table};
use crate::support::assert_contains;

const SCANNED: &str = "
    create table t (id int primary key, scan text default 'secret', stage text, grams int default 5);
    insert into t (id, stage) values (1, 'packed')";

fn without_scan() -> String {
    format!("source: {{exclude: [scan]}}, {HISTORY}")
}

#[track_caller]
fn expect_secrets(case: &Case, count: &str) {
    case.source.expect(&format!("select count(*) from {} c where c::text ~ 'secret'", change_table(case)), &[count]);
}

#[test]
fn a_value_that_no_job_reads_is_not_even_fetched() {
    let case = Case::new(SCANNED);
    case.source.exec("alter table t alter scan set storage external; update t set scan = repeat('secret', 50000)");
    case.start("d", &without_scan());
    let toast = case.source.value("select reltoastrelid from pg_class where relname = 't'");
    let fetched = format!("select pg_stat_get_xact_blocks_fetched({toast})");
    let writer = case.source.session();
    writer.expect(&format!("update t set stage = 'loaded'; update t set grams = 6; {fetched}"), &["0"]);
    writer.exec("update t set scan = 'another secret'");
    assert_eq!(case.get("/v1/jobs/d").ok()["backlog"]["changes"], 2);
    expect_secrets(&case, "0");
    case.load("d").counts("read: 1, updated: 1");
    case.source.exec("update t set scan = repeat('secret', 50000)");
    for change in ["rename scan to image", "drop grams", "add depot text"] {
        case.source.exec(&format!("alter table t {change}"));
        case.source.session().expect(&format!("update t set stage = '{change}'; {fetched}"), &["0"]);
        case.load("d").counts("updated: 1");
    }
}

#[test]
fn states_outlive_each_change_of_a_column_and_the_unread_one_stays_out() {
    let case = Case::new(SCANNED);
    case.start("d", &without_scan());
    let changes = [
        "alter table t rename scan to image",
        "alter table t rename grams to weight",
        "alter table t alter weight type bigint",
        "alter table t add depot text",
        "alter table t rename stage to swap; alter table t rename depot to stage; alter table t rename swap to depot;
         alter table t rename depot to swap; alter table t rename stage to depot; alter table t rename swap to stage",
        "alter table t drop image",
    ];
    let mut stages = vec!["packed".to_owned()];
    for (nth, change) in changes.into_iter().enumerate() {
        for (step, sql) in [("a", "select"), ("b", change), ("c", "select")] {
            case.source.exec(sql);
            stages.push(format!("{nth}{step}"));
            case.source.exec(&format!("update t set stage = '{nth}{step}'"));
        }
        expect_secrets(&case, "0");
        case.load("d");
        case.warehouse.expect(STAGES, &[&stages.join(" ")]);
    }
}

#[test]
fn a_writer_with_an_old_snapshot_does_not_take_one_column_for_another() {
    let case = Case::new(SCANNED);
    case.start("d", &without_scan());
    let writer = case.source.session();
    writer.exec("update t set stage = 'loaded'");
    writer.exec("begin isolation level repeatable read; select 1");
    case.source
        .exec("alter table t rename scan to x; alter table t rename stage to scan; alter table t rename x to stage");
    writer.exec("update t set scan = 'landed'; commit");
    case.source
        .expect(&format!("select new_row from {} order by id desc limit 1", change_table(&case)), &["(1,,landed,5)"]);
}

#[test]
fn the_triggers_follow_what_the_jobs_read_between_them() {
    let case = Case::new(SCANNED);
    case.start("d", &format!("source: {{columns: [id, stage], where: grams > 0}}, {HISTORY}"));
    case.source.exec("update t set stage = 'loaded'");
    case.start("other", &format!("source: {{columns: [id, scan]}}, {HISTORY}"));
    case.source.exec("update t set scan = 'secret too'");
    case.change("other", "update t set scan = 'open'").counts("updated: 1");
    case.warehouse.expect("select scan from other order by dw_version", &["secret", "secret too", "open"]);
    case.delete("/v1/jobs/other").ok();
    case.source.await_rows("select count(*) from siltline_capture.columns", &["1"]);
    assert_eq!(case.load("d")["warnings"], json!([]));
    case.source.exec("update t set stage = 'shipped', scan = 'secret'");
    expect_secrets(&case, "2");

    // The states from before the edit hold no `scan`, which must not pass for NULL.
    case.source.exec("update t set stage = 'landed'");
    case.job("d", &format!("source: {{columns: [id, stage], where: scan is not null}}, {HISTORY}"));
    case.load("d").counts("deleted: 0");
    case.warehouse.expect(STAGES, &["packed loaded shipped landed"]);
}

#[test]
fn a_dbas_stale_script_takes_no_column_from_another_job() {
    let case = Case::new(SCANNED);
    let history = HISTORY.replace("trigger", "trigger, install: manual");
    case.job("d", &format!("source: {{columns: [id, stage]}}, {history}"));
    case.job("other", &format!("source: {{columns: [id, grams]}}, {history}"));
    let [first, stale] = ["d", "other"].map(|job| case.capture_script(job));
    case.source.exec(&first);
    case.load("d");
    case.source.exec(&first);
    assert_contains(&case.source.session().try_rows(&stale).unwrap_err().to_string(), "print it again");
    case.source.exec("update t set stage = 'loaded'");
    case.source.exec(&case.capture_script("other"));
    case.load("other");
    assert!(case.source.session().try_rows(&first).is_err());
    case.change("d", "update t set stage = 'landed'");
    case.warehouse.expect(STAGES, &["packed loaded landed"]);
}

#[test]
fn an_unread_column_may_refuse_null_and_lie_elsewhere_in_a_partition() {
    let case = Case::new(
        "create domain needed as text not null;
         create table t (id int primary key, scan needed, stage text) partition by range (id);
         create table part (stage text, id int not null, scan needed); alter table t attach partition part default;
         insert into t values (1, 'secret', 'packed')",
    );
    case.start("d", &without_scan());
    case.source.exec(r#"update part set stage = 'a "b", \c'"#);
    assert_eq!(case.change("d", "update t set stage = ''")["warnings"], json!([]));
    case.source.exec("alter table t rename scan to image; update part set stage = 'd'");
    case.change("d", "update t set stage = 'e'");
    expect_secrets(&case, "0");
    case.warehouse.expect(STAGES, &[r#"packed a "b", \c  d e"#]);
}

#[test]
fn an_unread_value_that_has_no_text_fails_no_write() {
    let case = Case::new(&SCANNED.replace("scan text default 'secret'", "scan numeric[]"));
    case.start("d", &without_scan());
    // As text it would take more than the 1 GB that a value may.
    case.change("d", "update t set stage = 'loaded', scan = array_fill(1e131071, array[8500])").counts("updated: 1");
}

#[test]
fn a_value_that_is_too_large_to_copy_fails_no_write() {
    let case =
        Case::new("create table t (id int primary key, stage text, n numeric[]); insert into t values (1, 'packed')");
    case.start("d", HISTORY);
    // It takes 32 kB, and 262 MB as text.
    for change in
        ["stage = 'loaded'", "stage = 'huge', n = array_fill(1e131071, array[2000])", "stage = 'small', n = null"]
    {
        case.source.exec(&format!("update t set {change}"));
    }
    case.change("d", "update t set stage = 'landed'").counts("rejected: 1, deleted: 0").says("too large");
    case.warehouse.expect(STAGES, &["packed loaded small landed"]);
}

#[test]
fn states_outlive_a_change_to_any_other_type_and_are_rejected_if_it_is_the_keys() {
    let case = Case::new(
        "create table t (id int primary key, stage text, bay text); insert into t values (1, 'packed', 'b1')",
    );
    case.start("d", &format!("transform: [{{derive: {{bay: 'bay::text', id: 'id::int'}}}}], {HISTORY}"));
    case.source.exec("update t set stage = 'loaded'");
    case.source.exec("alter table t alter bay type int using substr(bay, 2)::int; update t set stage = 'shipped'");
    case.change("d", "update t set stage = 'landed'").counts("rejected: 0");
    case.warehouse.expect(STAGES, &["packed loaded shipped landed"]);

    case.source.exec("update t set stage = 'sorted'");
    let run = case.change("d", "alter table t alter id type text; update t set stage = 'handed'").counts("deleted: 0");
    assert_eq!(case.rejected(&run, "stage"), ["handed", "sorted"]);
    case.warehouse.expect(STAGES, &["packed loaded shipped landed handed"]);
    case.idle("d").counts("read: 0, rejected: 0");
}

#[test]
fn a_state_that_cannot_do_without_a_newly_read_column_is_rejected() {
    for (key, rejected, stages) in [
        ("primary key", &["fleeting"][..], "packed loaded landed"),
        ("", &["fleeting", "landed", "loaded"], "packed landed"),
    ] {
        let case = Case::new(&SCANNED.replace("primary key", key));
        case.source.exec("insert into t (id, stage) values (2, 'packed')");
        case.start("d", &without_scan());
        for change in ["'fleeting' where id = 2", "'loaded' where id = 1", "'landed' where id = 1"] {
            case.source.exec(&format!("update t set stage = {change}"));
        }
        case.job("d", &format!("source: {{exclude: [scan], where: scan is not null}}, {HISTORY}"));
        let run = case.change("d", "delete from t where id = 2").counts("deleted: 1");
        assert_eq!(case.rejected(&run, "stage"), rejected);
        case.warehouse.expect(STAGES, &[stages]);
    }
}

#[test]
fn a_condition_on_a_column_that_was_just_added_drops_no_state() {
    let case = Case::new(SCANNED);
    case.start("d", HISTORY);
    case.source.exec("update t set stage = 'loaded'; alter table t add listed int not null default 1");
    case.job("d", &format!("source: {{where: listed = 1}}, {HISTORY}"));
    case.change("d", "update t set stage = 'landed'").counts("deleted: 0");
    case.warehouse.expect(STAGES, &["packed loaded landed"]);
}

#[test]
fn only_a_state_whose_fields_fit_two_layouts_is_rejected() {
    let case = Case::new(SCANNED);
    case.start("d", HISTORY);
    for change in ["add depot text; update t set stage = 'loaded'", "drop scan; update t set stage = 'landed'"] {
        case.source.exec(&format!("alter table t {change}"));
    }
    case.load("d").counts("rejected: 1, deleted: 0");
    case.warehouse.expect(STAGES, &["packed loaded landed"]);
}

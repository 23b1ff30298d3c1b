//! The daily full read of a job that asks for what its method cannot see.

use super::case::Case;

const SOURCE: &str =
    "create table t (id serial primary key, fleet int, day date); insert into t (fleet) values (1), (1), (2)";
const WATERMARK: &str = "method: watermark, column: id";

fn job(extract: &str, on_delete: &str, rest: &str) -> String {
    format!("extract: {{{extract}}}, target: {{strategy: scd1, key: [id], on_delete: {on_delete}}}, {rest}")
}

pub fn next_reconcile(case: &Case, name: &str) -> Option<String> {
    case.get(&format!("/v1/jobs/{name}")).ok()["next_reconcile_at"].as_str().map(str::to_owned)
}

pub fn let_a_day_pass(case: &Case) {
    case.warehouse.exec(
        "update siltline.targets
            set checkpoint = jsonb_set(checkpoint::jsonb, '{read_in_full_at}', to_jsonb(now() - interval '25 hours'))",
    );
}

#[test]
fn a_checkpoint_that_no_sequence_or_zone_holds_back_is_mended_within_a_day() {
    let case = Case::new(
        "create table t (id serial primary key, at timestamp); create view v as table t; insert into t values (50000)",
    );
    let role = format!("{}_reader", case.source.name());
    case.source.exec(&format!("create role {role} login; grant select on t to {role}"));
    case.connection("plain", &case.source.url_as(&role));
    let jobs = [("unread", "source: {connection: plain}"), ("hidden", "source: {table: v}")];
    for (name, source) in jobs {
        case.start(name, &job(WATERMARK, "ignore", source));
    }
    case.source.exec("insert into t default values");
    let_a_day_pass(&case);
    for (name, _) in jobs {
        case.load(name).counts("inserted: 1").says("reconcile");
    }
    for (name, zone, is_due) in [("guessed", "", true), ("told", ", timezone: UTC", false)] {
        case.start(
            name,
            &job(&format!("method: watermark, column: at{zone}"), "ignore", "source: {connection: plain}"),
        );
        assert_eq!(next_reconcile(&case, name).is_some(), is_due, "{name}");
    }
}

#[test]
fn a_revert_of_a_full_run_is_followed_by_another() {
    let case = Case::new(SOURCE);
    case.start("d", &job(WATERMARK, "delete", "retries: 0"));
    case.source.exec("delete from t where id = 1");
    case.revert(case.load_with("d", "mode: full").id());
    case.load("d").counts("deleted: 1").says("read everything");
}

#[test]
fn a_scheduled_job_is_reconciled_at_its_own_minute_unless_it_has_no_need_or_declines() {
    let (case, yearly) = (Case::new(SOURCE), "schedule: {every: 1y}");
    case.start("deleting", &job(WATERMARK, "delete", yearly));
    case.job("grouping", &job(&format!("{WATERMARK}, regroup: [fleet]"), "ignore", "after: [deleting]"));
    let ticks = ["deleting", "grouping"].map(|name| next_reconcile(&case, name).expect(name));
    assert_ne!(ticks[0], ticks[1]);
    for (name, extract, on_delete) in [
        ("ignoring", WATERMARK, "ignore"),
        ("declining", &format!("{WATERMARK}, reconcile: never"), "delete"),
        ("captured", "method: trigger", "delete"),
        ("windowed", "method: window, column: day, every: 1d", "delete"),
    ] {
        case.start(name, &job(extract, on_delete, yearly));
        assert_eq!(next_reconcile(&case, name), None, "{name}");
    }

    case.source.exec("delete from t where id = 2");
    case.warehouse.exec("update siltline.jobs set next_reconcile_at = now() where name = 'deleting'");
    case.warehouse.await_rows("select id from deleting order by 1", &["1", "3"]);
    assert!(next_reconcile(&case, "deleting").is_some());
}

#[test]
fn a_job_that_runs_by_request_reads_everything_once_a_day() {
    let case = Case::new(SOURCE);
    case.start("d", &job(WATERMARK, "delete", ""));
    let due = next_reconcile(&case, "d");
    case.change("d", "delete from t where id = 2").quiet();
    assert_eq!(next_reconcile(&case, "d"), due);
    let_a_day_pass(&case);
    case.untouched("d", "dry_run: true").counts("deleted: 1");
    case.load("d").counts("deleted: 1").says("reconcile");
    assert!(due.is_some() && next_reconcile(&case, "d") > due);
    case.idle("d").counts("read: 0");
}

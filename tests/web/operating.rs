//! Starting, stopping and undoing runs.

use nix::sys::signal::Signal;

use super::{SCD2, form, page, rig};
use crate::support::{Browser, Cluster, Gate, Rig, assert_contains, wait_until};

#[test]
fn a_run_is_followed_live_then_cancelled_rehearsed_verified_and_paused() {
    let rig = rig();
    let gate = Gate::closed(&rig.source);
    rig.job("dim", &format!("source: {{where: public.gate()}}, {SCD2}"));
    let browser = Browser::on(&rig);
    browser.open("/jobs/dim").press("Run").sees(".phases [aria-current]", "Reading");
    browser.press("Cancel").sees("h1", "cancelled");

    browser.open("/jobs/dim").press("Dry run").sees("h1", "running");
    gate.open();
    browser.sees("h1", "succeeded").sees(".counts .inserted", "3").sees("#samples", "Lima");

    browser.press("dim").press("Run").sees("h1", "succeeded").sees("#statements", "3 rows");
    rig.source.exec("update t set city = 'Kobe' where id = 2");
    browser.press("dim").press("Verify").sees("[role=alert]", "drift").sees("#samples mark", "Kobe");

    browser.press("dim").press("Pause").sees("button", "Resume");
    assert_eq!(rig.get("/v1/jobs/dim").ok()["paused"], true);
    browser.press("Resume").sees("button", "Pause");
    browser.assert_no_complaints();
}

#[test]
fn the_guard_is_passed_and_a_run_reverted_only_after_a_confirmation_that_gives_the_numbers() {
    let rig = rig();
    rig.source.exec("insert into t select generate_series(4, 303)");
    rig.job("dim", SCD2);
    rig.run("dim").succeeded();
    rig.source.exec("delete from t where id > 3");
    let stopped = rig.run("dim").failed("guard_tripped").id();
    let current = |count| rig.warehouse.expect("select count(*) from dim where dw_current", &[count]);

    let browser = Browser::on(&rig);
    browser.open(&format!("/runs/{stopped}")).press("Force past the guard…").sees("form .notice", "300");
    current("303");
    browser.press("Force the run").sees("h1", "succeeded").sees(".counts .deleted", "300");
    browser.press("Revert…").sees("form li", "restores 300 rows");
    current("3");
    browser.press("Revert").sees("h1", "succeeded").sees(".title", "revert of dim");
    current("303");
    browser.press(&format!("run {}", stopped + 1)).sees("#reverted", &format!("run {}", stopped + 2));
    assert_eq!(browser.texts(".title .buttons :is(a, button)"), ["Run again"]);
    browser.press("Run again").sees("[role=alert]", "guard_tripped");
    browser.open(&format!("/runs/{stopped}/force")).press("Force the run").sees("h1", &format!("Run {}", stopped + 4));
}

#[test]
fn a_form_that_is_sent_twice_makes_one_run() {
    let rig = rig();
    rig.job("dim", SCD2);
    let twice = |path: &str, fields: &str| {
        let [first, second] = [(); 2].map(|()| form(&rig, path, fields).header("location").to_owned());
        assert_eq!(first, second);
        rig.finished(first.rsplit('/').next().unwrap().parse().unwrap()).succeeded().id()
    };
    let load = twice("/jobs/dim/runs", "once=a");
    assert_ne!(twice("/jobs/dim/runs", "once=a&dry_run=true"), load);
    twice(&format!("/runs/{load}/revert"), "once=b");
    assert_eq!(twice(&format!("/runs/{load}/cancel"), ""), load);
    assert_eq!(rig.get("/v1/runs").items().len(), 3);
}

#[test]
fn a_job_is_still_failing_after_a_revert_an_erasure_or_a_pause() {
    let rig = rig();
    rig.job("dim", SCD2);
    let load = rig.run("dim").succeeded();
    rig.source.exec("drop table t");
    rig.run("dim").failed("invalid_job");
    let erasure = rig.erase("dim", "erase", &serde_json::json!({"keys": [[1]]})).succeeded();
    assert_contains(&page(&rig, &format!("/runs/{}", erasure.id())).text, "whole rows");
    rig.revert(load.id());
    form(&rig, "/jobs/dim/pause", "");
    assert_eq!(Browser::on(&rig).open("/").texts("#job-dim .badge"), ["failing", "paused"]);
}

#[test]
fn a_page_says_when_its_daemon_has_stopped_answering() {
    let rig = rig();
    let browser = Browser::on(&rig);
    let is_stale = || browser.evaluate("document.querySelector('#offline').hidden") == false;
    browser.open("/runs");
    rig.signal(Signal::SIGSTOP);
    wait_until("the notice", is_stale);
    rig.signal(Signal::SIGCONT);
    wait_until("the notice to go", || !is_stale());
}

#[test]
fn a_backfill_keeps_its_form_after_a_bad_date_and_leaves_a_failing_job_failing() {
    let rig = rig();
    rig.source.exec("alter table t add day date; update t set day = date '2024-03-01' + id");
    let check = "checks: [{name: early, sql: id < 3, on_fail: fail}]";
    rig.job(
        "facts",
        &format!("extract: {{method: window, column: day, every: 1d}}, {check}, target: {{strategy: replace}}"),
    );
    rig.run("facts").failed("check_failed");
    let browser = Browser::on(&rig);
    browser.open("/jobs/facts").press("Backfill…").fill("from", "2024-03-03").fill("to", "later");
    browser.press("Backfill").sees("[role=alert]", "is not a date or time");
    browser.fill("to", "2024-03-04").press("Backfill").sees("h1", "succeeded");
    rig.warehouse.expect("select city from facts", &["Lima"]);
    browser.press("facts").sees("h1", "failing");
}

#[test]
fn the_page_of_a_warehouse_that_is_away_recovers_by_itself() {
    let server = Cluster::new();
    let rig = Rig::on(Cluster::shared().database(), server.database(), |launch| launch);
    let browser = Browser::on(&rig);
    server.stop();
    browser.open("/").sees("[role=alert]", "warehouse_unavailable");
    server.start();
    browser.sees("h1", "No jobs yet");
}

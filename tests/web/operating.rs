//! Starting, stopping and undoing runs.

use super::browser::Browser;
use super::{SCD2, rig};
use crate::support::Gate;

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
}

#[test]
fn a_window_job_is_backfilled() {
    let rig = rig();
    rig.source.exec("alter table t add day date; update t set day = date '2024-03-01' + id");
    rig.job("facts", "extract: {method: window, column: day, every: 1d}, target: {strategy: replace}");
    let browser = Browser::on(&rig);
    browser.open("/jobs/facts").press("Backfill…").fill("from", "2024-03-03").fill("to", "2024-03-04");
    browser.press("Backfill").sees("h1", "succeeded");
    rig.warehouse.expect("select city from facts", &["Lima"]);
}

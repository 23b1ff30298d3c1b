//! Runs that start by themselves.

use super::{SCD1, act, small_rig, with_table};
use crate::support::Rig;

const YEARLY: &str = "schedule: {cron: '0 0 1 1 *', timezone: Asia/Tokyo}";

/// Returns once the scheduler has seen all that was committed before the call.
fn let_scheduler_pass(rig: &Rig) {
    rig.job("sentinel", &format!("{SCD1}, {YEARLY}"));
    rig.warehouse.exec("update siltline.jobs set next_load_at = now() where name = 'sentinel'");
    rig.warehouse.await_rows("select next_load_at > now() from siltline.jobs where name = 'sentinel'", &["t"]);
}

fn runs_of(job: &str) -> String {
    format!("select origin, status from siltline.runs where job = '{job}' order by id")
}

#[test]
fn three_daemons_run_each_tick_of_200_due_jobs_exactly_once() {
    let rig = with_table(Rig::with(|launch| launch.args(&["--workers", "2"])));
    let others = [(); 2].map(|()| rig.another().args(&["--workers", "2"]).start());
    for number in 0..200 {
        rig.job(&format!("job{number}"), &format!("target: {{strategy: replace}}, {YEARLY}"));
    }
    rig.warehouse.exec("update siltline.jobs set next_load_at = now()");
    // A bound on each step, not on all 200, which a busy machine may take long over.
    for done in (20..=200).step_by(20) {
        rig.warehouse.await_rows(&format!("select count(finished_at) >= {done} from siltline.runs"), &["t"]);
    }
    let tally =
        "select count(*), count(distinct job), max(attempt), string_agg(distinct status, ',') from siltline.runs";
    rig.warehouse.expect(tally, &["200|200|1|succeeded"]);
    let done = [&rig.daemon, &others[0], &others[1]].map(|daemon| daemon.logs().matches("run started").count());
    assert!(done.iter().sum::<usize>() == 200 && !done.contains(&0), "{done:?}");
}

#[test]
fn every_and_cron_tick_on_time_and_never_twice() {
    let rig = small_rig();
    let _other = rig.another().start();
    rig.job("steady", &format!("{SCD1}, schedule: {{every: 1s}}"));
    rig.job("clocked", &format!("{SCD1}, schedule: {{cron: '* * * * * *'}}"));
    let thrice = "select count(*) >= 3 from siltline.runs where status = 'succeeded' group by job";
    rig.warehouse.await_rows(thrice, &["t", "t"]);
    let sound = "select count(distinct scheduled_for) = count(*), bool_and(queued_at >= scheduled_for),
                        count(distinct extract(microseconds from scheduled_for)::int % 1000000)
                   from siltline.runs group by job";
    rig.warehouse.expect(sound, &["t|t|1", "t|t|1"]);
}

#[test]
fn a_cron_follows_its_time_zone() {
    let rig = Rig::new();
    rig.job("dim", &format!("{SCD1}, {YEARLY}"));
    assert!(rig.get("/v1/jobs/dim").ok()["next_run_at"].as_str().unwrap().ends_with("-12-31T15:00:00Z"));
}

#[test]
fn a_zone_has_the_rules_that_the_machine_has() {
    let zones = tempfile::tempdir().unwrap();
    // A TZif file of one rule: Tokyo has moved to UTC+1.
    let counts = [0u32, 0, 0, 0, 1, 4].map(u32::to_be_bytes).concat();
    let file = [b"TZif", &[0; 16][..], &counts, &3600i32.to_be_bytes(), &[0, 0], b"JST\0"].concat();
    std::fs::create_dir(zones.path().join("Asia")).unwrap();
    std::fs::write(zones.path().join("Asia/Tokyo"), file).unwrap();
    let rig = Rig::with(|launch| launch.env("TZDIR", zones.path().to_str().unwrap()));
    rig.job("dim", &format!("{SCD1}, {YEARLY}"));
    assert!(rig.get("/v1/jobs/dim").ok()["next_run_at"].as_str().unwrap().ends_with("-12-31T23:00:00Z"));
    // One that the machine lacks is still known.
    rig.job("dim", &format!("{SCD1}, schedule: {{cron: '0 0 1 1 *', timezone: Asia/Seoul}}"));
    assert!(rig.get("/v1/jobs/dim").ok()["next_run_at"].as_str().unwrap().ends_with("-12-31T15:00:00Z"));
}

#[test]
fn ticks_missed_in_downtime_fire_once_and_reconcile_reads_everything() {
    let rig = small_rig();
    let extract = "extract: {method: watermark, column: id, reconcile: '0 0 1 1 *'}";
    rig.job("dim", &format!("{SCD1}, {extract}, schedule: {{every: 1d}}"));
    rig.kill();
    rig.warehouse.exec(
        "update siltline.jobs
            set next_load_at = now() - interval '252 hours', next_reconcile_at = now() - interval '3 years'",
    );
    rig.restart();
    let_scheduler_pass(&rig);
    let runs = "select origin, request ->> 'mode', status from siltline.runs where job = 'dim' order by id";
    rig.warehouse.await_rows(runs, &["schedule|load|succeeded", "reconcile|full|succeeded"]);
    let next = "select next_load_at - now() between '11 hours' and '12 hours' from siltline.jobs where name = 'dim'";
    rig.warehouse.expect(next, &["t"]);
}

#[test]
fn a_schedule_keeps_one_run_waiting_and_a_pause_cancels_it() {
    let rig = with_table(Rig::with(|launch| launch.args(&["--workers", "0"])));
    rig.job("dim", &format!("{SCD1}, {YEARLY}"));
    let tick = || {
        rig.warehouse.exec("update siltline.jobs set next_load_at = now() where name = 'dim'");
        let_scheduler_pass(&rig);
    };
    tick();
    tick();
    rig.queue("dim", "");
    rig.warehouse.expect(&runs_of("dim"), &["schedule|queued", "request|queued"]);

    let paused = act(&rig, "/v1/jobs/dim/pause").ok();
    assert!(paused["paused"] == true && paused["next_run_at"].is_null(), "{paused}");
    tick();
    act(&rig, "/v1/jobs/dim/resume").ok();
    let_scheduler_pass(&rig);
    rig.warehouse.expect(&runs_of("dim"), &["schedule|cancelled", "request|queued"]);
    tick();
    rig.warehouse.expect(&runs_of("dim"), &["schedule|cancelled", "request|queued", "schedule|queued"]);
}

#[test]
fn a_job_runs_after_all_of_its_upstream_jobs_have_loaded() {
    let rig = small_rig();
    let _other = rig.another().start();
    rig.job("a", SCD1);
    rig.job("b", SCD1);
    rig.job("joined", &format!("{SCD1}, after: [a, b]"));
    rig.job("last", &format!("{SCD1}, after: [joined]"));

    rig.run("a").succeeded();
    rig.run("a").succeeded();
    rig.run_with("b", "dry_run: true").succeeded();
    let_scheduler_pass(&rig);
    rig.warehouse.expect(&runs_of("joined"), &[]);

    let load = rig.run("b").succeeded();
    rig.warehouse.await_rows(&runs_of("last"), &["after|succeeded"]);

    // Neither a verification nor a revert is news.
    rig.run("a").succeeded();
    rig.run_with("b", "mode: verify").succeeded();
    rig.revert(load.id()).succeeded();
    let_scheduler_pass(&rig);
    rig.warehouse.expect(&runs_of("joined"), &["after|succeeded"]);

    // A start by hand uses up the news from `a`.
    rig.run("joined").succeeded();
    rig.run("b").succeeded();
    let_scheduler_pass(&rig);
    rig.warehouse.expect(&runs_of("joined"), &["after|succeeded", "request|succeeded"]);
}

#[test]
fn a_schedule_with_no_meaning_is_refused() {
    let rig = Rig::new();
    for (schedule, field) in [
        ("{cron: 'every day'}", "schedule.cron"),
        ("{cron: '0 0 30 2 *'}", "schedule.cron"),
        ("{cron: '0 0 * * *', timezone: Mars/Olympus}", "schedule.timezone"),
        ("{every: 5m, timezone: UTC}", "schedule.timezone"),
        ("{every: 0s}", "schedule"),
        ("{every: 5m, cron: '0 0 * * *'}", "schedule"),
    ] {
        let refusal = rig.try_job("dim", &format!("{SCD1}, schedule: {schedule}")).problem(422, "invalid_job");
        assert_eq!(refusal["field"], field, "{schedule}");
    }
}

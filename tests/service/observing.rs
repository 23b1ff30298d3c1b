//! Metrics and logs.

use serde_json::Value;

use super::{SCD1, SCD2, small_rig, with_table};
use crate::support::{Api, Rig, wait_for, wait_until};

fn metric(api: &Api, series: &str) -> Option<f64> {
    let scrape = api.get("/metrics").text;
    scrape.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
}

#[test]
fn metrics_count_runs_rows_and_the_queue() {
    let rig = small_rig();
    rig.job("dim", SCD1);
    rig.job("broken", &format!("source: {{table: missing}}, {SCD1}"));
    rig.run("dim").succeeded();
    rig.warehouse.exec("update siltline.jobs set last_success_at = now() - interval '1 hour' where name = 'dim'");
    rig.run_with("dim", "dry_run: true").succeeded();
    rig.run("broken").failed("invalid_job");
    for (series, value) in [
        (r#"siltline_runs_total{job_name="dim",status="succeeded"}"#, 2.0),
        (r#"siltline_runs_total{job_name="broken",status="failed"}"#, 1.0),
        (r#"siltline_rows_total{job_name="dim",kind="read"}"#, 3.0),
        (r#"siltline_run_duration_seconds_count{job_name="dim"}"#, 1.0),
        ("siltline_queue_depth", 0.0),
    ] {
        wait_until(series, || metric(&rig, series) == Some(value));
    }
    let since = r#"siltline_seconds_since_last_success{job_name="dim"}"#;
    assert!(metric(&rig, since) >= Some(3600.0), "a dry run counted as a success");

    rig.kill();
    let idle = rig.another().args(&["--workers", "0"]).start();
    idle.queue("broken", "");
    assert_eq!(metric(&idle, "siltline_queue_depth"), Some(1.0));
    idle.delete("/v1/jobs/dim").ok();
    assert_eq!(metric(&idle, since), None);
}

#[test]
fn a_trigger_jobs_backlog_is_in_the_metrics_and_the_job() {
    let rig = small_rig();
    rig.job("dim", &format!("{SCD2}, extract: {{method: trigger}}"));
    rig.run("dim").succeeded();
    rig.source.exec("insert into t values (4, 'Kobe'), (5, 'Cork')");
    let backlog = r#"siltline_capture_backlog_changes{job_name="dim"}"#;
    assert_eq!(wait_for("the backlog", || metric(&rig, backlog)), 2.0);
    assert_eq!(wait_for("the backlog", || rig.get("/v1/jobs/dim").ok()["backlog"]["changes"].as_i64()), 2);
}

#[test]
fn the_log_is_json_and_names_the_run() {
    let rig = small_rig();
    rig.job("dim", SCD1);
    let id = rig.run("dim").succeeded().id();
    wait_until("the run's last line", || rig.logs().contains("run succeeded"));
    assert!(rig.stop().success());
    let log: Vec<Value> = rig.logs().lines().map(|line| serde_json::from_str(line).expect(line)).collect();
    let of_run = log.iter().filter(|event| event["run_id"] == id && event["job"] == "dim" && event["level"] == "INFO");
    assert_eq!(of_run.map(|event| &event["message"]).collect::<Vec<_>>(), ["run started", "run succeeded"]);
    assert!(log.iter().all(|event| event["timestamp"].is_string() && event.get("span").is_none()));
    assert!(log.iter().any(|event| event["message"] == "stopped" && event.get("run_id").is_none()));
}

#[test]
fn a_line_from_deep_in_a_load_names_its_run_at_any_log_level() {
    let rig = with_table(Rig::with(|launch| launch.args(&["--log-level", "warn"])));
    rig.source.exec(
        "create table log (seq int primary key, id int);
         insert into log values (1, 1);
         create function refuse() returns trigger language plpgsql as $$ begin raise 'no'; end $$;
         create trigger refuse before delete on log execute function refuse()",
    );
    rig.job("dim", &format!("{SCD1}, extract: {{method: log_table, table: log, id: seq, cleanup: delete}}"));
    let id = rig.run("dim").succeeded().id();
    let is_wanted = |line: &&str| line.contains("the source was not cleaned up");
    let line: Value = wait_for("the warning", || serde_json::from_str(rig.logs().lines().find(is_wanted)?).ok());
    assert!(line["run_id"] == id && line["job"] == "dim" && line["level"] == "WARN", "{line}");
}

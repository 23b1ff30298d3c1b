//! Row values in servers' messages reach operators, and nobody else.

use std::io::{BufRead, BufReader, Read};
use std::net::TcpListener;

use serde_json::Value;

use super::SCD1;
use crate::support::{Api, MySqlServer, Rig, assert_contains, wait_for, wait_until};

const TABLE: &str = "create table t (id int primary key, note text); insert into t values (1, 'private private')";

/// Fails each job, and checks who is told the value. A webhook gets what a viewer does.
fn only_operators_are_told(rig: &Rig, jobs: &[&str]) {
    for (number, job) in jobs.iter().enumerate() {
        rig.job(&format!("job{number}"), &format!("{job}, retries: 0, {SCD1}"));
    }
    let [viewer, operator]: [Api; 2] = ["viewer", "operator"].map(|role| rig.with_token(&rig.token(role)));
    for (number, job) in jobs.iter().enumerate() {
        let run = operator.run(&format!("job{number}"));
        assert!(run["error"].to_string().contains("private"), "{job}: {}", run.0);
        assert!(!rig.logs().contains("private"), "{}", rig.logs());
        for path in [format!("/v1/runs/{}", run.id()), format!("/v1/jobs/job{number}/sql")] {
            let seen = viewer.get(&path).text;
            assert!(!seen.contains("private"), "{job}: {seen}");
        }
    }
    assert!(!rig.logs().contains("private"), "{}", rig.logs());
}

#[test]
fn postgres_messages_keep_their_values_to_operators() {
    let rig = Rig::new();
    let functions = "
        create function raising(note text, state text) returns boolean language plpgsql as $$
        begin raise exception 'bad: %', note using errcode = state; end $$;
        create function hinting(note text) returns boolean language plpgsql as $$
        begin raise insufficient_privilege using hint = note; end $$;
        create function running(note text) returns boolean language plpgsql as $$ begin execute note; end $$";
    rig.source.exec(&format!("{TABLE}; {functions}"));
    rig.warehouse.exec(functions);
    rig.warehouse
        .exec("create table job0 (dw_key bigserial, id int, note text, dw_run_id bigint); create index on job0 (to_tsquery('simple', note))");
    let conditions = [
        "to_tsquery('simple', note) is null",
        "left(note, 7)::regclass is null",
        "note::regtype is null",
        "current_setting(note) is null",
        "raising(note, '42501')",
        "raising(note, '57P01')",
        "raising(note, '40001')",
        "hinting(note)",
        "running(note)",
    ];
    let in_both = |sql| [format!("source: {{where: \"{sql}\"}}"), format!("transform: [filter: \"{sql}\"]")];
    let jobs: Vec<_> = conditions.into_iter().flat_map(in_both).collect();
    let jobs: Vec<_> = ["priority: 1"].into_iter().chain(jobs.iter().map(String::as_str)).collect();
    only_operators_are_told(&rig, &jobs);
}

#[test]
fn mysql_messages_keep_their_values_to_operators() {
    let (rig, source) = (Rig::new(), MySqlServer::shared().database());
    source.exec(TABLE);
    for (name, state, number) in [("syntax", "42000", 1644), ("denied", "42000", 1142), ("waiting", "HY000", 1205)] {
        source.exec(&format!(
            "create function {name}(note varchar(64)) returns int deterministic
             begin signal sqlstate '{state}' set message_text = note, mysql_errno = {number}; return 1; end"
        ));
    }
    rig.connection("src", source.url());
    let jobs = ["syntax(note)", "denied(note)", "waiting(note)", "id = syntax((select note from t where id = 1))"]
        .map(|sql| format!("source: {{where: '{sql}'}}"));
    only_operators_are_told(&rig, &jobs.each_ref().map(String::as_str));
}

#[test]
fn a_webhook_is_not_told_a_value_in_a_servers_message() {
    let receiver = TcpListener::bind("127.0.0.1:0").unwrap();
    let host = receiver.local_addr().unwrap().to_string();
    let rig = Rig::with(|launch| launch.args(&["--webhook-hosts", &host, "--webhook-secret", "key"]));
    rig.source.exec(TABLE);
    let failing = "transform: [filter: \"to_tsquery('simple', note) is null\"]";
    rig.job("dim", &format!("{failing}, notify: {{url: 'http://{host}/'}}, retries: 0, {SCD1}"));
    rig.run("dim").says("private");
    receiver.set_nonblocking(true).unwrap();
    let (call, _) = wait_for("the webhook", || receiver.accept().ok());
    call.set_nonblocking(false).unwrap();
    let mut call = BufReader::new(call);
    call.by_ref().lines().map(Result::unwrap).find(String::is_empty);
    let body = serde_json::Deserializer::from_reader(call).into_iter::<Value>().next().unwrap().unwrap();
    assert!(body["event"] == "failed" && !body.to_string().contains("private"), "{body}");
}

#[test]
fn a_message_about_the_jobs_own_sql_or_a_privilege_is_for_everyone() {
    let rig = Rig::new();
    rig.source.exec(&format!("{TABLE}; create role {} login", rig.source.name()));
    rig.connection("limited", &rig.source.url_as(rig.source.name()));
    rig.job("misspelt", &format!("source: {{where: nose is null}}, {SCD1}"));
    rig.job("denied", &format!("source: {{connection: limited}}, {SCD1}"));
    for (job, message) in [("misspelt", r#"column \"nose\" does not exist"#), ("denied", "permission denied")] {
        rig.run(job);
        wait_until("the failure to be logged", || rig.logs().contains(message));
    }
}

#[test]
fn a_viewer_sees_no_position_in_sql() {
    let rig = Rig::new();
    rig.source.exec("create table t as select 1 as id, 987654321 as n, timestamp '2011-11-23 04:05:06' as at");
    let jobs = [("by_number", "n", "987654321"), ("by_time", "at", "2011-11-23")];
    for (job, column, _) in jobs {
        rig.job(job, &format!("extract: {{method: watermark, column: {column}}}, {SCD1}"));
        rig.run(job).succeeded();
    }
    let [viewer, operator] = ["viewer", "operator"].map(|role| rig.with_token(&rig.token(role)));
    for (job, _, position) in jobs {
        let id = operator.run(job).succeeded().id();
        for path in [format!("/v1/runs/{id}/sql"), format!("/v1/jobs/{job}/sql")] {
            assert_contains(&operator.get(&path).text, position);
            let seen = viewer.get(&path).ok().to_string();
            assert!(seen.contains(">=") && !seen.contains(position), "{seen}");
        }
    }
}

#[test]
fn a_viewer_sees_no_checkpoint_and_no_webhook_url() {
    let rig = Rig::with(|launch| launch.args(&["--webhook-hosts", "127.0.0.1:1", "--webhook-secret", "key"]));
    rig.source.exec("create table t as select 1 as id, 987654321 as n");
    let notify = "notify: {url: 'http://127.0.0.1:1/private'}";
    rig.job("dim", &format!("extract: {{method: watermark, column: n}}, {notify}, {SCD1}"));
    rig.run("dim").succeeded();
    let [viewer, operator] = ["viewer", "operator"].map(|role| rig.with_token(&rig.token(role)));
    let with_url = ["/v1/jobs", "/v1/jobs/dim", "/v1/jobs/dim/revisions", "/jobs/dim/definition"];
    let with_position = ["/v1/jobs/dim", "/jobs/dim", "/jobs/dim/sql"];
    for (secret, paths) in [("private", &with_url[..]), ("987654321", &with_position)] {
        for path in paths {
            assert_contains(&operator.get(path).text, secret);
            let seen = viewer.get(path);
            assert!(seen.status == 200 && !seen.text.contains(secret), "{path}: {}", seen.text);
        }
    }
}

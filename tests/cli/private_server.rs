//! `siltline serve` with no `DATABASE_URL`, and the demo.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;
use tempfile::TempDir;

use super::execute;
use crate::support::{Launch, postgres_bin, siltline, wait_until};

/// As root, the server runs as another user, who must be able to enter.
pub fn folder() -> TempDir {
    tempfile::Builder::new().permissions(Permissions::from_mode(0o755)).tempdir().unwrap()
}

fn with_postgres(command: &str) -> Launch {
    Launch::command(command).env("PG_BIN", postgres_bin().to_str().unwrap())
}

#[test]
fn the_private_warehouse_keeps_its_data_is_its_owners_alone_and_stops_with_the_daemon() {
    let parent = folder();
    let data = parent.path().join("a folder's name");
    let pid_file = data.join("postgres/postmaster.pid");
    let launch = with_postgres("serve").args(&["--data-dir", data.to_str().unwrap()]);
    let daemon = launch.clone().start();
    daemon
        .job("answer", "source: {connection: warehouse, query: select 42 as id}, target: {strategy: scd1, key: [id]}");
    daemon.run("answer").succeeded().counts("inserted: 1");

    let address = fs::read_to_string(&pid_file).unwrap().lines().nth(5).map(str::to_owned);
    assert_eq!(address.as_deref(), Some(""), "it listens on no TCP address");
    assert_eq!(fs::metadata(data.join("postgres")).unwrap().permissions().mode() & 0o077, 0);
    assert!(launch.refused().contains("another siltline is using"));

    let mut create = siltline();
    create.args(["token", "create", "me", "--role", "admin", "--data-dir"]).arg(&data);
    let token = execute(create, "").ok().says("the private warehouse in").out;
    assert!(daemon.stop().success() && !pid_file.exists());

    daemon.restart();
    daemon.with_token(token.trim()).run("answer").quiet().counts("unchanged: 1");
    daemon.kill();
    wait_until("the server to follow its killed daemon", || !pid_file.exists());
}

#[test]
fn missing_programs_and_a_bad_database_url_are_named() {
    let empty = folder();
    let path = empty.path().to_str().unwrap();
    let refusal = Launch::command("serve").args(&["--data-dir", path, "--pg-bin", path]).refused();
    assert!(refusal.contains("found no server programs") && refusal.contains(path), "{refusal}");
    assert!(Launch::serve("").refused().contains("DATABASE_URL: it is empty"));
    assert!(Launch::serve("mysql://localhost/dw").refused().contains("must be PostgreSQL"));
}

#[test]
fn a_demo_without_postgres_says_what_to_install_and_leaves_nothing_behind() {
    let empty = folder();
    let mut demo = siltline();
    demo.args(["demo", "--once"]).env("PG_BIN", empty.path()).env("TMPDIR", empty.path());
    let refusal = execute(demo, "").failed().says("PostgreSQL 15 or later").says("set PG_BIN");
    if fs::exists("/etc/debian_version").unwrap() {
        refusal.says("Install them with:\n\n    sudo apt install postgresql");
    }
    assert_eq!(fs::read_dir(&empty).unwrap().count(), 0);
}

#[test]
fn the_demo_shows_a_history_and_its_merge_and_leaves_nothing_behind() {
    let scratch = folder();
    let mut demo = siltline();
    demo.args(["demo", "--once"]).env("PG_BIN", postgres_bin()).env("TMPDIR", scratch.path()).current_dir(&scratch);
    let tour = execute(demo, "").ok().says("→ 'Bergen'").says("price: '14.00' → '21.00'").says("1 rejected");
    let tour = tour.says("ms after its commit").says("price: '21.00' → '9.50'");
    assert_eq!(tour.says("MERGE INTO dw.dim_customer").err, "");
    assert_eq!(fs::read_dir(&scratch).unwrap().count(), 0);
}

#[test]
fn the_demos_shop_goes_on_changing_until_it_is_stopped() {
    let scratch = folder();
    let demo = with_postgres("demo").env("TMPDIR", scratch.path().to_str().unwrap()).start();
    let loaded_news = |run: &Value| run["origin"] == "after" && run["rows"]["inserted"].as_i64() > Some(0);
    wait_until("new orders", || demo.get("/v1/runs?job=fact_order&status=succeeded").items().iter().any(loaded_news));
    assert!(demo.stop().success());
    assert_eq!(fs::read_dir(&scratch).unwrap().count(), 0);
}

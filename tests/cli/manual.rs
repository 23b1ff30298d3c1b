//! The examples of the manual, run as they are written.

use std::path::Path;
use std::process::Command;

use itertools::Itertools;

use super::{Ended, execute};
use crate::support::{Cluster, Rig, code_blocks, siltline};

const SHOP: &str = "
    create table customers (id int primary key, name text, city text);
    insert into customers values (7, 'Ada', 'Porto'), (8, 'Bo', 'Ghent')";

fn rig() -> Rig {
    let source = Cluster::shared().database();
    source.exec(SHOP);
    let url = source.url().to_owned();
    Rig::on(source, Cluster::shared().database(), |launch| launch.env("SHOP_URL", &url))
}

/// Runs a page's `sh` blocks in one shell, in an empty folder.
fn follow(page: &str, rig: &Rig) -> Ended {
    let (program, folder) = (siltline(), tempfile::tempdir().unwrap());
    let programs = Path::new(program.get_program()).parent().unwrap().display();
    let mut shell = Command::new("bash");
    shell.args(["-euxo", "pipefail", "-c", &code_blocks(page, "sh").iter().join("")]).current_dir(&folder).env_clear();
    shell.env("PATH", format!("{programs}:{}", std::env::var("PATH").unwrap()));
    shell.env("SILTLINE_URL", rig.url()).env("DATABASE_URL", rig.warehouse.url());
    execute(shell, "").ok()
}

#[test]
fn the_command_line_page() {
    let rig = rig();
    follow("cli.md", &rig).says("city: 'Porto'");
    rig.same("select id, name, city from dw.customers", "table customers");
}

#[test]
fn the_api_page() {
    let rig = rig();
    follow("api.md", &rig).says(r#""status":"succeeded""#).says("Porto");
    rig.same("select id, name, city from dw.customers", "table customers");
}

#[test]
fn the_operations_page() {
    let rig = rig();
    let token = follow("operations.md", &rig).out;
    assert_eq!((rig.get("/v1/jobs").status, rig.with_token(token.trim()).get("/v1/jobs").status), (401, 200));
}

#[test]
fn the_migration_page() {
    let rig = rig();
    rig.connection("shop", rig.source.url());
    rig.warehouse.exec(
        "create schema snapshots;
         create table snapshots.customers (id int, name text, city text, dbt_scd_id text, dbt_updated_at timestamp,
                                           dbt_valid_from timestamp, dbt_valid_to timestamp);
         insert into snapshots.customers values (7, 'Ada', 'Porto', 'a', '2024-01-01', '2024-01-01', null),
                                                (8, 'Bo', 'Ghent', 'b', '2024-01-01', '2024-01-01', null)",
    );
    follow("migrating.md", &rig).says("2 unchanged").says(&code_blocks("migrating.md", "yaml")[0]);
    rig.warehouse.expect("select count(*) from snapshots.customers", &["2"]);
}

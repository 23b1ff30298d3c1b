//! Project files of many jobs: defaults, variables and selectors.

use serde_json::{Value, json};

use super::{cli, execute, piped};
use crate::support::{Rig, assert_contains};

const PROJECT: &str = "x-note: {anything: goes}
vars: {schema: dev, code: 00501, tries: 2}
defaults:
  source: {connection: src, table: t}
  retries: ${tries}
  tags: [nightly]
  target:
    strategy: scd2
    key: [id]
    on_delete: close
jobs:
  kept: {target: {table: '${schema}.kept'}}
  plain:
    tags: null
    transform: [derive: {note: \"'${code} ${PLACE} $${schema}'\"}]
    target: {table: '${schema}.plain', strategy: scd1, on_delete: null}
";

fn rig() -> Rig {
    let rig = Rig::new();
    rig.source.exec("create table t (id int primary key); insert into t values (1)");
    rig
}

#[test]
fn defaults_lie_under_each_job_and_variables_come_from_three_places() {
    let rig = rig();
    let mut apply = rig.cli(&["apply", "-", "--var", "schema=prod"]);
    apply.env("PLACE", "Oslo").env("code", "not this");
    execute(apply, PROJECT).ok();
    assert_eq!(rig.get("/v1/jobs/kept").ok()["definition"]["retries"], 2);
    assert!(!cli(&rig, "run tag:nightly").ok().out.contains("plain"));
    cli(&rig, "run p*").ok();
    rig.warehouse.expect("select note, dw_current from prod.plain, prod.kept", &["00501 Oslo ${schema}|t"]);
    assert_eq!(cli(&rig, "pause *").ok().out.lines().count(), 2);
}

#[test]
fn a_mistake_is_traced_to_the_default_or_the_variable() {
    let rig = rig();
    let slips = [
        ("", "", "-:15: job `plain`: transform[0].derive.note: the variable `PLACE` is not set"),
        ("strategy: scd2", "strategy: scd9", "-:8: job `kept`: target.strategy"),
        ("tries: 2", "tries: many", "(from `defaults`; ${tries} is from `vars`)"),
        ("tries: 2", "tries: [2]", "-:2: vars.tries"),
    ];
    for (right, wrong, message) in slips {
        assert_contains(&piped(&rig, "apply -", &PROJECT.replacen(right, wrong, 1)).err, message);
    }
    let misspelt = piped(&rig, "apply - --var PLACE=Oslo --var shema=prod", PROJECT).failed();
    misspelt.says("--var shema: no file has such a variable").says("schema");
    assert_eq!(rig.get("/v1/jobs").items().len(), 0);
}

#[test]
fn init_writes_a_line_for_each_table_and_takes_no_other_sources_name() {
    let rig = rig();
    rig.source
        .exec("create table u (like t including all); create table v (code text primary key); create table w (n int)");
    rig.source.exec("create table x (like t including all)");
    rig.job("shop_u", "target: {strategy: replace}");
    let options = "init src --schema raw --prefix shop_";
    let project = cli(&rig, options).ok().out;
    assert_eq!(project.lines().skip_while(|line| *line != "jobs:").count(), 6, "{project}");
    piped(&rig, "apply - --run", &project).ok();
    let plain: Value = serde_json::from_str(&cli(&rig, &format!("{options} --json")).ok().out).unwrap();
    assert_eq!(plain["jobs"]["shop_u_2"]["target"]["table"], "raw.shop_u_2");
    for (name, job) in plain["jobs"].as_object().unwrap() {
        assert_eq!(rig.get(&format!("/v1/jobs/{name}")).ok()["definition"], *job);
    }
}

#[test]
fn the_schema_defines_all_that_it_refers_to() {
    let mut command = crate::support::siltline();
    command.arg("schema");
    let text = execute(command, "").ok().out;
    let schema: Value = serde_json::from_str(&text).unwrap();
    for reference in text.split("\"$ref\": \"#").skip(1).map(|rest| rest.split('"').next().unwrap()) {
        assert!(schema.pointer(reference).is_some(), "{reference}");
    }
    assert_eq!(schema["components"]["schemas"]["Lookup"]["required"], json!(["job", "match", "as"]));
}

//! `siltline apply`

use std::fs;

use super::{cli, piped};
use crate::support::{Link, Rig};

const PROJECT: &str = "\
jobs:
  fact:
    source: {connection: src, table: t}
    transform:
      - lookup: {job: dim, match: {id: id}, as: dim_key}
    target: {table: fact, strategy: append, key: [id]}
  dim:
    source: {connection: src, table: t}
    target:
      table: dim
      strategy: scd2
      key: [id]
      track: [city]
";

fn rig() -> Rig {
    let rig = Rig::new();
    rig.source.exec("create table t (id int primary key, city text); insert into t values (1, 'Oslo'), (2, 'Lima')");
    rig
}

#[test]
fn jobs_are_saved_and_run_in_the_order_of_their_needs_and_saved_again_only_if_changed() {
    let rig = rig();
    piped(&rig, "apply - --dry-run", PROJECT).ok().says("nothing was saved");
    assert!(rig.get("/v1/jobs").items().is_empty());
    piped(&rig, "apply - --run", PROJECT).ok().says("fact: load 2 succeeded");
    rig.warehouse.expect("select city from fact join dim using (city, id) where dim_key = dw_key", &["Oslo", "Lima"]);

    let report = piped(&rig, "apply - --json", &PROJECT.replace("  fact:\n", "  fact:\n    priority: 1\n")).ok();
    let changes = report.documents()[0]["items"].as_array().unwrap().clone();
    assert_eq!(changes.iter().map(|item| &item["change"]).collect::<Vec<_>>(), ["unchanged", "updated"]);
}

#[test]
fn a_job_is_not_set_off_by_its_after_as_well() {
    let rig = rig();
    let project = PROJECT.replace("  fact:\n", "  fact:\n    after: [dim]\n");
    let report = piped(&rig, "apply - --run --json", &project).ok().documents();
    assert_eq!((&report[2]["origin"], &report[2]["rows"]["inserted"]), (&"request".into(), &2.into()));
    assert_eq!(rig.get("/v1/runs").items().len(), 2);
}

#[test]
fn a_mistake_is_shown_with_its_line_and_the_near_name_and_nothing_is_saved() {
    let rig = rig();
    for (right, wrong, place, advice) in [
        ("strategy: scd2", "stratgy: scd2", "-:11:", "Did you mean `strategy`?"),
        ("track: [city]", "track: [cty]", "-:13:", "Did you mean `city`?"),
        ("job: dim", "job: dimm", "-:5:", "Did you mean `dim`?"),
        ("table: fact", "table: dim", "-:6:", "already loads dim"),
        ("key: [id]\n", "key: [id\n", "-:13:", "Nothing was saved"),
        ("jobs:", "job:", "-:1:", "Did you mean `jobs`?"),
    ] {
        piped(&rig, "apply -", &PROJECT.replace(right, wrong)).failed().says(place).says(advice);
    }
    assert!(rig.get("/v1/jobs").items().is_empty());
    piped(&rig, "apply - --no-check", &PROJECT.replace("[city]", "[cty]")).ok();
}

#[test]
fn a_folder_may_hold_files_from_windows_and_json_but_no_name_twice() {
    let rig = rig();
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, bytes: &[u8]| fs::write(folder.path().join(name), bytes).unwrap();
    let apply = || cli(&rig, &format!("apply {}", folder.path().display()));
    apply().failed().says("found no connection or job");

    write("JOBS.YML", format!("\u{feff}{}", PROJECT.replace('\n', "\r\n")).as_bytes());
    write("connections.json", br#"{"connections": {"shop": {"url_env": "SHOP_URL"}}}"#);
    write("notes.txt", b"not: [yaml");
    apply().ok();
    assert_eq!((rig.get("/v1/jobs").items().len(), rig.get("/v1/connections/shop").status), (2, 200));

    write("more.yaml", PROJECT.as_bytes());
    write("wide.yaml", b"\xff\xfej\0o\0");
    apply().failed().says("is also defined at").says("JOBS.YML:2").says("wide.yaml: the file is not UTF-8");
}

#[test]
fn a_password_in_the_wrong_place_is_not_printed() {
    let rig = Rig::new();
    for project in
        ["connections: {shop: 'postgres://me:s3cret@db/shop'}", "connections: {shop: {url: 'postgres://me:s3cret@db}"]
    {
        let ended = piped(&rig, "apply - --json", project).failed();
        assert!(!format!("{}{}", ended.out, ended.err).contains("s3cret"), "{}", ended.err);
    }
}

#[test]
fn a_value_reaches_its_column_as_it_was_typed() {
    let rig = rig();
    rig.source.exec("alter table t add zip text, add release text, add flag text, add fee numeric, add code text");
    rig.source.exec("update t set code = (array['007', '1.10'])[id]");
    let project = "\u{feff}# Größen\r
---
jobs:
  dim:
    source: {connection: src, table: t}
    transform: [defaults: {zip: &zip 00501, release: 1.10, flag: TRUE, fee: 12345678901234567.89}]
    target: {table: dim, strategy: scd2, key: [id], unknown_member: {zip: *zip, release: 1e3, fee: 7}}
  codes:
    source: {connection: src, table: t}
    transform: [pivot: {by: [zip], column: code, value: id, into: {007: bond, 1.10: tenth}}]
    target: {table: codes, strategy: replace}
";
    piped(&rig, "apply - --run", project).ok();
    let values = "select zip, release, flag, fee from dim where dw_key < 2 order by dw_key";
    rig.warehouse.expect(values, &["00501|1e3|~|7", "00501|1.10|TRUE|12345678901234567.89"]);
    rig.warehouse.expect("select bond, tenth from codes", &["1|2"]);
}

const CAPTURED: &str = "\
jobs:
  dim:
    source: {connection: src, table: t, columns: [id]}
    extract: {method: trigger}
    target: {table: dim, strategy: scd1, key: [id]}
";

#[test]
fn each_difference_is_shown_with_its_cost_and_without_its_secrets() {
    let rig = Rig::with(|launch| launch.args(&["--webhook-hosts", "127.0.0.1", "--webhook-secret", "key"]));
    rig.source.exec("create table t (id int primary key, city text); insert into t values (1, 'Oslo')");
    piped(&rig, "apply - --run", CAPTURED).ok().says("cost: creates the table (public.dim)").says("needs triggers");
    let plan = |project: &str| {
        piped(&rig, "apply - --dry-run", project).ok().out.replace("This was a dry run: nothing was saved.\n", "")
    };
    assert_eq!(plan(CAPTURED), "job dim: unchanged\n");
    assert_eq!(
        plan(&format!("{CAPTURED}    priority: 2")),
        "job dim: updated\n  priority: (unset) -> 2\n  cost: nothing\n"
    );
    assert_eq!(
        plan(&CAPTURED.replace("  dim:", "  d:\n    renamed_from: dim")),
        "job d: renamed from dim\n  cost: nothing\n"
    );
    let indexed = plan(&CAPTURED.replace("key: [id]", "key: [id], indexes: [columns: [id]]"));
    assert!(indexed.ends_with("\n  cost: builds an index (on (id))\n"), "{indexed}");
    let wider = CAPTURED.replace("columns: [id]", "columns: [id, city]");
    piped(&rig, "apply - --dry-run --no-check", &wider).ok().says("reads everything");
    piped(&rig, "apply -", &wider)
        .ok()
        .says(r#"source.columns: ["id"] -> ["id","city"]"#)
        .says("cost: adds a column (city text)")
        .says("cost: reads everything (the job's `source` was edited)");

    for secret in ["s3cret1", "s3cret2"] {
        let connection = format!("connections: {{idle: {{url: '{}'}}}}", rig.source.url_as(&format!("me:{secret}")));
        let project = format!("{wider}    notify: {{url: 'http://127.0.0.1/{secret}'}}\n{connection}");
        let shown = piped(&rig, "apply -", &project).ok().says("notify").says("***").out;
        assert!(!shown.contains("s3cret") && !shown.contains("unchanged"), "{shown}");
    }
}

#[test]
fn a_project_is_saved_whole_or_not_at_all() {
    let rig = rig();
    piped(&rig, "apply - --run", PROJECT).ok();
    // Neither job could be saved before the other.
    let project = PROJECT
        .replace("table: fact", "table: tmp")
        .replace("table: dim", "table: fact")
        .replace("table: tmp", "table: dim");
    let project = format!("{project}connections: {{twin: {{url: '{}'}}}}\n", rig.source.url());
    let faulty = project.replace("  dim:\n", "  dim:\n    notify: {url: 'http://127.0.0.1/hook'}\n");
    piped(&rig, "apply - --no-check", &faulty).failed().says("-:8: job `dim`: notify.url: the daemon's settings");
    rig.warehouse.exec("alter table siltline.revisions add check (job <> 'fact' or revision = 1)");
    piped(&rig, "apply - --no-check", &project).failed().says("the warehouse refused");
    let saved = "select count(*), (select count(*) from siltline.connections) from siltline.revisions";
    rig.warehouse.expect(saved, &["2|1"]);
    rig.warehouse.exec("alter table siltline.revisions drop constraint revisions_check");
    piped(&rig, "apply - --no-check", &project).ok();
    rig.warehouse.expect(saved, &["4|2"]);
}

#[test]
fn one_apply_gives_a_loaded_table_its_slices() {
    let rig = rig();
    let shared = "defaults: {source: {connection: src, table: t}, target: {table: d, strategy: scd1, key: [id]}}";
    piped(&rig, "apply - --run", &format!("{shared}\njobs: {{only: {{}}}}")).ok();
    let jobs = "{south: {target: {slice: {site: south}}}, north: {renamed_from: only, target: {slice: {site: north}}}}";
    piped(&rig, "apply - --run", &format!("{shared}\njobs: {jobs}")).ok();
    rig.warehouse
        .expect("select site, min(dw_key), count(*) from d group by 1 order by 1", &["north|1|2", "south|3|2"]);
}

#[test]
fn a_run_that_is_not_waited_for_keeps_the_order_of_its_jobs() {
    let rig = rig();
    piped(&rig, "apply -", PROJECT).ok();
    cli(&rig, "run +fact --no-wait").ok().says("fact: waiting");
    assert_eq!(rig.get("/v1/batches/1?wait=30").ok()["status"], "succeeded");
    cli(&rig, "pause *").ok();
    cli(&rig, "run *").ok().says("no job to run");
}

#[test]
fn prune_lists_the_jobs_that_are_left_out_and_deletes_them_only_on_a_yes() {
    let rig = rig();
    piped(&rig, "apply - --run", PROJECT).ok();
    let project = CAPTURED.replace("  dim:", "  other:").replace("scd1", "scd2");
    piped(&rig, "apply - --prune --dry-run", &project).ok().says("job dim: deleted\njob fact: deleted");
    piped(&rig, "apply - --prune", &project).failed().says("would delete `dim`, `fact`").says("--yes");
    piped(&rig, "apply - --prune --yes", "connections: {a: {url_env: A}}").failed().says("would delete every job");
    let needy = PROJECT.split("  dim:").next().unwrap();
    piped(&rig, "apply - --prune --yes", needy).failed().says("-:5: job `fact`").says("`dim` is to be deleted");
    rig.post("/v1/apply", &serde_json::json!({"delete": ["dim"]})).problem(409, "conflict");
    rig.warehouse.expect("select name from siltline.jobs order by 1", &["dim", "fact"]);
    piped(&rig, "apply - --prune --yes", &project).ok().says("job fact: deleted");
    rig.warehouse.expect("select name, (select count(*) from fact) from siltline.jobs", &["other|2"]);
}

#[test]
fn a_silent_source_is_given_up_on_once() {
    let rig = rig();
    let link = Link::to(&rig.source);
    link.fall_silent();
    let job = |number| {
        format!(
            "  j{number}: {{source: {{connection: far, table: t}}, target: {{table: j{number}, strategy: replace}}}}\n"
        )
    };
    let project =
        format!("connections: {{far: {{url: '{}'}}}}\njobs:\n{}", link.url, (0..200).map(job).collect::<String>());
    let start = std::time::Instant::now();
    let said = piped(&rig, "apply -", &project).failed().says("--no-check").err;
    assert!(said.matches("job `").count() == 1 && start.elapsed().as_secs() < 40, "{said}");
    rig.get("/v1/connections/far").problem(404, "not_found");
}

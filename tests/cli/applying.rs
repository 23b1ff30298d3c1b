//! `siltline apply`

use std::fs;

use super::{cli, piped};
use crate::support::Rig;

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

//! The form for a new job.

use serde_json::json;

use super::{SCD2, form, rig};
use crate::support::{Browser, MySqlServer, Rig, assert_contains, yaml};

#[test]
fn a_job_is_made_from_a_new_connection_after_its_yaml_sql_and_dry_run_are_seen() {
    let rig = rig();
    let browser = Browser::on(&rig);
    browser.open("/").press("Make the first job").fill("name", "shop").fill("url", rig.source.url());
    browser.press("Add the connection").press("public.t").sees("legend", "What does the warehouse keep?");
    browser.click("[name=track][value=note]").fill("schedule", "1d").fill("name", "no good");
    browser.press("Preview and dry run").sees("[role=alert]", "cannot be a name");

    browser.fill("name", "cities");
    assert_eq!(browser.texts("[role=alert]"), [""; 0]);
    browser.press("Preview and dry run").sees("#yaml", "track: [city]");
    browser.sees(".counts .inserted", "3").sees("#samples", "Pune").sees("#statements", "warehouse");
    assert!(rig.get("/v1/jobs").items().is_empty());
    rig.warehouse.expect("select to_regclass('dw.t')", &["~"]);

    browser.press("Save the job").sees("h1", "cities").press("Run").sees("h1", "succeeded");
    let job = &rig.get("/v1/jobs/cities").ok()["definition"];
    assert_eq!(job["target"], yaml("table: dw.t, strategy: scd2, key: [id], track: [city], on_delete: close"));
    assert_eq!(job["schedule"], json!({"every": "1d"}));
    rig.same("select id, city, note from dw.t", "table t");
}

#[test]
fn each_kind_of_history_on_the_form_makes_a_job_that_loads() {
    let rig = rig();
    let choices = [
        ("scd1", "follow", "full"),
        ("scd2", "mark", "trigger"),
        ("scd3", "follow", "watermark"),
        ("append", "follow", "watermark"),
        ("replace", "follow", "full"),
    ];
    for (strategy, deletes, method) in choices {
        let fields = format!(
            "connection=src&table=t&name={strategy}&target={strategy}&strategy={strategy}&deletes={deletes}\
             &method={method}&watermark=id&key=id&track=city&track=note&do=save"
        );
        let saved = form(&rig, "/new", &fields);
        assert_eq!(saved.header("location"), format!("/jobs/{strategy}"), "{}", saved.text);
        rig.run(strategy).succeeded();
        rig.same(&format!("select id, city, note from {strategy}"), "table t");
    }
}

#[test]
fn the_form_saves_what_was_chosen_and_nothing_that_fails_its_check() {
    let rig = rig();
    rig.source.exec("alter table t add at date");
    rig.warehouse.exec("create table old (id int primary key, city text, note text, at date)");
    let save = |fields: &str| {
        form(
            &rig,
            "/new",
            &format!("connection=src&table=t&name=d&target=+old+&strategy=scd1&deletes=follow&key=id&do=save&{fields}"),
        )
    };
    assert_contains(&save("method=full").text, "no column is compared");
    assert_contains(&save("method=watermark&watermark=note&track=city").text, "not a timestamp");
    assert_eq!(save("method=watermark&watermark=at&track=city&track=note&track=at").header("location"), "/jobs/d");
    assert_eq!(rig.get("/v1/jobs/d").ok()["definition"]["target"]["on_delete"], "delete");
    assert_eq!(rig.get("/v1/jobs/d").ok()["definition"]["target"]["track"], json!(null));
}

#[test]
fn the_form_replaces_no_job_and_keeps_no_connection_that_fails() {
    let rig = rig();
    rig.job("dim", SCD2);
    let fields = "connection=src&table=t&name=dim&target=other&strategy=replace&method=full&do=save";
    assert_contains(&form(&rig, "/new", fields).text, "already");
    assert_eq!(rig.get("/v1/jobs/dim").ok()["revision"], 1);
    assert_contains(&form(&rig, "/connections", "name=src&url=SHOP_URL").text, "already");
    assert_contains(&form(&rig, "/connections", "name=shop&url=UNSET_VARIABLE").text, "UNSET_VARIABLE");
    let wrong = form(&rig, "/connections", &format!("name=shop&url={}x?password=s3cret", rig.source.url())).text;
    assert!(wrong.contains(&format!("{}x", rig.source.name())) && !wrong.contains("s3cret"), "{wrong}");
    rig.get("/v1/connections/shop").problem(404, "not_found");
}

#[test]
fn the_form_offers_replication_and_files() {
    let rig = super::logging_rig();
    let browser = Browser::on(&rig);
    browser.open("/new?connection=src&table=t").press("Read the database's log").fill("schedule", "continuous");
    browser.press("Save the job").sees("h1", "healthy").sees(".facts", "replication");
    rig.same("select id, city, note from dw.t", "table t");

    let folder = tempfile::tempdir().unwrap();
    for (day, city) in [(1, "Oslo"), (2, "Kobe")] {
        let rows = format!("ID;City\n1;{city}\n2;Lima\n");
        std::fs::write(folder.path().join(format!("towns_2024-03-0{day}.csv")), rows).unwrap();
    }
    let rig = Rig::with(|launch| launch.env("SILTLINE_FILE_ROOTS", folder.path().to_str().unwrap()));
    let browser = Browser::on(&rig);
    browser.open("/new").fill("name", "drop").fill("url", &format!("file://{}", folder.path().display()));
    browser.press("Add the connection").press("towns").press("Each file is a whole dump");
    browser.press("Preview and dry run").sees(".counts .updated", "1");
    assert!(rig.get("/v1/jobs").items().is_empty());
    browser.press("Save the job");
    browser.press("Run").sees("h1", "succeeded").sees("#files", "towns_2024-03-02.csv");
    let versions = "select city, dw_valid_from::date from dw.towns where id = 1 order by 2";
    rig.warehouse.expect(versions, &["Oslo|2024-03-01", "Kobe|2024-03-02"]);
}

#[test]
fn a_job_whose_capture_cannot_be_set_up_is_refused_and_the_form_kept() {
    let rig = rig();
    let login = format!("{}_reader", rig.source.name());
    rig.source.exec(&format!("create role {login} login; grant select on t to {login}"));
    rig.connection("reader", &rig.source.url_as(&login));
    let mysql = MySqlServer::shared().database();
    mysql.exec(&format!(
        "create table t (id int primary key, city text); create user {login}; grant select on t to {login}"
    ));
    rig.connection("mysql", mysql.url());
    rig.connection("mysql_reader", &mysql.url_as(&login));
    let send = |connection: &str, button: &str| {
        let job = "name=d&target=d&strategy=scd2&deletes=follow&method=trigger&key=id&track=city&column=id&column=city";
        form(&rig, "/new", &format!("connection={connection}&table=t&{job}&do={button}")).text
    };
    for (connection, button) in [("reader", "preview"), ("reader", "save"), ("mysql_reader", "save")] {
        assert_contains(&send(connection, button), "may not set up the capture");
    }
    ["src", "mysql"].iter().for_each(|owner| assert_contains(&send(owner, "preview"), "Nothing was written"));
    assert_contains(&send("gone", "save"), "name=\"track\" value=\"city\" checked");
    assert!(rig.get("/v1/jobs").items().is_empty());
}

#[test]
fn the_form_proposes_no_table_that_another_source_once_loaded() {
    let rig = rig();
    rig.job("old", "target: {table: dw.t, strategy: scd2, key: [id]}");
    rig.run("old").succeeded();
    rig.delete("/v1/jobs/old").ok();
    rig.connection("other", rig.source.url());
    assert_contains(&super::page(&rig, "/new?connection=other&table=t").text, "value=\"dw.t_2\"");
}

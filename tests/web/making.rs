//! The form for a new job.

use serde_json::json;

use super::browser::Browser;
use super::{SCD2, form, rig};
use crate::support::{assert_contains, yaml};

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
    rig.get("/v1/connections/shop").problem(404, "not_found");
}

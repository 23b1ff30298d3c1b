//! Editing, renaming, deleting and erasing.

use serde_json::json;

use super::{SCD2, form, page, rig};
use crate::support::{Browser, ENTER, TAB, assert_contains};

const SOURCE: &str = "source: {connection: src, table: t}";

#[test]
fn an_edit_is_checked_and_shows_its_difference_and_cost_before_it_is_saved() {
    let rig = rig();
    rig.job("dim", SCD2);
    rig.run("dim").succeeded();
    let definition = |track| format!("{SOURCE}\ntarget: {{table: dim, strategy: scd2, key: [id], track: [{track}]}}");
    let revision = || rig.get("/v1/jobs/dim").ok()["revision"].clone();
    let browser = Browser::on(&rig);
    browser.open("/jobs/dim").press("Edit").press("Check").sees(".plan", "unchanged");
    browser.fill("yaml", &definition("citty")).press("Check").sees("[role=alert]", "Did you mean city?");
    assert_eq!(browser.evaluate("document.querySelector('textarea').value"), definition("citty"));

    browser.fill("yaml", &definition("city")).keys(&format!("{TAB}{TAB}{ENTER}"));
    browser.sees(".plan tr", "target.track").sees(".plan li", "reads everything");
    assert_eq!(revision(), 1);
    rig.job("dim", &format!("{SCD2}, priority: 5"));
    browser.press("Save the changes").sees(".notice", "saved again").sees(".plan tr", "priority");
    assert_eq!(revision(), 2);
    browser.press("Save the changes").sees("#revisions", "Revision 3");
    assert_eq!(rig.get("/v1/jobs/dim").ok()["definition"]["target"]["track"], json!(["city"]));

    rig.job("other", SCD2);
    browser.press("Edit").fill("name", "other").press("Check").sees("[role=alert]", "already");
    browser.fill("name", "cities").press("Check").sees(".plan", "renamed from dim");
    browser.press("Save the changes").sees("h1", "cities");
    rig.get("/v1/jobs/dim").problem(404, "not_found");
    browser.press("Edit").press("Check").sees(".plan", "unchanged");
    assert_contains(&form(&rig, "/jobs/dim/edit", "name=dim&revision=3&yaml=my+work").text, "my work");
    browser.assert_no_complaints();
}

#[test]
fn only_the_text_that_was_checked_is_saved_and_as_it_is_written() {
    let rig = rig();
    rig.job("dim", SCD2);
    let send = |slice: &str, confirm: &str| {
        let yaml = format!("{SOURCE}%0Atarget: {{table: d, strategy: scd1, key: [id], slice: {{zip: {slice}}}}}");
        form(&rig, "/jobs/dim/edit", &format!("revision=1&name=dim&yaml={yaml}{confirm}"))
    };
    let checked = send("00501", "").text;
    let confirm = format!("&confirm={}", &checked.split_once("name=\"confirm\" value=\"").unwrap().1[..64]);
    assert_eq!(send("00502", &confirm).status, 200);
    assert_eq!([(); 2].map(|()| send("00501", &confirm).status), [303; 2]);
    let job = rig.get("/v1/jobs/dim").ok();
    assert_eq!((&job["revision"], &job["definition"]["target"]["slice"]), (&json!(2), &json!({"zip": "00501"})));
}

#[test]
fn a_job_is_deleted_unless_another_names_it() {
    let rig = rig();
    rig.job("dim", SCD2);
    rig.job("facts", &format!("after: [dim], {SCD2}"));
    rig.job("mart", "source: {connection: warehouse, table: facts}, target: {strategy: replace}");
    let browser = Browser::on(&rig);
    browser.open("/jobs/dim/edit").press("Delete the job…").sees("[role=alert]", "facts");
    assert_eq!(browser.texts("form.narrow button"), [""; 0]);
    browser.open("/jobs/facts/delete").sees("#downstream", "mart").press("Delete").sees("#jobs h2", "2");
    rig.get("/v1/jobs/facts").problem(404, "not_found");
}

#[test]
fn keys_are_erased_after_a_dry_run_and_let_back_in() {
    let rig = rig();
    rig.job("dim", SCD2);
    rig.run("dim").succeeded();
    let cities = |cities: &[&str]| rig.warehouse.expect("select city from dim where dw_current order by id", cities);
    let browser = Browser::on(&rig);
    browser.open("/jobs/dim").press("Erase").fill("key", "1\n2 ").fill("columns", "citty");
    browser.press("See what would happen").sees("[role=alert]", "key 2 begins or ends with white space");
    browser.fill("key", "1\n\n2");
    browser.press("See what would happen").sees("[role=alert]", "citty");
    browser.fill("columns", "city").press("See what would happen").sees("#erased", "target");
    cities(&["Oslo", "Lima", "Pune"]);
    browser.press("Erase for good").sees("h1", "succeeded");
    cities(&["~", "~", "Pune"]);
    assert!(!page(&rig, "/runs/1/changes").text.contains("Oslo"));

    browser.open("/jobs/dim/erase").fill("key", "2").fill("columns", "city").press("Let them back in");
    browser.press("See what would happen").press("Let them back in now").sees("h1", "succeeded");
    rig.run("dim").succeeded();
    cities(&["~", "Lima", "Pune"]);
    assert_contains(&form(&rig, "/jobs/dim/erase", "key=3&confirm=yes").text, "Erase for good");
    cities(&["~", "Lima", "Pune"]);
}

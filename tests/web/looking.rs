//! Finding out how things stand.

use itertools::Itertools;
use serde_json::json;

use super::{SCD2, page, rig};
use crate::support::{Browser, ENTER, Gate, TAB, assert_contains, wait_until};

#[test]
fn the_overview_tells_failing_late_running_and_next_and_keeps_itself_current() {
    let rig = rig();
    let browser = Browser::on(&rig);
    browser.open("/").sees("h1", "No jobs yet");
    let gate = Gate::closed(&rig.source);
    rig.job("broken", &format!("source: {{table: missing}}, {SCD2}"));
    rig.job("slow", &format!("source: {{where: public.gate()}}, {SCD2}"));
    rig.job("yearly", &format!("schedule: {{every: 1y}}, {SCD2}"));
    rig.job("facts", &format!("after: [slow], {SCD2}"));
    rig.warehouse.exec("update siltline.jobs set last_success_at = now() - interval '2 years' where name = 'yearly'");
    rig.run("broken").failed("invalid_job");
    rig.queue("slow", "");
    browser.sees("#failing", "broken").sees("#running", "slow").sees("#late", "yearly").sees("#next", "yearly");

    browser.keys("/FACT");
    wait_until("the search", || browser.texts("#jobs td.name > a") == ["facts"]);
    gate.open();
    browser.sees("#jobs .badge", "healthy");
    assert_eq!(browser.evaluate("document.activeElement.value"), "FACT");
    browser.keys(&format!("{TAB}{TAB}{ENTER}")).sees("h1", "facts");

    browser.open("/?only=failing");
    assert_eq!(browser.texts("#jobs td.name > a"), ["broken"]);
    browser.open("/graph");
    assert_eq!(browser.texts(".graph a title"), ["slow", "facts"]);
    browser.open("/timeline").sees("#chain", "slow");
    browser.assert_no_complaints();

    browser.open("/");
    rig.kill();
    wait_until("the page to admit it", || browser.evaluate("document.querySelector('#offline').hidden") == false);
}

#[test]
fn a_jobs_pages_show_a_keys_history_the_revisions_and_the_sql() {
    let rig = rig();
    rig.job("dim", SCD2);
    rig.run("dim").succeeded();
    rig.source.exec("update t set city = 'Kobe' where id = 1");
    rig.run("dim").succeeded();
    rig.job("dim", &format!("{SCD2}, priority: 7"));

    let browser = Browser::on(&rig);
    browser.open("/jobs/dim").press("History").fill("key", &format!("1{ENTER}")).sees("#versions h2", "2 versions");
    assert_eq!(browser.texts("#versions mark"), ["Kobe"]);
    assert_eq!(browser.texts("#versions rect").len(), 2);
    browser.fill("key", &format!("9{ENTER}")).sees("main", "No such key");

    browser.press("Definition").sees("#revisions", "Revision 2");
    assert_eq!(browser.texts("details[open] :is(ins, del)").concat().trim(), "+ priority: 7");

    browser.press("SQL").sees(".keyword", "MERGE").press("Copy all").sees("button", "Copied");
    if browser.is_chromium {
        browser.devtools("Browser.grantPermissions", json!({"permissions": ["clipboardReadWrite"]}));
        assert_contains(browser.evaluate("navigator.clipboard.readText()").as_str().unwrap(), "MERGE INTO");
    }
    browser.press("Show plans").sees(".plan", "cost=").press("API").sees(".opblock-summary-path", "/v1/jobs");
    browser.assert_no_complaints();
}

#[test]
fn a_history_names_each_versions_maker_shows_a_deletion_and_has_pages() {
    let rig = rig();
    rig.job("dim", &format!("extract: {{method: trigger}}, {SCD2}"));
    rig.run("dim").succeeded();
    rig.source.exec("do 'begin for n in 1..200 loop update t set note = n where id = 1; commit; end loop; end'");
    rig.run("dim").succeeded();
    rig.source.exec("delete from t where id = 1");
    rig.run("dim").succeeded();
    let browser = Browser::on(&rig);
    browser.open("/jobs/dim/history?key=1").sees("tbody tr:last-child", "then deleted");
    assert_eq!(browser.texts("tbody tr:last-child a"), ["2", "3"]);
    browser.press("Older").sees("#versions header", "Numbers 1 to 1 ");

    browser.open("/timeline").sees(".lanes", "dim");
    browser.open("/timeline?until=2020-01-01T06:00").sees("main", "No runs in this period");
}

#[test]
fn a_thousand_jobs_come_a_page_at_a_time() {
    let rig = rig();
    rig.job("first", SCD2);
    rig.warehouse.exec(
        "insert into siltline.jobs (name, definition, revision, connection, priority, retries, notify_events)
         select 'job_' || to_char(n, 'fm0000'), definition::jsonb || '{\"after\": [\"first\"]}', 1, 'src', 0, 0, '{}'
           from siltline.jobs, generate_series(1, 999) as n",
    );
    let names = |path: &str| {
        let text = page(&rig, path).text;
        text.split("href=\"/jobs/").skip(1).map(|rest| rest.split('"').next().unwrap().to_owned()).collect_vec()
    };
    assert_eq!(names("/").len(), 50);
    assert_eq!(names("/?skip=998"), ["job_0998", "job_0999"]);
    assert_eq!(names("/graph?q=0777"), ["first", "job_0777"]);
    assert_contains(&page(&rig, "/graph").text, "100 of 1000 jobs");
}

#[test]
fn there_is_a_way_back_through_the_pages_of_runs() {
    let rig = rig();
    rig.warehouse.exec(
        r#"insert into siltline.runs (job, origin, request, status, finished_at)
           select 'gone', 'request', '{"mode": "load"}', 'succeeded', now() from generate_series(1, 120)"#,
    );
    let browser = Browser::on(&rig);
    browser.open("/runs?status=succeeded");
    for (button, first) in [("Next", "70"), ("Next", "20"), ("Previous", "70"), ("Previous", "120")] {
        browser.press(button);
        wait_until(first, || browser.texts("tbody tr:first-child td:first-child") == [first]);
    }
}

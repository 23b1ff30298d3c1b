//! What must be true of every page.

use serde_json::json;

use super::{SCD2, rig};
use crate::support::{Browser, TAB};

const MARKUP: &str = "<img src=x onerror='window.ran=1'></textarea></td><b>";

/// The page shows `text` as text, fits a phone, passes axe-core in either scheme, and can be worked by keyboard.
#[track_caller]
fn audit(browser: &Browser, text: &str) {
    let page = browser.sees("main", text).evaluate("location.pathname");
    assert_eq!(browser.evaluate("document.querySelector('main img, main b') ?? window.ran"), json!(null), "{page}");
    for (width, scheme) in [(1280, "light"), (375, "dark")] {
        browser.resize(width).evaluate(&format!("document.documentElement.style.colorScheme = '{scheme}'"));
        assert_eq!(browser.violations(), json!([]), "{page}, {scheme}");
    }
    // Only a table of values, a figure or code may have to be scrolled.
    let overflows = "[document.documentElement, ...document.querySelectorAll('.scroll:not([tabindex], .padded), nav')]
                         .filter((it) => it.scrollWidth > it.clientWidth).map((it) => it.outerHTML.slice(0, 200))";
    assert_eq!(browser.evaluate(overflows), json!([]), "{page}");

    // The arrow keys choose among radio buttons. A link that the tab key passes over is one of a figure's.
    let controls = browser.evaluate(
        "(window.unreached = new Set([...document.querySelectorAll('a, button, input, select, textarea, summary')].filter((it) =>
              it.checkVisibility() && !it.matches('[tabindex=\"-1\"], [type=radio]:not(:checked), :disabled'))),
          addEventListener('focusin', ({target}) => getComputedStyle(target).outlineStyle !== 'none' && unreached.delete(target)),
          document.querySelector('.skip').focus({focusVisible: true}), unreached.delete(document.activeElement), unreached.size)",
    );
    let left = || browser.evaluate("[...unreached].map((it) => it.outerHTML)");
    for _ in 0..3 * controls.as_u64().unwrap() {
        if left() == json!([]) {
            break;
        }
        browser.keys(TAB);
    }
    assert_eq!(left(), json!([]), "{page}");
}

#[test]
fn every_page_keeps_markup_as_text_fits_a_phone_passes_axe_and_works_by_keyboard() {
    let rig = rig();
    rig.source.exec(&format!(
        r#"alter table t rename note to "{MARKUP}"; alter table t add day date default '2024-01-01'; alter table t rename to "<b>t";
           update "<b>t" set city = $${MARKUP}$$ where id <> 2"#
    ));
    let rules = format!(
        "checks: [{{name: '<b>', sql: id < 3}}], assertions: [{{name: '<b>', sql: \"select $${MARKUP}$$\", on_fail: warn}}]"
    );
    let job = format!("source: {{table: '<b>t'}}, {rules}, {SCD2}");
    rig.job("dim", &job);
    let [dry, load] = ["dry_run: true", ""].map(|request| rig.run_with("dim", request).succeeded().id());
    rig.source.exec(r#"update "<b>t" set city = city || ' ' where id = 1"#);
    let change = rig.run("dim").succeeded().id();
    let twice = "a_job_whose_name_is_much_too_long_for_the_width_of_any_phone";
    rig.job(twice, &format!("after: [dim], {}", job.replace("[id]", "[day]").replace("id < 3", "id > 0")));
    rig.job(
        "days",
        "source: {table: '<b>t'}, extract: {method: window, column: day, every: 1y}, target: {strategy: replace}",
    );
    let failed = rig.post("/v1/batches?wait=60", &json!({"select": [twice]})).ok()["runs"][0]["run_id"].clone();
    rig.post(&format!("/v1/jobs/{twice}/pause"), &json!({})).ok();

    let browser = Browser::on(&rig);
    let pages = [
        ("/?q=<b>", "paused"),
        ("/graph", "dim"),
        ("/timeline", "dim"),
        ("/jobs/dim", MARKUP),
        ("/jobs/dim/definition", "<b>t"),
        ("/jobs/dim/sql", "MERGE"),
        ("/jobs/dim/history?key=1", MARKUP),
        ("/jobs/dim/delete", twice),
        ("/jobs/days/backfill", "<b>t"),
        ("/runs", twice),
        ("/runs?job=<b>", "<b>"),
        (&format!("/runs/{dry}"), MARKUP),
        (&format!("/runs/{load}"), MARKUP),
        (&format!("/runs/{failed}"), "duplicate_key"),
        (&format!("/runs/{change}/changes"), MARKUP),
        (&format!("/runs/{change}/revert"), twice),
        ("/batches", twice),
        ("/batches/1", twice),
        ("/batches/new?select=<b>", "<b>"),
        ("/new", "src"),
        ("/new?connection=src", "<b>t"),
        ("/new?connection=src&table=<b>t", MARKUP),
    ];
    for (path, text) in pages {
        audit(browser.open(path), text);
    }
    let yaml = browser.open("/jobs/dim/edit").evaluate("document.querySelector('textarea').value");
    let edited = yaml.as_str().unwrap().replace("id < 3", "city <> '<b>'");
    assert!(edited.contains("</textarea>"));
    audit(browser.fill("yaml", &edited).press("Check"), "Afterwards");
    audit(
        browser.open("/jobs/dim/erase").fill("key", "1").fill("columns", MARKUP).press("See what would happen"),
        "Store",
    );
    browser.assert_no_complaints();
    audit(browser.open("/jobs/%3Cb%3E"), "<b>");
    rig.token("viewer");
    audit(browser.open("/"), "Sign in");
}

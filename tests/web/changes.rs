//! What a run changed, and what it set aside.

use itertools::Itertools;

use super::{SCD2, page, rig};
use crate::support::{Browser, Rig, assert_contains, wait_until};

/// Each row's label, and its values in `columns`, with brackets round those that are marked.
fn rows(browser: &Browser, columns: &[&str]) -> Vec<String> {
    let script = format!(
        "[...document.querySelectorAll('#changes tbody tr')].map((row) => [0, ...{columns:?}.map((name) =>
             [...document.querySelectorAll('#changes th')].findIndex((head) => head.innerText === name))]
             .map((at) => row.cells[at]).map((it) => it.querySelector('mark') ? `[${{it.innerText}}]` : it.innerText).join(' '))"
    );
    serde_json::from_value(browser.evaluate(&script)).unwrap()
}

#[test]
fn a_runs_rows_are_shown_before_and_after_whatever_later_runs_did_to_them() {
    let rig = rig();
    let versions = ["before 1 Oslo", "after 1 Oslo", "added 1 [Kobe]", "before 2 Lima", "after 2 Lima", "added 4 Bern"];
    let latest = ["before 1 Oslo", "after 1 [Kobe]", "removed 2 Lima", "added 4 Bern"];
    let copies = ["before 1 Oslo", "after 1 [Kobe]", "removed 2 Lima", "before 3 Pune", "after 3 Pune", "added 4 Bern"];
    let targets = [
        ("strategy: scd2, key: [id], on_delete: close", &versions[..]),
        ("strategy: scd2, key: [id], on_delete: close, names: {key: null, run_id: null}", &versions),
        ("strategy: scd2, key: [id], on_delete: close, slice: {shard: a}", &versions),
        ("strategy: scd1, key: [id], on_delete: delete", &latest),
        ("strategy: scd3, key: [id], on_delete: delete, names: {run_id: null}", &latest),
        ("strategy: append, key: [id]", &["added 4 Bern"]),
        ("strategy: replace, undo: true", &[&["removed 1 Oslo", "added 1 Kobe"], &copies[2..]].concat()),
    ];
    (0..targets.len()).for_each(|at| rig.job(&format!("d{at}"), &format!("target: {{{}}}", targets[at].0)));
    let load = |change: &str| {
        rig.source.exec(change);
        (0..targets.len()).map(|at| rig.run(&format!("d{at}")).succeeded().id()).collect_vec()
    };
    let first = load("select");
    let second =
        load("update t set city = 'Kobe' where id = 1; delete from t where id = 2; insert into t values (4, 'Bern')");
    let browser = Browser::on(&rig);
    let shown = |run: i64| {
        rows(browser.open(&format!("/runs/{run}/changes")), &["id", "city"]).into_iter().sorted().collect_vec()
    };
    for later in ["", "update t set city = 'Riga'; delete from t where id = 4; insert into t values (2, 'Rome')"] {
        (!later.is_empty()).then(|| load(later));
        for (at, (target, expected)) in targets.iter().enumerate() {
            assert_eq!(shown(first[at]), ["added 1 Oslo", "added 2 Lima", "added 3 Pune"], "{target}");
            assert_eq!(shown(second[at]), expected.iter().copied().sorted().collect_vec(), "{target}, {later}");
        }
    }
    browser.open(&format!("/runs/{}", second[0])).press("What it changed").sees("h1", "changed");
    assert_eq!(rows(&browser, &["id", "dw_current"])[..3], ["before 1 true", "after 1 [false]", "added 1 true"]);
    browser.assert_no_complaints();
}

#[test]
fn changes_come_in_pages_and_one_in_a_long_value_white_space_or_a_far_column_is_pointed_out() {
    let rig = rig();
    rig.source.exec("insert into t select generate_series(4, 30); update t set note = repeat('x', 2000) || ' was it'");
    rig.job("dim", SCD2);
    let first = rig.run("dim").succeeded().id();
    rig.source.exec("update t set note = replace(note, 'was', 'is') where id = 1");
    rig.run("dim").succeeded();
    rig.source.exec("update t set city = 'Lima ' where id = 2");
    let third = rig.run("dim").succeeded().id();

    let browser = Browser::on(&rig);
    browser.open(&format!("/runs/{first}/changes")).press("Next").sees("footer", "26–30");
    assert_eq!(rows(&browser, &["id"]), (26..=30).map(|id| format!("added {id}")).collect_vec());
    browser.press("Previous").sees("footer", "1–25");
    browser.open(&format!("/runs/{third}/changes"));
    assert_eq!(browser.texts("mark ins"), ["␣"]);
    browser.open("/jobs/dim/history?key=1");
    assert_eq!(browser.texts("mark :is(del, ins)"), ["wa", "i"]);
    assert_eq!(browser.texts("#versions th code"), ["note", "id", "city"]);
    assert_eq!(browser.texts("#versions td:nth-child(2)"), ["1", "2"]);
}

#[test]
fn rejects_come_with_their_condition_and_their_scale_even_when_there_are_too_many() {
    let rig = rig();
    rig.source.exec("alter table t add fee numeric(6, 2) default 24.5");
    let browser = Browser::on(&rig);
    for (most, status) in [(2, "succeeded"), (1, "failed")] {
        rig.job(status, &format!("checks: [{{name: first, sql: id < 2}}], max_rejects: {most}, {SCD2}"));
        browser.open(&format!("/runs/{}", rig.run(status).id())).sees("h1", status);
        browser.sees("#rejects li", "Not true: id < 2").sees("#rejects td", "Pune").sees("#rejects td", "24.50");
    }
    browser.sees("#rejects header", "At least 2");
    rig.warehouse.expect("select to_regclass('failed')", &["~"]);
}

#[test]
fn a_run_that_overwrote_a_closed_version_is_not_taken_for_the_maker_of_the_next() {
    let rig = rig();
    rig.job("dim", "target: {strategy: scd2, key: [id], overwrite: [note]}");
    for change in ["select", "update t set city = 'Kobe'", "update t set note = 'new'"] {
        rig.source.exec(change);
        rig.run("dim").succeeded();
    }
    let browser = Browser::on(&rig);
    let makers = || browser.open("/jobs/dim/history?key=1").texts("#versions td:nth-child(2)");
    assert_eq!(makers(), ["1", "2"]);
    rig.job("dim", SCD2);
    rig.warehouse.exec("delete from siltline.undo");
    assert_eq!(makers(), ["", ""]);
}

#[test]
fn each_assertion_shows_how_the_run_judged_it() {
    let rig = rig();
    let assertions = "[{name: few, sql: select from target where id > 3}, {name: noted, sql: select from target where note is null, on_fail: warn}]";
    rig.job("dim", &format!("assertions: {assertions}, {SCD2}"));
    let browser = Browser::on(&rig);
    let verdicts = |path: &str| browser.open(path).texts("#assertions .badge");
    assert_eq!(verdicts("/jobs/dim"), ["not judged"; 2]);
    rig.run("dim").succeeded();
    rig.source.exec("insert into t values (4)");
    rig.run("dim").failed("check_failed");
    assert_eq!(verdicts("/runs/1"), ["held", "warned"]);
    assert_eq!(verdicts("/jobs/dim"), ["failed", "not judged"]);
}

#[test]
fn pages_say_so_once_rejects_and_undo_have_expired() {
    let rig = Rig::with(|launch| launch.args(&["--keep-undo", "1h"]));
    rig.source.exec("create table t (id int primary key, city text); insert into t values (1, 'Oslo'), (2, 'Lima')");
    rig.job("dim", &format!("checks: [{{name: first, sql: id < 2}}], {SCD2}"));
    rig.run("dim").succeeded();
    let shows = |path: &str, text: &str| page(&rig, path).text.contains(text);
    assert!(shows("/runs/1", "Lima") && shows("/runs/1/changes", "Oslo") && shows("/runs/1/revert", "It removes"));
    rig.warehouse.exec(
        "update siltline.runs set finished_at = finished_at - interval '1 h';
         update siltline.undo set saved_at = saved_at - interval '1 h'",
    );
    // A daemon tidies as it starts.
    rig.restart();
    wait_until("the rejects to go", || shows("/runs/1", "None is kept"));
    for path in ["/runs/1/changes", "/runs/1/revert"] {
        assert_contains(&page(&rig, path).text, "too old");
    }
}

//! Events that are corrected in the source, or whose job is edited.

use super::case::Case;

const REPORTS: &str = "
    create table t (id int, port text, sunk bool default false, seen date, filed date, seq serial);
    insert into t (id, port, seen, filed)
    values (1, 'Cork', '2020-01-01', '2020-02-01'), (1, 'Vigo', '2020-02-01', '2020-03-01'), (1, 'Riga', '2020-03-01', '2020-04-01')";
const HISTORY: &str = "select dw_key, port, to_char(dw_valid_from, 'Mon') from d order by dw_version";
const LOADED: [&str; 3] = ["1|Cork|Jan", "2|Vigo|Feb", "3|Riga|Mar"];

fn job(effective: &str, steps: &str) -> String {
    format!(
        "source: {{rows: events, deleted_when: sunk}}, extract: {{method: watermark, column: seq}}, transform: [{steps}], \
         target: {{strategy: scd2, key: [id], track: [port], effective: {effective}, on_delete: close}}"
    )
}

/// The run is foretold by a dry run, gives `history`, and can be reverted and repeated.
#[track_caller]
fn loads(case: &Case, history: &[&str]) {
    let (before, foretold) = (case.contents("d"), case.untouched("d", "dry_run: true").succeeded());
    let run = case.load("d");
    assert_eq!(run["rows"], foretold["rows"]);
    case.revert(run.id());
    assert_eq!(case.contents("d"), before);
    case.load("d");
    case.warehouse.expect(HISTORY, history);
    case.untouched("d", "mode: verify").succeeded();
}

#[test]
pub fn an_event_that_is_read_again_replaces_the_remembered_one() {
    let case = Case::new(REPORTS);
    case.start("d", &job("seen", ""));
    for (set, history) in [
        ("port = 'Oslo'", &["1|Cork|Jan", "2|Oslo|Feb", "3|Riga|Mar"][..]),
        ("port = 'Vigo'", &LOADED),
        ("sunk = true", &["1|Cork|Jan", "3|Riga|Mar"]),
    ] {
        case.source.exec(&format!("update t set {set}, seq = default where seen = '2020-02-01'"));
        loads(&case, history);
    }
    case.job("d", &job("seen", "{derive: {port: upper(port)}}"));
    loads(&case, &["1|CORK|Jan", "3|RIGA|Mar"]);
}

#[test]
pub fn events_are_dated_anew_by_another_column_even_if_they_have_left_the_source() {
    let case = Case::new(REPORTS);
    case.start("d", &job("seen", ""));
    case.source.exec("delete from t where port = 'Vigo'");
    case.job("d", &job("filed", ""));
    loads(&case, &["1|Cork|Feb", "2|Vigo|Mar", "3|Riga|Apr"]);
}

#[test]
pub fn a_step_that_dates_or_keys_events_anew_is_followed_while_the_source_has_them_all() {
    let case = Case::new(REPORTS);
    case.start("d", &job("seen", ""));
    case.job("d", &job("seen", "{derive: {seen: seen + 31}}"));
    loads(&case, &["1|Cork|Feb", "2|Vigo|Mar", "3|Riga|Apr"]);
    case.source.exec("delete from t where port = 'Vigo'");
    for steps in ["{derive: {seen: seen + 62}}", "{derive: {seen: seen + 31, id: id + 1}}"] {
        case.job("d", &job("seen", steps));
        case.fails("d", "invalid_job").says("cannot be placed");
    }
    case.start("d", &job("seen", "{filter: id > 0}, {derive: {seen: seen + 31, filed: filed}}")).quiet();
}

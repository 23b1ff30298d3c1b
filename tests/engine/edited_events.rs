//! Edits of a job that reads events, each of which is followed or refused.

use super::case::Case;

const REPORTS: &str = "
    create table t (id int, port text, ok bool default true, seen timestamp, seq serial);
    insert into t (id, port, seen) values (1, 'Cork', '2020-01-10'), (1, 'Vigo', '2020-02-10'), (1, 'Riga', '2020-03-10')";
const HISTORY: &str =
    "select dw_key, port, to_char(dw_valid_from at time zone 'UTC', 'MM-DD') from d order by id, dw_version";
const LOADED: [&str; 3] = ["1|Cork|01-10", "2|Vigo|02-10", "3|Riga|03-10"];
const TARGET: &str = "target: {strategy: scd2, key: [id], track: [port], effective: seen}";

fn job(steps: &str) -> String {
    format!("source: {{rows: events}}, extract: {{method: watermark, column: seq}}, transform: [{steps}], {TARGET}")
}

fn report(id: u32, port: &str, day: &str) -> String {
    format!("insert into t (id, port, seen) values ({id}, '{port}', '2020-{day}');")
}

/// The run is foretold by a dry run, gives `history`, can be reverted and repeated, and leaves a full run nothing to do.
#[track_caller]
fn loads(case: &Case, history: &[&str]) {
    let (before, foretold) = (case.contents("d"), case.untouched("d", "dry_run: true").succeeded());
    let run = case.load("d");
    assert_eq!(run["rows"], foretold["rows"]);
    case.revert(run.id());
    assert_eq!(case.contents("d"), before);
    case.load("d");
    // A revert spends the surrogate keys that it removes, so new ones are given as `*`.
    let is_kept = |key: &str| history.iter().any(|row| row.starts_with(&format!("{key}|")));
    let shown = |row: String| match row.split_once('|') {
        Some((key, rest)) if !is_kept(key) => format!("*|{rest}"),
        _ => row,
    };
    assert_eq!(case.warehouse.rows(HISTORY).into_iter().map(shown).collect::<Vec<_>>(), history);
    case.untouched("d", "mode: full").quiet();
}

#[test]
pub fn another_zone_moves_the_events_that_a_step_dates() {
    let case = Case::new(REPORTS);
    let job = |zone| {
        let steps = "[{derive: {seen: 'seen::timestamptz'}}]";
        format!("source: {{rows: events}}, extract: {{timezone: {zone}}}, transform: {steps}, {TARGET}")
    };
    case.start("d", &job("UTC"));
    case.job("d", &job("Asia/Tokyo"));
    loads(&case, &["1|Cork|01-09", "2|Vigo|02-09", "3|Riga|03-09"]);
}

#[test]
fn an_edited_query_is_judged_by_what_it_does_to_keys_and_dates() {
    let case = Case::new(&format!("{REPORTS}; {}", report(2, "Bari", "01-10")));
    let job = |columns| format!("source: {{rows: events, query: \"select {columns} from t\"}}, {TARGET}");
    case.start("d", &job("id, port, seen"));
    case.job("d", &job("id, port, seen + interval '1 day' as seen"));
    let moved = ["1|Cork|01-11", "2|Vigo|02-11", "3|Riga|03-11", "4|Bari|01-11"];
    loads(&case, &moved);
    for columns in
        ["id + 10 as id, port, seen + interval '1 day' as seen", "id, port, seen + id * interval '1 day' as seen"]
    {
        case.job("d", &job(columns));
        case.fails("d", "invalid_job").says("cannot be placed");
    }

    case.source.exec(&format!("delete from t where port in ('Cork', 'Bari'); {}", report(3, "Oslo", "04-10")));
    case.job("d", &job("port, id, seen + interval '1 day' as seen"));
    loads(&case, &[&moved[..], &["*|Oslo|04-11"]].concat());
}

#[test]
pub fn a_date_edit_is_followed_though_new_events_have_arrived() {
    let case = Case::new(REPORTS);
    case.start("d", &job(""));
    case.source.exec(&report(1, "Oslo", "04-10"));
    case.job("d", &job("{derive: {seen: \"seen + interval '1 day'\"}}"));
    loads(&case, &["1|Cork|01-11", "2|Vigo|02-11", "3|Riga|03-11", "*|Oslo|04-11"]);
}

#[test]
pub fn a_sql_step_is_judged_by_what_it_does_to_keys_and_dates() {
    let case = Case::new(&format!("{REPORTS}; {}", report(2, "Bari", "01-01")));
    let job =
        |columns| format!("source: {{rows: events}}, transform: [{{sql: \"select {columns} from input\"}}], {TARGET}");
    case.start("d", &format!("source: {{rows: events, columns: [id, port, seen]}}, {TARGET}"));
    case.source.exec("delete from t where id = 2");
    case.start("d", &job("id, port, seen")).quiet();

    case.job("d", &job("id + 10 as id, port, seen"));
    case.fails("d", "invalid_job").says("cannot be placed");

    case.source.exec(&format!("delete from t where port = 'Cork'; {}", report(1, "Oslo", "04-10")));
    case.job("d", &job("port, id, seen"));
    loads(&case, &[&LOADED[..], &["*|Oslo|04-10", "4|Bari|01-01"]].concat());
}

#[test]
pub fn an_event_that_a_step_now_drops_is_withdrawn() {
    for on_delete in ["close", "mark"] {
        let case = Case::new(&format!("{REPORTS}; {}", report(1, "Cork", "01-20")));
        let job = |steps| job(steps).replace("scd2", &format!("scd2, on_delete: {on_delete}"));
        case.start("d", &job(""));
        case.job("d", &job("{filter: ok and port <> 'Vigo'}"));
        loads(&case, &["1|Cork|01-10", "3|Riga|03-10"]);
        for (day, history) in
            [("01-10", &["1|Cork|01-20", "3|Riga|03-10"][..]), ("03-10", &["1|Cork|01-20"]), ("01-20", &[])]
        {
            case.source.exec(&format!("update t set ok = false, seq = default where seen = '2020-{day}'"));
            loads(&case, history);
        }
        case.source.exec("update t set ok = true, seq = default where port = 'Riga'");
        loads(&case, &["*|Riga|03-10"]);
    }
}

#[test]
fn a_day_whose_last_event_is_dropped_falls_back_on_the_one_before() {
    let case = Case::new(&format!("{REPORTS}; {}", report(1, "Oslo", "02-10 12:00")));
    case.warehouse.exec("create table d (id int, port text, ok bool, seen timestamp, seq int, since date, until date)");
    let dated = "history: [dates], names: {key: null, run_id: null, valid_from: since, valid_to: until}";
    case.start("d", &job("{filter: ok}").replace("scd2", &format!("scd2, {dated}")));
    case.source.exec("update t set ok = false where port = 'Oslo'");
    case.load_with("d", "mode: full");
    case.warehouse.expect("select port from d order by since", &["Cork", "Vigo", "Riga"]);
}

#[test]
pub fn an_event_that_is_rejected_or_ages_out_is_not_withdrawn() {
    let case = Case::new(REPORTS);
    let checked = format!("{}, checks: [{{name: ok, sql: ok}}]", job("{filter: id > 0}"));
    case.start("d", &checked);
    case.change("d", "update t set ok = false, seq = default where port = 'Vigo'").counts("rejected: 1");
    case.warehouse.expect(HISTORY, &LOADED);

    case.start("recent", &job("{filter: ok or seen > now()}"));
    case.source.exec("update t set ok = false");
    case.untouched("recent", "mode: full").quiet();
}

#[test]
pub fn a_filter_ahead_of_the_step_that_dates_events_is_refused_if_it_drops_any() {
    let case = Case::new(REPORTS);
    let dated = "{derive: {seen: 'seen::date'}}";
    case.start("d", &job(dated));
    case.start("d", &job(&format!("{{filter: ok}}, {dated}"))).quiet();
    case.job("d", &job(&format!("{{filter: port <> 'Vigo'}}, {dated}")));
    case.fails("d", "invalid_job").says("drop rows");
    case.job("d", &job(&format!("{dated}, {{filter: port <> 'Vigo'}}")));
    loads(&case, &["1|Cork|01-10", "3|Riga|03-10"]);
}

#[test]
pub fn an_event_that_has_left_the_source_still_repeats_its_neighbour_after_an_edit() {
    let case = Case::new(&format!("{REPORTS}; {}{}", report(1, "Cork", "01-15"), report(1, "Cork", "01-20")));
    case.source.exec(&report(1, "Riga", "03-20"));
    case.start("d", &job(""));
    case.source.exec(
        "delete from t where seen in ('2020-01-15', '2020-02-10', '2020-03-10'); alter table t add tons int default 3",
    );
    case.job("d", &job("{derive: {port: upper(port)}}"));
    case.load("d");
    case.warehouse.expect(HISTORY, &["1|CORK|01-10", "2|Vigo|02-10", "3|RIGA|03-10"]);
    case.warehouse.expect("select tons from d order by dw_version", &["3", "~", "3"]);
}

#[test]
pub fn versions_that_were_dated_when_they_were_read_do_not_outlast_later_events() {
    let case = Case::new(&format!("{REPORTS}; delete from t where port <> 'Cork'"));
    case.start("d", TARGET);
    case.change("d", "update t set port = 'Vigo'");
    case.change("d", "update t set port = 'Riga', seen = '2020-02-10'");
    case.job("d", &job(""));
    loads(&case, &["1|Cork|01-09", "2|Vigo|01-10", "3|Riga|02-10"]);
    case.source.exec(&report(1, "Oslo", "03-10"));
    loads(&case, &["1|Cork|01-09", "2|Vigo|01-10", "3|Riga|02-10", "*|Oslo|03-10"]);
}

#[test]
pub fn versions_that_hold_no_date_and_would_outlast_their_events_are_refused() {
    let case = Case::new(&format!("{REPORTS}; delete from t where port <> 'Cork'"));
    case.start("d", "target: {strategy: scd2, key: [id], track: [port], overwrite: [seen]}");
    case.job("d", &job(""));
    case.fails("d", "invalid_job").says("newest event");
}

#[test]
fn remembered_events_can_be_replaced_under_a_publication() {
    let case = Case::new(REPORTS);
    case.start("d", &job(""));
    case.warehouse.exec("create publication everything for all tables");
    case.change("d", "update t set port = 'Oslo', seq = default where port = 'Vigo'");
    case.warehouse.expect(HISTORY, &["1|Cork|01-10", "2|Oslo|02-10", "3|Riga|03-10"]);
}

#[test]
pub fn a_newly_tracked_column_takes_its_last_value_also_in_a_key_whose_events_have_all_left() {
    let case = Case::new(&format!("{REPORTS}; {}", report(2, "Oslo", "01-10")));
    case.source.exec("insert into t (id, port, ok, seen) values (1, 'Riga', false, '2020-04-10')");
    case.start("d", &job(""));
    case.source.exec("delete from t where id = 1");
    case.job("d", &job("").replace("[port]", "[port, ok]"));
    case.load("d");
    case.warehouse.expect("select port, ok from d where id = 1 order by dw_version", &["Cork|t", "Vigo|t", "Riga|f"]);
}

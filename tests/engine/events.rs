//! The same events give the same history, however they arrive.

use std::collections::BTreeSet;

use itertools::Itertools;
use rand::RngExt;
use rand::seq::SliceRandom;

use super::case::{Case, seeded};

const REPORTS: &str = "create table t (seq serial, id int, port int, day int, seen timestamptz)";

/// Without a port, the key ended on that day.
#[derive(Clone, Copy)]
struct Event {
    id: u32,
    day: u32,
    port: Option<u32>,
}

fn insert(events: &[Event]) -> String {
    let row = |Event { id, day, port }: &Event| {
        format!("({id}, {}, date '2020-01-01' + {day})", port.map_or("null".to_owned(), |port| port.to_string()))
    };
    format!("insert into t (id, port, seen) values {}", events.iter().map(row).join(", "))
}

fn job(on_delete: &str) -> String {
    format!(
        "source: {{rows: events, deleted_when: port is null}}, extract: {{method: watermark, column: seq}}, \
         target: {{strategy: scd2, key: [id], track: [port], effective: seen, on_delete: {on_delete}}}"
    )
}

/// `id|port|from|to` of each span in which a key was alive and unchanged.
fn spans(events: &[Event]) -> Vec<String> {
    let in_order = events.iter().sorted_by_key(|event| (event.id, event.day));
    let turns = in_order.dedup_by(|a, b| (a.id, a.port) == (b.id, b.port)).collect_vec();
    let span = |(index, turn): (usize, &&Event)| {
        let end = turns.get(index + 1).filter(|next| next.id == turn.id);
        Some(format!("{}|{}|{}|{}", turn.id, turn.port?, turn.day, end.map_or("~".into(), |end| end.day.to_string())))
    };
    turns.iter().enumerate().filter_map(span).collect()
}

#[test]
pub fn any_order_and_batching_gives_one_history_and_orphans_no_key() {
    let (case, mut random) = (Case::new(REPORTS), seeded());
    let mut events = (1..=6)
        .cartesian_product(0..8)
        .map(|(id, day)| Event { id, day, port: random.random_bool(0.8).then(|| random.random_range(0..2)) })
        .collect_vec();
    let mut outcomes = BTreeSet::new();
    for (order, batch_size) in [48, 17, 11, 5].into_iter().enumerate() {
        events.shuffle(&mut random);
        case.source.exec("truncate t");
        let jobs = [("close", "true"), ("mark", "not dw_deleted")].map(|(on_delete, alive)| {
            let name = format!("{on_delete}_{order}");
            case.job(&name, &job(on_delete));
            (name, alive)
        });
        let mut keys = BTreeSet::new();
        let mut arrived = Vec::new();
        for batch in events.chunks(batch_size) {
            arrived.extend(batch);
            // One event arrives for a second time.
            case.source.exec(&insert(&[batch, &arrived[..1]].concat()));
            let mut keys_now = BTreeSet::new();
            for (name, alive) in &jobs {
                case.load(name);
                let history = format!(
                    "select id, port, dw_valid_from::date - '2020-01-01', dw_valid_to::date - '2020-01-01'
                       from {name} where {alive} order by id, dw_version"
                );
                assert_eq!(case.warehouse.rows(&history), spans(&arrived), "{name}");
                keys_now.extend(case.warehouse.rows(&format!("select '{name}', dw_key, id from {name}")));
            }
            assert_eq!(keys.difference(&keys_now).next(), None, "a surrogate key disappeared");
            keys = keys_now;
        }
        for (name, _) in &jobs {
            case.untouched(name, "mode: full").quiet();
        }
        outcomes.insert(case.warehouse.rows(&format!(
            "select id, port, dw_deleted, dw_valid_from, dw_valid_to, dw_version from mark_{order} order by id, dw_version"
        )));
    }
    assert_eq!(outcomes.len(), 1, "{outcomes:#?}");
}

#[test]
pub fn contradicting_events_fail_and_a_vanished_event_deletes_nothing() {
    let case = Case::new(REPORTS);
    let event = |id, port| Event { id, day: 3, port: Some(port) };
    case.source.exec(&insert(&[event(1, 7), event(2, 7)]));
    case.start("d", &job("close"));
    case.source.exec("delete from t where id = 1");
    case.untouched("d", "mode: full").quiet();
    case.source.exec(&insert(&[event(2, 8)]));
    case.fails("d", "duplicate_key");
}

#[test]
pub fn a_column_that_is_added_after_an_event_left_the_source_invents_no_version() {
    let case = Case::new(REPORTS);
    let report = |day| insert(&[Event { id: 1, day, port: Some(7) }]);
    case.source.exec(&[1, 2, 3].map(report).join(";"));
    case.start("d", &job("close"));
    case.source.exec("delete from t where seq < 3; alter table t add tons int default 3");
    let foretold = case.untouched("d", "dry_run: true").succeeded();
    assert_eq!(case.load("d")["rows"], foretold["rows"]);
    case.change("d", &report(4));
    case.warehouse.expect("select port, tons, dw_version from d", &["7|3|0"]);
}

#[test]
pub fn remembered_events_follow_renamed_and_widened_columns_also_in_a_dry_run() {
    let case = Case::new(REPORTS);
    let event = |day, port| Event { id: 1, day, port: Some(port) };
    case.source.exec(&insert(&[event(1, 7), event(5, 7)]));
    case.start("d", "source: {rows: events, exclude: [seq]}, target: {strategy: scd2, key: [id], effective: seen}");
    case.source.exec(&format!("delete from t; {}", insert(&[event(3, 8)])));
    case.source.exec("alter table t rename port to berth; alter table t alter berth type bigint");
    let foretold = case.untouched("d", "dry_run: true").succeeded();
    assert_eq!(foretold["samples"].as_array().unwrap().len(), 3, "{}", foretold.0);
    case.load("d");
    case.warehouse.expect("select berth from d order by dw_version", &["7", "8", "7"]);
}

#[test]
pub fn tracking_a_further_column_splits_no_version_then_or_later() {
    let case = Case::new(
        "create table t (id int, port text, flag text, seen date);
         insert into t values (1, 'Cork', 'red', '2020-01-01'), (1, 'Cork', 'blue', '2020-02-01')",
    );
    let job =
        |roles| format!("source: {{rows: events}}, target: {{strategy: scd2, key: [id], effective: seen, {roles}}}");
    let jobs = [("carried", "track: [port]"), ("overwritten", "overwrite: [flag]")];
    for (name, roles) in jobs {
        case.start(name, &job(roles));
        case.start(name, &job("track: [port, flag]"));
        case.idle(name);
        case.untouched(name, "mode: verify").succeeded();
    }
    for (event, flags) in [
        ("'blue', '2020-03-01'", &["blue"][..]),
        ("'red', '2020-04-01'", &["blue", "red"]),
        ("'green', '2020-01-15'", &["red", "green", "blue", "red"]),
    ] {
        case.source.exec(&format!("insert into t values (1, 'Cork', {event})"));
        for (name, _) in jobs {
            case.load(name);
            case.warehouse.expect(&format!("select flag from {name} order by dw_version"), flags);
        }
    }
}

#[test]
pub fn a_splice_and_its_revert_renumber_versions_under_a_unique_index() {
    let case = Case::new(REPORTS);
    let events =
        |days: &[u32]| insert(&days.iter().map(|day| Event { id: 1, day: *day, port: Some(*day) }).collect_vec());
    case.source.exec(&events(&[7]));
    case.start("d", &job("close, indexes: [{columns: [id, dw_version], unique: true}]"));
    for days in [&[6][..], &[5], &[8, 9, 10]] {
        case.change("d", &events(days));
    }
    let before = case.contents("d");
    let splice = case.change("d", &events(&[1]));
    case.revert(splice.id());
    assert_eq!(case.contents("d"), before);
}

#[test]
pub fn an_event_that_was_rejected_when_a_column_was_filled_does_not_contradict_itself() {
    let case = Case::new("create table t as select 1 as id, 5 as tons, date '2020-01-01' as seen");
    case.start(
        "d",
        "source: {rows: events}, checks: [{name: weighed, sql: tons > 0}], \
         target: {strategy: scd2, key: [id], effective: seen}",
    );
    case.change("d", "alter table t add crew int default 3; update t set tons = 0").counts("rejected: 1");
    case.change("d", "update t set tons = 5");
    case.warehouse.expect("select crew, dw_version from d", &["3|0"]);
}

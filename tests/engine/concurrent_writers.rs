//! Slow, quick and rolled-back writers, with the daemon killed at random. No method may lose or double a change.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use itertools::Itertools;
use rand::rngs::StdRng;
use rand::seq::IteratorRandom;
use rand::{RngExt, SeedableRng};

use super::case::{Case, seeded};
use crate::support::{Db, wait_until};

const WRITERS: u32 = 4;
const ROUNDS: u32 = 9;

/// A connection to a source with the tables `t (id, n, stamp, seq)` and `journal (entry, id)`, where `stamp`
/// defaults to the time. The workload keeps to SQL that every dialect shares.
pub trait Source: Sync {
    /// Draws a rising number for `seq`.
    const NEXT_SEQ: &str;

    fn another(&self) -> Self;
    fn query(&self, sql: &str) -> Vec<String>;
}

impl Source for Db {
    const NEXT_SEQ: &str = "default";

    fn another(&self) -> Self {
        self.session()
    }

    fn query(&self, sql: &str) -> Vec<String> {
        self.rows(sql)
    }
}

/// Each key's committed values of `n`, in order, and whether it still exists.
type States = BTreeMap<u32, (Vec<u32>, bool)>;

#[test]
fn every_method_ends_equal_to_a_postgres_source() {
    let case = Case::new(
        "create table t (id int primary key, n int, stamp timestamptz default now(), seq bigserial);
         create index on t (stamp); create index on t (seq);
         create table journal (entry bigserial primary key, id int)",
    );
    race(&case, &case.source, &case.source.value("select to_json(date_trunc('second', now()))"));
}

/// Runs an `scd2` job for each method against the writers, and asserts that each ends equal to the source.
/// `start` is the source's time, for the first window.
pub fn race(case: &Case, source: &impl Source, start: &str) {
    let extracts = &[
        ("by_stamp", "method: watermark, column: stamp, lookback: 0s"),
        ("by_seq", "method: watermark, column: seq"),
        ("by_window", &format!("method: window, column: stamp, every: 1s, lookback: 0s, start: {start}")),
        ("by_log", "method: log_table, table: journal, id: entry"),
        ("by_trigger", "method: trigger"),
    ];
    for (job, extract) in extracts {
        let target = "target: {strategy: scd2, key: [id], track: [n], on_delete: close}";
        case.start(job, &format!("extract: {{{extract}}}, retries: {ROUNDS}, {target}"));
    }
    let (mut random, round, mut cursor) = (seeded(), AtomicU32::new(0), HighestValueCursor::default());
    let states: States = std::thread::scope(|scope| {
        let spawn = |number| {
            let (random, round) = (StdRng::seed_from_u64(random.random()), &round);
            scope.spawn(move || write(&source.another(), number, random, round))
        };
        let writers = (0..WRITERS).map(spawn).collect_vec();
        for _ in 0..ROUNDS {
            let runs = extracts.iter().map(|(job, _)| case.queue(job, "")).collect_vec();
            if random.random_bool(0.4) {
                case.finished(runs[random.random_range(0..runs.len())]);
                case.restart();
            }
            for id in runs {
                case.finished(id).succeeded();
            }
            cursor.read(source);
            round.fetch_add(1, SeqCst);
        }
        writers.into_iter().flat_map(|writer| writer.join().unwrap()).collect()
    });

    let wanted = source.query("select id, n from t order by id");
    let deleted = states.iter().filter(|(_, (_, exists))| !exists).map(|(id, _)| id).join(", ");
    for (job, extract) in extracts {
        let blind_to_deletes = extract.contains("column:");
        let filter = if blind_to_deletes { format!("and id <> all ('{{{deleted}}}')") } else { String::new() };
        let loaded = || {
            case.load(job);
            case.warehouse.rows(&format!("select id, n from {job} where dw_current {filter} order by id"))
        };
        if extract.contains("window") {
            wait_until("the last window to close", || loaded() == wanted);
        }
        assert_eq!(loaded(), wanted, "{job}");
    }
    let history = states.iter().flat_map(|(id, (values, _))| values.iter().map(move |n| format!("{id}|{n}")));
    assert_eq!(case.warehouse.rows("select id, n from by_trigger order by id, dw_version"), history.collect_vec());
    cursor.read(source);
    assert!(
        wanted.iter().any(|row| !cursor.rows.contains(row)),
        "the workload is too easy: a plain cursor lost nothing"
    );
}

/// Writes keys of its own until the last round. Odd writers hold a transaction open across whole rounds.
fn write<S: Source>(session: &S, number: u32, mut random: StdRng, round: &AtomicU32) -> States {
    let (mut states, seq) = (States::new(), S::NEXT_SEQ);
    let await_round = |wanted: u32| wait_until("the next round", || round.load(SeqCst) >= wanted.min(ROUNDS));
    for n in 1.. {
        let now = round.load(SeqCst);
        if now == ROUNDS {
            break;
        }
        let mut after = states.clone();
        let fresh = n * WRITERS + number;
        let old = states.iter().filter(|(_, (_, exists))| *exists).map(|(id, _)| *id).choose(&mut random);
        session.query("begin");
        session.query(&format!("insert into t (id, n, seq) values ({fresh}, {n}, {seq})"));
        after.insert(fresh, (vec![n], true));
        if let Some(id) = old.filter(|_| random.random_bool(0.6)) {
            let (values, exists) = after.get_mut(&id).unwrap();
            *exists = random.random_bool(0.8);
            if *exists {
                session.query(&format!("update t set n = {n}, stamp = default, seq = {seq} where id = {id}"));
                values.push(n);
            } else {
                session.query(&format!("delete from t where id = {id}"));
            }
            session.query(&format!("insert into journal (id) values ({id})"));
        }
        session.query(&format!("insert into journal (id) values ({fresh})"));
        if number % 2 == 1 && n % 2 == 0 {
            await_round(now + random.random_range(1..4));
        }
        if random.random_bool(0.2) {
            session.query("rollback");
        } else {
            session.query("commit");
            states = after;
        }
        if number.is_multiple_of(2) && n % 12 == 0 {
            await_round(now + 1);
        }
    }
    states
}

/// The usual way to read incrementally, which skips rows that commit late.
#[derive(Default)]
struct HighestValueCursor {
    highest: u64,
    rows: Vec<String>,
}

impl HighestValueCursor {
    fn read(&mut self, source: &impl Source) {
        for line in source.query(&format!("select seq, id, n from t where seq >= {} order by seq", self.highest)) {
            let (seq, row) = line.split_once('|').unwrap();
            self.highest = seq.parse().unwrap();
            self.rows.push(row.to_owned());
        }
    }
}

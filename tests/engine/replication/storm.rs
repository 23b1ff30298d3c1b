//! Continuous loading under writers that never pause, while the daemon is killed and both databases crash.
//! Every committed state must be in history exactly once, in jobs that began in the midst of it too.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread::{scope, sleep};
use std::time::Duration;

use itertools::Itertools;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::super::case::{Case, seeded};
use crate::support::{Cluster, Database, Driver, MySqlServer, Rig, wait_until};

const WRITERS: u64 = 3;
const KEYS: u64 = 12;
const JOB: &str = "extract: {method: replication}, schedule: {continuous: true}, retries: 20, \
                   target: {strategy: scd2, key: [id], on_delete: close, max_delete_ratio: 1}";
/// How many jobs begin under the writers. Each takes over the place of an earlier one.
const LATECOMERS: u32 = 2;

/// `states` is the truth: a crash leaves a writer not knowing whether it has committed. The body is too large to be logged
/// by an update that leaves it alone.
#[test]
fn no_crash_loses_or_doubles_a_state_from_postgres() {
    let server = Cluster::logical();
    let source = server.database();
    source.exec(
        "create table t (id int primary key, n bigint, body text); alter table t alter body set storage external;
         create table states (id int, n bigint, body text)",
    );
    storm(&source, &|| {
        server.crash();
        server.start();
    });
}

#[test]
fn no_crash_loses_or_doubles_a_state_from_mysql() {
    let server = MySqlServer::logging();
    let source = server.database();
    source.exec(
        "create table t (id int primary key, n bigint, body text); create table states (id int, n bigint, body text)",
    );
    storm(&source, &|| server.crash_and("true"));
}

/// `STORM_FAULTS` says how many to cause.
fn storm<C: Driver + Send>(source: &Database<C>, crash_source: &dyn Fn()) {
    let faults = std::env::var("STORM_FAULTS").map_or(6, |faults| faults.parse().unwrap());
    let warehouse = Cluster::new();
    // It then loses, in a crash, what nobody has asked to be flushed.
    warehouse.configure("wal_writer_delay = 10s\nsynchronous_commit = off");
    warehouse.restart();
    let case = Case::on(Rig::on(warehouse.database(), warehouse.database(), |launch| launch), "");
    case.connection("src", source.url());
    let define = |name: &str| {
        case.job(name, JOB);
        case.warehouse.exec("checkpoint");
    };
    define("d");
    case.load("d");
    let (mut random, changes) = (seeded(), AtomicU64::new(0));
    for fault in 0..faults {
        let (is_over, late) = (AtomicBool::new(false), format!("late_{}", fault % LATECOMERS));
        if fault >= LATECOMERS {
            wait_until("a job to be deleted", || case.delete(&format!("/v1/jobs/{late}")).status == 204);
            case.warehouse.exec(&format!("drop table {late}"));
        }
        scope(|scope| {
            for number in 0..WRITERS {
                let (session, random) = (source.session(), StdRng::seed_from_u64(random.random()));
                let (changes, is_over) = (&changes, &is_over);
                scope.spawn(move || write(&session, number, random, changes, is_over));
            }
            let _stop = OnDrop(|| is_over.store(true, Relaxed));
            define(&late);
            sleep(Duration::from_millis(random.random_range(0..900)));
            match fault % 3 {
                0 => crash_source(),
                1 => {
                    warehouse.crash();
                    warehouse.start();
                }
                _ => case.restart(),
            }
            sleep(Duration::from_millis(random.random_range(0..300)));
        });
        source.disconnect();
        case.warehouse.disconnect();
        wait_until("the daemon to be ready", || case.get("/readyz").status == 200);
        judge(&case, source, (fault + 1).min(LATECOMERS), fault);
    }
    let states: u32 = source.value("select count(*) from states").parse().unwrap();
    assert!(states > 10 * faults, "the writers committed next to nothing");
    eprintln!("{faults} faults, {states} committed states, each in history once");
}

struct OnDrop<F: Fn()>(F);

impl<F: Fn()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

/// Each writer has keys of its own, so `n` rises with the commits of a key.
fn write<C: Driver>(session: &Database<C>, number: u64, mut random: StdRng, changes: &AtomicU64, is_over: &AtomicBool) {
    while !is_over.load(Relaxed) {
        let [id, other] = [(); 2].map(|()| random.random_range(0..KEYS) * WRITERS + number);
        let n = changes.fetch_add(1, Relaxed);
        let body = format!("repeat('{n:032}', 100)");
        let is_free = format!("not exists (select 1 from (select id from t where id = {id} limit 1) as taken)");
        let change = match random.random_range(0..10) {
            0 => format!("delete from t where id = {id}"),
            1 => format!("update t set id = {id}, n = {n} where id = {other} and {is_free}"),
            2 => format!("update t set n = -1 where id = {id}; update t set n = {n}, body = {body} where id = {id}"),
            3..6 => format!("insert into t select {id}, {n}, {body} from (select 1) as one where {is_free}"),
            _ => format!("update t set n = {n} where id = {id}"),
        };
        let noted = format!("insert into states select id, n, right(body, 32) from t where id = {id} and n = {n}");
        let end = if random.random_bool(0.9) { "commit" } else { "rollback" };
        let begun = session.try_rows(&format!("begin; {change}; {noted}"));
        sleep(Duration::from_micros(random.random_range(0..6000)));
        if begun.and_then(|_| session.try_rows(end)).is_err() {
            session.disconnect();
        }
    }
}

fn judge<C: Driver>(case: &Case, source: &Database<C>, latecomers: u32, fault: u32) {
    let states = source.rows("select id, n, body from states order by id, n");
    let present = source.rows("select id, n, right(body, 32) from t order by id");
    let key = |state: &String| state.split('|').next().unwrap().to_owned();
    for job in ["d".to_owned()].into_iter().chain((0..latecomers).map(|number| format!("late_{number}"))) {
        case.load(&job);
        let loaded = |rows| {
            case.warehouse.rows(&format!("select id, n, right(body, 32) from {job} {rows} order by id, dw_version"))
        };
        assert_eq!(loaded("where dw_current"), present, "{job}, after fault {fault}");
        // A job that began late has each key's states from some point on.
        let history = loaded("");
        let firsts = history.iter().unique_by(|state| key(state)).collect_vec();
        let by_key = states.chunk_by(|a, b| key(a) == key(b));
        let wanted = by_key.flat_map(|states| states.iter().skip_while(|state| job != "d" && !firsts.contains(state)));
        let differences =
            history.iter().zip_longest(wanted).filter(|pair| pair.as_ref().both().is_none_or(|(a, b)| a != b));
        assert_eq!(differences.take(3).collect_vec(), [], "the history of {job}, after fault {fault}");
    }
    case.warehouse.expect("select job, error from siltline.runs where status = 'failed'", &[]);
}

//! Loads while the daemon is killed and both databases crash. After each round, every method must equal its source.

use std::thread::sleep;
use std::time::Duration;

use itertools::Itertools;
use rand::RngExt;
use rand::rngs::StdRng;

use super::case::{Case, seeded};
use crate::support::{Cluster, Db, Rig, wait_until};

const WRITERS: u32 = 3;
/// `states` is the truth: a crash leaves a writer not knowing whether it has committed.
const SOURCE: &str = "
    create table t (id int primary key, n bigint, stamp timestamptz default now(), seq bigserial);
    create index on t (stamp); create index on t (seq);
    create table journal (entry bigserial primary key, id int);
    create table outbox (entry bigserial primary key, id int);
    create table states (id int, n bigint);
    create function note() returns trigger language plpgsql as $$ begin
        insert into journal (id) values (coalesce(new.id, old.id));
        insert into outbox (id) values (coalesce(new.id, old.id));
        insert into states select new.id, new.n where tg_op <> 'DELETE';
        return null; end $$;
    create trigger note after insert or update or delete on t for each row execute function note()";
const JOBS: [(&str, &str); 5] = [
    ("by_stamp", "method: watermark, column: stamp, lookback: 0s"),
    ("by_seq", "method: watermark, column: seq"),
    ("by_log", "method: log_table, table: journal, id: entry"),
    ("by_outbox", "method: log_table, table: outbox, id: entry, cleanup: delete"),
    ("by_trigger", "method: trigger"),
];

struct Storm<'a> {
    case: Case,
    servers: [&'a Cluster; 2],
    /// Each has keys of its own, and may be in a transaction that has lasted for rounds.
    writers: Vec<(Db, bool)>,
    random: StdRng,
    changes: u32,
}

/// `STORM_FAULTS` says how many to cause.
#[test]
fn no_crash_of_the_daemon_the_source_or_the_warehouse_leaves_a_wrong_row() {
    let faults = std::env::var("STORM_FAULTS").map_or(9, |faults| faults.parse().unwrap());
    let [source, warehouse] = [(); 2].map(|()| Cluster::new());
    // Both then lose, in a crash, what nobody has asked to be flushed.
    source.configure("wal_writer_delay = 10s");
    warehouse.configure("wal_writer_delay = 10s\nsynchronous_commit = off");
    source.restart();
    warehouse.restart();
    let case = Case::on(Rig::on(source.database(), warehouse.database(), |launch| launch), SOURCE);
    for (job, extract) in JOBS {
        let target = "target: {strategy: scd2, key: [id], track: [n], on_delete: close, max_delete_ratio: 1}";
        case.start(job, &format!("extract: {{{extract}}}, retries: 20, {target}"));
    }
    case.warehouse.exec("checkpoint");
    let writers = (0..WRITERS).map(|_| (case.source.session(), false)).collect();
    let mut storm = Storm { case, servers: [&source, &warehouse], writers, random: seeded(), changes: 0 };
    for fault in 0..faults {
        storm.write();
        for (job, _) in JOBS {
            storm.case.queue(job, "");
        }
        storm.write();
        storm.strike(fault % 3);
        storm.write();
        storm.settle();
        storm.judge(fault);
    }
    let versions = storm.case.warehouse.value("select count(*) from by_trigger").parse::<u32>().unwrap();
    assert!(versions > faults, "the writers committed next to nothing");
    eprintln!("{faults} faults, {versions} committed states, no wrong row");
}

impl Storm<'_> {
    fn write(&mut self) {
        for _ in 0..self.random.random_range(4..12) {
            let number = self.random.random_range(0..WRITERS);
            let (session, is_open) = &mut self.writers[number as usize];
            if std::mem::take(is_open) {
                session.exec(if self.random.random_bool(0.8) { "commit" } else { "rollback" });
                continue;
            }
            self.changes += 1;
            let (id, n) = (self.random.random_range(0..20) * WRITERS + number, self.changes);
            let change = match self.random.random_bool(0.85) {
                true => format!(
                    "insert into t (id, n) values ({id}, {n})
                     on conflict (id) do update set n = {n}, stamp = default, seq = default"
                ),
                false => format!("delete from t where id = {id}"),
            };
            *is_open = self.random.random_bool(0.3);
            session.exec(&format!("begin; {change}; {}", if *is_open { "" } else { "commit" }));
        }
        // These ids are never flushed, so the source issues them again after a crash.
        self.case.source.exec(&"begin; select pg_current_xact_id(); rollback;".repeat(10));
    }

    /// At any moment from before the runs start to after they have ended.
    fn strike(&mut self, victim: u32) {
        sleep(Duration::from_millis(self.random.random_range(0..400)));
        let Some(server) = self.servers.get(victim as usize) else { return self.case.restart() };
        server.crash();
        server.start();
        self.case.warehouse.disconnect();
        self.case.source.disconnect();
        for (session, is_open) in &mut self.writers {
            session.disconnect();
            *is_open = false;
        }
    }

    fn settle(&self) {
        wait_until("the daemon to be ready", || self.case.get("/readyz").status == 200);
        let unsettled = "select distinct status from siltline.runs where status in ('queued', 'running')";
        self.case.warehouse.await_rows(unsettled, &[]);
        self.case.warehouse.expect("select job, error from siltline.runs where status <> 'succeeded'", &[]);
        let runs = JOBS.map(|(job, _)| self.case.queue(job, ""));
        runs.into_iter().for_each(|id| drop(self.case.finished(id).succeeded()));
    }

    fn judge(&self, fault: u32) {
        let (source, warehouse) = (&self.case.source, &self.case.warehouse);
        let (wanted, ids) = (source.rows("select id, n from t order by 1"), source.rows("select id from t"));
        for (job, extract) in JOBS {
            // A watermark sees no delete.
            let seen = format!("{} or id = any ('{{{}}}')", !extract.contains("column:"), ids.iter().join(","));
            let loaded = warehouse.rows(&format!("select id, n from {job} where dw_current and ({seen}) order by 1"));
            assert_eq!(loaded, wanted, "{job}, after fault {fault}");
            self.case.assert_sound_history(job);
        }
        let history = warehouse.rows("select id, n from by_trigger order by id, dw_version");
        assert_eq!(history, source.rows("select id, n from states order by 1, 2"), "the history, after fault {fault}");
    }
}

//! `replication` beside PostgreSQL's own subscriber, which keeps no history. The source has a server to itself.

use std::io::Write;
use std::process::Command;

use crate::report::{self, seconds};
use crate::support::{Cluster, Db, postgres_bin};
use crate::workload::{Workload, digest};
use crate::{Bench, SETTINGS};

const REPLICATION: &str = "method: replication";
const CONTINUOUS: &str =
    "extract: {method: replication}, schedule: {continuous: true}, target: {strategy: scd2, key: [id]}";
const UPDATE: &str = "update t set balance = balance + 1, changed_at = now() where id = ";

fn server() -> Cluster {
    let source = Cluster::logical();
    source.configure(&format!("{SETTINGS}max_slot_wal_keep_size = 20GB"));
    source.restart();
    source
}

struct Subscriber(Db);

impl Subscriber {
    /// It has all rows, and is switched off.
    fn new(bench: &Bench, accounts: &Workload) -> Self {
        let db = bench.cluster.database();
        accounts.source.exec("create publication theirs for table t");
        db.exec(&format!("create table t ({}, primary key (id))", accounts.columns));
        db.exec(&format!("create subscription theirs connection '{}' publication theirs", accounts.source.url()));
        db.await_rows("select srsubstate from pg_subscription_rel", &["r"]);
        db.exec("vacuum analyze t");
        let subscriber = Self(db);
        subscriber.stop();
        subscriber
    }

    fn stop(&self) {
        self.0.exec("alter subscription theirs disable");
        self.0.await_rows("select count(pid) from pg_stat_subscription", &["0"]);
    }

    fn catch_up(&self, source: &Db) {
        let last = source.value("update t set balance = balance + 1000 where id = 1 returning balance");
        self.0.exec("alter subscription theirs enable");
        await_last(&self.0, "t where", &last);
    }
}

/// The first account is changed last.
fn await_last(db: &Db, rows: &str, balance: &str) {
    while db.value(&format!("select balance from {rows} id = 1")) != balance {
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
}

impl Drop for Subscriber {
    fn drop(&mut self) {
        self.0.exec("drop subscription theirs");
    }
}

/// Half as many changes as rows, scattered at random, have piled up while neither was running.
pub fn catching_up(bench: &Bench) {
    for (size, is_continuous) in [(1, true), (10, true), (10, false)] {
        let source = server();
        let accounts = Workload::accounts_on(bench, &source, bench.rows);
        accounts.time_first_load("d", REPLICATION, "");
        if is_continuous {
            accounts.job("d", CONTINUOUS);
        }
        let subscriber = Subscriber::new(bench, &accounts);
        let [ours, theirs] = bench.medians(|_| {
            accounts.kill();
            accounts.source.exec(&format!(
                "do $$ declare picked bigint; begin for change in 1..{changes} loop
                     picked := 1 + floor(random() * {rows}); {UPDATE} picked;
                     if change % {size} = 0 then set local synchronous_commit = off; commit; end if;
                 end loop; end $$",
                changes = bench.rows / 2,
                rows = bench.rows,
            ));
            accounts.source.exec("vacuum t");
            accounts.source.exec("checkpoint");
            accounts.warehouse.exec("vacuum analyze");
            subscriber.0.exec("vacuum t");
            subscriber.0.exec("checkpoint");
            let theirs = seconds(|| subscriber.catch_up(&accounts.source));
            subscriber.stop();
            assert_eq!(digest(&subscriber.0, "t.*", "t"), digest(&accounts.source, "t.*", "t"));
            accounts.warehouse.exec("checkpoint");
            let last = accounts.source.value("select balance from t where id = 1");
            let ours = seconds(|| {
                accounts.restart();
                if !is_continuous {
                    accounts.run("d").succeeded();
                }
                await_last(&accounts.warehouse, "d where dw_valid_to is null and", &last);
            });
            accounts.assert_loaded("d");
            [ours, theirs]
        });
        let manner = if is_continuous { "continuously" } else { "in one run" };
        report::times(&format!("catching up {manner}, transactions of {size}"), ours, "a subscriber", theirs);
    }
}

/// Single-row updates for ten seconds, and how many a second there were.
fn updates(accounts: &Workload, options: &[&str], core: Option<&str>) -> f64 {
    let mut script = tempfile::NamedTempFile::new().unwrap();
    writeln!(script, "\\set id random(1, {})\n{UPDATE} :id", accounts.rows).unwrap();
    let mut pgbench = Command::new("env");
    pgbench.args(core.into_iter().flat_map(|core| ["taskset", "-c", core])).arg(postgres_bin().join("pgbench"));
    pgbench.args(["--no-vacuum", "--protocol=prepared", "--client=4", "--time=10", "--file"]).arg(script.path());
    let output = pgbench.args(options).arg(accounts.source.url()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let text = String::from_utf8(output.stdout).unwrap();
    text.lines().find_map(|line| line.strip_prefix("tps = ")?.split(' ').next()?.parse().ok()).unwrap()
}

/// From the source's commit, which dates a version, to the warehouse's.
pub fn latency(bench: &Bench) {
    let source = server();
    let accounts = Workload::accounts_on(bench, &source, bench.rows);
    accounts.time_first_load("d", REPLICATION, "");
    accounts.warehouse.exec("vacuum analyze d");
    accounts.job("d", CONTINUOUS);
    let [median, p99] = bench.medians(|_| {
        let start = accounts.source.value("select clock_timestamp()");
        assert!(updates(&accounts, &["--rate=1000"], None) > 950.0, "the source could not keep the rate");
        accounts.run("d").succeeded();
        let delay = "extract(epoch from pg_xact_commit_timestamp(xmin) - dw_valid_from)::float8";
        let rows = format!("d where dw_current and dw_valid_from > '{start}'");
        let percentile = |share| format!("select percentile_cont({share}) within group (order by {delay}) from {rows}");
        [0.5, 0.99].map(|share| accounts.warehouse.value(&percentile(share)).parse().unwrap())
    });
    accounts.assert_loaded("d");
    report::figure("commit to version at 1,000 a second: median", &format!("{median:.3} s"));
    report::figure("commit to version at 1,000 a second: p99", &format!("{p99:.3} s"));
}

/// Keeps a process, its threads and its children on these cores.
fn pin(pid: &str, cores: &str) {
    let children = std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap_or_default();
    for pid in children.split_whitespace().chain([pid]) {
        Command::new("taskset").args(["-apc", cores, pid]).output().expect("taskset, which only Linux has");
    }
}

/// The application and its server have the first core, as they would a machine, and whoever follows them has the second.
/// They share a disk, so the application does not wait for it.
pub fn cost_to_the_application(bench: &Bench) {
    let source = server();
    let accounts = Workload::accounts_on(bench, &source, bench.rows);
    accounts.time_first_load("d", REPLICATION, "");
    accounts.job("d", CONTINUOUS);
    let subscriber = Subscriber::new(bench, &accounts);
    source.configure("synchronous_commit = off");
    accounts.source.exec("select pg_reload_conf()");
    pin(&source.pid(), "0");
    pin(&bench.cluster.pid(), "1");
    let measure = || {
        accounts.source.exec("vacuum t");
        accounts.source.exec("checkpoint");
        accounts.warehouse.exec("checkpoint");
        updates(&accounts, &[], Some("0"))
    };
    let [ours, theirs] = bench.medians(|_| {
        accounts.kill();
        subscriber.catch_up(&accounts.source);
        let theirs = measure();
        subscriber.stop();
        accounts.restart();
        pin(&accounts.pid().to_string(), "1");
        accounts.run("d").succeeded();
        let ours = measure();
        accounts.run("d").succeeded();
        [ours, theirs]
    });
    accounts.assert_loaded("d");
    pin(&bench.cluster.pid(), &format!("0-{}", std::thread::available_parallelism().unwrap().get() - 1));
    report::rates("the application's updates, loaded continuously", ours, "with a subscriber", theirs);
}

pub fn huge_transaction(bench: &Bench) {
    let (source, rows) = (server(), bench.rows * 5);
    let table = Workload::on(bench, &source, 1, "id bigint primary key, note text", "n, md5(n::text)");
    table.time_first_load("d", REPLICATION, "");
    table.source.exec(&format!("insert into t select n, md5(n::text) from generate_series(2, {rows} + 1) as n"));
    let time = table.time_load("d", &format!("read: {rows}, inserted: {rows}"));
    let case = format!("one transaction of {rows} rows");
    report::figure(&case, &format!("{time:.3} s"));
    report::peak_memory(&case, &table);
}

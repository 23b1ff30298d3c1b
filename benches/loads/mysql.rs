//! The accounts again, read from MariaDB or MySQL.

use crate::Bench;
use crate::dimension::{FULL, ONE_PERCENT, TRIGGER};
use crate::report::{self, seconds};
use crate::support::{MySqlDb, MySqlServer};
use crate::workload::{Workload, digest};

const DURABLE: [&str; 3] = ["--innodb-buffer-pool-size=1G", "--innodb-flush-log-at-trx-commit=1", "--sync-binlog=1"];

const ACCOUNTS: &str = "
    create table t (id bigint primary key, company text, contact text, region text, plan text,
                    balance decimal(12, 2), verified boolean, opened date, memo text, changed_at timestamp(6) null);
    insert into t
    select n, concat('Company ', n), concat('desk', n, '@example.org'), concat('Zone ', n % 997),
           elt(n % 4 + 1, 'starter', 'team', 'business', 'government'), n * 6151 % 9999991 * 0.01, n % 9 > 0,
           date '1960-01-01' + interval n % 21000 day, concat('memo of ', left(sha2(concat('memo', n), 256), 32)),
           timestamp '2019-01-01 00:00:00' + interval n second
      from numbers";

/// The floor stays PostgreSQL's, for the same rows.
pub fn loads(bench: &Bench) {
    let (accounts, server) = (Workload::accounts(bench, bench.rows), MySqlServer::new(&DURABLE));
    let source = server.database();
    fill(&source, bench.rows);
    accounts.connection("src", source.url());
    let name = source.rows("select version()").remove(0);
    let columns = "id, company, contact, region, plan, balance, verified::int, opened, length(memo), changed_at";
    let everything = format!("inserted: {}", bench.rows);

    let [floor, first] = bench.medians(|round| {
        let job = format!("first_{round}");
        accounts.define(&job, FULL, "");
        let times = [accounts.floor(), accounts.time_run(&job, &everything)];
        assert_eq!(digest(&accounts.warehouse, columns, &job), digest(&accounts.source, columns, "t"));
        accounts.discard(&job);
        times
    });
    report::times(&format!("{name}: first load"), first, "floor", floor);
    report::peak_memory(&name, &accounts);

    source.exec("create table plain like t; insert into plain select * from t");
    accounts.define("d", TRIGGER, "");
    accounts.time_run("d", &everything);
    let [changed, idle] = bench.medians(|round| {
        source.exec(&format!("update t set balance = balance + 1 where id % {ONE_PERCENT} = {round}"));
        let changed = source.rows("select row_count()").remove(0);
        [format!("updated: {changed}"), "read: 0".to_owned()].map(|counts| {
            let time = accounts.time_run("d", &counts);
            // A run prunes after it has ended, and the next would wait for that.
            accounts.time_run("d", "read: 0");
            time
        })
    });
    report::times(&format!("{name}: trigger, 1% changed"), changed, "floor", floor);
    report::times(&format!("{name}: trigger, nothing changed"), idle, "floor", floor);
    let [plain, captured] =
        bench.medians(|_| ["plain", "t"].map(|table| updates_per_second(&source, table, bench.rows)));
    report::rates(&format!("{name}: captured updates"), captured, "no triggers", plain);
}

fn fill(source: &MySqlDb, rows: i64) {
    source.exec("create table numbers (n bigint primary key); insert into numbers values (1)");
    for count in std::iter::successors(Some(1), |count| Some(count * 2)).take_while(|count| *count < rows) {
        source.exec(&format!("insert into numbers select n + {count} from numbers where n + {count} <= {rows}"));
    }
    source.exec(ACCOUNTS);
}

/// Two clients, each statement its own transaction.
fn updates_per_second(source: &MySqlDb, table: &str, rows: i64) -> f64 {
    let updates = (rows / 200).clamp(200, 5_000);
    let client = || {
        let session = source.session();
        for _ in 0..updates {
            let id = rand::random_range(1..=rows);
            session.exec(&format!("update {table} set balance = balance + 1, changed_at = now(6) where id = {id}"));
        }
    };
    let time = seconds(|| std::thread::scope(|scope| drop([scope.spawn(client), scope.spawn(client)])));
    2.0 * updates as f64 / time
}

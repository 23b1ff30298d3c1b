//! Late commits under watermarks and windows, and every method against concurrent writers.

use super::MySqlCase;
use crate::engine::concurrent_writers::{Source, race};
use crate::support::{MySqlDb, MySqlServer};

const STAMPED: &str = "
    create table t (id int primary key, stamp timestamp(6) not null default now(6), key (stamp));
    insert into t values (1, '2022-01-01')";

fn by_stamp(settings: &str) -> String {
    format!("extract: {{method: watermark, column: stamp, {settings}}}, target: {{strategy: scd1, key: [id]}}")
}

impl Source for MySqlDb {
    const NEXT_SEQ: &str = "next_seq()";

    fn another(&self) -> Self {
        let session = self.session();
        // Gap locks would make the quick writers wait for the slow ones.
        session.exec("set session transaction isolation level read committed");
        session
    }

    fn query(&self, sql: &str) -> Vec<String> {
        self.rows(sql)
    }
}

#[test]
fn every_method_ends_equal_to_a_mysql_source() {
    let server = MySqlServer::new(&[]);
    let case = MySqlCase::on(
        &server,
        "create table t (id int primary key, n int, stamp timestamp(6) not null default now(6), seq bigint,
                         key (stamp), key (seq));
         create table journal (entry serial, id int);
         create table tickets (seq serial);
         create function next_seq() returns bigint begin insert into tickets values (); return last_insert_id(); end",
    );
    race(&case, &case.source, &case.source.value("select date_format(now(), '\"%Y-%m-%dT%TZ\"')"));
}

#[test]
fn select_and_process_fence_on_running_statements_and_prepared_transactions() {
    let server = MySqlServer::new(&[]);
    let case = MySqlCase::on(&server, STAMPED);
    case.log_in_with("grant select on t to {account}; grant process on *.* to {account}");
    case.start("d", &by_stamp("lookback: 0s"));

    case.source.exec("do get_lock('gate', 0)");
    std::thread::scope(|scope| {
        let slow = case.source.session();
        let statement = scope.spawn(move || {
            slow.exec("xa start 'late'; insert into t (id) values (1 + get_lock('gate', 600)); xa end 'late'");
            slow.exec("xa prepare 'late'");
            slow
        });
        case.source.await_rows("select count(*) from information_schema.processlist where state = 'User lock'", &["1"]);
        case.change("d", "insert into t (id) values (3)").counts("inserted: 1");
        case.source.exec("do release_lock('gate')");
        let slow = statement.join().unwrap();
        case.change("d", "insert into t (id) values (4)").counts("inserted: 1").says("pending");
        slow.exec("xa commit 'late'");
    });
    case.load("d").counts("inserted: 1");
    case.idle("d").counts("read: 1");
}

#[test]
fn without_process_lookback_covers_late_commits_and_the_run_says_so() {
    let case = MySqlCase::new(STAMPED);
    case.log_in_with("grant select on t to {account}");
    case.start("d", &by_stamp("lookback: 10m")).says("PROCESS");
    let slow = case.source.session();
    slow.exec("begin; insert into t (id) values (2)");
    case.change("d", "insert into t (id) values (3)").counts("inserted: 1");
    slow.exec("commit");
    case.load("d").counts("inserted: 1");
}

#[test]
fn a_read_only_server_is_taken_for_a_replica() {
    let server = MySqlServer::new(&["--read-only"]);
    let case = MySqlCase::on(&server, STAMPED);
    case.start("d", &by_stamp("")).counts("inserted: 1").says("replica");
    case.refuses("extract: {method: trigger}, target: {strategy: scd1, key: [id]}", "primary");
}

#[test]
fn equal_null_zero_and_future_stamps_lose_nothing() {
    let case = MySqlCase::new(
        "set sql_mode = '', time_zone = '-10:00';
         create table t (id int auto_increment primary key, stamp datetime); insert into t values (1, '2020-06-01')",
    );
    case.start("d", &format!("source: {{on_bad_value: set_null}}, {}", by_stamp("timezone: Pacific/Honolulu")));
    for stamp in ["'2020-06-01'", "null", "0", "'2500-01-01'", "now()", "now() - interval 30 second"] {
        case.change("d", &format!("insert into t (stamp) values ({stamp})")).counts("inserted: 1");
    }
}

#[test]
fn days_end_in_the_business_zone() {
    let case = MySqlCase::new(
        "create table t (id int, sold timestamp null, price int default 1);
         insert into t (id, sold) values (1, '2024-02-29 15:59:59'), (2, '2024-02-29 16:00'), (3, '2024-03-01 16:00'),
                                         (4, now() + interval 1 hour)",
    );
    case.start(
        "d",
        "extract: {method: window, column: sold, every: 1d, timezone: Asia/Shanghai, start: '2024-03-01'}, \
         target: {strategy: replace}",
    );
    case.source.exec("update t set price = 9");
    case.load_with("d", "window: {from: '2024-03-01', to: '2024-03-02'}");
    case.warehouse.expect("select id, price from d order by 1", &["2|9", "3|1"]);
}

#[test]
fn old_rows_that_arrive_as_a_partition_are_read() {
    let case = MySqlCase::new(
        "create table t (id int primary key, stamp date) partition by range (id) (partition first values less than (10));
         insert into t values (1, '2020-01-01');
         create table archive (id int primary key, stamp date); insert into archive values (11, '1999-01-01')",
    );
    case.start("d", &by_stamp(""));
    case.source.exec("alter table t add partition (partition second values less than (20))");
    case.change("d", "alter table t exchange partition second with table archive").counts("inserted: 1");
}

#[test]
fn a_stamp_in_the_servers_own_zone_is_not_lost() {
    for (zone, named) in [("-08:00", "Etc/GMT+8"), ("SYSTEM", "its machine's (PST)")] {
        let server = MySqlServer::new(&[&format!("--default-time-zone={zone}")]);
        let stamped = "create table t (id int primary key, stamp datetime(6), key (stamp))";
        let case = MySqlCase::on(&server, &format!("{stamped}; insert into t values (1, utc_timestamp())"));
        case.start("d", &by_stamp("lookback: 0s")).says(named);
        case.change("d", "insert into t values (2, utc_timestamp(6) - interval 8 hour)").counts("inserted: 1");
    }
}

#[test]
fn a_key_that_cascades_has_a_watermark_reconciled() {
    let case =
        MySqlCase::new(&format!("{STAMPED}; create table depot (id int primary key); alter table t add depot int"));
    let cascade = "alter table t add foreign key (depot) references depot (id) on delete set null";
    case.log_in_with(&format!(
        "grant select on {}.* to {{account}}; grant process on *.* to {{account}}",
        case.source.name()
    ));
    case.start("d", &by_stamp("lookback: 0s"));
    assert!(case.get("/v1/jobs/d").ok()["next_reconcile_at"].is_null());
    case.change("d", cascade);
    assert!(case.get("/v1/jobs/d").ok()["next_reconcile_at"].is_string());
}

//! Taking up where the stream left off, and noticing where that cannot be done.

use super::{JOB, MySqlCase, TABLE, followed, shared};
use crate::support::{MySqlServer, wait_until};

impl MySqlCase {
    fn while_stopped(&self, work: impl FnOnce()) {
        self.daemon.kill();
        work();
        self.daemon.restart();
    }

    /// The name and the size of the present file.
    fn last_file(&self) -> (String, u64) {
        let row = self.source.rows("show binary logs").pop().unwrap();
        let fields: Vec<_> = row.split('|').collect();
        (fields[0].to_owned(), fields[1].parse().unwrap())
    }
}

#[test]
fn a_crash_leaves_no_gap_and_a_restore_is_noticed() {
    let server = MySqlServer::logging();
    let case = MySqlCase::on(&server, TABLE);
    case.start("d", JOB);
    case.source.exec("update t set v = 1");
    // The file is left as if the server had died while it wrote a transaction: with all but the end of the last event.
    case.while_stopped(|| {
        case.source.exec("update t set v = 2");
        case.source.exec("update t set v = -1; set sql_log_bin = 0; update t set v = 2");
        let (file, size) = case.last_file();
        server.crash_and(&format!("truncate -s {} data/{file}", size - 5));
        case.source.disconnect();
        case.source.exec("update t set v = 3; update t set v = 4");
    });
    followed(case.load("d"));
    server.crash_and_back_up();
    case.source.disconnect();
    followed(case.change("d", "update t set v = 5"));
    case.has_had("0 1 2 3 4 5");

    // The other past has a file of the same name, with a transaction that ends in the same place.
    case.while_stopped(|| {
        server.restore();
        case.source.disconnect();
        case.source.exec("update t set v = 6; insert into t values (2, 0)");
    });
    case.load("d").says("restored").says("were lost");
    case.is_level();
    followed(case.change("d", "update t set v = 7 where id = 1")).counts("updated: 1");
}

#[test]
fn a_log_that_is_purged_reset_or_another_servers_is_a_gap() {
    let server = MySqlServer::logging_with(&["--sync-binlog=0"]);
    let case = MySqlCase::on(&server, TABLE);
    let reset = if case.source.is_mariadb() { "reset master" } else { "reset binary logs and gtids" };
    case.start("d", JOB);
    case.change("d", &format!("{reset}; update t set v = 1")).says("was reset").says("were lost");
    followed(case.change("d", "update t set v = 2"));
    case.while_stopped(|| {
        case.source.exec("update t set v = 3; flush binary logs");
        wait_until("the first file to go", || {
            case.source.exec(&format!("purge binary logs to '{}'", case.last_file().0));
            case.source.rows("show binary logs").len() == 1
        });
    });
    case.load("d").says("purged").says("were lost");
    case.has_had("0 1 2 3");
    let retained = case.get("/v1/connections/src").ok()["retained_bytes"].as_u64().unwrap();
    assert!(retained < case.last_file().1, "{retained}");

    server.crash_and(":");
    case.idle("d").says("sync_binlog");

    let successor = shared().database();
    successor.exec(TABLE);
    case.connection("src", successor.url());
    case.load("d").says("everything is read");
    successor.exec("update t set v = 4; update t set v = 5");
    followed(case.load("d"));
    case.has_had("0 1 2 3 0 4 5");
}

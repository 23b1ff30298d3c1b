//! Errors that must point at their cause.

use super::{MYSQL_TABLE, SCD1, TABLE, test_url};
use crate::support::{Link, MySqlServer, Rig, assert_contains};

#[test]
fn a_postgres_that_is_too_old_is_refused_by_its_version() {
    let rig = Rig::new();
    rig.source.exec(TABLE);
    let link = Link::to(&rig.source);
    link.pose_as_version(*b"11");
    assert_contains(&test_url(&rig, &link.url).problem(424, "source_error").to_string(), "is PostgreSQL 11");
    rig.job("dim", SCD1);
    rig.run("dim").failed("source_error").says("12 or later");
}

#[test]
fn a_kind_of_login_that_siltline_lacks_is_named() {
    let (rig, source) = (Rig::new(), MySqlServer::shared().database());
    if !source.value("select version()").contains("MariaDB") {
        return;
    }
    let user = source.name();
    source
        .exec(&format!("install soname 'auth_ed25519'; create user {user} identified via ed25519 using password('x')"));
    for host in ["localhost", "127.0.0.1"] {
        source.exec(&format!("create user {user}@'{host}' identified via ed25519 using password('x')"));
    }
    let problem = test_url(&rig, &source.url_as(&format!("{user}:x"))).problem(424, "source_error");
    assert_contains(problem["detail"].as_str().unwrap(), "ed25519");
    assert_contains(problem["hint"].as_str().unwrap(), "mysql_native_password");
}

#[test]
fn a_servers_time_limit_is_named() {
    let rig = Rig::new();
    rig.source.exec(&format!("{TABLE}; alter database {} set statement_timeout = '1s'", rig.source.name()));
    rig.job("dim", &format!("source: {{where: 'pg_sleep(30) is null'}}, {SCD1}"));
    rig.run("dim").failed("source_error").says("SET statement_timeout");

    let server = MySqlServer::new(&["--loose-max-statement-time=1", "--loose-max-execution-time=1000"]);
    let source = server.database();
    source.exec(MYSQL_TABLE);
    rig.connection("src", source.url());
    rig.job("dim", &format!("source: {{where: 'sleep(30 * id) = 0'}}, {SCD1}"));
    rig.run("dim").failed("source_error").says("`max_statement_time`");
}

#[test]
fn innodb_read_only_is_named() {
    if !MySqlServer::shared().database().value("select version()").contains("MariaDB") {
        return;
    }
    let (rig, server) = (Rig::new(), MySqlServer::new(&["--innodb-read-only"]));
    let source = server.database();
    // Only another engine can make a table there.
    source.exec("create table t (id int primary key, n int) engine = Aria; insert into t values (1, 1)");
    rig.connection("src", source.url());
    rig.job("dim", &format!("extract: {{method: watermark, column: n}}, {SCD1}"));
    rig.run("dim").succeeded().says("innodb_read_only");
    let in_innodb =
        "source: {table: mysql.innodb_table_stats}, target: {strategy: scd1, key: [database_name, table_name]}";
    rig.job("stats", &format!("extract: {{method: trigger}}, {in_innodb}"));
    rig.run("stats").failed("invalid_job").says("innodb_read_only");
}

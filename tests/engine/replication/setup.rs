//! What a source must have, what siltline leaves in it, and how it logs in.

use serde_json::json;

use super::super::case::Case;
use super::{HISTORY, JOB, SLOTS, TABLE, case, on};
use crate::support::{Authority, Cluster, Rig, assert_contains, wait_until};

const PUBLISHED: &str = "select tablename from pg_publication_tables order by 1";

#[test]
fn a_server_that_is_not_set_up_says_what_mends_it() {
    let server = Cluster::new();
    let case = on(&server, &format!("{TABLE} create role reader login; grant select on t to reader"));
    case.connection("src", &case.source.url_as("reader"));
    let tested = || case.post("/v1/connections/src/test", &json!({})).json()["replication_needs"].to_string();
    for remedy in ["wal_level = logical", "ALTER ROLE reader REPLICATION", "max_slot_wal_keep_size"] {
        assert_contains(&tested(), remedy);
        case.refuses(JOB, remedy);
    }
    server.configure("wal_level = logical\nsynchronous_standby_names = '*'\nsynchronous_commit = local");
    server.restart();
    case.source.disconnect();
    case.source.exec("alter role reader replication");
    case.put("/v1/connections/src", &json!({"url": case.source.url_as("reader"), "unbounded_wal": true})).ok();
    case.refuses(JOB, "synchronous_standby_names");
    case.source.exec("alter system set synchronous_standby_names = ''");
    case.source.exec("select pg_reload_conf()");
    wait_until("the server to be ready", || tested() == "[]");

    case.job("d", JOB);
    case.run("d").failed("source_error").says("install: manual");
    case.job("d", &JOB.replace("replication", "replication, install: manual"));
    case.fails("d", "invalid_job").says("install_capture");
    case.source.exec(&case.capture_script("d"));
    case.load("d");
    case.change("d", "update t set v = 'b'").counts("read: 1, updated: 1");
    case.delete("/v1/jobs/d");
    case.source.await_rows(SLOTS, &["0"]);
    case.source.expect(PUBLISHED, &["t"]);
}

#[test]
fn a_job_that_would_harm_the_application_or_misread_is_refused() {
    let case = case(
        "create table t (id int primary key, code text not null unique, name text); create table bare (id int, v int);
         create unlogged table volatile (id int primary key); create view seen as table t;
         create table parted (id int) partition by range (id); alter table parted replica identity full;
         insert into bare values (1, 0)",
    );
    for (table, culprit) in [
        ("bare", "REPLICA IDENTITY FULL"),
        ("volatile", "unlogged"),
        ("seen", "is a view"),
        ("parted", "no primary key"),
    ] {
        case.refuses(&format!("source: {{table: {table}}}, {JOB}"), culprit);
    }
    case.refuses(&JOB.replace("[id]", "[code]"), "does not cover `code`");
    let computed = format!("transform: [{{derive: {{k: lower(code)}}}}], {}", JOB.replace("[id]", "[k]"));
    case.refuses(&computed, "REPLICA IDENTITY FULL");
    case.refuses(&format!("source: {{where: id > 0}}, {JOB}"), "`filter` step");
    case.source.exec("update bare set v = 1");
    case.source.expect(&format!("select count(*), ({SLOTS}) from pg_publication"), &["0|0"]);
}

#[test]
fn a_warehouse_that_could_not_hold_every_change_is_refused() {
    let (source, other) = (Cluster::shared_logical().database(), Cluster::shared().database());
    let name = format!("{}_latin", other.name());
    other.exec(&format!("create database {name} encoding 'LATIN1' template template0"));
    let case = Case::on(Rig::on(source, Cluster::shared().session(&name), |launch| launch), TABLE);
    case.refuses(JOB, "not LATIN1");
}

#[test]
fn a_table_that_loses_its_identity_is_taken_out_so_that_the_application_can_write() {
    let case = case(TABLE);
    let login = case.source.name();
    case.source.exec(&format!(
        "create role {login} login replication; alter table t owner to {login}; grant create on database {login} to {login}"
    ));
    case.connection("src", &case.source.url_as(login));
    case.start("d", JOB);
    // That holds while the stream is down, too.
    case.source.exec(&format!("alter role {login} noreplication"));
    case.source.exec(&format!("select pg_terminate_backend(pid) from pg_stat_replication where usename = '{login}'"));
    case.warehouse.await_rows("select life is null from siltline.streams", &["t"]);
    case.source.exec("alter table t drop constraint t_pkey");
    wait_until("an update to pass", || case.source.try_rows("update t set v = 'b'").is_ok());
    case.source.exec(&format!("alter role {login} replication"));
    case.fails("d", "invalid_job").says("REPLICA IDENTITY");
    case.change("d", "alter table t add primary key (id)").says("had left the publication").counts("updated: 1");
}

#[test]
fn one_slot_serves_all_jobs_and_goes_with_the_last() {
    let case = case(&format!("{TABLE} create table u (id int primary key)"));
    case.start("d", JOB);
    case.start("twin", JOB);
    case.start("e", &format!("source: {{table: u}}, {JOB}"));
    case.source.expect(SLOTS, &["1"]);
    case.source.exec("insert into u values (1); update t set v = 'b'");
    case.load("twin");
    case.job("e", "source: {table: u}, target: {strategy: scd2, key: [id]}");
    case.source.await_rows(PUBLISHED, &["t"]);
    case.delete("/v1/jobs/twin");
    case.job("d", &format!("source: {{table: public.t}}, {JOB}"));
    case.change("d", "update t set v = 'c'");
    case.warehouse.expect(HISTORY, &["1|a|f", "1|b|f", "1|c|t"]);
    case.delete("/v1/jobs/d");
    case.delete("/v1/jobs/e");
    assert_eq!(case.delete("/v1/connections/src").status, 204);
    case.source.await_rows(&format!("select count(*), ({SLOTS}) from pg_publication"), &["0|0"]);
    case.warehouse.await_rows("select count(*) from siltline.streams", &["0"]);
    case.restart();
    case.warehouse
        .await_rows("select (select count(*) from siltline.inbox), count(*) from siltline.captures", &["0|0"]);
}

#[test]
fn a_write_that_spans_the_publishing_of_its_table_is_not_lost() {
    let server = Cluster::logical();
    let case = on(&server, &format!("{TABLE} create table u (id int primary key)"));
    case.start("e", &format!("source: {{table: u}}, {JOB}"));
    let writer = case.source.session();
    writer.exec("begin; insert into t values (2, 'early')");
    case.job("d", JOB);
    let run = case.queue("d", "");
    writer.await_blocked_session();
    // The application is held up only for a moment.
    case.source.exec("set lock_timeout = '5s'; insert into t values (3, 'other')");
    writer.exec("commit");
    case.finished(run).succeeded();
    case.change("d", "update t set v = 'late' where id = 2");
    case.warehouse.expect(HISTORY, &["1|a|t", "2|early|f", "2|late|t", "3|other|t"]);
}

#[test]
fn a_source_on_the_warehouses_own_server_does_not_wait_for_the_run_that_waits_for_it() {
    let server = Cluster::logical();
    let case = Case::on(Rig::on(server.database(), server.database(), |launch| launch), TABLE);
    case.warehouse.exec("create table own (id int primary key)");
    case.start("d", JOB);
    case.start("e", &format!("source: {{connection: warehouse, table: own}}, {JOB}"));
    case.change("d", "update t set v = 'b'").counts("updated: 1");
    case.warehouse.exec("insert into own values (1)");
    case.load("e").counts("read: 1, inserted: 1");
}

#[test]
fn the_stream_logs_in_and_trusts_as_other_connections_do() {
    let server = Cluster::logical();
    let case = on(&server, &format!("{TABLE} create role app login superuser password 'pä ss/'"));
    let root = server.require_tls();
    server
        .write("pg_hba.conf", "hostssl all app 127.0.0.1/32 scram-sha-256\nhostssl all postgres 127.0.0.1/32 trust\n");
    server.restart();
    case.source.disconnect();
    let (url, authority) = (case.source.url_as("app:p%C3%A4%20ss%2F"), tempfile::NamedTempFile::new().unwrap());
    std::fs::copy(&root, authority.path()).unwrap();
    let by_name = url.replace("127.0.0.1", "localhost");
    let verified = format!("{by_name}?sslmode=verify-full&sslrootcert={}", authority.path().display());
    case.job("d", JOB);
    for (number, url) in [&url, &format!("{url}?sslmode=require"), &verified].into_iter().enumerate() {
        case.connection("src", url);
        case.restart();
        case.change("d", &format!("update t set v = '{number}'"));
        case.source.expect("select usename, ssl from pg_stat_replication join pg_stat_ssl using (pid)", &["app|t"]);
    }
    // An ordinary connection is kept for a moment, so it is the stream that meets the other authority.
    std::fs::copy(Authority::new().root(), authority.path()).unwrap();
    case.source.exec("select pg_terminate_backend(pid) from pg_stat_replication");
    case.warehouse.await_rows("select error ->> 'message' like '%certificate%' from siltline.streams", &["t"]);
}

#[test]
fn init_proposes_it_only_where_nothing_more_is_needed() {
    let case = case(&format!("{TABLE} create table bare (id int); create table unique_only (id int not null unique)"));
    let method =
        |table| case.get(&format!("/v1/connections/src/suggest?table={table}")).ok()["extract"]["method"].take();
    assert_eq!(["t", "bare", "unique_only"].map(|table| method(table) == "replication"), [true, false, false]);
}

mod on_postgres_18 {
    use super::*;

    #[test]
    #[ignore = "needs PostgreSQL 18 in NEWER_PG_BIN"]
    fn a_generated_column_in_the_identity_never_keeps_the_application_from_writing() {
        let server = Cluster::newer();
        let case = on(&server, &format!("{TABLE} alter table t add size int generated always as (length(v)) stored"));
        case.start("d", JOB);
        case.change("d", "update t set v = 'bb'").counts("read: 1, updated: 1");
        case.source.exec("alter table t replica identity full");
        case.restart();
        wait_until("an update to pass", || case.source.try_rows("update t set v = 'c'").is_ok());
        case.fails("d", "invalid_job").says("generated column `size`");
        case.source.exec("update t set v = 'd'");
    }
}

//! Sources that give siltline as little as they can.

use super::case::Case;
use crate::support::{Cluster, Db};

const SHIPS: &str = "
    create table t (id int primary key, stamp timestamptz default now()); insert into t values (1, '2022-01-01');
    create table journal (entry serial, id int)";
const TARGET: &str = "target: {strategy: scd1, key: [id]}";

/// Makes the connection `src` log in as a new role, with `grants` in which `{role}` and `{database}` are filled in.
fn log_in_with(case: &Case, grants: &str) {
    let (role, database) = (format!("{}_reader", case.source.name()), case.source.name());
    case.source.exec(&format!("create role {role} login; revoke all on database {database} from public"));
    case.source.exec(&format!("grant connect on database {database} to {role}"));
    case.source.exec(&grants.replace("{role}", &role).replace("{database}", database));
    case.connection("src", &case.source.url_as(&role));
}

#[test]
fn select_alone_serves_every_method_but_trigger_and_still_sees_late_commits() {
    let case = Case::new(SHIPS);
    log_in_with(&case, "grant select on t, journal to {role}");
    case.start(
        "by_window",
        &format!("extract: {{method: window, column: stamp, every: 1d, start: '2022-01-01'}}, {TARGET}"),
    )
    .counts("inserted: 1");
    let jobs = [
        ("by_full", "method: full"),
        ("by_stamp", "method: watermark, column: stamp, lookback: 0s"),
        ("by_log", "method: log_table, table: journal, id: entry"),
    ];
    let slow = case.source.session();
    slow.exec("begin; insert into t values (2); insert into journal (id) values (2)");
    case.source.exec("insert into t values (3); insert into journal (id) values (3)");
    for (job, extract) in jobs {
        case.start(job, &format!("extract: {{{extract}}}, {TARGET}")).counts("inserted: 2");
    }
    slow.exec("commit");
    for (job, _) in jobs {
        case.load(job).counts("inserted: 1");
    }
}

#[test]
fn owning_the_table_and_creating_a_schema_serves_trigger() {
    let case = Case::new(SHIPS);
    log_in_with(&case, "alter table t owner to {role}; grant create on database {database} to {role}");
    case.start("d", &format!("extract: {{method: trigger}}, {TARGET}"));
    case.change("d", "insert into t values (2)").counts("read: 1, inserted: 1");
}

#[test]
fn select_and_a_dbas_script_serve_trigger() {
    let case = Case::new(SHIPS);
    log_in_with(&case, "grant select on t to {role}");
    let define = |source: &str| {
        case.job("d", &format!("source: {{{source}}}, extract: {{method: trigger, install: manual}}, {TARGET}"));
    };
    for (id, source, image) in [(2, "exclude: [stamp]", "(2,)"), (3, "", r#"(3,"2022-01-02 00:00:00+00")"#)] {
        define(source);
        case.run("d").failed("invalid_job").says("install_capture");
        case.source.exec(&case.capture_script("d"));
        case.load("d");
        let run =
            case.change("d", &format!("insert into t values ({id}, '2022-01-02')")).counts("read: 1, inserted: 1");
        assert_eq!(run["warnings"], serde_json::json!([]));
        let changes = case.source.value("select 'siltline_capture.t_' || 't'::regclass::oid");
        case.source.expect(&format!("select new_row from {changes} order by id desc limit 1"), &[image]);
    }
    define("exclude: [stamp]");
    case.load("d").says("have a DBA run");
    case.source.exec("alter table t disable trigger all");
    case.fails("d", "invalid_job").says("disabled");
}

#[test]
fn rows_hidden_by_a_policy_are_an_error_and_never_deletes() {
    let case = Case::new(SHIPS);
    case.source.exec("insert into t values (2)");
    log_in_with(&case, "grant select on t to {role}");
    case.start("d", "target: {strategy: scd1, key: [id], on_delete: delete}");
    case.source.exec("alter table t enable row level security; create policy few on t using (id = 1)");
    case.fails("d", "source_error").says("row-level security");
}

#[test]
fn a_query_cannot_write_to_its_source() {
    let case = Case::new("create sequence tickets");
    case.job("d", &format!("source: {{query: \"select nextval('tickets') as id\"}}, {TARGET}"));
    case.fails("d", "source_error").says("read-only");
}

#[test]
fn a_standby_cannot_see_open_transactions_so_lookback_covers_them() {
    let cluster = Cluster::new();
    let primary = Db::connect(&cluster.url("postgres"));
    primary.exec(SHIPS);
    let replica = cluster.standby();
    let standby = Db::connect(&replica.url("postgres"));
    let case = Case::new("");
    case.connection("src", standby.url());
    case.start("d", &format!("extract: {{method: watermark, column: stamp, lookback: 10m}}, {TARGET}"));
    let slow = primary.session();
    slow.exec("begin; insert into t values (2)");
    for (writer, statement, rows) in [(&primary, "insert into t values (3)", "2"), (&slow, "commit", "3")] {
        writer.exec(statement);
        standby.await_rows("select count(*) from t", &[rows]);
        case.load("d").counts("inserted: 1");
        case.idle("d");
    }
    replica.promote();
    case.idle("d").says("failed over");
}

#[test]
fn rows_are_not_followed_by_a_key_that_the_login_may_not_read() {
    let case =
        Case::new("create table t (id serial primary key, name text, seq serial); insert into t (name) values ('Ada')");
    log_in_with(&case, "grant select (name, seq) on t to {role}");
    case.start(
        "d",
        "source: {columns: [name, seq]}, extract: {method: watermark, column: seq}, \
         target: {strategy: scd1, key: [name], on_delete: delete}",
    );
    case.change("d", "insert into t (name) values ('Bo')").counts("inserted: 1");
}

#[test]
fn a_login_may_take_on_a_group_role_as_it_connects() {
    let case = Case::new(SHIPS);
    let group = "create role {role}_group; grant {role}_group to {role}; grant select on t to {role}_group";
    log_in_with(&case, &format!("{group}; alter role {{role}} set role = {{role}}_group"));
    case.start("d", &format!("extract: {{method: watermark, column: stamp}}, {TARGET}")).counts("inserted: 1");
}

//! Names, filters, queries, schema changes and the questions that are asked of a connection.

use serde_json::json;

use super::MySqlCase;
use crate::support::assert_contains;

#[test]
fn a_connection_is_tested_listed_and_gets_a_job_suggested() {
    let case = MySqlCase::new(
        "create table `Order Lines` (`Order` int, `a``b` int, updated_at datetime not null,
                                     primary key (`Order`), key (updated_at));
         insert into `Order Lines` values (1, 2, '2022-01-01'); create view recent as select * from `Order Lines`",
    );
    case.connection("src", &case.source.url().replace("mysql:", "mariadb:"));
    let server = case.post("/v1/connections/src/test", &json!({})).ok();
    assert_eq!((&server["database"], &server["standby"]), (&json!(case.source.name()), &json!(false)));
    let tables = case.get("/v1/connections/src/tables").items();
    assert_eq!(tables.iter().map(|table| &table["kind"]).collect::<Vec<_>>(), ["table", "view"]);
    let job = case.get("/v1/connections/src/suggest?table=order%20lines").ok();
    assert_eq!((&job["extract"]["column"], &job["target"]["key"]), (&json!("updated_at"), &json!(["Order"])));
    case.put("/v1/jobs/lines", &job).ok();
    case.run("lines").succeeded().counts("inserted: 1");
    assert_contains(&case.get("/v1/jobs/lines/sql?explain=true").ok().to_string(), r#""plan":"{"#);
    case.start("v", "source: {table: RECENT}, target: {strategy: replace}").counts("inserted: 1");
}

#[test]
fn mistakes_are_blamed_on_their_field() {
    let case = MySqlCase::new("create table t (id int); create table myisam (id int) engine = myisam");
    for (job, culprit) in [
        ("source: {table: tt}", "source.table"),
        ("source: {where: nothing > 1}", "source.where"),
        ("source: {query: 'select id, id from t'}", "source.query"),
        ("source: {query: 'select from t'}", "source.query"),
        ("source: {table: myisam}, extract: {method: trigger}", "extract.method"),
    ] {
        case.refuses(&format!("{job}, target: {{strategy: scd1, key: [id]}}"), culprit);
    }
    case.connection("src", &case.source.url_as("root:wrong"));
    case.job("d", "target: {strategy: replace}");
    case.fails("d", "source_error").says("Access denied");
}

#[test]
fn filters_are_in_mysqls_dialect_and_regroup_reads_whole_groups() {
    let case = MySqlCase::new(
        r"create table t (id int primary key, city varchar(9), note text);
          insert into t values (1, 'Oslo', ''), (2, 'Oslo', ''), (3, 'Rome', ''), (4, 'Rome', 'it\'s\nvoid')",
    );
    case.start(
        "d",
        r#"
        source: {where: "`note` not in ('it\\'s\nvoid', 'that\\'s all') # remark"}
        extract: {method: trigger, regroup: [city]}
        transform: [{aggregate: {by: [city], measures: {parcels: "count(*)"}}}]
        target: {strategy: scd1, key: [city], on_delete: delete}"#,
    );
    case.warehouse.expect("select city, parcels from d order by 1", &["Oslo|2", "Rome|1"]);
    case.change("d", "update t set city = 'Oslo' where id = 3").counts("updated: 1, deleted: 1");
    case.warehouse.expect("select city, parcels from d", &["Oslo|3"]);
}

#[test]
fn added_widened_and_dropped_columns_evolve_the_target() {
    let case = MySqlCase::new(
        "create table t (id int primary key, code varchar(2), scrap int, stamp int);
         insert into t values (1, 'ab', 7, 1), (2, 'cd', 8, 2)",
    );
    case.start("d", "extract: {method: watermark, column: stamp}, target: {strategy: scd2, key: [id]}");
    case.change(
        "d",
        "alter table t modify id int unsigned, modify code varchar(9), drop scrap, add tons int default 3",
    );
    case.warehouse.expect("select id, code, scrap, tons from d order by 1", &["1|ab|7|3", "2|cd|8|3"]);
    case.source.exec("alter table t modify tons text");
    case.fails("d", "schema_change").says("tons");
}

#[test]
fn cancelling_a_run_stops_its_query() {
    let case = MySqlCase::new("create table t (id int); insert into t values (1); do get_lock(database(), 0)");
    case.job("d", "source: {where: 'get_lock(database(), 600 + id) is not null'}, target: {strategy: replace}");
    let waiting = "select count(*) from information_schema.processlist where db = database() and state = 'User lock'";
    let id = case.queue("d", "");
    case.source.await_rows(waiting, &["1"]);
    case.post(&format!("/v1/runs/{id}/cancel"), &json!({})).ok();
    assert_eq!(case.finished(id).status(), "cancelled");
    case.source.await_rows(waiting, &["0"]);
}

#[test]
fn a_query_cannot_write_to_its_source() {
    let case = MySqlCase::new(
        "create table tickets (id serial);
         create function ticket() returns int begin insert into tickets values (); return 1; end",
    );
    case.job("d", "source: {query: select ticket() as id}, target: {strategy: replace}");
    case.fails("d", "source_error").says("READ ONLY");
}

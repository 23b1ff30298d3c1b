//! An erasure reaches the source's change table, and leaves other keys' changes as they were.

use serde_json::{Value, json};

use super::{assert_nowhere, erase};
use crate::engine::case::Case;
use crate::support::{MySqlDb, MySqlServer, Pooler, Run};

const PEOPLE: &str = "create table t (id int primary key, mail varchar(40), stage varchar(9))";
const HISTORY: &str = "extract: {method: trigger}, target: {strategy: scd2, key: [id], on_delete: close}";
const STATES: &str = "select id, mail, stage, dw_current from d order by id, dw_version";
/// Key 1 is given up for 3, and then taken over from 4.
const MOVES: [&str; 5] = [
    "insert into t values (1, 'secret', 'new'), (2, 'a,\"b\" (c)', 'new'), (4, 'four', 'new')",
    "update t set stage = 'paid' where id < 3",
    "update t set id = 3, mail = 'three' where id = 1",
    "update t set id = 1, mail = 'secret' where id = 4",
    "delete from t where id = 1",
];
const AFTER_MOVES: [&str; 4] = ["2|a,\"b\" (c)|new|f", "2|a,\"b\" (c)|paid|t", "3|three|paid|t", "4|four|new|f"];

/// How many of the change table's rows the erasure counts.
#[track_caller]
fn scrubbed(case: &Case, request: Value) -> i64 {
    let Run(run) = erase(case, "d", request).succeeded();
    let stores = run["erased"].as_array().unwrap().iter().filter(|erased| erased["store"] == "change_table");
    stores.map(|erased| erased["rows"].as_i64().unwrap()).sum()
}

fn started(source_sql: &str) -> Case {
    let case = Case::new(source_sql);
    case.start("d", HISTORY);
    case
}

fn change_table(case: &Case) -> String {
    case.source.value("select 'siltline_capture.' || tablename from pg_tables where tablename ~ '^t_[0-9]+$'")
}

fn images(case: &Case) -> Vec<String> {
    case.source.rows(&format!("select old_row, new_row from {} order by id", change_table(case)))
}

/// With the name of its change table.
fn started_on_mysql(source_sql: &str, definition: &str) -> (Case, MySqlDb, String) {
    let (case, source) = (Case::new(""), MySqlServer::shared().database());
    source.exec(source_sql);
    case.connection("src", source.url());
    case.start("d", definition);
    let changes = source.value("show tables like 'siltline%changes'");
    (case, source, changes)
}

#[test]
fn each_image_of_a_key_goes_through_a_pooler_and_beside_an_open_transaction() {
    let case = Case::new(PEOPLE);
    let pooler = Pooler::new(&case.source, "pool_mode = transaction");
    case.connection("src", &pooler.url);
    case.start("d", HISTORY);
    for change in ["truncate t"].iter().chain(&MOVES) {
        case.source.exec(change);
    }
    let others = format!("select xid, id, at from {} where concat(old_row, new_row) !~ 'secret'", change_table(&case));
    let (before, untouched, open) = (images(&case), case.source.rows(&others), case.source.session());
    open.exec("begin; insert into t values (5, 'five', 'new')");
    assert_eq!(scrubbed(&case, json!({"keys": [[1]], "dry_run": true})), 5);
    assert_eq!(images(&case), before);
    assert_eq!(scrubbed(&case, json!({"keys": [[1]]})), 5);
    open.exec("rollback");
    assert_nowhere(&case.source, "secret");
    let left = case.source.rows(&others);
    assert!(untouched.iter().all(|change| left.contains(change)));
    assert_eq!(images(&case).iter().filter(|images| *images == "~|~").count(), 1, "only the TRUNCATE has no image");
    case.load("d");
    case.warehouse.expect(STATES, &AFTER_MOVES);
}

#[test]
fn blanked_images_load_whatever_their_domain_partition_or_zone() {
    let case = Case::new(
        "create domain needed as text not null;
         create table t (id numeric, gone int, at timestamptz, mail needed, stage text, primary key (id, at)) partition by list (id);
         alter table t drop gone;
         create table one (stage text, mail needed, at timestamptz not null, id numeric not null);
         alter table t attach partition one for values in (1); create table rest partition of t default",
    );
    case.start("d", &HISTORY.replace("[id]", "[id, at]"));
    case.source.exec(
        "set timezone = 'Asia/Tokyo';
         insert into t select id, '2020-01-01 09:00', mail, 'a, b'
           from (values (1.00, 'secret, \"one\"'), (2, 'secret'), (3, 'three')) as given (id, mail)",
    );
    case.source.exec("update t set stage = 'paid'");
    let keys = json!([[1, "2020-01-01T00:00:00Z"], [2, "2020-01-01T00:00:00Z"], [3, "2020-01-01T09:00:00Z"]]);
    assert_eq!(scrubbed(&case, json!({"keys": keys, "columns": ["mail"]})), 4);
    assert_nowhere(&case.source, "secret");
    case.load("d").counts("rejected: 0");
    case.warehouse.expect(
        "select id::int, mail, stage from d where not dw_current order by id",
        &["1|~|a, b", "2|~|a, b", "3|three|a, b"],
    );
}

#[test]
fn images_from_before_a_change_of_columns_are_placed_or_give_way_to_stand_ins() {
    let case = started("create table t (early int, id text primary key, mail text)");
    for change in [
        "insert into t values (7, '1', 'secret'), (7, '2', 'two'), (7, 'x1', 'secret')",
        "delete from t where id = 'x1'; alter table t alter id type int using id::int, add stage text",
        "update t set stage = 'paid'",
        "alter table t drop early",
        "update t set stage = 'sent'",
    ] {
        case.source.exec(change);
    }
    assert_eq!(scrubbed(&case, json!({"keys": [["1"], ["x1"]], "columns": ["mail"]})), 5);
    assert_nowhere(&case.source, "secret");
    let images = images(&case);
    // Three fields may be the first three columns or the last three.
    for kept in ["~|+", "~|(7,2,two)", "(7,1,,)|(7,1,,paid)", "(7,2,two,)|(7,2,two,paid)", "(2,two,paid)|(2,two,sent)"]
    {
        assert!(images.iter().any(|images| images == kept), "{kept} is not among {images:?}");
    }
}

#[test]
fn the_changes_of_a_dropped_partition_and_of_a_replaced_table_are_reached() {
    let case = started(&format!(
        "{PEOPLE} partition by list (id);
         create table one (mail varchar(40), stage varchar(9), id int not null); alter table t attach partition one default"
    ));
    case.source
        .exec("insert into t values (1, 'secret', 'new'), (2, 'two', 'new'), (3, 'hidden', 'new'); drop table one");
    assert_eq!(scrubbed(&case, json!({"keys": [[1]]})), 1);
    assert_eq!(images(&case), ["~|+", "~|(two,new,2)", "~|(hidden,new,3)"]);
    case.source.exec(&format!("alter table t rename to earlier; {PEOPLE}"));
    erase(&case, "d", json!({"keys": [[3]]})).succeeded();
    assert_nowhere(&case.source, "hidden");
}

#[test]
fn an_erasure_outlasts_the_removal_of_a_replaced_tables_capture() {
    let case = started(PEOPLE);
    let former = case.source.value("select 'siltline_capture.t_' || 't'::regclass::oid");
    case.source.exec(&format!("drop table t; {PEOPLE}; insert into t values (1, 'hidden', 'new')"));
    case.load("d");
    let sweep = case.source.session();
    sweep.exec(&format!("begin; drop function {former}(), {former}(regclass); drop table {former}"));
    let erasure = Run(case.post("/v1/jobs/d/erase", &json!({"keys": [[1]]})).ok());
    let waiting =
        "select count(*) from pg_stat_activity where datname = current_database() and wait_event = 'relation'";
    case.source.await_rows(waiting, &["1"]);
    sweep.exec("commit");
    Run(case.get(&format!("/v1/runs/{}?wait=60", erasure.id())).ok()).succeeded();
    assert_nowhere(&case.warehouse, "hidden");
}

#[test]
fn values_stay_while_another_warehouse_reads_them() {
    let (case, other) = (started(PEOPLE), Case::new(""));
    other.connection("src", case.source.url());
    other.start("d", &format!("source: {{columns: [id, stage]}}, {HISTORY}"));
    case.source.exec("insert into t values (1, 'secret', 'new')");
    erase(&case, "d", json!({"keys": [[1]], "columns": ["mail"]}));
    assert_eq!(images(&case), ["~|(1,,new)"]);
    erase(&case, "d", json!({"keys": [[1]]}));
    assert_eq!(images(&case), ["~|(1,,new)"]);
}

#[test]
fn a_login_from_before_the_script_granted_update_is_told_what_it_lacks() {
    let case = Case::new(PEOPLE);
    let login = format!("{}_reader", case.source.name());
    case.source.exec(&format!("create role {login} login; grant select on t to {login}"));
    case.connection("src", &case.source.url_as(&login));
    case.job("d", &HISTORY.replace("trigger", "trigger, install: manual"));
    let script = case.capture_script("d");
    case.source.exec(&script);
    case.load("d");
    case.source.exec("insert into t values (1, 'hidden', 'new'), (2, 'secret', 'new')");
    let changes = change_table(&case);
    case.source.exec(&format!("revoke update on {changes} from {login}"));
    assert_eq!(scrubbed(&case, json!({"keys": [[1]]})), 1);
    let blanking = json!({"keys": [[2]], "columns": ["mail"]});
    erase(&case, "d", blanking.clone()).says(&format!("GRANT UPDATE, DELETE ON {changes} TO {login}"));
    assert_eq!(images(&case), ["~|(2,secret,new)"]);
    case.source.exec(&script);
    assert_eq!(scrubbed(&case, blanking), 1);
    assert_eq!(images(&case), ["~|(2,,new)"]);
}

#[test]
fn later_changes_of_an_erased_key_are_scrubbed_by_the_load_that_meets_them() {
    let (case, (on_mysql, source, changes)) = (started(PEOPLE), started_on_mysql(PEOPLE, HISTORY));
    for case in [&case, &on_mysql] {
        erase(case, "d", json!({"keys": [[1]]})).succeeded();
    }
    case.change("d", MOVES[0]);
    assert_nowhere(&case.source, "secret");
    assert_eq!(images(&case).len(), 2);
    source.exec(MOVES[0]);
    on_mysql.load("d");
    source.expect(&format!("select id from {changes} order by id"), &["2", "4"]);
}

#[test]
fn in_mysql_each_image_of_a_key_goes_beside_an_open_transaction() {
    let (case, source, changes) = started_on_mysql(PEOPLE, HISTORY);
    let open = source.session();
    open.exec("begin; insert into t values (9, 'nine', 'new')");
    for change in MOVES {
        source.exec(change);
    }
    let others = source.rows(&format!("select * from {changes} where id <> 1"));
    assert_eq!(scrubbed(&case, json!({"keys": [[1]], "dry_run": true})), 6);
    assert_eq!(scrubbed(&case, json!({"keys": [[1]]})), 6);
    open.exec("rollback");
    assert_eq!(source.rows(&format!("select * from {changes}")), others);
    case.load("d");
    case.warehouse.expect(STATES, &AFTER_MOVES);
}

#[test]
fn in_mysql_columns_are_blanked_by_exact_key_and_in_images_that_have_none() {
    let (case, source, changes) = started_on_mysql(
        "create table t (id varchar(4) character set latin1, n bigint, mail text, stage text, primary key (id, n))",
        &HISTORY.replace("[id]", "[id, n]"),
    );
    let other = Case::new("");
    other.connection("src", source.url());
    other.start("d", &format!("source: {{columns: [id, n, stage]}}, {}", HISTORY.replace("[id]", "[id, n]")));
    source
        .exec("insert into t values ('é', 9007199254740993, 'secret', 'new'), ('é', 9007199254740992, 'near', 'new')");
    source.exec("update t set id = 'É', mail = 'upper' where mail = 'secret'");
    let (keys, mails) =
        (json!([["é", 9007199254740993_i64]]), format!("select dw_sign, mail from {changes} order by dw_id"));
    assert_eq!(scrubbed(&case, json!({"keys": keys, "columns": ["mail"]})), 2);
    erase(&case, "d", json!({"keys": keys, "columns": ["stage"]}));
    source.expect(&mails, &["1|~", "1|near", "-1|~", "1|upper"]);
    source.expect(&format!("select distinct stage from {changes}"), &["new"]);

    let (case, source, changes) = started_on_mysql(PEOPLE, HISTORY);
    source
        .exec("alter table t modify id bigint; insert into t values (5000000000, 'secret', 'new'), (2, 'two', 'new')");
    assert_eq!(scrubbed(&case, json!({"keys": [[1]], "columns": ["mail"]})), 1);
    source.expect(
        &format!("select dw_sign, id, mail, stage from {changes} order by dw_id"),
        &["3|~|~|new", "1|2|two|new"],
    );
}

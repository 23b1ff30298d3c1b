//! Each kind of source and each method gives the same hashes, and shows no clear value.

use std::fs;

use tempfile::TempDir;

use super::super::case::Case;
use super::{MASK, SCD2, SECRET, TABLE, assert_hidden, case, expect, hash, holders, keyed};
use crate::support::{MySqlServer, Rig};

const ALL: &str = "mask: {email: hash, code: hash, n: hash, big: hash, day: hash, uid: hash}";
const VALUES: &str = "select email, code, n, big, day, uid from d order by id";
const UID: &str = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11";

#[track_caller]
fn has_the_usual_hashes(case: &Case) {
    let first = format!("<a\\\t\u{e9}@secret>|<ab>|<42>|<18000000000000000000>|<2024-02-29>|<{UID}>");
    expect(case, VALUES, &[&first, "~|~|~|~|~|~"]);
    case.warehouse.expect("select distinct pg_typeof(n), pg_typeof(day) from d", &["text|text"]);
    assert_hidden(case);
}

#[test]
fn postgres_values_are_hashed_as_it_casts_them_to_text() {
    let case = case(&format!(
        r"create table t (id int primary key, email text, code char(5), n smallint, big numeric(20,0), day date, uid uuid);
          insert into t values (1, e'a\\\té@secret', 'ab', 42, 18e18, '2024-02-29', '{UID}'); insert into t values (2)"
    ));
    case.start("d", &format!("source: {{{ALL}}}, {SCD2}"));
    has_the_usual_hashes(&case);

    let odd = "(3, '', '', -7, 0, '0044-03-15 BC'), (4, ' a ', ' a', 0, -10001, 'infinity'), (5, 'x', 'x', 1, 'NaN', '300000-01-01')";
    case.change("d", &format!("insert into t values {odd}")).counts("inserted: 3, updated: 0");
    for column in ["email", "code", "n", "big", "day"] {
        let clear = case.source.rows(&format!("select {column}::text from t where id > 2 order by id"));
        let hashes: Vec<_> = clear.iter().map(|text| hash(text)).collect();
        assert_eq!(case.warehouse.rows(&format!("select {column} from d where id > 2 order by id")), hashes);
    }
}

#[test]
fn mysql_gives_the_same_hashes_when_read_and_from_its_triggers_and_its_log() {
    let server = MySqlServer::logging_with(&[]);
    for method in ["full", "trigger", "replication"] {
        let (case, source) = (case(""), server.database());
        let uuid = if source.is_mariadb() { "uuid" } else { "char(36)" };
        source.exec(&format!(
            "create table t (id int primary key, email text, code char(5), n int(6) zerofill, big bigint unsigned,
                             day date, uid {uuid}) charset utf8mb4;
             insert into t (id) values (2)",
        ));
        case.connection("src", source.url());
        case.start("d", &format!("source: {{{ALL}}}, extract: {{method: {method}}}, {SCD2}"));
        source.exec(&format!(
            r"insert into t values (1, 'a\\\té@secret', 'ab', 42, 18000000000000000000, '2024-02-29', '{UID}')"
        ));
        case.load("d").counts("inserted: 1");
        has_the_usual_hashes(&case);
        case.untouched("d", "mode: verify").succeeded();
    }
}

#[test]
fn a_bad_value_in_mysql_does_not_name_its_masked_key() {
    let (case, source) = (case(""), MySqlServer::shared().database());
    source.exec(r"create table t (email varchar(20) primary key, v text); insert into t values ('ann@secret', 'a\0')");
    case.connection("src", source.url());
    case.job("d", &format!("{MASK}, target: {{strategy: scd1, key: [email]}}"));
    case.run("d").failed("bad_value").says("not shown");
    case.job("d", "source: {mask: {email: hash}, on_bad_value: reject}, target: {strategy: scd1, key: [email]}");
    assert_eq!(case.rejected(&case.load("d"), "email"), [hash("ann@secret")]);
    assert_hidden(&case);
}

fn folder() -> (Case, TempDir) {
    let root = TempDir::new().unwrap();
    let rig = Rig::with(|launch| keyed(launch).env("SILTLINE_FILE_ROOTS", root.path().to_str().unwrap()));
    rig.connection("src", &format!("file://{}", root.path().display()));
    (Case::on(rig, "select"), root)
}

#[test]
fn files_give_the_same_hashes_and_their_faults_quote_nothing() {
    let (case, root) = folder();
    let write = |name: &str, rows: &str| {
        fs::write(root.path().join(name), format!("id,email,code,n,big,day,uid,gone\n{rows}\n")).unwrap()
    };
    let define = |more: &str| {
        let types = "types: {id: integer, n: bigint, big: 'numeric(20,0)', day: date, uid: uuid}";
        let source =
            format!("source: {{files: '*', {types}, {ALL}, exclude: [gone], deleted_when: gone = 'y', {more}}}");
        case.job("d", &format!("{source}, extract: {{method: files, settle: 0s}}, {SCD2}"));
    };
    let uid = UID.to_uppercase();
    write("1.csv", &format!("1,a\\\t\u{e9}@secret,ab,042,18000000000000000000,2024-02-29,{uid},\n2,,,,,,,\n3,,,,,,,y"));
    define("");
    case.load("d").counts("inserted: 2");
    has_the_usual_hashes(&case);

    write("2.csv", "4,,,shifted@secret,,,,");
    case.run("d").failed("bad_value").says("line 2");
    define("on_bad_value: set_null");
    case.load("d").counts("inserted: 1").says("was set to NULL");
    assert_hidden(&case);
}

#[test]
fn dumps_that_were_loaded_in_the_clear_are_masked_before_the_next() {
    let (case, root) = folder();
    let dump = |day: u32, email: &str| {
        fs::write(root.path().join(format!("2024-01-0{day}.csv")), format!("email,v\n{email}@secret,{day}\n")).unwrap()
    };
    let rest = "extract: {method: files, each: snapshot, dated_by: '%F', settle: 0s}, \
                target: {strategy: scd2, key: [email], on_delete: close, max_delete_ratio: 1}";
    dump(1, "ann");
    case.start("d", &format!("source: {{files: '*'}}, {rest}"));
    dump(2, "ann");
    dump(3, "bob");
    case.job("d", &format!("source: {{files: '*', mask: {{email: hash}}}}, {rest}"));
    case.untouched("d", "dry_run: true").counts("inserted: 1, updated: 1, deleted: 1");
    case.load("d").counts("inserted: 1, updated: 1, deleted: 1");
    expect(&case, "select email, v from d order by v", &["<ann@secret>|1", "<ann@secret>|2", "<bob@secret>|3"]);
    assert_hidden(&case);
}

#[test]
fn every_method_reads_changes_masked() {
    let methods = ["full", "watermark, column: at", "trigger", "log_table, table: log, id: entry, log_key: [id]"];
    for method in methods {
        let case = case(&format!("{TABLE} create table log (entry serial, id int)"));
        case.start(
            "d",
            &format!("{MASK}, extract: {{method: {method}}}, checks: [{{name: some, sql: n > 0}}], {SCD2}"),
        );
        case.source.exec(
            "update t set email = 'new@secret', at = now() where id = 1; update t set n = 0, at = now() where id = 3;
             insert into log (id) values (1), (3)",
        );
        case.untouched("d", "dry_run: true").counts("updated: 1, rejected: 1");
        let run = case.load("d").counts("updated: 1, rejected: 1");
        assert_eq!(case.rejected(&run, "email"), [hash("bob@secret")]);
        let history = ["1|<ann@secret>", "1|<new@secret>", "2|~", "3|<bob@secret>"];
        expect(&case, "select id, email from d order by id, dw_version", &history);
        assert_hidden(&case);
        case.revert(run.id()).succeeded();
        expect(&case, "select email from d where id = 1", &["<ann@secret>"]);
    }
}

#[test]
fn windows_are_replaced_masked() {
    let case = case(&format!("{TABLE} update t set at = now() - interval '3 days'"));
    case.start(
        "d",
        &format!("{MASK}, extract: {{method: window, column: at, every: 1d}}, target: {{strategy: replace}}"),
    );
    expect(&case, "select email from d order by id", &["<ann@secret>", "~", "<bob@secret>"]);
    assert_hidden(&case);
}

#[test]
fn a_table_of_the_warehouse_is_followed_by_a_masked_key() {
    let case = case(TABLE);
    case.start("raw", "target: {strategy: scd1, key: [id], on_delete: delete}");
    case.start(
        "d",
        "source: {connection: warehouse, table: raw, columns: [id, email], mask: {id: hash, email: hash}}, \
         extract: {method: upstream}, target: {strategy: scd1, key: [id], on_delete: delete}",
    );
    case.change("raw", "update t set email = 'new@secret' where id = 1; delete from t where id = 3");
    let run = case.load("d").counts("updated: 1, deleted: 1, unchanged: 0");
    assert_eq!(run["warnings"], serde_json::json!([]));
    expect(&case, "select id, email from d order by email", &["<1>|<new@secret>", "<2>|~"]);
    assert!(!holders(&case.warehouse, SECRET).contains(&"d".to_owned()));
}

#[test]
fn an_error_of_the_source_quotes_nothing() {
    let case = case(TABLE);
    case.job(
        "d",
        &format!("source: {{query: 'select id, email, email::int as v from t', mask: {{email: hash}}}}, {SCD2}"),
    );
    case.run("d").failed("source_error").says("not shown");
    assert_hidden(&case);
}

#[test]
fn a_renamed_column_stays_masked_or_stops_the_job() {
    let case = case(TABLE);
    case.start("d", &format!("{MASK}, {SCD2}"));
    case.change("d", "alter table t rename email to mail").quiet();
    case.change("d", "alter table t add email text default 'added@secret'");
    expect(&case, "select mail, email from d where id = 1", &["<ann@secret>|<added@secret>"]);
    case.source.exec("alter table t rename to old; create table t as select id, mail as m, n, at from old");
    case.fails("d", "invalid_job").says("has no column `email`");
    assert_hidden(&case);
}

#[test]
fn what_cannot_be_masked_is_refused_by_name() {
    let case = case(TABLE);
    case.refuses(&format!("source: {{mask: {{emial: hash}}}}, {SCD2}"), "has no column `emial`");
    case.refuses(&format!("source: {{mask: {{email: blur}}}}, {SCD2}"), "source.mask");
    case.refuses(&format!("source: {{mask: {{at: hash}}}}, {SCD2}"), "`at` is timestamptz");
    case.refuses(
        &format!("source: {{mask: {{n: hash}}}}, extract: {{method: watermark, column: n}}, {SCD2}"),
        "no order",
    );
    case.refuses("source: {mask: {at: hash}}, target: {strategy: scd2, key: [id], effective: at}", "target.effective");
    case.refuses(
        &format!(
            "source: {{mask: {{email: hash}}, deleted_when: email is null}}, extract: {{method: replication}}, {SCD2}"
        ),
        "source.deleted_when",
    );
}

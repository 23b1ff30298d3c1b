//! A masked business key, which cannot be looked up in the source, and the daemon's own key.

use super::super::case::Case;
use super::{MASK, SCD2, TABLE, assert_hidden, case, expect, keyed};
use crate::support::{MySqlServer, Rig};

const PEOPLE: &str =
    "create table t (id int primary key, email text not null unique, n int default 1, at timestamptz default now());
                      create index on t (at); insert into t values (1, 'ann@secret'), (2, 'bob@secret');";
const BY_EMAIL: &str = "target: {strategy: scd1, key: [email], on_delete: delete, max_delete_ratio: 1}";
const WATERMARK: &str = "extract: {method: watermark, column: at}";

#[test]
fn a_row_that_leaves_its_masked_key_is_followed() {
    let case = case(PEOPLE);
    case.start("d", &format!("{MASK}, {WATERMARK}, {BY_EMAIL}"));
    let run = case.change("d", "update t set n = 2, at = now() where id = 1").counts("updated: 1");
    assert_eq!(run["warnings"], serde_json::json!([]));
    let run = case.change("d", "update t set email = 'new@secret', at = now() where id = 1");
    run.counts("inserted: 1, deleted: 1").says("left a masked key");
    expect(&case, "select email from d order by id", &["<new@secret>", "<bob@secret>"]);
    assert_hidden(&case);
}

#[test]
fn the_row_index_has_no_plain_digest_of_a_masked_column() {
    let case = case(
        "create table t (email text primary key, g int, at timestamptz default now()); insert into t values ('ann@secret', 1)",
    );
    let rest = "extract: {method: watermark, column: at, regroup: [g]}, target: {strategy: replace}";
    case.start("d", &format!("{MASK}, {rest}"));
    let plain = "encode(substr(sha256('(ann@secret)'), 1, 16), 'hex')::uuid";
    case.warehouse.expect(&format!("select dw_row_id = {plain} from siltline.row_index_1"), &["f"]);
    case.change("d", "update t set g = 2, at = now()");
    expect(&case, "select email, g from d", &["<ann@secret>|2"]);
}

#[test]
fn a_rejected_row_with_a_masked_key_is_loaded_once_its_member_has_come() {
    let case = case(&format!("{PEOPLE} create table kinds (n int primary key); insert into kinds values (7)"));
    case.start("kinds", "source: {table: kinds}, target: {strategy: scd1, key: [n]}");
    let lookup = "transform: [{lookup: {job: kinds, match: {n: n}, as: kind_key, missing: reject}}]";
    case.start("d", &format!("{MASK}, {WATERMARK}, {lookup}, {BY_EMAIL}")).counts("rejected: 2");
    case.change("kinds", "insert into kinds values (1)");
    case.load("d").counts("inserted: 2").says("masked column");
    assert_hidden(&case);
}

#[test]
fn a_standing_reject_is_no_news_to_a_continuous_job() {
    let case = case(&format!("{PEOPLE} update t set n = 0 where id = 1"));
    let job = format!("{MASK}, extract: {{method: trigger}}, checks: [{{name: some, sql: n > 0}}], {BY_EMAIL}");
    case.start("d", &job).counts("rejected: 1");
    case.job("d", &format!("{job}, schedule: {{continuous: true}}"));
    case.warehouse.await_rows("select quiet_at is not null from siltline.looks", &["t"]);
    case.source.exec("update t set n = 1");
    case.warehouse.await_rows("select count(*) from d", &["2"]);
}

#[test]
fn a_row_of_mysql_is_followed_by_a_masked_column() {
    let (case, source) = (case(""), MySqlServer::shared().database());
    source.exec(
        "create table t (email varchar(20) primary key, g int, at timestamp(6) default now(6) on update now(6));
         insert into t (email, g) values ('ann@secret', 1), ('bob@secret', 3)",
    );
    case.connection("src", source.url());
    case.start(
        "d",
        &format!("{MASK}, extract: {{method: watermark, column: at, regroup: [g]}}, target: {{strategy: replace}}"),
    );
    source.exec("update t set g = 2 where g = 1");
    case.load("d");
    expect(&case, "select email, g from d order by g", &["<ann@secret>|2", "<bob@secret>|3"]);
}

#[test]
fn a_join_by_hashes_follows_the_other_table() {
    let case = case(&format!(
        "{PEOPLE} create table u (email text primary key, v int); insert into u values ('ann@secret', 1)"
    ));
    case.start("u", "source: {table: u, mask: {email: hash}}, target: {strategy: scd1, key: [email]}");
    let join = "transform: [{join: {table: u, match: {email: email}, take: {v: v}}}]";
    case.start("d", &format!("{MASK}, {WATERMARK}, {join}, target: {{strategy: scd1, key: [id]}}"));
    case.change("u", "update u set v = 2");
    case.load("d").counts("updated: 1").says("masked column");
    case.warehouse.expect("select v from d where id = 1", &["2"]);
    assert_hidden(&case);
}

#[test]
fn a_full_compare_finds_the_same_with_every_short_cut() {
    let rig = Rig::with(|launch| keyed(launch).env("SILTLINE_SHORT_CUTS", "eager"));
    let case =
        Case::on(rig, &format!("{PEOPLE} insert into t select i, i || '@secret' from generate_series(3, 6000) i"));
    case.start("d", SCD2);
    case.job("d", &format!("{MASK}, {SCD2}"));
    case.load("d").quiet();
    case.start("e", &format!("{MASK}, {BY_EMAIL}"));
    case.source.exec("update t set n = 2 where id = 5; delete from t where id = 6");
    for job in ["d", "e"] {
        case.load(job).counts("inserted: 0, updated: 1, deleted: 1");
    }
    assert_hidden(&case);
}

#[test]
fn a_missing_or_changed_key_stops_the_job() {
    let case = case(TABLE);
    case.start("d", &format!("{MASK}, {SCD2}"));
    let loaded = case.contents("d");
    case.daemon.kill();
    case.another().start().run("d").failed("invalid_job").says("SILTLINE_MASK_KEY is not set");

    let other = case.another().env("SILTLINE_MASK_KEY", "another").start();
    for request in ["", "dry_run: true", "mode: full, force: true"] {
        other.run_with("d", request).failed("invalid_job").says("SILTLINE_MASK_KEY is not the key");
    }
    assert_eq!(case.contents("d"), loaded);
    other.job("e", &format!("{MASK}, {SCD2}"));
    other.run("e").succeeded().says("will not join those of `d`");
    case.warehouse.exec("truncate d");
    other.run("d").succeeded();
    case.warehouse.expect("select count(*) from d join e using (email)", &["2"]);
}

#[test]
fn a_key_with_erasures_keeps_its_form() {
    let case = case(PEOPLE);
    case.start("d", BY_EMAIL);
    case.erase("d", "erase", &serde_json::json!({"keys": [["cy@secret"]]})).succeeded();
    case.job("d", &format!("{MASK}, {BY_EMAIL}"));
    case.fails("d", "invalid_job").says("keys have been erased");
    case.job("d", &format!("source: {{mask: {{n: hash}}}}, {BY_EMAIL}"));
    case.load("d").quiet();
}

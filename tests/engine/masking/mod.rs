//! `source.mask`. Every value that must not be seen has `SECRET` in it.

mod erasure;
mod keys;
mod replication;
mod rewrite;
mod sources;

use hmac::{Hmac, KeyInit, Mac};
use itertools::Itertools;
use sha2::Sha256;

use super::case::Case;
use crate::support::{Cluster, Daemon, Db, Launch, Rig};

const KEY: &str = "the key of these tests";
const SECRET: &str = "@secret";
const MASK: &str = "source: {mask: {email: hash}}";
const SCD2: &str = "target: {strategy: scd2, key: [id], on_delete: close}";
const TABLE: &str =
    "create table t (id int primary key, email varchar(40), n int default 1, at timestamptz default now());
                     insert into t values (1, 'ann@secret'), (2, null), (3, 'bob@secret');";

fn keyed(launch: Launch) -> Launch {
    launch.env("SILTLINE_MASK_KEY", KEY)
}

fn case(source_sql: &str) -> Case {
    Case::on(Rig::with(keyed), source_sql)
}

fn logical_case(source_sql: &str) -> Case {
    Case::on(Rig::on(Cluster::shared_logical().database(), Cluster::shared().database(), keyed), source_sql)
}

fn hash(text: &str) -> String {
    hex::encode(Hmac::<Sha256>::new_from_slice(KEY.as_bytes()).unwrap().chain_update(text).finalize().into_bytes())
}

/// Asserts a query's rows, in which `<text>` stands for the hash of that text.
#[track_caller]
fn expect(case: &Case, sql: &str, rows: &[&str]) {
    let part = |(at, text): (usize, &str)| if at % 2 == 1 { hash(text) } else { text.to_owned() };
    let rows = rows.iter().map(|row| row.split(['<', '>']).enumerate().map(part).join("")).collect_vec();
    assert_eq!(case.warehouse.rows(sql), rows, "{sql}");
}

/// The warehouse's tables that have `text` in some row.
fn holders(warehouse: &Db, text: &str) -> Vec<String> {
    let tables = warehouse.rows(
        "select oid::regclass from pg_class
          where relkind = 'r' and relpersistence <> 't' and relnamespace in ('public'::regnamespace, 'siltline'::regnamespace)",
    );
    let search = |table| format!("select '{table}' from {table} as whole where strpos(whole::text, '{text}') > 0");
    warehouse.rows(&format!("{} order by 1", tables.iter().map(search).join(" union ")))
}

/// What the daemon has logged, and tells of the job `d` and of every run.
fn told(case: &Case, daemon: &Daemon) -> String {
    let runs = case.warehouse.rows("select id from siltline.runs");
    let paths = runs.iter().flat_map(|id| ["", "/rejects", "/sql"].map(|part| format!("/v1/runs/{id}{part}")));
    let paths = paths.chain(["", "/sql?explain=true"].map(|part| format!("/v1/jobs/d{part}")));
    paths.map(|path| daemon.get(&path).text).chain([daemon.logs()]).join("\n")
}

#[track_caller]
fn assert_hidden(case: &Case) {
    let told = told(case, &case.daemon);
    for text in [SECRET, KEY] {
        assert_eq!(holders(&case.warehouse, text), [""; 0], "the tables with `{text}`");
        assert!(!told.contains(text), "`{text}` is in {told}");
    }
}

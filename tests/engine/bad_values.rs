//! Values that a PostgreSQL source holds and the warehouse cannot.

use super::case::Case;
use crate::support::{Cluster, Db, Rig};

fn any_bytes() -> (Case, Db) {
    let case = Case::new("");
    let name = format!("{}_bytes", case.source.name());
    case.source.exec(&format!("create database {name} encoding 'SQL_ASCII' template template0"));
    let source = Cluster::shared().session(&name);
    source.exec(
        r"create table t (id numeric primary key, port text, calls text[], seq serial);
          insert into t values (1, 'Málaga', '{Cádiz,NULL}'), (-4417.5, E'caf\351', null), (3, 'Cork', array[E'\377'])",
    );
    case.connection("src", source.url());
    (case, source)
}

fn job(policy: &str, method: &str) -> String {
    format!(
        "source: {{on_bad_value: {policy}}}, extract: {{method: {method}}}, target: {{strategy: scd2, key: [id], on_delete: close}}"
    )
}

#[test]
fn bytes_that_are_not_utf8_fail_the_run_become_null_or_are_rejected() {
    let (case, source) = any_bytes();
    case.job("strict", &job("fail", "full"));
    case.fails("strict", "bad_value").says("`port`").says("id = -4417.5");
    case.start("lenient", &job("set_null", "full")).says("`calls`");
    case.warehouse.expect("select port, calls from lenient order by id", &["~|~", "Málaga|{Cádiz,NULL}", "Cork|~"]);

    let jobs = [("whole", "full"), ("rising", "watermark, column: seq"), ("captured", "trigger")];
    for (name, method) in jobs {
        case.start(name, &job("reject", method)).counts("inserted: 1, rejected: 2");
    }
    source.exec(r"update t set port = 'Café' where id < 0; update t set port = E'\351', seq = default where id = 1");
    for (name, _) in jobs {
        case.load(name).counts("inserted: 1, deleted: 0");
        case.warehouse.expect(&format!("select port from {name} where dw_current order by id"), &["Café", "Málaga"]);
    }
}

mod on_postgres_18 {
    use super::*;

    #[test]
    #[ignore = "needs PostgreSQL 18 in NEWER_PG_BIN"]
    fn an_infinite_interval_is_a_bad_value_only_for_a_warehouse_that_has_none() {
        let server = Cluster::newer();
        let case = Case::on(Rig::on(server.database(), Cluster::shared().database(), |launch| launch), "");
        let has_them = |db: &Db| db.try_rows("select interval 'infinity'").is_ok();
        case.source.exec(
            "create table t (id int primary key, stay interval, stays interval[]);
         insert into t values (1, '2147483647 mons 2147483647 days', '{1 day}'), (2, 'infinity', null),
                              (3, null, '{NULL,-infinity}')",
        );
        case.job("strict", &job("fail", "full"));
        if has_them(&case.warehouse) {
            case.load("strict");
            return case.same("select id, stay, stays from strict", "table t");
        }
        case.fails("strict", "bad_value").says("infinite interval").says("id = 2");
        case.start("lenient", &job("set_null", "full")).says("`stays`");
        case.warehouse.expect("select id from lenient where stay is null and stays is null order by 1", &["2", "3"]);
        case.start("captured", &job("reject", "trigger")).counts("inserted: 1, rejected: 2");
        case.change("captured", "update t set stay = '1 day', stays = null")
            .counts("inserted: 2, updated: 1, rejected: 0");
    }

    #[test]
    #[ignore = "needs PostgreSQL 18 in NEWER_PG_BIN"]
    fn a_not_null_that_is_not_valid_proves_nothing() {
        let server = Cluster::newer();
        let case = Case::on(
            Rig::on(server.database(), Cluster::shared().database(), |launch| launch),
            "create table t (id int unique); insert into t values (1), (null); alter table t add not null id not valid",
        );
        case.job("d", "target: {strategy: scd1, key: [id]}");
        case.fails("d", "null_key");
    }
}

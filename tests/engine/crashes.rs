//! `kill -9` in the middle of a load.

use super::case::Case;
use crate::support::Db;

/// Reading row 15,000 waits for advisory lock 1.
const GATED: &str = "
    create table ships as select n as id, md5(n::text) as port, timestamptz '2020-01-01' as since
                            from generate_series(1, 20000) as n;
    create function gate(id int) returns int stable language plpgsql
        as 'begin if id = 15000 then perform pg_advisory_xact_lock_shared(1); end if; return id; end';
    create view t as select gate(id) as id, port, since from ships";
const JOB: &str = "target: {strategy: scd2, key: [id], effective: since}";

/// Loads `calm`, then kills the load of `killed` once it waits for the lock that `hold` takes in `db`.
fn interrupt(case: &Case, db: &Db, hold: &str) {
    let calm = case.load("calm");
    let holder = db.session();
    holder.exec(&format!("begin; {hold}"));
    let id = case.queue("killed", "");
    holder.await_blocked_session();
    case.kill();
    holder.exec("rollback");
    case.restart();
    let resumed = case.finished(id).succeeded();
    assert_eq!((&resumed["attempt"], &resumed["rows"]), (&2.into(), &calm["rows"]));
    let digest = |table| {
        case.warehouse.value(&format!(
            "select count(*), md5(string_agg((id, port, dw_valid_from, dw_valid_to)::text, '' order by id, dw_version))
               from {table}"
        ))
    };
    assert_eq!(digest("killed"), digest("calm"));
    case.assert_sound_history("killed");
}

#[test]
fn a_load_killed_while_reading_or_writing_ends_like_an_undisturbed_one() {
    let case = Case::new(GATED);
    case.job("calm", JOB);
    case.job("killed", JOB);
    interrupt(&case, &case.source, "select pg_advisory_xact_lock(1)");
    case.source.exec("update ships set port = 'moved', since = '2021-01-01' where id % 10 = 0");
    interrupt(&case, &case.warehouse, "select from killed where id = 10000 for update");
}

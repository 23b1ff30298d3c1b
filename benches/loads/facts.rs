//! Facts with three dated lookups, against the same work written by hand.

use itertools::Itertools;

use crate::Bench;
use crate::report::{self, seconds};
use crate::workload::{Workload, digest, pipe};

const DIMENSIONS: [&str; 3] = ["buyer", "seller", "carrier"];
const FACT_COLUMNS: &str =
    "id bigint, buyer bigint, seller bigint, carrier bigint, sold timestamptz, amount numeric(9, 2)";

pub fn dated_lookups(bench: &Bench) {
    // Each dimension ends with two versions of each key.
    let parties = Workload::new(
        bench,
        bench.rows / 2,
        "id bigint primary key, name text, since timestamptz",
        "n, 'Company ' || n, timestamptz '2020-01-01Z'",
    );
    for dimension in DIMENSIONS {
        parties.time_first_load(dimension, "", "effective: since");
    }
    parties.source.exec("update t set name = name || ' Ltd', since = timestamptz '2021-01-01Z'");
    for dimension in DIMENSIONS {
        parties.time_load(dimension, &format!("updated: {}", parties.rows));
    }
    parties.warehouse.exec("vacuum analyze");

    let [few, many] = [bench.rows, bench.rows * 5].map(|facts| {
        let keys = parties.rows;
        parties.source.exec(&format!(
            "drop table if exists sales; create table sales ({FACT_COLUMNS});
             insert into sales select n, 1 + n * 31 % {keys}, 1 + n * 7907 % {keys}, 1 + n * 104723 % {keys},
                                      timestamptz '2020-01-01Z' + n % 730 * interval '1 day', n % 50000 * 0.01
               from generate_series(1, {facts}::bigint) as n"
        ));
        parties.source.exec("vacuum analyze sales");
        let [by_hand, ours] = bench.medians(|round| compare(&parties, facts, &format!("facts_{facts}_{round}")));
        report::times(&format!("{facts} facts, three dated lookups"), ours, "hand-written SQL", by_hand);
        ours
    });
    report::times("five times the facts", many, "a fifth of them", few);
}

fn compare(parties: &Workload, facts: i64, job: &str) -> [f64; 2] {
    let by_hand = load_by_hand(parties);
    let lookups =
        DIMENSIONS.map(|name| format!("{{lookup: {{job: {name}, match: {{{name}: id}}, at: sold, as: {name}_key}}}}"));
    let target = "target: {strategy: append, key: [id]}";
    parties.job(job, &format!("source: {{table: sales}}, transform: [{}], {target}", lookups.join(", ")));
    let ours = parties.time_run(job, &format!("inserted: {facts}"));
    let columns = "id, sold, amount, buyer_key, seller_key, carrier_key";
    assert_eq!(digest(&parties.warehouse, columns, job), digest(&parties.warehouse, columns, "by_hand"));
    parties.discard(job);
    parties.warehouse.exec("drop table by_hand, staged");
    [by_hand, ours]
}

/// An unlogged stage, parallel hash joins, and the index afterwards. It leaves out what siltline also
/// does: the fall-back to the nearest version, and the search for missing keys.
fn load_by_hand(parties: &Workload) -> f64 {
    let keys = DIMENSIONS.iter().map(|name| format!("{name}.dw_key as {name}_key")).join(", ");
    let joins = DIMENSIONS.map(|name| {
        format!(
            "left join {name} on {name}.id = staged.{name}
                   and sold >= {name}.dw_valid_from and sold < coalesce({name}.dw_valid_to, 'infinity')"
        )
    });
    parties.warehouse.exec(&format!("create unlogged table staged ({FACT_COLUMNS})"));
    let staging = pipe(&parties.source, "sales", &parties.warehouse, &["copy staged from stdin binary"]);
    let load = format!(
        "set local jit = off; set local work_mem = '256MB'; set local maintenance_work_mem = '512MB';
         set local parallel_tuple_cost = 0;
         analyze staged;
         create table by_hand as select staged.*, {keys}, 1::bigint as dw_run_id from staged {};
         create unique index on by_hand (id)",
        joins.join(" ")
    );
    staging + seconds(|| parties.warehouse.exec(&load))
}

//! Changes in joined tables.

use serde_json::json;

use super::{follows, follows_closely, stale};
use crate::engine::case::Case;

const PLACES: &str = "
    create table city (id int primary key, name text, people int); insert into city values (1, 'Oslo', 1), (2, 'Bern', 1);
    create table address (id bigint primary key, city_id int); insert into address values (10, 1), (20, 2), (5000000000, 1);
    create table t (id int primary key, address_id int, seq serial, day date default '2024-01-01');
    insert into t (id, address_id) select n, case n when 1 then 10 when 2 then 30 else 20 end from generate_series(1, 9) as n;
    create table log (entry serial primary key, id int)";
const CHAIN: &str = "transform: [join: {table: address, match: {address_id: id}, take: {city_id: city_id}, type: inner}, \
                                 join: {table: city, match: {city_id: id}, take: {name: city}}]";

fn places() -> Case {
    let case = Case::new(PLACES);
    for table in ["city", "address"] {
        case.start(
            table,
            &format!("source: {{table: {table}}}, target: {{strategy: scd1, key: [id], on_delete: delete}}"),
        );
    }
    case
}

#[test]
pub fn a_chain_of_joins_is_followed_under_every_method() {
    let case = places();
    let jobs = [
        ("marked", "method: watermark, column: seq"),
        ("captured", "method: trigger"),
        ("logged", "method: log_table, table: log, id: entry"),
        ("windowed", "method: window, column: day, every: 1d"),
    ];
    for (job, extract) in jobs {
        case.start(
            job,
            &format!("extract: {{{extract}}}, {CHAIN}, target: {{strategy: scd2, key: [id], on_delete: close}}"),
        );
    }
    assert_eq!(case.get("/v1/jobs/marked").ok()["needs"], json!(["address", "city"]));
    let changes = [
        ("city", "update city set name = 'Christiania' where id = 1", "updated: 1, inserted: 0"),
        ("city", "update city set people = 2", "updated: 0"),
        ("address", "insert into address values (30, 1)", "inserted: 1, updated: 0"),
        ("address", "delete from address where id = 10", "deleted: 1, updated: 0"),
    ];
    for (table, change, counts) in changes {
        case.change(table, change);
        assert_eq!(stale(&case, "marked"), json!(true));
        for (job, _) in jobs {
            let run = follows_closely(&case, job).counts(counts);
            // A fence that waits for other tests' transactions reads rows twice.
            assert!(job != "captured" || run.count("read") == run.changed(), "{}", run.0);
        }
    }
    for (job, _) in jobs {
        let history = format!("select id, city, dw_current from {job} where id < 3 order by id, dw_version");
        case.warehouse.expect(&history, &["1|Oslo|f", "1|Christiania|f", "2|Christiania|t"]);
    }
}

#[test]
pub fn groups_and_windows_are_worked_out_again_whole() {
    let case = places();
    case.source.exec("insert into t (id, address_id, day) values (10, 10, current_date + 2)");
    let sums = CHAIN.replace("city}}]", "city}}, aggregate: {by: [day, city], measures: {n: count(*)}}]");
    case.start("grouped", &format!("extract: {{method: trigger, regroup: [day]}}, {sums}, target: {{strategy: scd1, key: [day, city], on_delete: delete}}"));
    case.start(
        "windowed",
        &format!(
            "extract: {{method: window, column: day, every: 1d}}, {sums}, target: {{strategy: replace, undo: true}}"
        ),
    );
    case.change("city", "update city set name = 'Bern' where id = 1");
    for (job, sums) in [("grouped", &["Bern|8", "Bern|1"][..]), ("windowed", &["Bern|8"])] {
        follows_closely(&case, job);
        case.warehouse.expect(&format!("select city, n from {job} order by day"), sums);
    }
}

#[test]
pub fn where_and_pick_count_among_what_is_followed() {
    let case = Case::new(
        "create type tier as enum ('gold'); create table t (id int primary key, tier tier); insert into t values (1, 'gold');
         create table rate (id int primary key, tier text, rank int, is_open bool, amount int);
         insert into rate values (1, 'gold', 1, true, 10), (2, 'gold', 2, true, 20), (3, 'tin', 1, true, 0)",
    );
    case.start("rate", "source: {table: rate}, target: {strategy: scd1, key: [id]}");
    let join = "join: {table: rate, match: {tier: tier}, take: {amount: amount}, where: is_open, pick: [rank]}";
    case.start(
        "d",
        &format!("extract: {{method: trigger}}, transform: [{join}], target: {{strategy: scd1, key: [id]}}"),
    );
    for (change, amount) in [("set rank = 3 where id <> 2", "10"), ("set is_open = false where id = 1", "20")] {
        case.change("rate", &format!("update rate {change}"));
        follows_closely(&case, "d");
        case.warehouse.expect("select amount from d", &[amount]);
    }
}

#[test]
pub fn what_cannot_be_traced_is_noticed_and_everything_is_read() {
    let case = places();
    case.warehouse.exec(
        "create table band (id int, label text); insert into band values (1, 'low'); create view shown as table band",
    );
    let jobs = [
        ("unloaded", "join: {table: band, match: {id: id}, take: {label: label}}", "no job tells how"),
        ("viewed", "join: {table: shown, match: {id: id}, take: {label: label}}", "no job tells how"),
        (
            "computed",
            "derive: {home: id + 0}, join: {table: city, match: {home: id}, take: {name: label}}",
            "cannot be traced",
        ),
        ("selected", "derive: {label: '(select max(name) from city)'}", "own SQL"),
    ];
    for (job, steps, _) in jobs {
        case.start(
            job,
            &format!("extract: {{method: trigger}}, transform: [{steps}], target: {{strategy: scd1, key: [id]}}"),
        );
        assert_eq!(case.idle(job).count("read"), 0);
    }
    case.warehouse.exec("update band set label = 'Vigo'");
    case.change("city", "update city set name = 'Vigo' where id = 1");
    for (job, _, reason) in jobs {
        follows(&case, job).says(reason).says("read everything");
        case.warehouse.expect(&format!("select label from {job} where id = 1"), &["Vigo"]);
    }
}

#[test]
fn what_is_kept_for_followers_is_bounded_and_goes_once_they_have_loaded() {
    let case = places();
    case.start("d", &format!("extract: {{method: trigger}}, {CHAIN}, target: {{strategy: scd1, key: [id]}}"));
    let tidied = |turns: &[&str]| {
        case.restart();
        case.warehouse.await_rows("select distinct turn from siltline.journal_rows order by 1", turns);
    };
    let rename = |name: &str| case.change("city", &format!("update city set name = '{name}' where id = 1"));
    rename("Vigo");
    follows_closely(&case, "d");
    rename("Cork");
    tidied(&["3"]);
    for (name, aging) in [("Riga", "written_at = now() - interval '15 days'"), ("Lima", "row_count = 1000001")] {
        rename(name);
        case.warehouse.exec(&format!("update siltline.journal set {aging}"));
        tidied(&[]);
        follows(&case, "d").says("more than is kept");
        case.warehouse.expect("select city from d where id = 1", &[name]);
    }
    case.change("address", "insert into address select n, 1 from generate_series(30, 10030) as n");
    follows(&case, "d").counts("inserted: 1").says("more than 10000");
}

#[test]
fn a_float_leads_back_to_every_number_that_equals_it() {
    let case = Case::new(
        "create table rate (id real primary key, label text); insert into rate values (16777216, 'old');
         create table t (n int primary key, rate numeric); insert into t values (1, 16777216)",
    );
    case.start("rate", "source: {table: rate}, target: {strategy: scd1, key: [id]}");
    let join = "join: {table: rate, match: {rate: id}, take: {label: label}}";
    case.start(
        "f",
        &format!("extract: {{method: trigger}}, transform: [{join}], target: {{strategy: scd1, key: [n]}}"),
    );
    case.change("rate", "update rate set label = 'new'");
    follows(&case, "f").counts("updated: 1");
}

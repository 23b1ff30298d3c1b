//! Re-pointing what lookups gave.

use serde_json::json;

use super::{follows, follows_closely};
use crate::engine::case::Case;

const SALES: &str = "
    create table t (id int primary key, city text, at timestamptz); insert into t values (1, 'Oslo', '2024-01-01'), (3, 'Riga', '2024-01-01');
    create table sales (n serial primary key, who int, at timestamptz, amount int default 1); create index on sales (at);
    insert into sales (who, at) values (1, '2024-02-01'), (1, '2024-04-01'), (2, '2024-04-01'), (3, '2024-04-01'), (null, '2024-04-01')";
const DATED: &str = "lookup: {job: dim, match: {who: id}, at: at, as: who_key, take: {city: city}}";
const UNDATED: &str = "lookup: {job: dim, match: {who: id}, as: who_key, take: {city: city}}";
const CAPTURED: &str = "source: {table: sales}, extract: {method: trigger}";
const MOVE: &str =
    "update t set city = 'Bern', at = '2024-03-01' where id = 1; insert into t values (2, 'Lima', '2024-01-01')";

fn sales(dimension: &str) -> Case {
    let case = Case::new(SALES);
    case.start("dim", &format!("target: {{key: [id], {dimension}}}"));
    case
}

fn dated_sales() -> Case {
    sales("strategy: scd2, effective: at, unknown_member: {city: unknown}")
}

/// What each row took, if its key's member agrees.
#[track_caller]
fn expect_cities(case: &Case, job: &str, cities: &str) {
    let members = case.warehouse.rows("select dw_key || ' ' || coalesce(city, '~') from dim");
    let rows = case.warehouse.rows(&format!("select who_key || ' ' || coalesce(city, '~') from {job} order by n"));
    let taken: Vec<_> =
        rows.iter().map(|row| if members.contains(row) { row.split_once(' ').unwrap().1 } else { "?" }).collect();
    assert_eq!(taken.join(" "), cities, "in {job}");
}

fn rebuild(case: &Case) {
    case.warehouse.exec("drop table dim");
    case.load("dim");
}

#[test]
pub fn facts_follow_late_members_backdated_moves_and_rebuilds_without_their_source() {
    let case = dated_sales();
    let windowed = "source: {table: sales}, extract: {method: window, column: at, every: 1d}";
    let jobs = [
        ("appended", CAPTURED, "strategy: append, key: [n]"),
        ("merged", CAPTURED, "strategy: scd1, key: [n]"),
        ("versioned", CAPTURED, "strategy: scd2, key: [n]"),
        ("previous", CAPTURED, "strategy: scd3, key: [n]"),
        ("replaced", windowed, "strategy: replace, undo: true"),
        ("whole", "source: {table: sales}", "strategy: append, key: [n]"),
    ];
    for (job, read, target) in jobs {
        case.start(job, &format!("{read}, transform: [{DATED}], target: {{{target}}}"))
            .says("2 rows got the unknown member");
    }
    case.change("dim", MOVE);
    for (job, read, _) in jobs {
        let run = follows_closely(&case, job).counts("updated: 2, inserted: 0, deleted: 0");
        assert!(read != CAPTURED || run.count("read") == 0, "{}", run.0);
        expect_cities(&case, job, "Oslo Bern Lima Riga unknown");
    }
    case.source.exec("delete from sales where n = 2");
    rebuild(&case);
    for (job, ..) in jobs {
        case.untouched(job, "mode: verify").failed("drift");
        case.load(job).counts("updated: 4").says("every row");
        expect_cities(&case, job, "Bern Bern Lima Riga unknown");
    }
}

#[test]
pub fn facts_that_keep_only_the_key_are_read_again() {
    let case = dated_sales();
    let jobs = [("appended", "append"), ("merged", "scd1"), ("tracking", "scd1, track: [amount]")];
    for (job, strategy) in jobs {
        let steps = format!("transform: [{DATED}, select: [n, amount, who_key, city]]");
        case.start(job, &format!("{CAPTURED}, {steps}, target: {{key: [n], strategy: {strategy}}}"));
    }
    case.change("dim", MOVE);
    for (job, _) in jobs {
        follows_closely(&case, job).counts("read: 3, updated: 2, unchanged: 1");
        expect_cities(&case, job, "Oslo Bern Lima Riga unknown");
    }
    case.source.exec("delete from sales where n = 4");
    rebuild(&case);
    for (job, _) in jobs {
        case.load(job).counts("updated: 3").says("1 key in `who_key`");
        expect_cities(&case, job, "Bern Bern Lima ? unknown");
        case.untouched(job, "mode: verify").failed("drift").says("who_key");
    }
}

#[test]
pub fn an_undated_key_of_an_appended_row_stays_while_it_is_a_members() {
    let case = dated_sales();
    let jobs = [("whole", String::new()), ("slim", ", select: [n, who_key, city]".to_owned())];
    for (job, steps) in &jobs {
        case.start(job, &format!("{CAPTURED}, transform: [{UNDATED}{steps}], target: {{strategy: append, key: [n]}}"));
    }
    case.change("dim", MOVE);
    for (job, _) in &jobs {
        follows_closely(&case, job).counts("updated: 1");
        expect_cities(&case, job, "Oslo Oslo Lima Riga unknown");
    }
    rebuild(&case);
    for (job, _) in &jobs {
        follows(&case, job).counts("updated: 4");
        expect_cities(&case, job, "Bern Bern Lima Riga unknown");
    }
}

#[test]
pub fn an_appended_row_has_only_its_lookup_rewritten_and_verify_warns_of_the_rest() {
    let case = dated_sales();
    case.start("f", &format!("{CAPTURED}, transform: [{DATED}], target: {{strategy: append, key: [n]}}"));
    case.change("dim", MOVE);
    case.source.exec("update sales set amount = 5, who = 3 where n = 2");
    follows_closely(&case, "f").counts("updated: 2, unchanged: 0");
    case.warehouse.expect("select who, amount, city from f where n = 2", &["1|1|Bern"]);
    case.untouched("f", "mode: verify").succeeded().says("1 row of the target and the source");
}

#[test]
pub fn what_later_steps_make_of_a_lookup_follows_too() {
    let case = dated_sales();
    case.source
        .exec("create table region (city text primary key, name text); insert into region values ('Bern', 'Alps')");
    case.start("region", "source: {table: region}, target: {strategy: scd1, key: [city], unknown_member: {}}");
    let region = "lookup: {job: region, match: {city: city}, as: region_key, take: {name: region}}";
    case.start(
        "chained",
        &format!("{CAPTURED}, transform: [{DATED}, {region}], target: {{strategy: append, key: [n]}}"),
    );
    case.start(
        "derived",
        &format!(
            "{CAPTURED}, transform: [{DATED}, derive: {{region: upper(city)}}], target: {{strategy: scd1, key: [n]}}"
        ),
    );
    case.change("dim", MOVE);
    for (job, region) in [("chained", "Alps"), ("derived", "BERN")] {
        follows_closely(&case, job).counts("updated: 2");
        case.warehouse.expect(&format!("select region from {job} where n = 2"), &[region]);
    }
}

#[test]
pub fn placeholders_are_followed_by_other_jobs_and_made_again_after_a_rebuild() {
    let case = sales("strategy: scd2, effective: at, unknown_member: {}, inferred_members: true");
    let fact = |lookup: &str| format!("{CAPTURED}, transform: [{lookup}], target: {{strategy: append, key: [n]}}");
    case.start("waiting", &fact(DATED));
    case.start("inferring", &fact(&UNDATED.replace("as:", "missing: infer, as:")));
    assert_eq!(super::stale(&case, "inferring"), json!(false));
    follows_closely(&case, "waiting").counts("updated: 1");
    rebuild(&case);
    follows(&case, "inferring").counts("updated: 4");
    case.change("dim", MOVE);
    follows_closely(&case, "inferring").counts("updated: 1");
    expect_cities(&case, "inferring", "Oslo Oslo Lima Riga ~");
}

#[test]
pub fn history_is_re_pointed_in_place_and_what_it_took_is_kept() {
    let case = sales("strategy: scd1, unknown_member: {}");
    case.start(
        "d",
        &format!("{CAPTURED}, transform: [{UNDATED}], target: {{strategy: scd2, key: [n], overwrite: [amount]}}"),
    );
    case.change("dim", "update t set city = 'Bern' where id = 3");
    follows_closely(&case, "d").counts("updated: 1");
    rebuild(&case);
    case.source.exec("update sales set amount = 2 where n = 4");
    follows(&case, "d").counts("updated: 3");
    let key = case.warehouse.value("select dw_key from dim where id = 3");
    let versions = format!("select city, amount, who_key = {key} from d where n = 4 order by dw_version");
    case.warehouse.expect(&versions, &["Riga|2|t", "Bern|2|t"]);
}

#[test]
pub fn appended_rows_that_are_keyed_by_a_lookup_are_not_added_twice() {
    let case = dated_sales();
    let jobs = [("captured", CAPTURED), ("whole", "source: {table: sales}")];
    for (job, read) in jobs {
        case.start(job, &format!("{read}, transform: [{DATED}], target: {{strategy: append, key: [n, who_key]}}"));
    }
    case.change("dim", MOVE);
    case.source.exec("update sales set amount = 2 where n = 2; delete from sales where n = 3");
    for (job, _) in jobs {
        follows_closely(&case, job).counts("updated: 2, inserted: 0, deleted: 0");
        expect_cities(&case, job, "Oslo Bern Lima Riga unknown");
        case.warehouse.expect(&format!("select sum(amount) from {job}"), &["5"]);
    }
    rebuild(&case);
    for (job, _) in jobs {
        follows(&case, job).counts("updated: 4, inserted: 0");
        expect_cities(&case, job, "Bern Bern Lima Riga unknown");
    }
}

#[test]
pub fn a_key_that_a_row_leaves_is_free_for_another_in_the_same_run() {
    let case = dated_sales();
    case.source.exec("delete from sales where who is null");
    let target = "target: {strategy: append, key: [at, who_key]}";
    case.start("f", &format!("source: {{table: sales}}, transform: [{DATED}], {target}"));
    case.change("dim", MOVE);
    case.source.exec("insert into sales (who, at) values (9, '2024-04-01')");
    follows_closely(&case, "f").counts("updated: 2, inserted: 1");
    expect_cities(&case, "f", "Oslo Bern Lima Riga unknown");
}

#[test]
pub fn a_row_that_is_keyed_by_an_undated_lookup_is_known_under_its_members_next_version() {
    let case = dated_sales();
    let target = "target: {strategy: append, key: [n, who_key]}";
    case.start("f", &format!("source: {{table: sales}}, transform: [{UNDATED}], {target}"));
    case.change("dim", MOVE);
    follows(&case, "f").counts("updated: 1, inserted: 0");
    expect_cities(&case, "f", "Oslo Oslo Lima Riga unknown");
}

#[test]
pub fn rows_that_cannot_be_re_pointed_stop_a_run_that_would_append_them_again() {
    let case = dated_sales();
    let summed = "aggregate: {by: [at, who_key], measures: {total: sum(amount)}}";
    let jobs = [
        ("summed", "source: {table: sales}", summed, "at, who_key"),
        ("bare", CAPTURED, "select: [n, who_key]", "n, who_key"),
    ];
    for (job, read, step, key) in jobs {
        case.start(job, &format!("{read}, transform: [{DATED}, {step}], target: {{strategy: append, key: [{key}]}}"));
    }
    case.source.exec("insert into sales (who, at) values (7, '2024-04-01')");
    case.change("dim", "insert into t values (7, 'Rome', '2024-01-01')");
    case.load("summed").counts("inserted: 1");
    case.load("bare").counts("inserted: 1").says("read everything");
    case.change("dim", "insert into t values (2, 'Lima', '2024-01-01')");
    for (job, ..) in jobs {
        case.fails(job, "guard_tripped").says("appended again");
    }
    case.start(
        "bare",
        &format!("{CAPTURED}, transform: [{DATED}, select: [n, who_key]], target: {{strategy: append, key: [n]}}"),
    );
    case.warehouse.expect("select n from bare where who_key = -1", &["5"]);
}

#[test]
fn a_column_that_was_added_later_takes_no_key_from_a_row_that_it_missed() {
    let case = dated_sales();
    let fact = |more| {
        format!(
            "{CAPTURED}, transform: [{DATED}, select: [n, who_key, city{more}]], target: {{strategy: append, key: [n]}}"
        )
    };
    case.start("f", &fact(""));
    case.source.exec("delete from sales where n = 4");
    case.start("f", &fact(", who, at"));
    case.load_with("f", "mode: full").quiet();
    expect_cities(&case, "f", "Oslo Oslo unknown Riga unknown");
    case.warehouse.expect("select count(*) from pg_indexes where tablename = 'f' and indexdef like '%(who)'", &["1"]);
}

#[test]
fn a_change_in_another_table_does_not_double_rows_that_are_keyed_by_a_lookup() {
    let case = dated_sales();
    case.warehouse.exec("create table band (amount int, label text); insert into band values (1, 'low')");
    let join = "join: {table: band, match: {amount: amount}, take: {label: label}, type: inner}";
    case.start(
        "f",
        &format!("{CAPTURED}, transform: [{DATED}, {join}], target: {{strategy: append, key: [n, who_key]}}"),
    );
    case.change("dim", MOVE);
    case.load("f");
    case.warehouse.exec("insert into band values (2, 'high')");
    case.idle("f").says("read everything");
}

#[test]
fn a_row_that_takes_another_date_gets_its_partition() {
    let case = sales("strategy: scd1, unknown_member: {}");
    let lookup = "lookup: {job: dim, match: {who: id}, as: who_key, take: {at: since}}";
    for strategy in ["scd1", "append"] {
        let target = format!("strategy: {strategy}, key: [n], partition: {{column: since, every: 1mo}}");
        case.start(strategy, &format!("{CAPTURED}, transform: [{lookup}], target: {{{target}}}"));
    }
    case.change("dim", "insert into t values (2, 'Lima', '2024-03-01')");
    for job in ["scd1", "append"] {
        follows_closely(&case, job).counts("updated: 1");
        case.warehouse.expect(&format!("select n from {job}_default"), &["5"]);
    }
}

#[test]
fn a_carried_key_without_its_match_is_re_pointed_in_the_current_version() {
    let case = dated_sales();
    let steps = format!("transform: [{DATED}, select: [n, amount, who_key, city]]");
    case.start("f", &format!("{CAPTURED}, {steps}, target: {{strategy: scd2, key: [n], track: [amount]}}"));
    case.change("f", "update sales set amount = 2 where n = 3");
    case.change("dim", MOVE);
    case.source.exec("update sales set amount = 2, who = 3 where n = 2");
    follows(&case, "f");
    let cities = "select string_agg(city, ' ' order by n, dw_version) from f";
    case.warehouse.expect(cities, &["Oslo Oslo Riga unknown Lima Riga unknown"]);
    rebuild(&case);
    follows(&case, "f").says("past versions");
    case.warehouse.expect("select count(*) from f join dim on dim.dw_key = who_key where f.dw_current", &["5"]);
    case.untouched("f", "mode: verify").says("past versions");
}

#[test]
pub fn a_member_that_is_deleted_stops_no_job_and_draws_a_warning() {
    let case = sales("strategy: scd1, on_delete: delete");
    case.source.exec("delete from sales where n in (3, 5)");
    let jobs = [("whole", "", "append"), ("slim", ", select: [n, who_key, city]", "scd1")];
    for (job, steps, strategy) in jobs {
        case.start(
            job,
            &format!("{CAPTURED}, transform: [{UNDATED}{steps}], target: {{strategy: {strategy}, key: [n]}}"),
        );
    }
    case.change("dim", "delete from t where id = 3; update t set city = 'Bern'");
    for ((job, ..), cities) in jobs.into_iter().zip(["? ? ?", "Bern Bern ?"]) {
        case.load(job).says("has lost 1 member,");
        expect_cities(&case, job, cities);
        case.untouched(job, "mode: verify").failed("lookup_missing");
    }
}

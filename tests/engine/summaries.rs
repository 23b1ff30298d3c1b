//! An incremental summary always equals one computed from nothing.

use rand::RngExt;

use super::case::{Case, seeded};

/// A step, the target's key, its other columns, and the same summary in plain SQL.
const SUMMARIES: &[(&str, &str, &str, &str)] = &[
    (
        "aggregate: {by: [boat, fish], measures: {total: sum(kilos), hauls: count(*)}}",
        "boat, fish",
        "total, hauls",
        "select boat, fish, sum(kilos), count(*) from t group by 1, 2",
    ),
    (
        "pivot: {by: [boat], column: fish, value: kilos, aggregate: max, into: {cod: cod, eel: eel}}",
        "boat",
        "cod, eel",
        "select boat, max(case fish when 'cod' then kilos end), max(case fish when 'eel' then kilos end) from t group by 1",
    ),
    (
        "latest: {by: [boat], order_by: [id]}",
        "boat",
        "id, kilos",
        "select boat, id, kilos from t where id in (select max(id) from t group by boat)",
    ),
    (
        "running_total: {by: [boat], order_by: [id], value: kilos, as: so_far}",
        "id",
        "boat, so_far",
        "select id, boat, (select sum(kilos) from t as past where past.boat = t.boat and past.id <= t.id) from t",
    ),
    (
        "aggregate: {by: [boat], rollup: [fish], measures: {total: sum(kilos)}}",
        "",
        "boat, fish, total",
        "select boat, fish, sum(kilos) from t group by 1, 2 union all select boat, null, sum(kilos) from t group by 1",
    ),
];

#[test]
pub fn regrouped_summaries_follow_rows_that_move_between_groups() {
    let case = Case::new(
        "create table t (id int primary key, boat int, fish text, kilos int); insert into t values (0, 0, 'cod', 1)",
    );
    let mut random = seeded();
    let mut jobs = Vec::new();
    for (index, (step, key, others, rebuilt)) in SUMMARIES.iter().enumerate() {
        let keyed = (!key.is_empty()).then(|| format!("strategy: scd1, key: [{key}], on_delete: delete"));
        let columns = if key.is_empty() { others.to_string() } else { format!("{key}, {others}") };
        for (kind, target) in keyed.into_iter().chain(["strategy: replace".to_owned()]).enumerate() {
            let name = format!("summary_{index}_{kind}");
            let extract = "extract: {method: trigger, regroup: [boat]}";
            case.start(&name, &format!("{extract}, transform: [{{{step}}}], target: {{{target}}}"));
            jobs.push((format!("select {columns} from {name}"), name, rebuilt));
        }
    }
    for _ in 0..8 {
        for _ in 0..5 {
            let (id, boat, kilos) = (random.random_range(1..12), random.random_range(0..6), random.random_range(1..90));
            let fish = ["cod", "eel", "ray"][random.random_range(0..3)];
            case.source.exec(&if random.random_bool(0.25) {
                format!("delete from t where id = {id}")
            } else {
                format!(
                    "insert into t values ({id}, {boat}, '{fish}', {kilos})
                     on conflict (id) do update set boat = {boat}, fish = '{fish}', kilos = {kilos}"
                )
            });
        }
        for (loaded, name, rebuilt) in &jobs {
            case.load(name);
            case.same(loaded, rebuilt);
        }
    }
}

#[test]
pub fn a_daily_summary_follows_its_windows() {
    let case =
        Case::new("create table t as select date '2022-01-01' + n % 3 as day, n from generate_series(1, 9) as n");
    case.start(
        "d",
        "extract: {method: window, column: day, every: 1d, start: '2022-01-01'}, \
         transform: [{aggregate: {by: [day], measures: {total: sum(n)}}}], target: {strategy: replace}",
    );
    case.source.exec("update t set n = n * 2 where day = '2022-01-02'");
    case.load_with("d", "window: {from: '2022-01-02', to: '2022-01-03'}").counts("read: 3, inserted: 1");
    case.same("select day, total from d", "select day, sum(n) from t group by 1");
}

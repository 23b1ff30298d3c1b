//! The telecom example, built as its page says and compared with SQL that shares nothing with its jobs.

use itertools::Itertools;

use crate::support::{Cluster, Rig, assert_contains};

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/telecom");

/// Calls as the fact table should hold them, with the office, town and city that the subscriber had at first.
const RATED_CALLS: &str = "
    create table if not exists homes (id int primary key, city text, town text, office text);
    insert into homes
    select subscribers.id, city, town, office
      from subscribers left join offices on offices.id = office_id left join towns on towns.id = town_id
        on conflict do nothing;
    drop table if exists rated;
    create table rated as
    select calls.id, (seconds + 59) / 60 as minutes, cents * 0.01 as fee, date(started_at) as day,
           to_char(started_at, 'YYYY-MM-01')::date as month, date_part('year', started_at)::int as year,
           case when cents < 100 then '..1' when cents < 500 then '1..5' else '5..' end as band,
           coalesce(city, 'undefined') as city, coalesce(town, 'undefined') as town, coalesce(office, 'undefined') as office
      from calls left join homes on homes.id = subscriber_id
     where seconds >= 0";

/// A query on the warehouse, and one on the source.
const EQUIVALENTS: &[(&str, &str)] = &[
    ("select id, town_id, office from stage.offices", "table offices"),
    (
        "select day, year, weekday, holiday from dw.dim_date",
        "select at::date, to_char(at, 'YYYY'), to_char(at, 'ID'), (select holiday from holidays where day = at)
           from generate_series(timestamp '2024-01-01', '2033-12-31', '1 day') as at",
    ),
    (
        "select id, name, phone, closed, city, town, office from dw.dim_subscriber where dw_current and dw_key > 0",
        "select s.id, 'Subscriber ' || s.id, '5550' || 100 + s.id % 100, closed,
                coalesce(city, 'undefined'), coalesce(town, 'undefined'), coalesce(office, 'undefined')
           from subscribers as s left join (offices join towns on towns.id = town_id) on offices.id = office_id",
    ),
    (
        "select plans.id, name from dw.voice_plans as plans join dw.dim_product on dim_product.dw_key = product_key",
        "select id, coalesce((select products.name from subscriptions join products on products.id = product_id
                               where subscriber_id = subscribers.id and products.category = 'voice'
                               order by ended desc nulls first, started desc limit 1), 'No product') from subscribers",
    ),
    (
        "select subscriber_id, code, cents from dw.bills,
                lateral (values ('RENT', rent_cents), ('CALL', call_cents), ('DATA', data_cents)) as narrow (code, cents)
          where cents is not null",
        "select subscriber_id, code, sum(cents) from charges where code <> 'FINE' group by 1, 2",
    ),
    (
        "select subscriber_id, codes, amounts from dw.charge_lists",
        "select id, array_to_string(array(select distinct code from charges where subscriber_id = s.id order by 1), ','),
                array(select cents from charges where subscriber_id = s.id order by id)
           from subscribers as s where id in (select subscriber_id from charges)",
    ),
    (
        "select subscriber_id, id, kind from dw.last_operations",
        "select subscriber_id, id, kind from operations as this where not voided and not exists (
             select from operations where subscriber_id = this.subscriber_id and not voided
                                      and (done_at, id) > (this.done_at, this.id))",
    ),
    (
        "select product_id, to_char(month, 'YYYYMM'), to_date from dw.subscriptions_to_date",
        "select *, (select count(*) from subscriptions
                     where product_id = months.product_id and to_char(started, 'YYYYMM') <= month)
           from (select distinct product_id, to_char(started, 'YYYYMM') as month from subscriptions) as months",
    ),
    (
        "select call.id, minutes, fee, day, month, fee_band, call.city, office
           from dw.fact_call as call join dw.dim_subscriber on dim_subscriber.dw_key = subscriber_key",
        "select id, minutes, fee, day, month, band, city, office from rated",
    ),
    (
        "select min(month), count(distinct month) from dw.fact_call group by tableoid",
        "select distinct month, 1 from rated",
    ),
    (
        "select day, city, calls, revenue, mean_minutes, fee_variance, fee_deviation from dw.call_statistics",
        "select day, city, calls, revenue, round(minutes::numeric / calls, 2), round(variance, 4), round(sqrt(variance), 4)
           from (select day, city, count(*) as calls, sum(fee) as revenue, sum(minutes) as minutes,
                        (sum(fee * fee) - sum(fee) ^ 2 / count(*)) / nullif(count(*) - 1, 0) as variance
                   from rated group by 1, 2) as sums",
    ),
    (
        "select dw_level, year, month, day, city, town, office, revenue from dw.revenue",
        "select time + place, case when time > 0 then year end, case when time > 1 then month end,
                case when time > 2 then day end, case when place > 0 then city end, case when place > 1 then town end,
                case when place > 2 then office end, sum(fee)
           from rated, generate_series(0, 3) as time, generate_series(0, 3) as place group by 1, 2, 3, 4, 5, 6, 7",
    ),
];

const NEXT_DAY: &str = "
    update subscribers set office_id = 8, updated_at = now() where id < 10;
    update subscriptions set ended = '2025-04-01' where subscriber_id < 30 and ended is null;
    update charges set subscriber_id = 299 where subscriber_id = 14;
    update operations set voided = true where subscriber_id = 5 or id > 880;
    insert into calls (subscriber_id, started_at, seconds, cents)
    values (3, '2025-08-01Z', 61, 100), (404, '2025-08-02Z', 60, 500), (4, '2025-08-03Z', -1, 0)";

/// Subscriber 404 arrives after its call. No other subscriber and no call changes in the source.
const THIRD_DAY: &str = "
    insert into subscribers (id, name, phone, office_id, opened) values (404, 'subscriber 404', '555-0104', 3, '2025-08-01');
    update towns set town = 'Newtown' where id = 1;
    insert into holidays values ('2025-05-01', 'May Day')";

#[test]
fn the_example_equals_independent_sql_before_and_after_each_day_of_changes() {
    let source = Cluster::shared().database();
    source.exec(&std::fs::read_to_string(format!("{EXAMPLE}/source.sql")).unwrap());
    let url = source.url().to_owned();
    let rig = Rig::on(source, Cluster::shared().database(), |launch| launch.env("BILLING_URL", &url));
    let run_all = &["run", "--all"][..];
    for (change, command) in [("", &["apply", "--run", EXAMPLE][..]), (NEXT_DAY, run_all), (THIRD_DAY, run_all)] {
        rig.source.exec(&format!("{change}; {RATED_CALLS}"));
        let output = rig.cli(command).output().unwrap();
        assert!(output.status.success(), "{output:#?}");
        for (in_warehouse, in_source) in EQUIVALENTS {
            rig.same(in_warehouse, in_source);
        }
    }
    let last_run = |job: &str| {
        let id = rig.warehouse.value(&format!("select max(id) from siltline.runs where job = '{job}'"));
        rig.finished(id.parse().unwrap())
    };
    assert!(last_run("dim_subscriber").count("read") < 100, "it reads one town's subscribers, and the latest changes");
    assert!(last_run("fact_call").counts("inserted: 0, updated: 1").count("read") < 5);
    last_run("call_statistics").counts("read: 1, inserted: 1, deleted: 1");
    let search =
        "set enable_seqscan = off; explain select from dw.dim_subscriber where lower(name) like 'subscriber 12%'";
    assert_contains(&rig.warehouse.rows(search).join("\n"), "Index Cond: ((lower(name) ~>=~");
    let indexes = rig.warehouse.rows("select indexdef from pg_indexes where tablename = 'fact_call'").join("\n");
    assert_contains(&indexes, "brin (started_at)");
    assert_contains(&indexes, "btree (subscriber_key, day)");
}

#[test]
fn every_recipe_is_an_excerpt_of_the_example() {
    let unindented = |text: &str| text.lines().map(str::trim).join("\n");
    let project = unindented(include_str!("../../examples/telecom/project.yaml"));
    let recipes = include_str!("../../docs/cookbook.md").split("```yaml\n").skip(1).collect_vec();
    assert!(!recipes.is_empty());
    for recipe in recipes {
        assert_contains(&project, &unindented(recipe.split_once("```").unwrap().0));
    }
}

//! Facts find their dimension's keys.

use super::case::Case;

const HARBOUR: &str = "
    create table t (id int primary key, flag text not null, since timestamptz);
    insert into t values (1, 'red', '2020-01-01'), (2, 'blue', '2020-01-01');
    create table visits (visit serial primary key, ship int, moored timestamptz)";
const FLAGS: &str = "select flag from facts join ships on ships.dw_key = ship_key order by visit";

fn facts(settings: &str) -> String {
    format!(
        "source: {{table: visits}}, extract: {{method: watermark, column: visit}}, \
         transform: [{{lookup: {{job: ships, match: {{ship: id}}, as: ship_key, {settings}}}}}], \
         target: {{strategy: append, key: [visit]}}"
    )
}

#[test]
pub fn a_fact_takes_the_version_in_force_else_the_nearest_else_the_unknown_member() {
    let case = Case::new(HARBOUR);
    case.start(
        "ships",
        "target: {strategy: scd2, key: [id], effective: since, on_delete: close, unknown_member: {flag: none}}",
    );
    case.change("ships", "update t set flag = 'dark ' || flag, since = '2021-01-01'");
    case.change("ships", "delete from t where id = 2").counts("deleted: 1");
    case.source.exec(
        "insert into visits (ship, moored)
         values (1, '1999-01-01'), (1, '2020-12-31 23:59:59.999999'), (1, '2021-01-01'), (2, '2500-01-01'),
                (404, '2021-01-01'), (null, '2021-01-01')",
    );
    case.start("facts", &facts("at: moored"));
    case.warehouse.expect(FLAGS, &["red", "red", "dark red", "dark blue", "none", "none"]);
    case.idle("ships");
}

#[test]
pub fn an_early_fact_fails_or_infers_a_member_that_is_completed_in_place() {
    let case = Case::new(HARBOUR);
    case.start("ships", "target: {strategy: scd2, key: [id], on_delete: close, inferred_members: true}");
    case.source.exec("insert into visits (ship) values (3), (1), (3)");
    case.job("facts", &facts(""));
    case.fails("facts", "lookup_missing");
    case.start("facts", &facts("missing: infer"));
    case.warehouse.expect(FLAGS, &["~", "red", "~"]);
    case.idle("ships");
    case.change("ships", "insert into t values (3, 'green')");
    case.warehouse.expect(FLAGS, &["green", "red", "green"]);
    case.warehouse.expect("select dw_version, dw_inferred from ships where id = 3", &["0|f"]);
}

#[test]
pub fn a_rejected_fact_loads_by_itself_once_its_member_arrives() {
    let case = Case::new(HARBOUR);
    case.start("ships", "target: {strategy: scd1, key: [id]}");
    case.source.exec("insert into visits (ship) values (3), (1), (2)");
    case.start("facts", &facts("missing: reject")).counts("inserted: 2, rejected: 1");
    case.load("facts").counts("inserted: 0, rejected: 1");
    case.change("ships", "insert into t values (3, 'green')");
    case.load("facts").counts("inserted: 1, rejected: 0");
    case.warehouse.expect(FLAGS, &["green", "red", "blue"]);
}

#[test]
fn an_undated_lookup_may_not_repoint_old_facts() {
    let case = Case::new(HARBOUR);
    case.start("ships", "target: {strategy: scd2, key: [id]}");
    case.refuses(&facts("").replace("append", "scd1"), "`at`");
}

#[test]
fn a_dry_run_counts_facts_as_if_their_members_were_inferred_and_a_default_hides_no_taken_key() {
    let case = Case::new(HARBOUR);
    let ships = case.start("ships", "target: {strategy: scd1, key: [id], inferred_members: true}");
    case.source.exec("insert into visits (ship) values (1), (8), (8), (9)");
    case.job(
        "facts",
        "source: {table: visits}, target: {strategy: scd1, key: [ship_key]}, transform: [\
         {lookup: {job: ships, match: {ship: id}, as: ship_key, missing: infer}}, {defaults: {ship_key: -1}}, \
         {aggregate: {by: [ship_key], measures: {visits: count(*)}}}]",
    );
    case.untouched("facts", "dry_run: true").succeeded().counts("inserted: 3");
    case.load("facts").counts("inserted: 3");
    case.try_revert(ships.id()).problem(409, "conflict");
}

#[test]
pub fn a_rejected_fact_is_no_delete_though_its_key_is_made_after_a_step_across_rows() {
    let case = Case::new(HARBOUR);
    case.start("ships", "target: {strategy: scd1, key: [id]}");
    case.source.exec("insert into visits (ship) values (1), (1), (2)");
    let jobs = [
        ("newest", "{latest: {by: [visit], order_by: [moored]}}, {derive: {code: \"'v' || visit\"}}"),
        ("summed", "{aggregate: {rollup: [visit], measures: {n: count(*)}}}, {derive: {code: 'coalesce(visit, 0)'}}"),
        ("own", "{sql: 'select -visit as code, count(*) as n from input group by visit'}"),
    ];
    for (name, steps) in jobs {
        let lookup = "{lookup: {job: ships, match: {ship: id}, as: ship_key, missing: reject}}";
        let target = "target: {strategy: scd1, key: [code], on_delete: delete}";
        case.start(name, &format!("source: {{table: visits}}, transform: [{lookup}, {steps}], {target}"));
    }
    case.source.exec("update visits set ship = 9 where visit = 2; delete from visits where visit = 3");
    for (name, _) in jobs {
        case.load(name).counts("rejected: 1, deleted: 1");
    }
    case.warehouse.expect("select code from newest order by 1", &["v1", "v2"]);
}

#[test]
fn a_row_is_rejected_once_though_a_later_lookup_infers() {
    let case = Case::new(HARBOUR);
    case.start("ships", "target: {strategy: scd1, key: [id], inferred_members: true}");
    case.source.exec("insert into visits (ship) values (1), (9)");
    case.start(
        "facts",
        "source: {table: visits}, checks: [{name: counted, sql: visit > 0}], target: {strategy: append, key: [visit]}, \
         transform: [{lookup: {job: ships, match: {ship: id}, as: ship_key, missing: reject}}, \
                     {lookup: {job: ships, match: {visit: id}, as: tug_key, missing: infer}}]",
    )
    .counts("inserted: 1, rejected: 1");
}

#[test]
fn a_zone_that_is_named_like_an_abbreviation_keeps_its_daylight_saving() {
    let case = Case::new(
        "create table t (id int primary key, port text); insert into t values (1, 'Oslo');
         create table calls (n int primary key, ship int, at timestamptz);
         insert into calls values (1, 1, '2023-07-31 23:30+02'), (2, 1, '2023-08-01 00:30+02')",
    );
    case.warehouse.exec(
        "create table ships (dw_key bigint, id int, port text, since timestamp, until timestamp);
         insert into ships values (1, 1, 'Cork', '2023-01-01', '2023-08-01'), (2, 1, 'Oslo', '2023-08-01', null)",
    );
    let names = "history: [dates], names: {run_id: null, valid_from: since, valid_to: until}";
    case.start("ships", &format!("extract: {{timezone: CET}}, target: {{strategy: scd2, key: [id], {names}}}"));
    let lookup = "transform: [{lookup: {job: ships, match: {ship: id}, as: ship_key, at: at}}]";
    case.start("facts", &format!("source: {{table: calls}}, {lookup}, target: {{strategy: append, key: [n]}}"));
    case.warehouse.expect("select ship_key from facts order by n", &["1", "2"]);
}

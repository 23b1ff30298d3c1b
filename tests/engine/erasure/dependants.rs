//! Jobs that took an erased value lose it too, and no fact points at a member that is gone.

use serde_json::json;

use super::{PEOPLE, SCD2, assert_nowhere, erase};
use crate::engine::case::Case;

pub const SALES: &str = "create table sales (no int primary key, buyer int, amount int);
                     insert into sales values (10, 1, 5), (11, 2, 7), (12, 1, 1);";
const WITH_UNKNOWN: &str =
    "target: {strategy: scd1, key: [id], inferred_members: true, unknown_member: {city: nowhere}}";

fn facts(missing: &str, strategy: &str) -> String {
    let lookup = format!(
        "{{job: d, match: {{buyer: id}}, as: buyer_key, take: {{email: mail, city: city}}, missing: {missing}}}"
    );
    format!("source: {{table: sales}}, transform: [{{lookup: {lookup}}}], target: {{strategy: {strategy}, key: [no]}}")
}

pub fn joining(how: &str, strategy: &str) -> String {
    format!(
        "source: {{table: sales}}, transform: [{{join: {{table: d, {how}}}}}], target: {{key: [no], strategy: {strategy}}}"
    )
}

pub fn upstream(table: &str, rest: &str) -> String {
    format!("source: {{connection: warehouse, table: {table}}}, {rest}")
}

#[test]
pub fn a_column_leaves_what_was_joined_taken_and_read_and_their_undo() {
    let case = Case::new(&format!("{PEOPLE} {SALES}"));
    case.start("d", "target: {strategy: scd1, key: [id]}");
    let join = "{join: {table: d, match: {buyer: id}, take: {email: email}}}, {rename: {email: contact}}";
    let jobs = [
        ("looked", facts("fail", "scd1")),
        ("joined", format!("source: {{table: sales}}, transform: [{join}], target: {{strategy: scd2, key: [no]}}")),
        ("copy", upstream("d", "extract: {method: upstream}, target: {strategy: scd2, key: [id]}")),
        ("copy_of_copy", upstream("looked", "extract: {method: upstream}, target: {strategy: scd3, key: [no]}")),
    ];
    jobs.iter().for_each(|(job, definition)| drop(case.start(job, definition)));
    case.start(
        "shout",
        &upstream("d", "extract: {method: upstream}, transform: [{derive: {email: upper(email)}}], target: {strategy: scd1, key: [id]}"),
    );
    case.change("d", "update t set email = replace(email, '1', '2'); update sales set buyer = 2 where no = 12");
    let runs = jobs.each_ref().map(|(job, _)| case.load(job));

    let run = erase(&case, "d", json!({"keys": [[1]], "columns": ["email"]})).succeeded();
    assert_eq!(run["warnings"], json!(["`shout` may hold these values too, or others that are made from them"]));
    assert_nowhere(&case.warehouse, "anj");
    case.warehouse.expect(
        "select no, contact from joined order by no, dw_version",
        &["10|~", "10|~", "11|bob1@x", "11|bob2@x", "12|~", "12|bob2@x"],
    );
    jobs.iter().for_each(|(job, _)| drop(case.idle(job)));
    runs.iter().rev().for_each(|run| drop(case.revert(run.id())));
    case.warehouse.expect("select no, mail from looked order by no", &["10|~", "11|bob1@x", "12|~"]);
    jobs.iter().for_each(|(job, _)| drop(case.load(job)));
    assert_nowhere(&case.warehouse, "anj");
}

#[test]
pub fn facts_of_an_erased_member_get_the_unknown_one_whatever_a_missing_one_means() {
    let case = Case::new(&format!("{PEOPLE} {SALES}"));
    case.start("d", WITH_UNKNOWN);
    let jobs = [("unknown", "append"), ("fail", "scd1"), ("reject", "scd2"), ("infer", "scd1")];
    jobs.iter().for_each(|(missing, strategy)| drop(case.start(missing, &facts(missing, strategy))));
    let sums = "extract: {method: upstream, regroup: [buyer_key]}, target: {strategy: replace, key: [buyer_key]}, \
                transform: [{aggregate: {by: [buyer_key], measures: {total: sum(amount)}}}]";
    case.start("sums", &upstream("fail", sums));
    let moved = case.change("fail", "update sales set buyer = 2 where no = 12");

    erase(&case, "d", json!({"keys": [[1]]})).succeeded().says("`fail`, `infer`, `reject`, `unknown` may hold");
    ["anj1", "Oslo"].iter().for_each(|text| assert_nowhere(&case.warehouse, text));
    case.revert(moved.id());
    let dangling = |job: &str| format!("select count(*) from \"{job}\" where buyer_key not in (select dw_key from d)");
    for job in ["unknown", "fail", "reject", "infer", "sums"] {
        case.warehouse.expect(&dangling(job), &["0"]);
    }
    case.source.exec("update sales set buyer = 1 where no = 12; insert into sales values (13, 1, 2)");
    for (job, _) in jobs {
        case.untouched(job, "dry_run: true").succeeded().counts("inserted: 1, updated: 0");
        case.load(job).counts("inserted: 1, updated: 0, rejected: 0");
        case.warehouse.expect(&format!("select distinct buyer_key, mail from \"{job}\" where buyer = 1"), &["-1|~"]);
        case.untouched(job, "mode: verify").succeeded();
    }
    case.load("sums");
    case.warehouse.expect("select buyer_key < 0, total from sums order by 1", &["f|7", "t|8"]);
    case.warehouse.expect("select id from d where dw_key >= 0", &["2"]);
}

#[test]
pub fn without_an_unknown_member_a_facts_key_becomes_null_or_nothing_is_erased() {
    let case = Case::new(&format!("{PEOPLE} {SALES}"));
    case.start("d", SCD2);
    case.start("f", &facts("fail", "append"));
    case.warehouse.exec("alter table f alter buyer_key set not null");
    let before = case.contents("d");
    erase(&case, "d", json!({"keys": [[1]]})).failed("conflict").says("takes no NULL");
    assert_eq!(case.contents("d"), before);
    case.warehouse.expect("select count(*) from siltline.erased_keys", &["0"]);

    case.warehouse.exec("alter table f alter buyer_key drop not null");
    erase(&case, "d", json!({"keys": [[1]]})).succeeded();
    case.change("f", "insert into sales values (13, 1, 2)").counts("inserted: 1");
    case.warehouse.expect("select no from f where buyer_key is null order by 1", &["10", "12", "13"]);
    case.source.exec("insert into sales values (14, 9, 2)");
    case.fails("f", "lookup_missing");
}

#[test]
pub fn a_value_is_found_by_itself_where_the_key_was_dropped() {
    let case = Case::new(&format!("{PEOPLE} {SALES} update t set city = 'Bern'"));
    case.start("d", SCD2);
    let steps = "{join: {table: d, match: {buyer: id}, take: {email: email, city: city}, where: dw_current}}, {select: [no, email, city]}";
    case.start("f", &format!("source: {{table: sales}}, transform: [{steps}], target: {{strategy: scd1, key: [no]}}"));
    erase(&case, "d", json!({"keys": [[1]]})).succeeded().says("`f` may hold");
    case.warehouse.expect("select no, email, city from f order by no", &["10|~|Bern", "11|bob1@x|Bern", "12|~|Bern"]);
}

#[test]
pub fn re_pointing_takes_no_erased_value_again() {
    let case = Case::new(&format!("{PEOPLE} {SALES}"));
    case.start("d", "target: {strategy: scd1, key: [id]}");
    case.start("f", &format!("extract: {{method: watermark, column: no}}, {}", facts("fail", "scd1")));
    erase(&case, "f", json!({"keys": [[11]], "columns": ["mail", "buyer"]})).succeeded();
    case.change("d", "update t set email = replace(email, '1', '2'), city = 'Lima'");
    case.load("f");
    case.warehouse.expect(
        "select no, buyer, mail, city from f order by no",
        &["10|1|anj2@x|Lima", "11|~|~|Lima", "12|1|anj2@x|Lima"],
    );
    case.untouched("f", "mode: verify").succeeded();
}

#[test]
fn two_hops_down_only_the_versions_with_the_erased_value_lose_it() {
    let case = Case::new(&format!("{PEOPLE} {SALES}"));
    case.start("d", "target: {strategy: scd1, key: [id]}");
    case.start("f", &joining("match: {buyer: id}, take: {email: email}", "scd1, on_delete: delete"));
    let source = "source: {connection: warehouse, table: f, columns: [no, email]}";
    case.start("m", &format!("{source}, target: {{strategy: scd2, key: [no], on_delete: close}}"));
    case.change("f", "delete from sales where no = 12; update sales set buyer = 3 - buyer");
    case.load("m");
    erase(&case, "d", json!({"keys": [[1]], "columns": ["email"]})).says("`m` may hold");
    let versions = ["10|~", "10|bob1@x", "11|bob1@x", "11|~", "12|~"];
    case.warehouse.expect("select no, email from m order by no, dw_version", &versions);
    assert_nowhere(&case.warehouse, "anj1");
}

#[test]
fn a_join_on_other_columns_loses_only_what_it_took_from_the_erased_rows() {
    let case =
        Case::new(&format!("{PEOPLE} {SALES} insert into t values (3, 'cy@x', 'Oslo'); update t set n = id % 2"));
    case.start("d", "target: {strategy: scd1, key: [id]}");
    let taking = |city: &str| format!("match: {{buyer: n}}, where: \"email like '{city}%'\", take: {{email: email}}");
    case.start("ann", &joining(&taking("anj"), "append"));
    case.start("cy", &joining(&taking("cy"), "append"));
    case.change("d", "update t set n = 5 where id = 1");
    erase(&case, "d", json!({"keys": [[1]], "columns": ["email"]})).says("may hold");
    assert_nowhere(&case.warehouse, "anj1");
    case.warehouse.expect("select distinct email from cy where buyer = 1", &["cy@x"]);
}

#[test]
fn a_mart_with_another_key_keeps_sound_history_and_no_undo_that_would_lose_a_row() {
    let case = Case::new(&format!("{PEOPLE} update t set city = 'Oslo', n = id"));
    case.start("d", "target: {strategy: scd1, key: [id]}");
    let latest = "transform: [{latest: {by: [city], order_by: [n]}}], target: {strategy: scd2, key: [city]}";
    case.start("m", &upstream("d", &format!("extract: {{method: upstream, regroup: [city]}}, {latest}")));
    let runs = ["n = 3 where id = 1", "n = 4 where id = 2"].map(|change| {
        case.change("d", &format!("update t set {change}"));
        case.load("m")
    });
    erase(&case, "d", json!({"keys": [[1]]})).succeeded();
    case.try_revert(runs[1].id()).problem(409, "conflict");
    case.load("m");
    case.warehouse.expect("select id, dw_version from m order by 2", &["2|0", "2|1"]);
}

#[test]
fn a_summary_loses_the_group_that_only_the_erased_key_was_in() {
    let case = Case::new(PEOPLE);
    case.start("d", "target: {strategy: scd1, key: [id]}");
    let sums = "transform: [{aggregate: {by: [city], measures: {n: count(*)}}}], target: {strategy: scd1, key: [city]}";
    case.start("m", &upstream("d", sums));
    erase(&case, "d", json!({"keys": [[1]], "columns": ["city"]})).says("`defaults`");
    assert_nowhere(&case.warehouse, "Oslo");
    case.warehouse.expect("select city from m", &["Bern"]);
}

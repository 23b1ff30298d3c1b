//! Changing the strategy of a table that is loaded.

use super::case::Case;
use super::star::follows;

const ROWS: &str = "
    create table t (id int primary key, v int, day date);
    insert into t values (1, 0, '2024-01-01'), (2, 0, '2024-02-01')";

#[test]
pub fn a_type_1_table_starts_to_keep_history_under_its_keys() {
    let case = Case::new(ROWS);
    let job =
        |target: &str| format!("extract: {{method: trigger}}, target: {{key: [id], unknown_member: {{}}, {target}}}");
    case.start("d", &job("strategy: scd1"));
    let lookup = "lookup: {job: d, match: {id: id}, at: day, as: k}";
    case.start("f", &format!("transform: [{lookup}], target: {{strategy: append, key: [id]}}"));
    let keys = case.warehouse.rows("select dw_key from d order by 1");
    case.source.exec("update t set v = 1, day = '2024-03-01' where id = 1");
    case.source.exec("update t set v = 2, day = '2024-04-01' where id = 1");

    case.job("d", &job("strategy: scd2, effective: day, open_end: 9999-12-31"));
    let foretold = case.untouched("d", "dry_run: true").succeeded();
    let run = case.load("d").counts("updated: 1, inserted: 0");
    assert_eq!(run["rows"], foretold["rows"]);
    let versions = "select v, dw_valid_from::date, dw_valid_to::date from d where id = 1 or dw_key < 0 order by 2";
    let all =
        ["~|1900-01-01|9999-12-31", "0|2024-01-01|2024-03-01", "1|2024-03-01|2024-04-01", "2|2024-04-01|9999-12-31"];
    case.warehouse.expect(versions, &all);
    assert_eq!(case.warehouse.rows("select dw_key from d where dw_version = 0 order by 1"), keys);
    assert!(case.warehouse.try_rows("insert into d select * from d where id = 2").is_err());
    case.revert(run.id());
    follows(&case, "d").counts("updated: 1");
    case.load("f").counts("updated: 0");

    case.job("d", &job("strategy: scd1"));
    case.fails("d", "invalid_job").says("holds history");
}

#[test]
pub fn a_type_1_table_starts_to_keep_previous_values_and_stops() {
    let case = Case::new(ROWS);
    case.start("d", "target: {strategy: scd1, key: [id]}");
    case.source.exec("update t set v = 1 where id = 1");
    case.job("d", "target: {strategy: scd3, key: [id]}");
    follows(&case, "d").counts("updated: 1");
    case.source.exec("insert into t values (3, 3)");
    case.job("d", "target: {strategy: scd1, key: [id]}");
    follows(&case, "d").counts("inserted: 1, updated: 0");
    case.warehouse.expect("select v, previous_v from d order by id", &["1|0", "0|~", "3|~"]);
}

#[test]
fn appended_rows_get_surrogate_keys_and_their_first_change_is_kept() {
    let case = Case::new(ROWS);
    let jobs = [
        ("plain", "", "strategy: scd1", vec!["1|1", "2|0", "3|3"]),
        ("cut", ", partition: {column: day, every: 1mo}", "strategy: scd2", vec!["1|0", "2|0", "3|1", "4|3"]),
        ("stepped", "", "strategy: scd2, key_step: 10", vec!["10|0", "11|1", "20|0", "30|3"]),
    ];
    for (job, more, ..) in &jobs {
        case.start(job, &format!("target: {{strategy: append, key: [id]{more}}}"));
    }
    case.source.exec("update t set v = 1 where id = 1; insert into t values (3, 3, '2024-02-02')");
    for (job, more, strategy, rows) in &jobs {
        case.job(job, &format!("target: {{{strategy}, key: [id]{more}}}"));
        follows(&case, job).counts("updated: 1, inserted: 1");
        case.warehouse.expect(&format!("select dw_key, v from {job} order by 1"), rows);
    }
}

#[test]
fn a_table_that_has_no_room_for_versions_is_left_as_it_is() {
    let case = Case::new(ROWS);
    let unique = "key: [id], indexes: [{columns: [day], unique: true}]";
    case.start("d", &format!("target: {{strategy: scd1, {unique}}}"));
    case.job("d", &format!("target: {{strategy: scd2, {unique}}}"));
    case.fails("d", "invalid_job").says("no second version");
    case.job("d", "target: {strategy: scd2, key: [id], key_step: 100}");
    case.fails("d", "invalid_job").says("no room");
    case.job("d", "target: {strategy: scd1, key: [id], names: {key: other}}");
    case.fails("d", "invalid_job").says("no column `other`");
}

#[test]
fn a_change_to_type_3_can_be_taken_back_and_leaves_no_row_undated() {
    let case = Case::new(ROWS);
    let job = |strategy: &str| format!("target: {{strategy: {strategy}, key: [id]}}");
    case.start("d", &job("scd1"));
    case.job("d", &format!("assertions: [{{name: never, sql: select 1}}], {}", job("scd3")));
    case.run("d").failed("check_failed");
    case.job("d", &job("scd1"));
    case.change("d", "insert into t values (3, 3)").counts("inserted: 1");
    case.start("d", &job("scd2"));
    case.warehouse.expect("select count(*), count(dw_valid_from) from d", &["3|3"]);
}

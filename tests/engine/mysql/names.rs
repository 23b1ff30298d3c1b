//! Column names that PostgreSQL cuts, or that change unseen.

use super::MySqlCase;

#[test]
fn a_name_of_more_than_63_bytes_is_cut_unless_it_then_collides() {
    let stem = "订单".repeat(10);
    let (key, count, stamp) = (format!("键{stem}号"), format!("数{stem}量"), format!("时{stem}间"));
    let case = MySqlCase::new(&format!(
        "create table t (`{key}` int primary key, `{count}` int, `{stamp}` int, key stamp (`{stamp}`)); insert into t values (1, 1, 1)"
    ));
    let jobs = [
        ("whole", "extract: {method: full}".to_owned()),
        ("captured", "extract: {method: trigger}".to_owned()),
        ("marked", format!("extract: {{method: watermark, column: {stamp}}}")),
        (
            "shaped",
            format!("transform: [derive: {{twice: '\"{count}\" * 2'}}], checks: [{{name: some, sql: twice > 0}}]"),
        ),
    ];
    for (job, fields) in &jobs {
        case.start(job, &format!("{fields}, target: {{strategy: scd2, key: [{key}], track: [{count}]}}"));
        case.idle(job);
    }
    case.source.exec(&format!("update t set `{count}` = 2, `{stamp}` = 2"));
    for (job, _) in jobs {
        let run = case.load(job).counts("updated: 1");
        assert!(!run["warnings"].to_string().contains("everything"), "{}", run.0);
        case.warehouse.expect(&format!("select \"{count}\" from {job} order by dw_version"), &["1", "2"]);
    }
    case.source.exec(&format!("alter table t add `{count}二` int"));
    case.fails("whole", "invalid_job").says("63 bytes");
}

#[test]
fn an_excluded_column_is_not_loaded_under_a_new_name() {
    let case =
        MySqlCase::new("create table t (id int primary key, pin int, scrap int); insert into t values (1, 1234, 0)");
    let job = |excluded: &str| format!("source: {{exclude: [{excluded}]}}, target: {{strategy: scd1, key: [id]}}");
    case.start("d", &job("pin, scrap"));
    case.change("d", "alter table t drop scrap");
    case.change("d", "alter table t add grams int default 5");
    case.source.exec("alter table t rename column pin to code");
    case.fails("d", "invalid_job").says("`code`");
    case.start("d", &job("code"));
    assert!(!case.contents("d").concat().contains("1234"));
}

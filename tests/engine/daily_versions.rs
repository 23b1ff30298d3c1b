//! Tables that keep validity in `date` columns, and so have one version a day.

use super::case::Case;

const HISTORY: &str = "select id, port, since - current_date, until - current_date from {} order by id, since";

fn taking_over(case: &Case, name: &str, surrogate: bool, fields: &str, target: &str) {
    let (column, key) = if surrogate { (", sk serial primary key", "sk") } else { ("", "null") };
    case.warehouse.exec(&format!(
        "create table {name} (id int, port text, seen timestamp, since date, until date, dw_deleted bool default false{column});
         create unique index on {name} (id, since);
         insert into {name} values (1, 'Cork', current_date - 9, current_date - 9), (2, 'Cork', current_date - 9, current_date - 9)"
    ));
    let names = format!("names: {{key: {key}, run_id: null, valid_from: since, valid_to: until}}");
    case.start(
        name,
        &format!("{fields} target: {{strategy: scd2, key: [id], track: [port], history: [dates], {names}, {target}}}"),
    );
}

fn ships() -> Case {
    Case::new(
        "create table t (id int primary key, port text, seen timestamp);
         insert into t values (1, 'Cork', current_date - 9), (2, 'Cork', current_date - 9)",
    )
}

#[test]
fn a_days_changes_make_one_version_whether_they_come_in_one_run_or_in_several() {
    let case = ships();
    let jobs = [("each", "full"), ("captured", "trigger"), ("at_once", "trigger")];
    for (name, method) in jobs {
        taking_over(&case, name, false, &format!("extract: {{method: {method}}},"), "on_delete: close");
    }
    let changes = [
        "update t set port = 'Vigo'",
        "delete from t",
        "insert into t values (1, 'Riga')",
        "update t set port = 'Oslo'",
    ];
    for change in changes {
        case.source.exec(change);
        for (name, _) in &jobs[..2] {
            let before = case.contents(name);
            let run = case.load_with(name, "force: true");
            case.revert(run.id());
            assert_eq!(case.contents(name), before, "{name} after {change}");
            case.load_with(name, "force: true");
        }
    }
    for (name, _) in jobs {
        case.load(name);
        case.warehouse.expect(&HISTORY.replace("{}", name), &["1|Cork|-9|0", "1|Oslo|0|~", "2|Cork|-9|0"]);
        case.untouched(name, "mode: verify").succeeded();
    }
}

#[test]
fn the_days_version_keeps_its_surrogate_key_through_a_deletion() {
    let case = ships();
    for on_delete in ["close", "mark"] {
        taking_over(&case, on_delete, true, "", &format!("on_delete: {on_delete}"));
    }
    for change in
        ["update t set port = 'Vigo' where id = 1", "delete from t where id = 1", "insert into t values (1, 'Riga')"]
    {
        case.source.exec(change);
        for name in ["close", "mark"] {
            case.load(name);
            case.untouched(name, "mode: verify").succeeded();
            case.warehouse.expect(&format!("select sk from {name} where id = 1 order by 1"), &["1", "3"]);
        }
    }
    case.warehouse.expect("select port, until, dw_deleted from close where sk = 3 union select port, until, dw_deleted from mark where sk = 3", &["Riga|~|f"]);
}

#[test]
fn the_source_dates_a_days_version_unless_its_stamp_stands_still() {
    let case = ships();
    let jobs = [("each", ""), ("captured", "extract: {method: trigger},"), ("events", "source: {rows: events},")];
    jobs.iter().for_each(|(name, fields)| taking_over(&case, name, true, fields, "effective: seen"));
    for (port, hour) in [("Vigo", 8), ("Riga", 17)] {
        case.source
            .exec(&format!("update t set port = '{port}', seen = current_date - 5 + time '{hour}:00' where id = 1"));
        jobs.iter().filter(|(name, _)| *name != "captured").for_each(|(name, _)| drop(case.load(name)));
    }
    case.source.exec("update t set port = 'Oslo' where id = 2");
    for (name, _) in &jobs[..2] {
        case.load(name);
        case.warehouse
            .expect(&HISTORY.replace("{}", name), &["1|Cork|-9|-5", "1|Riga|-5|~", "2|Cork|-9|0", "2|Oslo|0|~"]);
    }
    case.load("events");
    case.warehouse.expect(&HISTORY.replace("{}", "events"), &["1|Cork|-9|-5", "1|Riga|-5|~", "2|Oslo|-9|~"]);
}

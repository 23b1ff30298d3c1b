//! Source rows that share a key or a group, or move between them, under every method.

use super::case::Case;

const METHODS: [(&str, &str); 4] = [
    ("whole", "method: full"),
    ("rising", "method: watermark, column: seq"),
    ("captured", "method: trigger"),
    ("logged", "method: log_table, table: log, id: entry"),
];

/// The application stamps and logs each row that it writes.
fn source(columns: &str) -> Case {
    Case::new(&format!(
        "create table t (n int primary key, {columns}, seq bigserial); create index on t (seq);
         create table log (like t, entry serial); alter table log alter n drop not null;
         create function stamp() returns trigger language plpgsql as $$ begin
             if tg_op <> 'INSERT' then insert into log select (old).*; end if;
             if tg_op = 'DELETE' then return old; end if;
             new.seq = nextval('t_seq_seq'); insert into log select (new).*; return new; end $$;
         create trigger stamp before insert or update or delete on t for each row execute function stamp()"
    ))
}

#[test]
pub fn a_key_is_deleted_only_when_no_row_yields_it() {
    let case = source("ship int, main bool, port text");
    case.source.exec("insert into t values (1, 7, true, 'Cork'), (2, 7, false, 'Vigo'), (3, 8, true, 'Riga')");
    let job =
        "transform: [{filter: main}, {select: [ship, port]}], target: {strategy: scd2, key: [ship], on_delete: close}";
    for (name, method) in METHODS {
        case.start(name, &format!("extract: {{{method}}}, {job}"));
    }
    let after = |changes: &[&str], history: &[&str]| {
        changes.iter().for_each(|change| case.source.exec(change));
        for (name, _) in METHODS {
            case.load(name);
            case.warehouse
                .expect(&format!("select ship, port, dw_current from {name} order by 1, dw_version"), history);
        }
    };
    let unchanged = ["7|Cork|t", "8|Riga|t"];
    after(&["update t set port = 'Oslo' where n = 2", "update t set port = 'Vigo' where n = 2"], &unchanged);
    // Between the two commits both rows yield the key, and at no time does neither.
    let handed_over = ["7|Cork|f", "7|Vigo|t", "8|Riga|t"];
    after(&["update t set main = true where n = 2", "update t set main = false where n = 1"], &handed_over);
    after(&["update t set ship = 9 where n = 3"], &["7|Cork|f", "7|Vigo|t", "8|Riga|f", "9|Riga|t"]);
}

#[test]
pub fn a_computed_key_follows_its_row_and_is_never_computed_for_a_dropped_one() {
    let case = source("code text");
    case.source.exec("insert into t values (1, '10'), (2, '20'), (3, 'n/a')");
    let job = "transform: [{filter: \"code ~ '^[0-9]+$'\"}, {derive: {number: code::int}}, {select: [number, n]}],
               target: {strategy: scd1, key: [number], on_delete: delete, max_delete_ratio: 1}"
        .replace('\n', " ");
    for (name, method) in &METHODS[..3] {
        case.start(name, &format!("extract: {{{method}}}, {job}"));
    }
    for (change, rows) in [
        ("update t set code = 'none' where n = 3", &["10|1", "20|2"][..]),
        ("update t set code = '30' where n = 2", &["10|1", "30|2"]),
        ("update t set code = 'gone' where n = 1", &["30|2"]),
        ("delete from t where n = 2; insert into t values (4, '030')", &["30|4"]),
    ] {
        case.source.exec(change);
        for (name, _) in &METHODS[..3] {
            case.load(name);
            case.warehouse.expect(&format!("select number, n from {name} order by 1"), rows);
        }
    }
    case.source.exec("insert into t values (5, '0030')");
    METHODS[..3].iter().for_each(|(name, _)| drop(case.fails(name, "duplicate_key")));
}

#[test]
pub fn a_dropped_row_of_a_source_with_no_unique_key_ends_only_a_key_that_it_held() {
    let case =
        Case::new("create table t (code text, shown bool, seq serial); insert into t values ('A', true), ('B', true)");
    case.start(
        "d",
        "extract: {method: watermark, column: seq}, transform: [{filter: shown}, {derive: {code: lower(code)}}], \
         target: {strategy: scd1, key: [code], on_delete: delete}",
    );
    case.change("d", "insert into t values ('c', false)").quiet().counts("read: 1");
    case.change("d", "insert into t values ('a', false)").quiet().says("read everything");
    case.change("d", "update t set shown = false, seq = default where code = 'B'").counts("deleted: 1");
}

#[test]
pub fn a_row_that_moves_to_another_group_leaves_the_old_one_though_its_key_is_not_read() {
    let case = source("fleet int, tons int");
    case.source.exec("insert into t values (1, 1, 10), (2, 1, 5), (3, 2, 1), (4, 4, 1), (5, 4, 1)");
    let job = |method: &str| {
        let regroup = if method.contains("full") { "" } else { ", regroup: [fleet]" };
        let log_key = if method.contains("log") { ", log_key: [n]" } else { "" };
        format!(
            "source: {{columns: [fleet, tons]}}, extract: {{{method}{regroup}{log_key}}}, \
             transform: [{{aggregate: {{by: [fleet], measures: {{tons: sum(tons)}}}}}}], \
             target: {{strategy: scd1, key: [fleet], on_delete: delete}}"
        )
    };
    METHODS.iter().for_each(|(name, method)| drop(case.start(name, &job(method))));
    case.source.exec("update t set fleet = 3 where n in (2, 3)");
    for (name, _) in METHODS {
        let foretold = case.untouched(name, "dry_run: true").succeeded();
        let run = case.load(name).counts("inserted: 1, updated: 1, deleted: 1");
        assert_eq!(run["rows"], foretold["rows"]);
        assert!(name == "whole" || run.count("read") < 5, "{}", run.0);
        let totals = format!("select fleet, tons from {name} order by 1");
        case.warehouse.expect(&totals, &["1|10", "3|6", "4|2"]);
        case.revert(run.id());
        case.load(name);
        case.warehouse.expect(&totals, &["1|10", "3|6", "4|2"]);
    }
}

#[test]
fn a_deleted_row_leaves_its_group_though_the_log_names_another_key_than_the_primary_one() {
    let case = source("ship text, fleet int, main bool");
    case.source.exec(
        "insert into t values (1, 'Ada', 1, true), (2, 'Bea', 2, true), (3, 'Cy', 3, true), (4, 'Bea', 3, false)",
    );
    case.start(
        "d",
        "extract: {method: log_table, table: log, id: entry, log_key: [ship], regroup: [fleet]}, \
         transform: [{filter: main}], target: {strategy: replace, key: [ship]}",
    );
    for (change, ships) in [
        ("delete from t where n = 1", &["Bea", "Cy"][..]),
        ("update t set main = true where n = 3", &["Bea", "Cy"]),
        ("delete from t where n = 2", &["Cy"]),
    ] {
        assert!(case.change("d", change).count("read") < 4);
        case.warehouse.expect("select ship from d order by 1", ships);
    }
}

#[test]
fn a_captured_state_that_fails_a_step_a_check_or_a_cast_is_rejected_and_ends_nothing() {
    let case =
        Case::new("create table t (id int primary key, tons text, port text); insert into t values (1, '1', 'Cork')");
    let rules = "extract: {method: trigger}, checks: [{name: afloat, sql: 1 / tons >= 0}], transform: [{derive: {tons: tons::int";
    case.start("plain", &format!("{rules}}}}}], target: {{strategy: scd2, key: [id], on_delete: close}}"));
    case.start(
        "computed",
        &format!("{rules}, id: id + 0}}}}], target: {{strategy: scd2, key: [id], on_delete: close}}"),
    );
    case.warehouse
        .exec("alter table plain alter port type varchar(4); alter table computed alter port type varchar(4)");
    for set in ["tons = 'many'", "tons = '2'", "tons = '0'", "tons = '3', port = 'Bergen'", "port = 'Vigo'"] {
        case.source.exec(&format!("update t set {set}"));
    }
    for name in ["plain", "computed"] {
        case.load(name).counts("rejected: 3, deleted: 0").says("many");
        case.warehouse
            .expect(&format!("select tons, port from {name} order by dw_version"), &["1|Cork", "2|Cork", "3|Vigo"]);
    }
}

#[test]
fn a_rejected_row_doubles_no_key_and_needs_none_that_the_target_can_hold() {
    let case = Case::new("create table t (id text, tons int); insert into t values ('1', 5), ('1', -1), ('n/a', -1)");
    case.warehouse
        .exec("create table swapped (id int, tons int, dw_run_id bigint); create table merged (like swapped)");
    for (name, target) in [("swapped", "replace"), ("merged", "scd1, on_delete: delete, names: {key: null}")] {
        case.warehouse.exec(&format!("insert into {name} values (1, 1), (2, 2)"));
        case.start(
            name,
            &format!("checks: [{{name: afloat, sql: tons > 0}}], target: {{key: [id], strategy: {target}}}"),
        );
        case.load(name).counts("rejected: 2");
        case.warehouse.expect(&format!("select id, tons from {name}"), &["1|5"]);
    }
}

#[test]
pub fn a_row_whose_move_was_no_change_is_deleted_with_its_true_group() {
    let case = Case::new(
        "create table t (id int primary key, fleet int, port text);
         insert into t values (1, 1, 'Cork'), (2, 1, 'Vigo'), (3, 2, 'Riga')",
    );
    let target = "target: {strategy: scd1, key: [id], track: [port], on_delete: delete}";
    case.start("d", &format!("extract: {{method: trigger, regroup: [fleet]}}, {target}"));
    case.change("d", "update t set fleet = 2 where id = 1").counts("updated: 0");
    case.change("d", "update t set port = 'Oslo' where id = 2").counts("updated: 1, deleted: 0").says("`track`");
    case.change("d", "delete from t where id = 1").counts("deleted: 1");
    case.idle("d").counts("read: 0");
}

#[test]
pub fn a_row_that_is_rejected_as_it_moves_is_deleted_from_the_group_that_it_left() {
    let case = Case::new(
        "create table t (id int primary key, fleet int, tons int); insert into t values (1, 1, 5), (2, 1, 5), (3, 2, 5)",
    );
    let rules = "extract: {method: trigger, regroup: [fleet]}, checks: [{name: laden, sql: tons > 0}]";
    let jobs = [("merged", "strategy: scd2, on_delete: close"), ("replaced", "strategy: replace")];
    for (name, target) in jobs {
        case.start(name, &format!("{rules}, target: {{key: [id], {target}}}"));
    }
    case.source.exec("update t set fleet = 2, tons = 0 where id = 1");
    for (name, _) in [jobs, jobs].concat() {
        case.load(name).counts("rejected: 1");
    }
    case.source.exec("delete from t where id = 1");
    for (name, _) in jobs {
        case.load(name);
        case.idle(name).counts("read: 0");
    }
    case.warehouse.expect("select id from merged where dw_current order by 1", &["2", "3"]);
    case.warehouse.expect("select id from replaced order by 1", &["2", "3"]);
}

#[test]
fn a_row_is_followed_where_the_key_is_wider_than_the_sources() {
    let case = Case::new(
        "create table t (id int primary key, yard text, seq serial); insert into t values (1, 'north'), (2, 'north')",
    );
    let target = "target: {strategy: scd1, key: [id, yard], on_delete: delete}";
    case.start("d", &format!("extract: {{method: watermark, column: seq}}, {target}"));
    case.change("d", "update t set yard = 'south', seq = default where id = 1").counts("inserted: 1, deleted: 1");
}

//! Masking a column that has been loaded in the clear.

use super::{MASK, SCD2, SECRET, TABLE, assert_hidden, case, expect, hash, holders};

const HISTORY: &str = "select id, email from d order by id, dw_version";

#[test]
fn history_undo_rejects_and_past_runs_are_masked_and_reverts_still_work() {
    let case = case(TABLE);
    let rest = "extract: {method: watermark, column: at}, checks: [{name: some, sql: n > 0}], \
                target: {strategy: scd2, key: [id], track: [n], overwrite: [email], unknown_member: {email: none}}";
    case.start("d", rest);
    case.source.exec("update t set email = 'new \"@secret', n = 2, at = now() where id = 1; update t set n = 0, at = now() where id = 3");
    case.run_with("d", "dry_run: true").succeeded();
    let second = case.load("d").counts("rejected: 1");
    let stores = ["d", "siltline.rejects", "siltline.runs", "siltline.undo_rows"];
    assert_eq!(holders(&case.warehouse, SECRET), stores);

    case.job("d", &format!("{MASK}, {rest}"));
    assert!(case.statement("d", "mask_target").contains("UPDATE"));
    case.untouched("d", "dry_run: true").quiet();
    case.load("d").quiet().says("`email` are replaced");
    expect(&case, HISTORY, &["1|<new \"@secret>", "1|<new \"@secret>", "2|~", "3|<bob@secret>", "~|none"]);
    assert_eq!(case.rejected(&second, "email"), [hash("bob@secret")]);
    assert_hidden(&case);

    case.revert(second.id()).succeeded();
    expect(&case, HISTORY, &["1|<ann@secret>", "2|~", "3|<bob@secret>", "~|none"]);
    case.load("d").counts("updated: 1");
    expect(&case, HISTORY, &["1|<new \"@secret>", "1|<new \"@secret>", "2|~", "3|<bob@secret>", "~|none"]);
    assert_hidden(&case);
}

#[test]
fn past_errors_and_warnings_lose_their_values() {
    let case = case(&format!("{TABLE} insert into t values (4, 'ann@secret')"));
    case.job("d", "target: {strategy: scd1, key: [email]}");
    case.source.exec("delete from t where id = 2");
    case.run("d").failed("duplicate_key").says(SECRET);
    case.start("d", &format!("assertions: [{{name: few, sql: select email from target, on_fail: warn}}], {SCD2}"))
        .says(SECRET);
    case.start("d", &format!("{MASK}, {SCD2}")).quiet();
    assert_hidden(&case);
    case.finished(1).failed("duplicate_key");
    case.finished(2).succeeded().says("few");
}

#[test]
fn a_key_of_another_type_is_masked_under_every_strategy() {
    for strategy in ["scd1", "scd2", "scd3", "replace"] {
        let case = case(
            "create table t (id int, email char(20), v char(20), n int default 1, at timestamptz default now(), primary key (id, email));
             insert into t values (1, 'ann@secret', 'a@secret'), (2, 'bob@secret', 'b@secret'), (3, 'cy@secret', null)",
        );
        let deletes = match strategy {
            "replace" => "undo: true",
            "scd2" => "on_delete: close",
            _ => "on_delete: delete",
        };
        let rest = format!("target: {{strategy: {strategy}, key: [id, email], {deletes}}}");
        case.start("d", &rest);
        let second = case.change("d", "update t set v = 'c@secret' where id = 1; delete from t where id = 2");
        case.job("d", &format!("source: {{mask: {{id: hash, email: hash, v: hash}}}}, {rest}"));
        case.untouched("d", "mode: verify").succeeded();
        let masking = case.load("d");
        assert_hidden(&case);
        if strategy == "scd3" {
            expect(&case, "select previous_v from d where v is not null", &["<a@secret>"]);
        }
        if masking.changed() > 0 {
            assert_eq!(strategy, "replace");
            case.revert(masking.id()).succeeded();
        }
        case.revert(second.id()).succeeded();
        let rows = ["<1>|<ann@secret>|<a@secret>", "<2>|<bob@secret>|<b@secret>"];
        for row in rows {
            let id = hash(&row[1..2]);
            expect(&case, &format!("select id, email, v from d where id = '{id}'"), &[row]);
        }
        case.load("d");
        case.untouched("d", "mode: verify").succeeded();
    }
}

#[test]
fn pending_units_unfilled_keys_and_the_row_index_are_masked() {
    let case = case(&format!("{TABLE} delete from t where id = 2"));
    let rest = "extract: {method: watermark, column: at}, checks: [{name: some, sql: n > 0}], \
                target: {strategy: scd2, key: [email], on_delete: close}";
    case.start("d", rest);
    case.change("d", "alter table t add v int default 5; update t set n = 0 where id = 3").counts("rejected: 1");
    let found = holders(&case.warehouse, SECRET);
    for store in ["siltline.pending", "siltline.unfilled", "siltline.row_index_1"] {
        assert!(found.contains(&store.to_owned()), "{found:?}");
    }
    case.job("d", &format!("{MASK}, {rest}"));
    case.load("d").quiet();
    assert_hidden(&case);
    case.change("d", "update t set n = 1 where id = 3");
    expect(&case, "select email, v from d where id = 3", &["<bob@secret>|5"]);
}

#[test]
fn remembered_events_are_masked_and_a_late_one_finds_its_place() {
    let case = case(
        "create table t (email varchar(20), city text, at timestamptz);
         insert into t values ('ann@secret', 'Oslo', '2024-01-01'), ('ann@secret', 'Rome', '2024-03-01')",
    );
    let target = "target: {strategy: scd2, key: [email], effective: at}";
    case.start("d", &format!("source: {{rows: events}}, {target}"));
    case.job("d", &format!("source: {{rows: events, mask: {{email: hash}}}}, {target}"));
    let rehearsal = case.untouched("d", "dry_run: true").quiet();
    assert!(!rehearsal.to_string().contains(SECRET));
    case.load("d").quiet();
    assert_hidden(&case);
    case.change("d", "delete from t where city = 'Rome'; insert into t values ('ann@secret', 'Bern', '2024-02-01')");
    expect(&case, "select distinct email from d", &["<ann@secret>"]);
    case.warehouse.expect("select city from d order by dw_valid_from", &["Oslo", "Bern", "Rome"]);
}

#[test]
fn nothing_is_hashed_twice_after_a_failure_or_a_kill() {
    let case = case(TABLE);
    case.start("d", SCD2);
    case.warehouse.exec("alter table d add constraint short check (length(email) < 20)");
    case.job("d", &format!("{MASK}, assertions: [{{name: never, sql: select 1}}], {SCD2}"));
    case.fails("d", "warehouse_error");
    case.warehouse.exec("alter table d drop constraint short");

    // The target has been rewritten by the time that the run waits for this lock.
    let blocker = case.warehouse.session();
    blocker.exec("begin; lock siltline.rejects");
    let id = case.queue("d", "");
    case.warehouse.await_rows(
        "select count(*) from pg_locks where not granted and relation = 'siltline.rejects'::regclass",
        &["1"],
    );
    case.daemon.kill();
    blocker.exec("rollback");
    case.source.exec("update t set n = 2 where id = 2");
    case.daemon.restart();
    case.finished(id).failed("check_failed");
    expect(&case, HISTORY, &["1|<ann@secret>", "2|~", "3|<bob@secret>"]);

    case.job("d", &format!("{MASK}, {SCD2}"));
    case.load("d").counts("updated: 1");
    expect(&case, HISTORY, &["1|<ann@secret>", "2|~", "2|~", "3|<bob@secret>"]);
    assert_hidden(&case);
}

#[test]
fn a_dry_run_shows_deleted_rows_masked_and_apply_tells_of_the_rewrite() {
    let case = case(TABLE);
    case.start("d", SCD2);
    case.source.exec("delete from t where id = 3");
    let project = "jobs: {d: {source: {connection: src, table: t, mask: {email: hash}}, \
                              target: {table: d, strategy: scd2, key: [id], on_delete: close}}}";
    let file = tempfile::Builder::new().suffix(".yaml").tempfile().unwrap();
    std::fs::write(&file, project).unwrap();
    let output = case.cli(&["apply", file.path().to_str().unwrap()]).output().unwrap();
    crate::support::assert_contains(&format!("{output:?}"), "masks a column");
    let run = case.untouched("d", "dry_run: true").counts("updated: 0, deleted: 1");
    assert!(!run.to_string().contains(SECRET), "{}", run.0);
    assert_eq!(holders(&case.warehouse, SECRET), ["d"]);
}

#[test]
fn what_keeps_clear_values_is_named() {
    let case = case(TABLE);
    let rest = "transform: [{derive: {loud: upper(email)}}], target: {strategy: scd1, key: [id]}";
    case.start("d", rest);
    case.start("e", "source: {connection: warehouse, table: d, columns: [id, email]}, extract: {method: upstream}, target: {strategy: scd1, key: [id]}");
    case.change("d", "update t set email = 'new@secret' where id = 1");
    case.job("d", &format!("{MASK}, {rest}"));
    case.load("d").says("from hashes: `loud`").says("have loaded: `e`");
    assert_eq!(holders(&case.warehouse, SECRET), ["e"]);
    case.load("e").counts("updated: 2");
    case.warehouse.expect("select count(*) from d join e using (email)", &["2"]);
}

#[test]
fn a_slice_masks_only_its_own_rows() {
    let case = case(TABLE);
    let slice = |name: &str| format!("target: {{table: d, strategy: scd1, key: [id], slice: {{shop: {name}}}}}");
    case.start("d", &slice("a"));
    case.start("e", &slice("b"));
    for (job, name, other) in [("d", "a", "b|ann@secret"), ("e", "b", "b|<ann@secret>")] {
        case.job(job, &format!("{MASK}, {}", slice(name)));
        case.load(job).quiet();
        expect(&case, "select shop, email from d where id = 1 order by 1", &["a|<ann@secret>", other]);
        case.load("d").quiet();
        case.load("e").quiet();
    }
    assert_hidden(&case);
}

#[test]
fn a_table_that_is_taken_over_is_masked_beneath_its_view() {
    let case = case(TABLE);
    case.warehouse.exec(&format!(
        "create table d (id int primary key, email text unique); create view shown as table d;
         insert into d values (1, 'ann@secret'), (2, null), (3, '{}')",
        hash("bob@secret")
    ));
    case.start("d", "source: {columns: [id, email], mask: {email: hash}}, target: {strategy: scd1, key: [id], names: {key: null, run_id: null}}").quiet();
    expect(&case, "table shown order by id", &["1|<ann@secret>", "2|~", "3|<bob@secret>"]);
}

#[test]
fn a_clear_value_that_looks_like_a_hash_is_masked_too() {
    let case = case("create table t (id int primary key, email text); insert into t values (1, repeat('a', 64))");
    case.start("d", SCD2);
    case.start("d", &format!("{MASK}, {SCD2}")).quiet();
    case.warehouse.expect("select email from d", &[&hash(&"a".repeat(64))]);
}

#[test]
fn a_mask_comes_off_only_an_empty_target() {
    let case = case(TABLE);
    case.start("d", &format!("{MASK}, {SCD2}"));
    case.job("d", SCD2);
    case.fails("d", "invalid_job").says("cannot be turned back");
    case.start("d", &format!("source: {{exclude: [email]}}, {SCD2}"));
    case.job("d", SCD2);
    case.fails("d", "invalid_job").says("cannot be turned back");
    case.start("d", &format!("{MASK}, {SCD2}"));
    expect(&case, HISTORY, &["1|<ann@secret>", "2|~", "3|<bob@secret>"]);
    case.warehouse.exec("truncate d");
    case.start("d", SCD2);
    case.warehouse.expect("select email from d where id = 1", &["ann@secret"]);
}

#[test]
fn a_key_that_was_computed_from_clear_values_is_refused() {
    let case = case(&format!("{TABLE} delete from t where id = 2"));
    let rest = "transform: [{derive: {k: lower(email)}}], target: {strategy: scd1, key: [k]}";
    case.start("d", rest);
    case.job("d", &format!("{MASK}, {rest}"));
    case.fails("d", "invalid_job").says("every key would change");
}

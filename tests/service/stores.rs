//! Where rows are kept outside their target, and for how long.

use itertools::Itertools;

use crate::support::Rig;

/// The tables of the schema `siltline` that hold no row of a target. Any other must be a `Store`.
/// Of those on erasures, one holds digests, and one the keys of a request until it is met.
const OTHER_TABLES: &str = "batch_jobs batches capture_readers captures connections dependencies erased_keys erasure_requests erasure_secret erasures followers inbox_layouts installation jobs journal last_loads leases lineage looks migrations origins rejections releases revisions sessions streams targets tokens undo webhooks";

/// The warehouse's table of each of `Store::ALL`. The library exports no such list, so this reads its source.
fn stores(target_id: &str) -> Vec<String> {
    let source = include_str!("../../src/model/store.rs");
    let after = |text: &'static str, start: &str| text.split_once(start).expect(start).1;
    let all = after(after(after(source, "const ALL"), "="), "[").split(']').next().unwrap();
    let name = |variant: &str| after(after(source, "fn name"), &format!("{variant} =>")).split('"').nth(1).unwrap();
    let table = |name: &str| match name {
        "undo" | "journal" => format!("{name}_rows"),
        "events" | "row_index" => format!("{name}_{target_id}"),
        _ => name.to_owned(),
    };
    let variants = all.split(',').map(str::trim).filter(|variant| !variant.is_empty());
    variants.map(name).filter(|name| *name != "change_table").map(table).collect()
}

/// Jobs that between them write to every store.
fn rig_with_full_stores(keep_undo: &str) -> Rig {
    let rig = Rig::with(|launch| launch.args(&["--keep-undo", keep_undo]));
    rig.source.exec(
        "create table t (id int primary key, code text, n int, at date);
         insert into t values (1, 'a', 1, '2024-01-01'), (2, 'b', 2, '2024-01-02'), (3, 'c', 3, '2024-01-03')",
    );
    let common = "extract: {method: watermark, column: at}, checks: [{name: positive, sql: n > 0}]";
    let events = "source: {rows: events}, target: {strategy: scd2, key: [code], effective: at}";
    rig.job("events", &format!("{common}, {events}"));
    for job in ["followed", "stays"] {
        rig.job(job, &format!("{common}, target: {{strategy: scd2, key: [code], on_delete: close}}"));
    }
    for change in ["select", "alter table t add m int default 1; update t set n = -1 where id = 1"] {
        rig.source.exec(change);
        for job in ["events", "followed", "stays"] {
            rig.run(job).succeeded();
        }
    }
    rig
}

fn tables(rig: &Rig) -> Vec<String> {
    rig.warehouse.rows("select tablename from pg_tables where schemaname = 'siltline' order by 1")
}

#[test]
fn each_table_is_a_store_or_holds_no_rows_of_a_target() {
    let rig = rig_with_full_stores("1d");
    let unnumbered = |table: &String| table.trim_end_matches(|c: char| c.is_ascii_digit()).to_owned();
    let found = tables(&rig).iter().map(unnumbered).sorted().dedup().collect_vec();
    let known = stores("").into_iter().chain(OTHER_TABLES.split(' ').map(str::to_owned)).sorted().collect_vec();
    assert_eq!(found, known);
}

#[test]
fn what_a_deleted_job_stored_goes_once_undo_has_expired() {
    let rig = rig_with_full_stores("1s");
    let id = |job: &str| rig.warehouse.value(&format!("select id from siltline.targets where table_name = '{job}'"));
    let holding = |job: &str| {
        let (id, tables) = (id(job), tables(&rig));
        let holds = |table: &String| {
            let own = if table.ends_with(&id) { "true".to_owned() } else { format!("target_id = {id}") };
            let rows = rig.warehouse.try_rows(&format!("select from siltline.{table} where {own}"));
            tables.contains(table) && rows.is_ok_and(|rows| !rows.is_empty() || table.ends_with(&id))
        };
        stores(&id).into_iter().filter(holds).join(" ")
    };
    for (job, own) in [("events", "events_"), ("followed", "unfilled row_index_")] {
        let held = holding(job);
        assert!(held.contains("pending") && held.contains(own), "{job}: {held}");
        rig.delete(&format!("/v1/jobs/{job}")).ok();
    }
    // A successor that has yet to run keeps what its target has.
    rig.delete("/v1/jobs/stays").ok();
    rig.job("successor", "target: {table: stays, strategy: scd2, key: [code]}");
    rig.warehouse.await_rows("select bool_and(abandoned_at is not null) from siltline.targets", &["t"]);
    rig.warehouse.exec("update siltline.targets set abandoned_at = '2000-01-01' where table_name = 'stays'");

    crate::support::wait_until("empty stores", || holding("events").is_empty() && holding("followed").is_empty());
    assert!(holding("stays").contains("pending unfilled row_index_"), "{}", holding("stays"));
    rig.warehouse.expect("select count(*) from followed", &["3"]);
}

//! Today's program carries on from what a release stored. `history` is what that release was put through, and
//! `format-1` what `scripts/make-upgrade-fixture` dumped afterwards.

mod changelog;
mod fixture;

use serde_json::json;

use self::fixture::{restored, upgrade};
use crate::support::{Rig, Run};

const QUOTED: &str = r#""Mart"."Prices v1.2 of every article that the café ever had on sale""#;
const EVENTS: [(&str, &str); 2] = [("events", "events"), ("events_quoted", QUOTED)];

fn upgraded() -> Rig {
    upgrade(restored())
}

/// A load that gives no warning, and reads less than the smallest table that is read incrementally.
#[track_caller]
fn carry_on(rig: &Rig, job: &str) -> Run {
    let run = rig.run(job).succeeded();
    let warnings = run["warnings"].as_array().unwrap();
    assert!(warnings.iter().all(|warning| warning.as_str().unwrap().contains("reject")), "{job}: {warnings:?}");
    assert!(job.starts_with("full") || run.count("read") < 7, "{job}: {}", run["rows"]);
    run
}

fn jobs(rig: &Rig) -> Vec<String> {
    rig.warehouse.rows("select name from siltline.jobs order by 1")
}

fn target_id(job: &str) -> String {
    format!("(select id from siltline.targets where job = '{job}')")
}

#[test]
fn the_next_load_of_each_job_is_incremental_and_quiet() {
    let rig = upgraded();
    let jobs = jobs(&rig);
    assert_eq!(jobs.len(), 16);
    for job in &jobs {
        let last = rig.warehouse.value(&format!("select last_success_run_id from siltline.jobs where name = '{job}'"));
        let rejected = rig.finished(last.parse().unwrap()).count("rejected");
        let run = carry_on(&rig, job).counts(&format!("rejected: {rejected}"));
        match &**job {
            "full_by_keys" | "trigger_scd1" => run.counts("inserted: 0, updated: 1, deleted: 1"),
            "trigger_scd2" => run.counts("deleted: 1"),
            "full_replace" => run.counts("inserted: 7"),
            "window_replace" => run,
            _ => run.quiet(),
        };
    }
    rig.finished(1).succeeded();
}

#[test]
fn changes_captured_before_the_upgrade_become_versions() {
    let rig = upgraded();
    rig.source.exec("update products set price = 13 where sku = 'p1'");
    carry_on(&rig, "trigger_scd2");
    rig.warehouse.expect(
        "select sku, price, dw_current from dw.trigger_scd2 where sku in ('p1', 'p6') order by sku, dw_version",
        &["p1|1|f", "p1|11|f", "p1|12|f", "p1|13|t", "p6|6|f"],
    );
}

#[test]
fn a_late_event_is_spliced_among_events_that_have_left_the_source() {
    let rig = upgraded();
    rig.source.exec("insert into prices values (20, 'tea', 11, 'late', '2023-02-01', now())");
    for (job, table) in EVENTS {
        carry_on(&rig, job);
        rig.warehouse.expect(
            &format!("select price, note, dw_valid_from::date from {table} where sku = 'tea' order by 3"),
            &["10|first|2023-01-01", "11|late|2023-02-01", "10|repeated|2023-03-01", "12|a|2023-05-01"],
        );
    }
}

#[test]
fn of_two_variants_of_an_instant_the_one_that_counted_stands() {
    let rig = upgraded();
    for (job, _) in EVENTS {
        let store = format!("siltline.events_{}", rig.warehouse.value(&format!("select {}", target_id(job))));
        let standing = format!("select id, note from {store} where id in (3, 4) and dw_replaced_in is null order by 1");
        rig.warehouse.expect(&standing, &["3|a", "4|m"]);
        rig.revert(last_undo(&rig, job)).succeeded();
        rig.warehouse.expect(&standing, &["3|m", "4|m"]);
    }
}

#[test]
fn a_mended_reject_loads() {
    let rig = upgraded();
    // No watermark moves and nothing is logged or captured, so only the stored list can lead to these rows.
    rig.source.exec(
        "update customers set name = 'name 2' where id = 2;
         update accounts set balance = 22 where id = 2;
         update prices set price = 2 where id = 9;
         update orders set amount = 70 where id = 7",
    );
    let captured = "select tablename from pg_tables where schemaname = 'siltline_capture' and tablename like 'orders%'";
    let captured = rig.source.value(captured);
    rig.source.exec(&format!("delete from siltline_capture.{captured} where new_row like '(7,4,70,%'"));
    for (job, query, row) in [
        // The fill that it missed makes no version.
        ("watermark_scd2", "select dw_version, tier from dw.watermark_scd2 where id = 2", "0|basic"),
        ("watermark_scd3", "select name from dw.watermark_scd3 where customer_id = 2", "name 2"),
        ("watermark_computed", "select amount from dw.watermark_computed where code = 'é-7'", "70"),
        ("trigger_grouped", "select total from dw.trigger_grouped where customer_id = 4", "150"),
        ("log_scd1", "select balance from dw.log_scd1 where id = 2", "22"),
        ("window_append", "select amount from dw.window_append where id = 7", "70"),
        ("window_replace", "select sum(amount) from dw.window_replace where customer_id = 4", "150"),
        ("events", "select price from events where sku = 'rye' and dw_current", "2"),
    ] {
        carry_on(&rig, job).counts("rejected: 0");
        rig.warehouse.expect(query, &[row]);
        let open = format!("select from siltline.pending where settled_by is null and target_id = {}", target_id(job));
        rig.warehouse.expect(&open, &[]);
    }
}

#[test]
fn renamed_and_excluded_columns_are_still_followed() {
    let rig = upgraded();
    rig.source.exec(
        "alter table customers rename town to place; alter table customers rename hidden to veiled;
         update customers set place = 'Pune', updated_at = now() where id = 1",
    );
    for job in ["full_scd2", "watermark_scd2"] {
        rig.run(job).succeeded().counts("updated: 1").says("`town` was renamed to `place`");
        let versions = format!("select place, dw_row::text like '%hush%' from dw.{job} dw_row where id = 1");
        rig.warehouse.expect(&format!("{versions} order by dw_version"), &["Oslo|f", "Pune|f"]);
    }
}

#[test]
fn a_job_that_follows_rows_reads_everything_once_at_its_first_change() {
    let (rig, job) = (upgraded(), "watermark_followed");
    carry_on(&rig, job).quiet();
    rig.source.exec("update accounts set login = 'first', updated_at = '2024-04-01' where id = 1");
    // It also finds the account whose delete a watermark could not see.
    rig.run(job).succeeded().counts("read: 7, inserted: 1, deleted: 2");
    rig.source.exec("update accounts set login = 'second', updated_at = '2024-04-02' where id = 1");
    carry_on(&rig, job).counts("inserted: 1, deleted: 1");
}

fn last_undo(rig: &Rig, job: &str) -> i64 {
    rig.warehouse.value(&format!("select max(run_id) from siltline.undo where job = '{job}'")).parse().unwrap()
}

#[test]
fn an_old_run_reverts_exactly_and_loads_again() {
    let rig = upgraded();
    rig.try_revert(last_undo(&rig, "window_append")).problem(409, "conflict");
    for job in jobs(&rig).iter().filter(|job| *job != "window_append") {
        let table =
            EVENTS.iter().find(|(name, _)| name == job).map_or(format!("dw.{job}"), |(_, table)| table.to_string());
        let rows = |table: &str| rig.warehouse.rows(&format!("select dw_row::text from {table} dw_row order by 1"));
        let before = rows(&format!("before.{job}"));
        assert_ne!(rows(&table), before, "{job}");
        rig.revert(last_undo(&rig, job)).succeeded();
        assert_eq!(rows(&table), before, "{job}");

        let again = rig.run(job).succeeded();
        let read_all = again["warnings"].to_string().contains("read everything");
        assert!(again.changed() > 0 && (!read_all || job == "watermark_followed"), "{job}: {}", again["warnings"]);
        // Neither a watermark nor a closed window shows all that a full read would.
        if !job.starts_with("window") && !job.starts_with("events") {
            rig.run_with(job, "mode: full, dry_run: true").succeeded().counts(match &**job {
                "full_replace" => "inserted: 7",
                _ => "inserted: 0, updated: 0",
            });
        }
    }
}

#[test]
fn a_row_deleted_by_hand_stays_deleted_when_an_old_run_is_reverted() {
    let rig = upgraded();
    rig.warehouse.exec("delete from dw.log_scd1 where id = 3");
    rig.revert(last_undo(&rig, "log_scd1")).succeeded();
    rig.warehouse.expect("select id, dw_deleted from dw.log_scd1 where id in (3, 8)", &["8|f"]);
}

#[test]
fn undo_rows_and_rejects_can_be_found_by_key() {
    let rig = upgraded();
    rig.warehouse.exec("set timezone = 'Europe/Oslo'");
    let awkward = r#"array['a "b", \c']"#;
    let reading = |site, indoors, at| format!("array['{site}', {indoors}::text, timestamptz '{at} 12:00+00'::text]");
    for (job, key, value) in [
        ("full_scd2", "array['3']", ",3,"),
        ("full_by_keys", awkward, ",8"),
        ("trigger_scd1", "array['p7']", "p7,7"),
        ("trigger_scd2", awkward, r#"""b"""#),
        ("full_odd_key", &reading("a b", true, "2024-01-01"), "a b"),
        ("events_quoted", "array['tea']", "tea,12,m"),
    ] {
        let images = format!(
            "select image from siltline.undo_rows, unnest(keys, images) as kept (kept_key, image)
              where target_id = {} and kept_key = {key}::text",
            target_id(job)
        );
        let images = rig.warehouse.rows(&images);
        assert!(images.iter().any(|image| image.contains(value)), "{job}: {images:?}");
    }
    let unkeyed = "select from siltline.undo_rows
                    where target_id is null or cardinality(keys) is distinct from cardinality(images)";
    rig.warehouse.expect(unkeyed, &[]);

    for (job, key, check) in [
        ("watermark_scd2", "array['2']", "named"),
        ("watermark_scd3", "array['2']", "named"),
        ("watermark_computed", "array['é-7']", "positive"),
        ("trigger_grouped", "array['4']", "positive"),
        ("full_odd_key", &reading("c", false, "2024-07-01"), "positive"),
        ("events", "array['rye']", "positive"),
    ] {
        let found = format!("from siltline.rejects where target_id = {} and key = {key}", target_id(job));
        rig.warehouse.expect(&format!("select distinct check_name {found}"), &[check]);
    }
    let rejects = rig.get(&format!("/v1/runs/{}/rejects", last_undo(&rig, "log_scd1"))).items();
    assert_eq!(rejects[0]["check"], json!("solvent"));
}

#[test]
fn a_deleted_jobs_events_serve_its_successor() {
    let rig = upgraded();
    rig.source.exec("insert into prices values (20, 'tea', 11, 'late', '2023-02-01', now())");
    rig.job(
        "successor",
        "source: {connection: shop, table: prices, rows: events, where: price > 0}, \
         target: {table: dw.retired, strategy: scd2, key: [sku], track: [price], effective: since}",
    );
    rig.run("successor").succeeded();
    rig.warehouse.expect("select price from dw.retired where sku = 'tea' order by since", &["10", "11", "10", "12"]);
}

#[test]
fn a_surrogate_key_is_not_given_out_again() {
    let rig = upgraded();
    let highest = rig.warehouse.value("select max(dw_key) from dw.trigger_scd1");
    rig.warehouse.exec("drop table dw.trigger_scd1");
    rig.run("trigger_scd1").succeeded();
    rig.warehouse.expect(&format!("select min(dw_key) > {highest} from dw.trigger_scd1"), &["t"]);
}

#[test]
fn a_warehouse_that_publishes_all_its_tables_is_upgraded() {
    let (source, warehouse) = restored();
    warehouse.exec("create publication everything for all tables");
    let rig = upgrade((source, warehouse));
    rig.source.exec("update prices set price = 2 where id = 9");
    carry_on(&rig, "events").counts("rejected: 0");
}

#[test]
fn old_triggers_are_rewritten_without_a_full_read_by_any_of_their_jobs() {
    let rig = upgraded();
    let catches_errors = "select prosrc ~ 'EXCEPTION' from pg_proc where proname ~ '^products' and pronargs = 0";
    rig.source.expect(catches_errors, &["f"]);
    carry_on(&rig, "trigger_scd1");
    rig.source.expect(catches_errors, &["t"]);
    rig.source.exec("update products set price = 13 where sku = 'p1'");
    carry_on(&rig, "trigger_scd2");
    carry_on(&rig, "trigger_scd1").counts("read: 1, updated: 1");
}

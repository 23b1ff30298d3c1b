//! The changelog's steps, as they are written and with nothing else, on the warehouse that the release loaded.

use std::path::Path;
use std::process::Command;

use itertools::Itertools;

use super::{carry_on, jobs, upgraded};
use crate::support::{Rig, code_blocks, siltline};

/// Those with a `regroup`, or a key that is not their source's primary key.
const TO_MEND: [&str; 5] = ["events", "events_quoted", "trigger_grouped", "watermark_computed", "watermark_followed"];

#[track_caller]
fn typed(rig: &Rig, script: &str, variables: &[(&str, &str)]) -> String {
    let program = siltline();
    let path = format!("{}:{}", Path::new(program.get_program()).parent().unwrap().display(), env!("PATH"));
    let mut shell = Command::new("bash");
    shell.args(["-eu", "-c", script]).current_dir(env!("CARGO_MANIFEST_DIR")).env_clear();
    let output =
        shell.env("PATH", path).env("SILTLINE_URL", rig.url()).envs(variables.iter().copied()).output().unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success(), "{script}\n{said}");
    said
}

#[test]
fn a_warehouse_is_upgraded_by_the_changelog_alone_and_carries_on() {
    // Restoring the fixture stands for the backup, and none of the "changes to make" applies to its jobs.
    let rig = upgraded();
    let [test, run, mend] = code_blocks("CHANGELOG.md", "sh").try_into().unwrap();
    typed(&rig, &test, &[("CONNECTION", "shop")]);
    typed(&rig, &run, &[]);
    let drifted =
        || TO_MEND.into_iter().filter(|job| typed(&rig, &mend, &[("JOB", job)]).contains("drift")).collect_vec();
    // The release passed over a corrected event, and a watermark cannot see a delete.
    assert_eq!(drifted(), ["events", "events_quoted", "watermark_followed"]);
    rig.warehouse.expect("select note from events where id = 4", &["z"]);
    assert_eq!(drifted(), [""; 0]);

    let applied = typed(&rig, "siltline apply tests/upgrade/history/project.yaml --dry-run", &[]);
    assert_eq!(applied.matches(": unchanged").count(), jobs(&rig).len() + 1, "{applied}");
    rig.source.exec(
        "update customers set town = 'Bern', updated_at = now() where id = 1;
         update products set price = 13 where sku = 'p1';
         update accounts set balance = 70, updated_at = now() where id = 7; insert into account_log (id) values (7);
         update orders set amount = 15, updated_at = now() where id = 1;
         insert into prices values (20, 'oat', 2, null, '2023-06-01', now())",
    );
    for job in jobs(&rig).iter().filter(|job| !job.starts_with("window") && *job != "full_odd_key") {
        assert!(carry_on(&rig, job).changed() > 0, "{job}");
    }
    rig.same("select id, town from dw.full_scd2 where dw_current", "select id, town from customers");
    rig.same("select sku, price from dw.trigger_scd2 where dw_current", "select sku, price from products");
    rig.same("select login, balance from dw.watermark_followed", "select login, balance from accounts");
}

#[test]
fn the_views_tell_of_the_releases_loads() {
    let rig = upgraded();
    let known = "select count(*) from siltline.job_status as status
                   join siltline.jobs on name = job and loaded_by_run_id = last_success_run_id
                   join siltline.freshness using (schema_name, table_name, fresh_as_of)
                  where status.changed_at is not null";
    rig.warehouse.expect(known, &[&jobs(&rig).len().to_string()]);
}

//! Projects of many tables, from `init` to their batches, through the command line.

use itertools::Itertools;

use crate::Bench;
use crate::report::{self, seconds};
use crate::support::Rig;

const ROWS_A_TABLE: i64 = 1000;

pub fn many_tables(bench: &Bench) {
    let tables = (bench.rows / 5000).clamp(10, 200);
    first_loads(bench, tables);
    let [[few_applied, few], [many_applied, many]] = [tables, tables * 10].map(|jobs| idle(bench, jobs));
    report::times(&format!("apply of {} jobs", tables * 10), many_applied, &format!("{tables} jobs"), few_applied);
    report::times(&format!("a batch of {} idle jobs", tables * 10), many, &format!("{tables} idle jobs"), few);
}

fn first_loads(bench: &Bench, tables: i64) {
    let mut lines = 0;
    let [together, in_turn] = bench.medians(|_| {
        [true, false].map(|is_batch| {
            let rig = shop(bench, tables, ROWS_A_TABLE);
            let project = siltline(&rig, &["init", "src"]);
            lines = project.lines().count();
            apply(&rig, &project);
            rig.warehouse.exec("checkpoint");
            let time = seconds(|| match is_batch {
                true => drop(siltline(&rig, &["run", "--all"])),
                // By the API, so that starting the program is not counted for each job.
                false => (0..tables).for_each(|number| drop(rig.run(&format!("t{number}")).succeeded())),
            });
            let loaded = "select count(*), sum((counts ->> 'inserted')::int) from siltline.runs";
            rig.warehouse.expect(loaded, &[&format!("{tables}|{}", tables * ROWS_A_TABLE)]);
            time
        })
    });
    report::figure(&format!("init on {tables} tables"), &format!("{lines} lines"));
    report::times(&format!("the first batch of {tables} jobs"), together, "running them in turn", in_turn);
}

/// The times of `apply`, and of a batch that finds nothing to load.
fn idle(bench: &Bench, jobs: i64) -> [f64; 2] {
    let rig = shop(bench, jobs, 10);
    let project = siltline(&rig, &["init", "src"]);
    let applied = seconds(|| apply(&rig, &project));
    siltline(&rig, &["run", "--all"]);
    let time = bench.median(|_| {
        rig.warehouse.exec("checkpoint");
        seconds(|| drop(siltline(&rig, &["run", "--all"])))
    });
    let idle = "select count(*) from siltline.runs where status = 'succeeded' and counts ->> 'inserted' = '0'";
    rig.warehouse.expect(idle, &[&(jobs * bench.repeats).to_string()]);
    [applied, time]
}

fn shop(bench: &Bench, tables: i64, rows: i64) -> Rig {
    let rig = Rig::on(bench.cluster.database(), bench.cluster.database(), |launch| launch);
    let table = |number| {
        format!(
            "create table t{number} (id int primary key, name text, amount numeric(10, 2));
             insert into t{number} select n, md5(n::text), n * 0.01 from generate_series(1, {rows}) as n"
        )
    };
    // One transaction cannot hold the locks of them all.
    for some in &(0..tables).chunks(100) {
        rig.source.exec(&some.map(table).join(";"));
    }
    rig
}

fn apply(rig: &Rig, project: &str) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, project).unwrap();
    siltline(rig, &["apply", file.path().to_str().unwrap()]);
}

fn siltline(rig: &Rig, args: &[&str]) -> String {
    let output = rig.cli(args).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

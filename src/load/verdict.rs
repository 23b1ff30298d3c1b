//! What a run's counts amount to: a tripped guard, drift, or a warning.

use itertools::Itertools;
use sqlx::FromRow;

use crate::error::{Code, Error, Result};
use crate::model::report::{Counts, Report, Sample};
use crate::model::task::Mode;
use crate::plan::target::{Partitions, Table};
use crate::plan::{Design, Run};
use crate::spec::Job;

/// The delete guard lets this many rows go, whatever their share.
const FEW: i64 = 100;
const SHOWN_SAMPLES: usize = 5;

#[derive(Default, FromRow)]
pub struct Tally {
    inserted: i64,
    updated: i64,
    deleted: i64,
    unchanged: i64,
    /// Keys that the source has deleted, and `on_delete: ignore` keeps.
    missing: i64,
    /// By how many rows that were live the target shrinks.
    lost: i64,
}

impl Tally {
    pub fn add_to(&self, counts: &mut Counts) {
        counts.inserted += self.inserted;
        counts.updated += self.updated;
        counts.deleted += self.deleted;
        counts.unchanged += self.unchanged;
    }
}

pub fn counted(count: i64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn warnings(design: &Design, tally: &Tally) -> Option<String> {
    (tally.missing > 0).then(|| {
        let (keys, table) = (counted(tally.missing, "key"), &design.fit.table.name);
        format!("{table} keeps {keys} that the source has deleted, because `on_delete` is `ignore`")
    })
}

fn finds_nothing(run: &Run, counts: Counts) -> bool {
    run.batch.complete && counts.read == 0
}

/// Whether the delete guard has to know how many rows are live.
pub fn is_guarded(design: &Design, run: &Run, tally: &Tally, counts: Counts) -> bool {
    let is_on = design.job.target.max_delete_ratio() < 1.0 && !run.request.force && run.request.mode != Mode::Verify;
    is_on && (tally.lost > FEW || (tally.lost > 0 && finds_nothing(run, counts)))
}

pub fn guard(design: &Design, run: &Run, tally: &Tally, counts: Counts, live: i64) -> Result<()> {
    let (ratio, table, lost) = (design.job.target.max_delete_ratio(), &design.fit.table.name, tally.lost);
    let message = if finds_nothing(run, counts) {
        format!("the source has no rows, so this run would delete {} from {table}", counted(lost, "row"))
    } else if lost as f64 > ratio * live as f64 {
        format!("this run would delete {lost} of {live} live rows from {table}, and `max_delete_ratio` is {ratio}")
    } else {
        return Ok(());
    };
    Err(Error::new(Code::GuardTripped, message)
        .hint("If the source is right, run it again with `force`, or raise `target.max_delete_ratio`."))
}

pub fn drift(table: &Table, report: &Report) -> Option<Error> {
    let Counts { inserted, updated, deleted, .. } = report.rows;
    let describe = |sample: &Sample| {
        let key =
            table.key.iter().map(|column| format!("{} = {}", column.name, sample.row.json(&column.name))).join(", ");
        let row = if table.key.is_empty() { sample.row.to_string().chars().take(200).collect() } else { key };
        match &sample.columns[..] {
            [] => format!("{row} ({})", sample.change),
            columns => format!("{row} ({} in {})", sample.change, columns.join(", ")),
        }
    };
    (report.rows.changed() > 0).then(|| {
        let counts = format!("a full run would insert {inserted}, update {updated} and delete {deleted}");
        Error::new(Code::Drift, format!("{} differs from its source: {counts}", table.name))
            .values(report.samples.iter().take(SHOWN_SAMPLES).map(describe).join("; "))
            .hint("A run with `mode: full` mends it.")
    })
}

pub fn both(drift: Error, broken: Error) -> Error {
    let values = drift.values.into_iter().chain(broken.values).join("; ");
    Error { message: format!("{}, and {}", drift.message, broken.message), values: Some(values), ..broken }
}

pub fn too_many_rejects(job: &Job, by_check: &[(String, i64)]) -> Error {
    let checks = by_check.iter().map(|(check, _)| format!("`{check}`")).join(", ");
    Error::new(
        Code::CheckFailed,
        format!("more rows than `max_rejects` ({}) were rejected, by {checks}", job.max_rejects()),
    )
    .hint("Mend the rows or the check, or raise `max_rejects`.")
}

pub fn too_many_partitions(partitions: &Partitions, needed: usize) -> Error {
    let (column, most) = (&partitions.column.name, Partitions::MOST);
    Error::new(
        Code::BadValue,
        format!("the values of `{column}` need {needed} new partitions, and one run may add {most}"),
    )
    .hint("Set stray dates aside with a check, or make `partition.every` longer.")
}

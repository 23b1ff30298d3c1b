//! `siltline runs`, `sql` and `rejects`, and how a run reads on a terminal.

use anyhow::Result;
use chrono::Utc;
use indicatif::HumanCount;
use itertools::Itertools;
use serde::Deserialize;
use serde::de::IntoDeserializer;
use serde::de::value::Error as NameError;

use super::client::{Client, Exchange};
use super::output::{one_line, table, time};
use crate::model::answers::Reject;
use crate::model::erasure::Erased;
use crate::model::report::{Counts, Sample};
use crate::model::run::{Run, Status};
use crate::model::task::Mode;
use crate::service::page::Page;
use crate::service::questions::Script;

#[derive(clap::Args)]
pub struct Show {
    /// Show this run, with its warnings and error
    #[arg(conflicts_with_all = ["job", "status", "limit"])]
    id: Option<i64>,
    /// Only this job's runs
    #[arg(long)]
    job: Option<String>,
    /// queued, running, succeeded, failed or cancelled
    #[arg(long, value_parser = status)]
    status: Option<Status>,
    /// How many, newest first
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..=1000))]
    limit: u32,
}

fn status(name: &str) -> Result<Status, NameError> {
    Status::deserialize(name.to_lowercase().into_deserializer())
}

#[derive(clap::Args)]
pub struct Sql {
    #[arg(required_unless_present = "run")]
    job: Option<String>,
    /// Print what this run executed, with each statement's rows and time
    #[arg(long, value_name = "ID", conflicts_with_all = ["job", "explain"])]
    run: Option<i64>,
    /// Add each statement's plan
    #[arg(long)]
    explain: bool,
}

#[derive(clap::Args)]
pub struct Id {
    /// The run's number
    pub run: i64,
}

pub async fn show(client: &Client, Show { id, job, status, limit }: Show) -> Result<()> {
    if let Some(id) = id {
        return client.output.show(&client.get(&["runs", &id.to_string()]).reply().await?, describe);
    }
    let request = client.get(&["runs"]).query(&[("job", job)]).query(&[("status", status)]).query(&[("limit", limit)]);
    let row = |run: &Run| {
        let Counts { read, inserted, updated, deleted, rejected, .. } = run.rows;
        let outcome = |count: i64| if has_counts(run) { count.to_string() } else { String::new() };
        let error = run.error.as_ref().map(|error| error.code.to_string()).unwrap_or_default();
        [run.id.to_string(), run.job.clone(), run.kind(), run.status.to_string(), time(run.started_at), duration(run)]
            .into_iter()
            .chain([read.to_string()])
            .chain([inserted, updated, deleted, rejected].map(outcome))
            .chain([error])
    };
    let header = "RUN JOB KIND STATUS STARTED TOOK READ INSERTED UPDATED DELETED REJECTED ERROR".split(' ');
    client.output.show(&request.reply::<Page<Run>>().await?, |runs| table(header, runs.items.iter().map(row)))
}

pub async fn sql(client: &Client, Sql { job, run, explain }: Sql) -> Result<()> {
    let request = match run {
        Some(id) => client.get(&["runs", &id.to_string(), "sql"]),
        None => client.get(&["jobs", &job.unwrap_or_default(), "sql"]).query(&[("explain", explain)]),
    };
    client.output.show(&request.reply().await?, Script::text)
}

pub async fn rejects(client: &Client, Id { run }: Id) -> Result<()> {
    let (mut rejects, mut cursor) = (Vec::new(), None);
    loop {
        let request = client.get(&["runs", &run.to_string(), "rejects"]).query(&[("limit", 1000)]);
        let page: Page<Reject> = request.query(&[("cursor", cursor)]).reply().await?;
        rejects.extend(page.items);
        cursor = page.next_cursor;
        if cursor.is_none() {
            break;
        }
    }
    client.output.show(&Page::whole(rejects), |rejects| {
        table(["CHECK", "ROW"], rejects.items.iter().map(|reject| [reject.check.clone(), reject.row.to_string()]))
    })
}

/// `--json` has them all.
const SHOWN_FILES: usize = 10;

pub fn describe(run: &Run) -> String {
    let mut summary = format!("{}: {} {} {}", run.job, run.kind(), run.id, run.status);
    if run.status.is_final() && run.started_at.is_some() {
        summary += &format!(" in {}", duration(run));
    }
    if has_counts(run) {
        summary += &format!(": {}", counts(run.rows));
    }
    let mut details = run.warnings.iter().map(|warning| format!("warning: {warning}")).collect_vec();
    if let Some(error) = &run.error {
        details.push(format!("{}: {}", error.code, error.message));
        details.extend(error.hint.iter().map(|hint| format!("hint: {hint}")));
    }
    details.extend(run.erased.iter().map(|Erased { job, store, columns, rows }| {
        let what = if columns.is_empty() { "whole".to_owned() } else { columns.join(", ") };
        format!("{job}, {store}: {} ({what})", HumanCount(rows.unsigned_abs()))
    }));
    let shown = run.files.iter().take(SHOWN_FILES);
    details.extend(shown.map(|file| format!("file: {}, {} read", file.name, HumanCount(file.rows.unsigned_abs()))));
    details.extend(run.files.len().checked_sub(SHOWN_FILES + 1).map(|more| format!("and {} more files", more + 1)));
    details.extend(run.samples.iter().map(|Sample { change, row, columns }| match columns.is_empty() {
        true => format!("{change}: {row}"),
        false => format!("{change} ({}): {row}", columns.join(", ")),
    }));
    std::iter::once(summary).chain(details.iter().map(|line| one_line(line))).join("\n  ")
}

/// Those of a failed load would read as rows written.
fn has_counts(run: &Run) -> bool {
    matches!(run.status, Status::Succeeded | Status::Running) || run.mode == Mode::Verify
}

fn counts(Counts { read, inserted, updated, deleted, unchanged, rejected }: Counts) -> String {
    let counts = [inserted, updated, deleted, unchanged, rejected].into_iter();
    let named = counts.zip(["inserted", "updated", "deleted", "unchanged", "rejected"]).filter(|(count, _)| *count > 0);
    let shown = [(read, "read")].into_iter().chain(named);
    shown.map(|(count, name)| format!("{} {name}", HumanCount(count.unsigned_abs()))).join(", ")
}

fn duration(run: &Run) -> String {
    run.seconds(Utc::now()).map(|seconds| format!("{seconds:.2} s")).unwrap_or_default()
}

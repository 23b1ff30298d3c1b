//! `siltline run`, `verify`, `revert` and `cancel`: start something, and follow it to its end.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use serde_json::json;

use super::client::{Client, Exchange};
use super::output::{Reported, note, time};
use super::runs::{Id, describe};
use crate::model::run::{Run, Status};
use crate::model::task::{Mode, RunRequest, TimeRange};
use crate::service::batches::{Batch, BatchRequest, BatchRun};
use crate::service::page::Page;
use crate::spec::Moment;

/// How many of a batch's jobs are asked after at a time.
const LOOK_AHEAD: usize = 20;

#[derive(clap::Args)]
pub struct Selection {
    /// Names, patterns or tag:NAME. + before one adds all that it needs, and after it all that needs it
    #[arg(value_name = "JOB", required_unless_present = "all")]
    jobs: Vec<String>,
    /// Every job that is not paused
    #[arg(long, conflicts_with = "jobs")]
    all: bool,
}

#[derive(clap::Args)]
pub struct Load {
    #[command(flatten)]
    selection: Selection,
    /// Read and compare everything
    #[arg(long)]
    full: bool,
    /// Count and sample what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Pass the delete guard
    #[arg(long)]
    force: bool,
    /// For a window job: load again from this date or time
    #[arg(long, value_name = "TIME", requires = "to", value_parser = moment)]
    from: Option<Moment>,
    /// …up to this one, which is left out
    #[arg(long, value_name = "TIME", requires = "from", value_parser = moment)]
    to: Option<Moment>,
    /// Start the batch and return
    #[arg(long)]
    no_wait: bool,
}

fn moment(text: &str) -> Result<Moment, String> {
    Moment::try_from(text.to_owned())
}

pub async fn load(client: &Client, options: Load) -> Result<()> {
    let request = RunRequest {
        mode: if options.full { Mode::Full } else { Mode::Load },
        dry_run: options.dry_run,
        force: options.force,
        window: options.from.zip(options.to).map(|(from, to)| TimeRange { from, to }),
    };
    let jobs = options.selection.resolve(client).await?;
    if !options.no_wait {
        return in_order(client, &jobs, &request).await.map(drop);
    }
    let Some(batch) = submit(client, &jobs, &request).await? else { return Ok(()) };
    for entry in &batch.runs {
        match entry.run_id {
            Some(id) => client.output.show(&client.get(&["runs", &id.to_string()]).reply::<Run>().await?, describe)?,
            None => show_unstarted(client, entry)?,
        }
    }
    Ok(())
}

pub async fn verify(client: &Client, selection: Selection) -> Result<()> {
    let request = RunRequest { mode: Mode::Verify, ..RunRequest::default() };
    in_order(client, &selection.resolve(client).await?, &request).await.map(drop)
}

pub async fn revert(client: &Client, Id { run }: Id) -> Result<()> {
    let run = follow(client, client.post(&["runs", &run.to_string(), "revert"]).reply().await?, "").await?;
    ensure!(run.status == Status::Succeeded, Reported);
    Ok(())
}

pub async fn cancel(client: &Client, Id { run }: Id) -> Result<()> {
    follow(client, client.post(&["runs", &run.to_string(), "cancel"]).reply().await?, "").await.map(drop)
}

impl Selection {
    /// An unknown name is found out before anything runs.
    async fn resolve(&self, client: &Client) -> Result<Vec<String>> {
        let jobs: Vec<_> = match self.all {
            true => client.jobs().await?.into_iter().filter(|job| !job.paused).collect(),
            false => client.select(&self.jobs, |job| job.paused).await?,
        };
        if jobs.is_empty() {
            note("There is no job to run. A paused one runs only if it is named.");
        }
        Ok(jobs.into_iter().map(|job| job.name).collect())
    }
}

/// Runs the jobs as a batch, and shows each run as it ends. Fails unless all of them succeed.
pub async fn in_order(client: &Client, jobs: &[String], request: &RunRequest) -> Result<Vec<Run>> {
    let Some(mut batch) = submit(client, jobs, request).await? else { return Ok(Vec::new()) };
    let (id, count, mut succeeded) = (batch.id, batch.runs.len(), Vec::new());
    for place in 0..count {
        // All that it needs have ended by now, so it has a run unless it never will.
        if batch.runs[place].run_id.is_none() {
            let next = client.get(&["batches", &id.to_string(), "runs"]);
            let next = next.query(&[("cursor", place), ("limit", LOOK_AHEAD)]).reply::<Page<BatchRun>>().await;
            let next = next.with_context(|| format!("lost sight of batch {id}, which goes on by itself"))?;
            batch.runs[place..].iter_mut().zip(next.items).for_each(|(known, now)| *known = now);
        }
        let entry = &batch.runs[place];
        let Some(run_id) = entry.run_id else {
            show_unstarted(client, entry)?;
            continue;
        };
        let progress = if count > 1 { format!("batch {id}, {} of {count}: ", place + 1) } else { String::new() };
        let run = follow(client, client.get(&["runs", &run_id.to_string()]).reply().await?, &progress).await?;
        succeeded.extend(Some(run).filter(|run| run.status == Status::Succeeded));
    }
    ensure!(succeeded.len() == count, Reported);
    Ok(succeeded)
}

/// `None` if there are no jobs.
async fn submit(client: &Client, jobs: &[String], request: &RunRequest) -> Result<Option<Batch>> {
    if jobs.is_empty() {
        return Ok(None);
    }
    let RunRequest { mode, dry_run, force, window } = *request;
    let asked = BatchRequest { select: jobs.to_vec(), mode, dry_run, force, window };
    client.post(&["batches"]).json(&asked).reply().await.map(Some)
}

fn show_unstarted(client: &Client, BatchRun { job, status, because_of, .. }: &BatchRun) -> Result<()> {
    let cause = because_of.as_ref().map(|job| format!(", because {job} did not succeed")).unwrap_or_default();
    let shown = json!({"job": job, "status": status, "because_of": because_of});
    client.output.show(&shown, |_| format!("{job}: {status}{cause}"))
}

/// Shows progress if standard error is a terminal, then the outcome.
pub async fn follow(client: &Client, mut run: Run, progress: &str) -> Result<Run> {
    let style = ProgressStyle::with_template("{spinner} {wide_msg} {elapsed}")?;
    let spinner = ProgressBar::new_spinner().with_style(style).with_finish(indicatif::ProgressFinish::AndClear);
    spinner.enable_steady_tick(Duration::from_millis(100));
    let wait = if spinner.is_hidden() { 30.0 } else { 0.5 };
    while !run.status.is_final() {
        spinner.set_message(format!("{progress}{}: run {} {}", run.job, run.id, activity(&run)));
        let next = client.get(&["runs", &run.id.to_string()]).query(&[("wait", wait)]).reply().await;
        run = next.with_context(|| format!("lost sight of run {}, which goes on by itself", run.id))?;
    }
    spinner.finish_and_clear();
    client.output.show(&run, describe)?;
    Ok(run)
}

fn activity(run: &Run) -> String {
    match (run.phase, run.failed_attempts.last()) {
        (Some(phase), _) => format!("is {phase}, {} rows read", HumanCount(run.rows.read.unsigned_abs())),
        (None, Some(attempt)) if run.retry_at.is_some() => {
            format!("met {}, and is tried again at {}", attempt.error.code, time(run.retry_at))
        }
        (None, _) => format!("is {}", run.status),
    }
}

//! `siltline run`, `verify`, `revert` and `cancel`: start something, and follow it to its end.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use itertools::Itertools;
use serde_json::json;

use super::client::{Client, Exchange};
use super::output::{Reported, time};
use super::project::order;
use super::runs::{Id, describe};
use crate::model::run::{Origin, Run, Status};
use crate::model::task::{Mode, RunRequest, TimeRange};
use crate::service::jobs::JobView;
use crate::spec::Moment;
use crate::spec::Roster;

/// How long a daemon is given to notice that a job's upstream jobs have loaded.
const SCHEDULER_PATIENCE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Selection {
    /// Run one after another, each after those whose tables it reads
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
    /// Queue the runs and return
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
    for job in jobs {
        client.output.show(&queue(client, &job.name, &request).await?, describe)?;
    }
    Ok(())
}

pub async fn verify(client: &Client, selection: Selection) -> Result<()> {
    let request = RunRequest { mode: Mode::Verify, ..RunRequest::default() };
    in_order(client, &selection.resolve(client).await?, &request).await.map(drop)
}

pub async fn revert(client: &Client, Id { run }: Id) -> Result<()> {
    let run = follow(client, client.post(&["runs", &run.to_string(), "revert"]).reply().await?).await?;
    ensure!(run.status == Status::Succeeded, Reported);
    Ok(())
}

pub async fn cancel(client: &Client, Id { run }: Id) -> Result<()> {
    follow(client, client.post(&["runs", &run.to_string(), "cancel"]).reply().await?).await.map(drop)
}

impl Selection {
    /// An unknown name is found out before anything runs.
    async fn resolve(&self, client: &Client) -> Result<Vec<JobView>> {
        let jobs = client.jobs().await?;
        if self.all {
            return Ok(jobs.into_iter().filter(|job| !job.paused).collect());
        }
        let mut chosen = Vec::new();
        for name in self.jobs.iter().unique() {
            chosen.push(match jobs.iter().find(|job| job.name == *name) {
                Some(job) => job.clone(),
                None => client.get(&["jobs", name]).reply().await?,
            });
        }
        Ok(chosen)
    }
}

/// Fails if any run does. A job whose inputs failed to load is skipped; the others still run.
pub async fn in_order(client: &Client, jobs: &[JobView], request: &RunRequest) -> Result<Vec<Run>> {
    let definitions = Roster::new(jobs.iter().map(|job| (&*job.name, &job.definition)));
    let (mut succeeded, mut failed) = (Vec::<Run>::new(), Vec::new());
    for (name, job) in order::sorted(&definitions) {
        let needs = definitions.needs(job).into_iter().map(|(needed, _)| needed).collect_vec();
        if let Some(cause) = needs.iter().find(|needed| request.writes() && failed.contains(*needed)) {
            let skipped = json!({"job": name, "status": "skipped", "because_of": cause});
            client.output.show(&skipped, |_| format!("{name}: skipped, because {cause} did not succeed"))?;
            failed.push(name);
            continue;
        }
        let last_input = succeeded.iter().rfind(|run| needs.contains(&&*run.job));
        let has_run = |upstream: &String| succeeded.iter().any(|run| run.job == *upstream);
        let is_set_off = !job.after.is_empty() && job.after.iter().all(has_run) && *request == RunRequest::default();
        let set_off = match last_input.filter(|_| is_set_off) {
            Some(input) => set_off_by(client, name, input).await?,
            None => None,
        };
        let run = match set_off {
            Some(run) => run,
            None => queue(client, name, request).await?,
        };
        match follow(client, run).await? {
            run if run.status == Status::Succeeded => succeeded.push(run),
            _ => failed.push(name),
        }
    }
    ensure!(failed.is_empty(), Reported);
    Ok(succeeded)
}

/// The run that the job's `after` has queued by itself, if that sees what `input` wrote. Another would find nothing.
async fn set_off_by(client: &Client, job: &str, input: &Run) -> Result<Option<Run>> {
    let sees_input = |run: &Run| run.status == Status::Queued || run.started_at >= input.finished_at;
    let start = Instant::now();
    loop {
        let job: JobView = client.get(&["jobs", job]).reply().await?;
        match job.last_run.filter(|run| run.origin == Origin::After) {
            Some(run) if sees_input(&run) => return Ok(Some(run)),
            _ if job.paused || start.elapsed() > SCHEDULER_PATIENCE => return Ok(None),
            _ => tokio::time::sleep(Duration::from_millis(20)).await,
        }
    }
}

async fn queue(client: &Client, job: &str, request: &RunRequest) -> Result<Run> {
    client.post(&["jobs", job, "runs"]).json(request).reply().await
}

/// Shows progress if standard error is a terminal, then the outcome.
async fn follow(client: &Client, mut run: Run) -> Result<Run> {
    let style = ProgressStyle::with_template("{spinner} {wide_msg} {elapsed}")?;
    let spinner = ProgressBar::new_spinner().with_style(style).with_finish(indicatif::ProgressFinish::AndClear);
    spinner.enable_steady_tick(Duration::from_millis(100));
    let wait = if spinner.is_hidden() { 30.0 } else { 0.5 };
    while !run.status.is_final() {
        spinner.set_message(format!("{}: run {} {}", run.job, run.id, activity(&run)));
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

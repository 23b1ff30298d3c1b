//! `siltline jobs`, `pause`, `resume` and `delete`

use anyhow::Result;
use reqwest::Method;
use serde_json::json;

use super::client::{Client, Exchange};
use super::output::{one_line, table, time};
use super::runs;
use crate::service::jobs::JobView;
use crate::service::page::Page;
use crate::service::yaml::to_yaml;

#[derive(clap::Args)]
pub struct Show {
    /// Show this job's definition, checkpoint and last run
    job: Option<String>,
}

#[derive(clap::Args)]
pub struct Names {
    #[arg(required = true, value_name = "JOB")]
    jobs: Vec<String>,
}

pub async fn show(client: &Client, Show { job }: Show) -> Result<()> {
    match job {
        Some(name) => client.output.show(&client.get(&["jobs", &name]).reply().await?, describe),
        None => client.output.show(&Page::whole(client.jobs().await?), |jobs| list(&jobs.items)),
    }
}

pub async fn pause(client: &Client, names: Names) -> Result<()> {
    switch(client, names, "pause").await
}

pub async fn resume(client: &Client, names: Names) -> Result<()> {
    switch(client, names, "resume").await
}

async fn switch(client: &Client, Names { jobs }: Names, action: &str) -> Result<()> {
    for JobView { name, .. } in client.select(&jobs, |_| false).await? {
        let job: JobView = client.post(&["jobs", &name, action]).reply().await?;
        client.output.show(&job, |job| format!("{name}: {}", if job.paused { "paused" } else { "resumed" }))?;
    }
    Ok(())
}

pub async fn delete(client: &Client, Names { jobs }: Names) -> Result<()> {
    for name in jobs {
        client.request(Method::DELETE, &["jobs", &name]).reply::<()>().await?;
        client.output.show(&json!({"name": name, "deleted": true}), |_| format!("{name}: deleted"))?;
    }
    Ok(())
}

fn list(jobs: &[JobView]) -> String {
    if jobs.is_empty() {
        return "No jobs yet. `siltline init` suggests some, and `siltline apply` saves them.".into();
    }
    let row = |job: &JobView| {
        [
            job.name.clone(),
            job.definition.target.table.to_string(),
            job.definition.target.strategy.to_string(),
            job.definition.extract.method.to_string(),
            job.last_run.as_ref().map(|run| format!("{} {}", run.id, run.status)).unwrap_or_default(),
            time(job.last_success_at) + if job.stale { ", stale" } else { "" },
            next_run(job),
        ]
    };
    table(["JOB", "TARGET", "STRATEGY", "EXTRACT", "LAST RUN", "LAST SUCCESS", "NEXT RUN"], jobs.iter().map(row))
}

fn next_run(job: &JobView) -> String {
    match job.next_run_at {
        _ if job.paused => "paused".into(),
        _ if job.definition.is_continuous() => format!("continuous, lag {:.1} s", job.lag_seconds.unwrap_or_default()),
        _ if !job.definition.after.is_empty() => format!("after {}", job.definition.after.join(", ")),
        None => "on request".into(),
        tick => time(tick),
    }
}

fn describe(job: &JobView) -> String {
    let mut lines = vec![
        format!("{}, revision {}\n\n{}", job.name, job.revision, to_yaml(&json!(job.definition))),
        format!("history:    {}", job.history_fidelity),
        format!("next run:   {}", next_run(job)),
    ];
    if !job.needs.is_empty() {
        let stale = if job.stale { " (changed since this job's last load)" } else { "" };
        lines.push(format!("needs:      {}{stale}", job.needs.join(", ")));
    }
    if let Some(checkpoint) = &job.checkpoint {
        lines.extend(checkpoint.position.iter().map(|position| format!("checkpoint: {}", one_line(position))));
        lines.extend(checkpoint.pending.iter().map(|position| format!("pending:    {}", one_line(position))));
    }
    lines.extend(job.lag_seconds.map(|lag| format!("lag:        {lag:.1} s")));
    if let Some(backlog) = &job.backlog {
        let age = backlog.age_seconds.map(|age| format!(", the oldest {age:.0} s old")).unwrap_or_default();
        lines.push(format!("backlog:    {} changes{age}", backlog.changes));
    }
    lines.extend(job.last_run.iter().map(|run| format!("\n{}", runs::describe(run))));
    lines.join("\n")
}

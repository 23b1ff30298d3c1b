//! `siltline apply`: no job is saved unless all of them pass.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, bail};
use futures_util::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use serde::Serialize;
use serde_json::{Value, json};

use super::client::{Client, Exchange};
use super::output::{Reported, note, table};
use super::project::{Mistake, Place, Project};
use super::run;
use crate::error::{Code, Error};
use crate::model::task::RunRequest;
use crate::service::connections::ConnectionView;
use crate::service::jobs::JobView;
use crate::service::page::Page;
use crate::spec::{Connection, Job, Named, Roster, Rows, Source, WAREHOUSE};

const CHECKS_AT_ONCE: usize = 4;

#[derive(clap::Args)]
pub struct Apply {
    /// YAML or JSON files, folders of them, or - for standard input
    #[arg(required = true, value_name = "FILE|DIR")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    manner: Manner,
    /// What ${NAME} stands for, whatever the files' `vars` and the environment say
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = assignment)]
    vars: Vec<(String, String)>,
    /// Then run the jobs
    #[arg(long, conflicts_with = "dry_run")]
    run: bool,
}

#[derive(Clone, Copy, Default, clap::Args)]
pub struct Manner {
    /// Check and report, but save nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not check the jobs against their sources and targets
    #[arg(long)]
    no_check: bool,
}

#[derive(Serialize)]
struct Outcome<'a> {
    kind: &'static str,
    name: &'a str,
    change: &'static str,
    /// What could not be checked.
    note: Option<String>,
}

/// What the daemon held before.
struct Saved {
    connections: Vec<ConnectionView>,
    jobs: BTreeMap<String, JobView>,
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("write it as NAME=VALUE")
}

pub async fn apply(client: &Client, Apply { paths, manner, vars, run }: Apply) -> Result<()> {
    let jobs = save(client, &Project::read(&paths, vars.into_iter().collect())?, manner).await?;
    if run {
        run::in_order(client, &jobs, &RunRequest::default()).await?;
    }
    Ok(())
}

pub async fn save(client: &Client, project: &Project, manner: Manner) -> Result<Vec<JobView>> {
    stop_at(client, &project.mistakes, "Nothing was saved.")?;
    let connections: Page<ConnectionView> = client.get(&["connections"]).reply().await?;
    let jobs = client.jobs().await?.into_iter().map(|job| (job.name.clone(), job)).collect();
    let saved = Saved { connections: connections.items, jobs };
    let afterwards = saved.jobs_after(project);
    stop_at(client, &clashes(project, &saved, &afterwards), "Nothing was saved.")?;

    // Connections go first, because the daemon checks jobs through them.
    let mut outcomes = Vec::new();
    for (name, entry) in &project.connections {
        if !manner.dry_run {
            put::<Value>(client, &["connections", name], &entry.definition, &entry.place).await?;
        }
        let change = saved.change_to_connection(name, &entry.definition);
        outcomes.push(Outcome { kind: "connection", name, change, note: None });
    }

    let jobs = Roster::new(project.definitions()).sorted();
    let checks = stream::iter(&jobs)
        .map(|job| check(client, project, &saved, &afterwards, *job, manner))
        .buffered(CHECKS_AT_ONCE);
    let (notes, mistakes): (Vec<_>, Vec<_>) = checks.try_collect::<Vec<_>>().await?.into_iter().partition_result();
    stop_at(client, &mistakes, "No job was saved. --no-check saves jobs without asking their sources.")?;

    let mut views = Vec::new();
    for ((name, job), note) in jobs.into_iter().zip(notes) {
        if !manner.dry_run {
            views.push(put(client, &["jobs", name], job, &project.jobs[name].place).await?);
        }
        outcomes.push(Outcome { kind: "job", name, change: saved.change_to_job(name, job), note });
    }
    client.output.show(&json!({"dry_run": manner.dry_run, "items": outcomes}), |_| {
        let rows =
            outcomes.iter().map(|it| [it.kind, it.name, it.change, it.note.as_deref().unwrap_or("")].map(String::from));
        let ending = if manner.dry_run { "\nThis was a dry run: nothing was saved." } else { "" };
        table(["KIND", "NAME", "CHANGE", ""], rows) + ending
    })?;
    Ok(views)
}

fn stop_at(client: &Client, mistakes: &[Mistake], consequence: &str) -> Result<()> {
    if mistakes.is_empty() {
        return Ok(());
    }
    if client.output.json {
        client.output.show(&json!({"mistakes": mistakes}), Value::to_string)?;
    }
    note(&format!("{}\n{consequence}", mistakes.iter().join("\n")));
    bail!(Reported)
}

async fn put<T: serde::de::DeserializeOwned>(
    client: &Client,
    path: &[&str],
    body: &impl Serialize,
    place: &Place,
) -> Result<T> {
    client.put(path).json(body).reply().await.or_else(|fault| {
        stop_at(client, &[place.blame(refusal(fault)?)], "The entries before this one were saved.")?;
        bail!(Reported)
    })
}

/// The daemon's objection to a definition. Any other fault is not the file's.
fn refusal(fault: anyhow::Error) -> Result<Error> {
    match fault.downcast::<Error>()? {
        error if matches!(error.code, Code::Unauthorized | Code::Forbidden) => Err(error.into()),
        error => Ok(error),
    }
}

/// What is wrong among the jobs and connections as they would be afterwards.
fn clashes(project: &Project, saved: &Saved, jobs: &Roster) -> Vec<Mistake> {
    let known = project.connections.keys().chain(saved.connections.iter().map(|connection| &connection.name));
    let known = known.map(String::as_str).collect_vec();
    let check = |name: &str, job: &Job| {
        let wanted = &*job.source.connection;
        if !known.contains(&wanted) {
            let unknown = Error::invalid_job("source.connection", format!("there is no connection named `{wanted}`"));
            return Err(unknown.suggest(wanted, known.iter().copied()));
        }
        job.validate_among(name, jobs)
    };
    project.jobs.iter().filter_map(|(name, job)| Some(job.place.blame(check(name, &job.definition).err()?))).collect()
}

/// Asks the daemon whether the job fits its source and target. Gives a note on what could not be asked yet.
async fn check(
    client: &Client,
    project: &Project,
    saved: &Saved,
    afterwards: &Roster<'_>,
    (name, job): Named<'_>,
    manner: Manner,
) -> Result<Result<Option<String>, Mistake>> {
    let connection = &job.source.connection;
    let is_unsaved = project.connections.get(connection).is_some_and(|entry| {
        manner.dry_run && matches!(saved.change_to_connection(connection, &entry.definition), "created" | "updated")
    });
    if manner.no_check || is_unsaved {
        return Ok(Ok(is_unsaved.then(|| format!("not checked: the connection `{connection}` is not saved"))));
    }
    let awaited = afterwards
        .needs(job)
        .into_iter()
        .find(|(other, definition)| !saved.has_loaded(other, definition))
        .map(|(other, _)| other);
    let note = awaited.map(|other| format!("checked in full when it runs, since it needs `{other}` loaded"));
    let draft = match awaited {
        None => json!(job),
        Some(_) if connection == WAREHOUSE => return Ok(Ok(note)),
        Some(_) => {
            // The source alone, by way of a plain copy to a table that is never made.
            let source = Source { deleted_when: None, rows: Rows::State, ..job.source.clone() };
            json!({"source": source, "target": {"table": "siltline_check.source", "strategy": "replace"}})
        }
    };
    match client.post(&["preview"]).json(&json!({"name": name, "job": draft})).reply::<Value>().await {
        Ok(_) => Ok(Ok(note)),
        Err(fault) => Ok(Err(project.jobs[name].place.blame(refusal(fault)?))),
    }
}

impl Saved {
    fn jobs_after<'a>(&'a self, project: &'a Project) -> Roster<'a> {
        let others = self.jobs.values().filter(|job| !project.jobs.contains_key(&job.name));
        Roster::new(project.definitions().into_iter().chain(others.map(|job| (&*job.name, &job.definition))))
    }

    fn has_loaded(&self, name: &str, definition: &Job) -> bool {
        self.jobs.get(name).is_some_and(|job| job.last_success_at.is_some() && job.definition == *definition)
    }

    fn change_to_job(&self, name: &str, definition: &Job) -> &'static str {
        // As text, because the order of a map's entries is the order of columns.
        let text = |job: &Job| json!(job).to_string();
        match self.jobs.get(name) {
            None => "created",
            Some(job) if text(&job.definition) == text(definition) => "unchanged",
            Some(_) => "updated",
        }
    }

    fn change_to_connection(&self, name: &str, definition: &Connection) -> &'static str {
        let Some(saved) = self.connections.iter().find(|connection| connection.name == name) else { return "created" };
        let ConnectionView { url, url_env, url_file, max_concurrent_runs, .. } = saved.clone();
        match definition.redacted() {
            shown if shown != (Connection { url, url_env, url_file, max_concurrent_runs }) => "updated",
            // The daemon never tells the password, which may or may not be new.
            shown if shown != *definition => "saved",
            _ => "unchanged",
        }
    }
}

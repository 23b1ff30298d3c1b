//! `siltline apply`: the daemon saves a project whole or not at all, and says what that changes.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use serde_json::{Value, json};

use super::client::{Client, Exchange, Mistakes};
use super::output::{Reported, note, one_line};
use super::project::{Mistake, Project};
use super::run;
use crate::error::Code;
use crate::model::answers::Cost;
use crate::model::task::RunRequest;
use crate::service::project::{Applied, AppliedEntry, Change, Difference, EntryKind, ProjectRequest};

const NOTHING_SAVED: &str = "Nothing was saved.";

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
    /// Delete the jobs that the files leave out, after asking. Their tables stay
    #[arg(long)]
    prune: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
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

/// Returns the names of the project's jobs.
pub async fn save(client: &Client, project: &Project, manner: Manner) -> Result<Vec<String>> {
    if !project.mistakes.is_empty() {
        return Err(stop_at(client, &project.mistakes, NOTHING_SAVED));
    }
    let Manner { dry_run, no_check, prune, yes } = manner;
    let asks = prune && !yes && !dry_run;
    let request = ProjectRequest {
        connections: project.connections.iter().map(|(name, entry)| (name.clone(), json!(entry.definition))).collect(),
        jobs: project.jobs.iter().map(|(name, entry)| (name.clone(), json!(entry.definition))).collect(),
        delete: Vec::new(),
        prune,
        dry_run: dry_run || asks,
        no_check,
    };
    let mut applied = send(client, project, &request).await?;
    let mut is_confirmed = false;
    if asks {
        let doomed = applied.items.iter().filter(|item| item.change == Change::Deleted);
        let delete = doomed.map(|item| item.name.clone()).collect_vec();
        if !delete.is_empty() {
            confirm(&applied, &delete)?;
            is_confirmed = true;
        }
        // Only those that were listed go, whatever has been saved since. The checks have just been made.
        let request = ProjectRequest { delete, prune: false, dry_run: false, no_check: true, ..request };
        send(client, project, &request).await?;
        applied.dry_run = false;
    }
    client.output.show(&applied, |applied| match () {
        () if is_confirmed => "Saved.".to_owned(),
        () if dry_run => describe(applied) + "\nThis was a dry run: nothing was saved.",
        () => describe(applied),
    })?;
    Ok(project.jobs.keys().cloned().collect())
}

async fn send(client: &Client, project: &Project, request: &ProjectRequest) -> Result<Applied> {
    let Mistakes(mistakes) = match client.post(&["apply"]).json(request).reply().await {
        Ok(applied) => return Ok(applied),
        Err(fault) => fault.downcast()?,
    };
    let is_the_sources = |code| matches!(code, Code::SourceUnavailable | Code::SourceError | Code::InvalidConnection);
    let consequence = match mistakes.iter().any(|it| it.kind == EntryKind::Job && is_the_sources(it.code)) {
        true => format!("{NOTHING_SAVED} --no-check saves jobs without asking their sources."),
        false => NOTHING_SAVED.to_owned(),
    };
    Err(stop_at(client, &mistakes.iter().map(|mistake| project.locate(mistake)).collect_vec(), &consequence))
}

fn stop_at(client: &Client, mistakes: &[Mistake], consequence: &str) -> anyhow::Error {
    if client.output.json {
        client.output.show(&json!({"mistakes": mistakes}), Value::to_string).ok();
    }
    note(&format!("{}\n{consequence}", mistakes.iter().join("\n")));
    Reported.into()
}

fn confirm(plan: &Applied, doomed: &[String]) -> Result<()> {
    if !io::stdin().is_terminal() {
        let list = doomed.iter().map(|name| format!("`{name}`")).join(", ");
        bail!("--prune would delete {list}, and there is no terminal to ask on. {NOTHING_SAVED} Add --yes to go ahead");
    }
    let count = if let [only] = doomed { format!("`{only}`") } else { format!("those {} jobs", doomed.len()) };
    note(&format!("This is the plan:\n{}\nDelete {count}? Tables and runs stay. [y/N]", describe(plan)));
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    ensure!(matches!(&*answer.trim().to_lowercase(), "y" | "yes"), "the answer was not yes. {NOTHING_SAVED}");
    Ok(())
}

fn describe(applied: &Applied) -> String {
    applied.items.iter().map(|item| lines(item).iter().map(|line| one_line(line)).join("\n  ")).join("\n")
}

fn lines(AppliedEntry { kind, name, change, renamed_from, differences, costs, note }: &AppliedEntry) -> Vec<String> {
    let former = renamed_from.as_ref().map(|old| format!(" from {old}")).unwrap_or_default();
    let mut lines = vec![format!("{kind} {name}: {change}{former}")];
    let shown = |value: &Value| if value.is_null() { "(unset)".to_owned() } else { value.to_string() };
    lines.extend(
        differences.iter().map(|Difference { field, from, to }| format!("{field}: {} -> {}", shown(from), shown(to))),
    );
    lines.extend(costs.iter().map(|Cost { effect, detail }| match detail {
        Some(detail) => format!("cost: {effect} ({detail})"),
        None => format!("cost: {effect}"),
    }));
    let is_edited = *kind == EntryKind::Job && matches!(change, Change::Updated | Change::Renamed);
    lines.extend((is_edited && costs.is_empty() && note.is_none()).then(|| "cost: nothing".to_owned()));
    lines.extend(note.iter().map(|note| format!("note: {note}")));
    lines
}

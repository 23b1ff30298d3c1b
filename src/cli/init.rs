//! `siltline init`

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use serde_json::{Map, Value, json};

use super::client::{Client, Exchange};
use super::project::defaults;
use super::{connections, output};
use crate::error::{Code, Error};
use crate::model::answers::SourceTable;
use crate::service::jobs::job_name;
use crate::service::page::Page;
use crate::service::yaml::{to_lines, to_yaml};
use crate::spec::{Connection, Job};
use crate::sql::TableName;

#[derive(clap::Args)]
pub struct Init {
    /// A saved connection, or with --url-env or --url-file a new one
    connection: String,
    /// [default: all of the connection's tables]
    #[arg(value_name = "TABLE", value_parser = table_name)]
    tables: Vec<TableName>,
    /// Load into this table. If it holds history already, the job takes that over
    #[arg(long, value_name = "TABLE", value_parser = table_name)]
    target: Option<TableName>,
    /// Load into this schema [default: dw]
    #[arg(long, conflicts_with = "target")]
    schema: Option<String>,
    /// Put this before the name of each job and target
    #[arg(long, conflicts_with = "target")]
    prefix: Option<String>,
    /// First save the connection, whose URL is in this variable of the daemon's environment
    #[arg(long, value_name = "VARIABLE")]
    url_env: Option<String>,
    /// First save the connection, whose URL is in this file beneath the daemon's --secrets-dir
    #[arg(long, value_name = "FILE", conflicts_with = "url_env")]
    url_file: Option<String>,
}

fn table_name(text: &str) -> Result<TableName, String> {
    TableName::try_from(text.to_owned())
}

pub async fn init(client: &Client, options: Init) -> Result<()> {
    let Init { connection, mut tables, target, schema, prefix, url_env, url_file } = options;
    ensure!(target.is_none() || tables.len() == 1, "--target goes with exactly one source table");
    let mut project = Map::new();
    if url_env.is_some() || url_file.is_some() {
        let definition = Connection { url_env, url_file, ..Connection::default() };
        connections::add(client, &connection, &definition).await?;
        project.insert("connections".into(), json!({&connection: definition}));
    } else if connections::find(client, &connection).await?.is_none() {
        let unknown = Error::new(Code::NotFound, format!("there is no connection named {connection:?}"));
        bail!(unknown.hint(
            "To make one, give it a name and add --url-env with the daemon's variable that holds its URL. \
             `siltline connections` lists those that exist."
        ));
    }
    if tables.is_empty() {
        let all: Page<SourceTable> = client.get(&["connections", &connection, "tables"]).reply().await?;
        tables = all.items.into_iter().filter(|found| found.kind == "table").map(|found| found.name).collect();
        ensure!(!tables.is_empty(), "the connection `{connection}` shows no tables");
    }
    let (saved, mut jobs) = (client.jobs().await?, Vec::<(String, Job)>::new());
    for table in tables.iter().unique() {
        let request = client.get(&["connections", &connection, "suggest"]).query(&[("table", table)]);
        let request = request.query(&[("target", &target)]);
        let mut job: Job = request.reply().await.with_context(|| format!("cannot suggest a job for {table}"))?;
        if schema.is_some() || prefix.is_some() {
            let usual = &job.target.table;
            let name = format!("{}{}", prefix.as_deref().unwrap_or_default(), usual.name);
            job.target.table = TableName { schema: schema.clone().or(usual.schema.clone()), name };
        }
        let saved = saved.iter().map(|saved| (&saved.name, &saved.definition));
        let others = saved.chain(jobs.iter().map(|(name, job)| (name, job))).collect_vec();
        let name = target.as_ref().map_or_else(|| distinct_name(&mut job, &others), job_name);
        jobs.push((name, job));
    }
    let mut jobs: Map<_, _> = jobs.into_iter().map(|(name, job)| (name, json!(job))).collect();
    // A program gets plain jobs, which it can send as they are.
    if jobs.len() > 1 && !client.output.json {
        project.insert("defaults".into(), defaults::draw_out(&mut jobs));
        return output::print(
            &(to_yaml(&Value::Object(project)).trim_end().to_owned() + "\n" + &to_lines("jobs", &jobs)),
        );
    }
    project.insert("jobs".into(), Value::Object(jobs));
    client.output.show(&Value::Object(project), to_yaml)
}

/// Names the job after its target, numbering both if a job of another source has either.
fn distinct_name(job: &mut Job, others: &[(&String, &Job)]) -> String {
    let stem = job.target.table.name.clone();
    for number in 2.. {
        let (name, source) = (job_name(&job.target.table), &job.source);
        let clashes = |(taken, other): &(&String, &Job)| {
            let is_same_source = other.source.connection == source.connection
                && other.source.table.as_ref().zip(source.table.as_ref()).is_some_and(|(one, two)| one.resembles(two));
            !is_same_source && (**taken == name || other.target.table.resembles(&job.target.table))
        };
        if !others.iter().any(clashes) {
            return name;
        }
        job.target.table.name = format!("{stem}_{number}");
    }
    unreachable!("some number is free")
}

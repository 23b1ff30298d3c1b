//! `siltline init`

use anyhow::{Result, bail, ensure};
use serde_json::{Map, Value, json};

use super::client::{Client, Exchange};
use super::project::defaults;
use super::{connections, output};
use crate::error::{Code, Error};
use crate::model::answers::SourceTable;
use crate::service::connections::{SuggestionRequest, Suggestions};
use crate::service::page::Page;
use crate::service::yaml::{to_lines, to_yaml};
use crate::spec::Connection;
use crate::sql::TableName;

#[derive(clap::Args)]
pub struct Init {
    /// A saved connection, or with --url-env or --url-file a new one
    connection: String,
    /// In a folder, a pattern such as 'customers_*.csv' [default: all of the connection's tables, or files]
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
    // A pattern for files may have any number of dots.
    let is_pattern =
        !text.contains('"') && (text.contains(['*', '/']) || text.ends_with(".gz") || text.ends_with(".zst"));
    TableName::try_from(text.to_owned()).or_else(|fault| match is_pattern {
        true => Ok(TableName { schema: None, name: text.to_owned() }),
        false => Err(fault),
    })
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
        tables = all.items.into_iter().filter(|found| found.kind != "view").map(|found| found.name).collect();
        ensure!(!tables.is_empty(), "the connection `{connection}` shows no tables, and no files");
    }
    let wish = SuggestionRequest { tables, target, schema, prefix };
    let Suggestions { jobs } = client.post(&["connections", &connection, "suggestions"]).json(&wish).reply().await?;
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

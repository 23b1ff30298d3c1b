//! `siltline connections`

use anyhow::{Context, Result, ensure};
use indicatif::HumanBytes;
use reqwest::Method;
use serde_json::{Value, json};

use super::client::{Client, Exchange};
use super::output::table;
use crate::error::{Code, Error};
use crate::model::answers::Server;
use crate::service::connections::ConnectionView;
use crate::service::page::Page;
use crate::spec::Connection;

#[derive(clap::Args)]
pub struct Connections {
    /// Log in through this connection, and show what answers
    connection: Option<String>,
    /// Delete it instead
    #[arg(long, requires = "connection")]
    delete: bool,
}

pub async fn manage(client: &Client, Connections { connection, delete }: Connections) -> Result<()> {
    match connection {
        None => client.output.show(&client.get(&["connections"]).reply().await?, list),
        Some(name) if delete => {
            remove(client, &name).await?;
            client.output.show(&json!({"name": name, "deleted": true}), |_| format!("{name}: deleted"))
        }
        Some(name) => client.output.show(&test(client, &name).await?, describe),
    }
}

/// Saves a new connection only if it works, so that a slip does not keep its name from a second try.
pub async fn add(client: &Client, name: &str, definition: &Connection) -> Result<()> {
    if let Some(saved) = find(client, name).await? {
        ensure!(
            (&saved.url_env, &saved.url_file) == (&definition.url_env, &definition.url_file),
            "there is a different connection named `{name}`; leave out --url-env or --url-file to use it"
        );
        return Ok(());
    }
    client.put(&["connections", name]).json(definition).reply::<Value>().await?;
    let tested = test(client, name).await;
    if tested.is_err() {
        remove(client, name).await?;
    }
    tested.map(drop).with_context(|| format!("cannot connect to `{name}`"))
}

pub async fn find(client: &Client, name: &str) -> Result<Option<ConnectionView>> {
    match client.get(&["connections", name]).reply().await {
        Err(fault) if fault.downcast_ref::<Error>().is_some_and(|error| error.code == Code::NotFound) => Ok(None),
        found => found.map(Some),
    }
}

async fn test(client: &Client, name: &str) -> Result<Server> {
    client.post(&["connections", name, "test"]).reply().await
}

async fn remove(client: &Client, name: &str) -> Result<()> {
    client.request(Method::DELETE, &["connections", name]).reply().await
}

fn list(connections: &Page<ConnectionView>) -> String {
    let row = |it: &ConnectionView| {
        let place = it.url.clone().or(it.url_env.as_ref().map(|variable| format!("${variable}")));
        let place = place.or(it.url_file.as_ref().map(|file| format!("in the file {file}")));
        let limit = it.max_concurrent_runs.map_or("any".into(), |limit| limit.to_string());
        let retained = it.retained_bytes.map(|bytes| HumanBytes(bytes.unsigned_abs()).to_string()).unwrap_or_default();
        [it.name.clone(), place.unwrap_or("built in".into()), limit, retained]
    };
    table(["CONNECTION", "URL", "RUNS AT ONCE", "RETAINED LOG"], connections.items.iter().map(row))
}

fn describe(Server { version, database, user, standby, tls, replication_needs }: &Server) -> String {
    if user.is_empty() {
        return format!("{version}: {database}");
    }
    let (role, link) = (if *standby { ", a standby" } else { "" }, if *tls { "over TLS" } else { "without TLS" });
    let needs: String = replication_needs.iter().map(|need| format!("\n  {}. {}", need.problem, need.remedy)).collect();
    let readiness = if needs.is_empty() { "Ready for `replication`." } else { "Not ready for `replication`:" };
    format!("{version}{role}: database {database}, as {user}, {link}\n{readiness}{needs}")
}

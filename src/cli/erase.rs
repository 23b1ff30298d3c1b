//! `siltline erase` and `unerase`

use anyhow::{Result, ensure};
use serde_json::json;

use super::client::{Client, Exchange};
use super::output::Reported;
use super::run::follow;
use crate::model::run::Status;
use crate::service::jobs::JobView;

#[derive(clap::Args)]
pub struct Keys {
    job: String,
    /// One value for each column of the business key, in order, and so on for each further key
    #[arg(allow_negative_numbers = true)]
    key: Vec<String>,
    /// Only these of the target's columns, rather than the whole rows
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    columns: Option<Vec<String>>,
    /// Say what would happen and where, and change nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(clap::Args)]
pub struct Lifting {
    #[command(flatten)]
    keys: Keys,
    /// All that was ever erased, by whatever key
    #[arg(long, conflicts_with_all = ["key", "columns"])]
    all: bool,
}

pub async fn erase(client: &Client, keys: Keys) -> Result<()> {
    ask(client, "erase", keys, false).await
}

pub async fn unerase(client: &Client, Lifting { keys, all }: Lifting) -> Result<()> {
    ask(client, "unerase", keys, all).await
}

async fn ask(client: &Client, verb: &str, Keys { job, key, columns, dry_run }: Keys, all: bool) -> Result<()> {
    let width = client.get(&["jobs", &job]).reply::<JobView>().await?.definition.target.key.len().max(1);
    let body =
        json!({"keys": key.chunks(width).collect::<Vec<_>>(), "columns": columns, "dry_run": dry_run, "all": all});
    let run = follow(client, client.post(&["jobs", &job, verb]).json(&body).reply().await?, "").await?;
    ensure!(run.status == Status::Succeeded, Reported);
    Ok(())
}

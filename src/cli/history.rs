//! `siltline history`

use anyhow::Result;
use chrono::DateTime;
use itertools::Itertools;

use super::client::{Client, Exchange};
use super::output::table;
use crate::model::answers::{ColumnChange, Version};
use crate::service::page::Page;

#[derive(clap::Args)]
pub struct History {
    pub job: String,
    /// One value for each column of the business key, in order
    #[arg(required = true, allow_negative_numbers = true)]
    pub key: Vec<String>,
}

pub async fn show(client: &Client, History { job, key }: History) -> Result<()> {
    let query = key.iter().map(|value| ("key", value)).collect_vec();
    let versions: Page<Version> = client.get(&["jobs", &job, "history"]).query(&query).reply().await?;
    client.output.show(&versions, |versions| match &versions.items[..] {
        [] => format!("{job} has no row with the key {}.", key.join(", ")),
        versions => table(["KEY", "FROM", "TO", "STATE", "RUN", "CHANGE"], versions.iter().enumerate().map(row)),
    })
}

/// To the millisecond, where `--json` has the exact time.
fn brief(time: &str) -> String {
    DateTime::parse_from_rfc3339(time)
        .map_or_else(|_| time.to_owned(), |it| it.to_utc().format("%F %T%.3fZ").to_string())
}

fn row((index, version): (usize, &Version)) -> [String; 6] {
    let shown = |value: Option<&str>| value.map_or("NULL".into(), |text| format!("'{text}'"));
    let change = |ColumnChange { column, from, to }: &ColumnChange| {
        format!("{column}: {} → {}", shown(from.as_deref()), shown(to.as_deref()))
    };
    let state = match version {
        Version { deleted: true, .. } => "deleted",
        Version { current: true, .. } => "current",
        _ => "",
    };
    [
        version.key.iter().join(""),
        version.valid_from.as_deref().map(brief).unwrap_or_default(),
        version.valid_to.as_deref().map(brief).unwrap_or_default(),
        state.to_owned(),
        version.run_id.iter().join(""),
        match index {
            0 => version.row.iter().map(|(column, value)| format!("{column}: {}", shown(value.as_str()))).join(", "),
            _ => version.changes.iter().map(change).join(", "),
        },
    ]
}

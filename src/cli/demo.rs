//! `siltline demo`: the other commands, at work on a sample shop.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tracing_subscriber::filter::LevelFilter;

use super::client::{Client, Exchange, Remote};
use super::history::{self, History};
use super::output::{Output, print};
use super::project::Project;
use super::serve::{StopSignals, announce};
use super::warehouse::{PRIVATE_DATABASE, Programs};
use super::{apply, run};
use crate::daemon::{self, Daemon, LogFormat, Settings};
use crate::demo::{CUSTOMER, DAYS, LIVE, PRODUCT, PROJECT, Shop};
use crate::embedded::Server;
use crate::model::task::RunRequest;
use crate::service::jobs::JobView;
use crate::service::questions::Script;
use crate::web;

const SHOP: &str = "shop";
const READY_FOR_REPLICATION: &str = "-c wal_level=logical -c max_slot_wal_keep_size=1GB";
const LIVE_PATIENCE: Duration = Duration::from_secs(60);
const TRADE_INTERVAL: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Demo {
    /// Exit after the tour, instead of serving
    #[arg(long)]
    once: bool,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    programs: Programs,
}

pub async fn demo(Demo { once, mut settings, programs }: Demo) -> Result<()> {
    ensure!(settings.listen.ip().is_loopback(), "the demo has no tokens, so it listens on loopback only");
    ensure!(settings.workers > 0, "the demo needs at least one worker");
    if once {
        settings.listen.set_port(0);
    }
    daemon::init_logging(&Settings { log_format: LogFormat::Text, log_level: LevelFilter::WARN, ..settings.clone() });
    let mut stop = StopSignals::new()?;
    let listener = Daemon::bind(&settings).await?;
    print("Starting a private PostgreSQL with a sample shop. It is removed when the demo ends.")?;
    let folder = tempfile::Builder::new().prefix("siltline-demo-").tempdir()?;
    let server = Server::start(folder.path(), programs.pg_bin.as_deref(), READY_FOR_REPLICATION)?;
    let mut shop = Shop::open(&server.database(SHOP).await?).await?;
    let daemon =
        Daemon::start(listener, server.database(PRIVATE_DATABASE).await?.into(), settings, web::router).await?;
    let url = format!("http://{}", daemon.address());
    let client = Client::new(Remote { url: url.clone(), token: None, output: Output::default() })?;

    let played = stop.interrupts(async {
        client.put(&["connections", SHOP]).json(&json!({"url": server.url(SHOP)})).reply::<Value>().await?;
        tour(&client, &mut shop).await?;
        show_live(&client, &mut shop).await?;
        if once {
            return Ok(());
        }
        schedule(&client).await?;
        print(&format!(
            "\n== The shop goes on trading, and the jobs now run every few seconds. Ctrl-C ends the demo.\n\
             Open {url} in a browser, or try:\n  siltline jobs --url {url}\n  psql '{}'\n",
            server.url(PRIVATE_DATABASE)
        ))?;
        announce(&daemon)?;
        loop {
            shop.trade().await?;
            tokio::time::sleep(TRADE_INTERVAL).await;
        }
    });
    let played = played.await;
    stop.interrupts(daemon.stop()).await;
    played.unwrap_or(Ok(()))
}

async fn tour(client: &Client, shop: &mut Shop) -> Result<()> {
    print(&format!("\n== Four jobs make a star schema and a report of it.\n{PROJECT}"))?;
    print("\n== The first load.")?;
    let mut project = Project::default();
    project.add("the demo's project", PROJECT);
    let jobs = apply::save(client, &project, apply::Manner::default()).await?;
    let mut runs = run::in_order(client, &jobs, &RunRequest::default()).await?;
    for day in &DAYS {
        print(&format!("\n== {}", day.story))?;
        shop.live(day).await?;
        runs = run::in_order(client, &jobs, &RunRequest::default()).await?;
    }

    for (job, key) in [CUSTOMER, PRODUCT] {
        print(&format!("\n== siltline history {job} {key}"))?;
        history::show(client, History { job: job.into(), key: vec![key.into()] }).await?;
    }
    let run = runs.iter().find(|run| run.job == CUSTOMER.0).context("the customers were not loaded")?;
    let mut script: Script = client.get(&["runs", &run.id.to_string(), "sql"]).reply().await?;
    let writes = format!("INTO dw.{}", CUSTOMER.0);
    script.statements.retain(|statement| statement.sql.contains(&writes) && statement.rows != Some(0));
    print(&format!(
        "\n== What wrote the customer's last change, from `siltline sql --run {}`\n{}",
        run.id,
        script.text()
    ))
}

/// A change in the shop arrives with no run asked for.
async fn show_live(client: &Client, shop: &mut Shop) -> Result<()> {
    let (name, key) = PRODUCT;
    print(&format!("\n== {name} now gets `schedule: {{continuous: true}}`. {}", LIVE.story))?;
    let mut job: JobView = client.get(&["jobs", name]).reply().await?;
    let (mut definition, loaded) = (json!(job.definition), job.last_success_at);
    definition["schedule"] = json!({"continuous": true});
    client.put(&["jobs", name]).json(&definition).reply::<Value>().await?;
    shop.live(&LIVE).await?;
    let start = Instant::now();
    while job.last_success_at == loaded {
        ensure!(start.elapsed() < LIVE_PATIENCE, "the change has not arrived");
        tokio::time::sleep(Duration::from_millis(10)).await;
        job = client.get(&["jobs", name]).reply().await?;
    }
    print(&format!("It is in the warehouse {} ms after its commit.", start.elapsed().as_millis()))?;
    history::show(client, History { job: name.into(), key: vec![key.into()] }).await
}

/// The customers by the clock, and each other job after those that it needs.
async fn schedule(client: &Client) -> Result<()> {
    for job in client.jobs().await? {
        let mut definition = json!(job.definition);
        definition["after"] = json!(job.needs);
        if job.needs.is_empty() && !job.definition.is_continuous() {
            definition["schedule"] = json!({"every": "10s"});
        }
        client.put(&["jobs", &job.name]).json(&definition).reply::<Value>().await?;
    }
    Ok(())
}

//! `siltline serve`

use anyhow::Result;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::output::print;
use super::warehouse::{PRIVATE_DATABASE, Private};
use crate::daemon::{self, Daemon, LineageSettings, Settings};
use crate::web;
use crate::wire::postgres::Endpoint;

#[derive(clap::Args)]
pub struct Serve {
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    lineage: LineageSettings,
    #[command(flatten)]
    private: Private,
}

pub async fn serve(Serve { mut settings, lineage, private }: Serve, given: Option<Endpoint>) -> Result<()> {
    settings.collector = lineage.collector()?;
    let mut stop = StopSignals::new()?;
    daemon::init_logging(&settings);
    let listener = Daemon::bind(&settings).await?;
    let (warehouse, _server) = match given {
        Some(warehouse) => (warehouse, None),
        None => {
            let server = private.start()?;
            tracing::info!(url = server.url(PRIVATE_DATABASE), "started the private warehouse");
            (server.database(PRIVATE_DATABASE).await?.into(), Some(server))
        }
    };
    let Some(daemon) = stop.interrupts(Daemon::start(listener, warehouse, settings, web::router)).await.transpose()?
    else {
        return Ok(());
    };
    announce(&daemon)?;
    stop.interrupts(std::future::pending::<()>()).await;
    // A second signal gives up the drain. The next daemon takes over what was running.
    stop.interrupts(daemon.stop()).await;
    Ok(())
}

pub fn announce(daemon: &Daemon) -> Result<()> {
    print(&format!("Serving on http://{}", daemon.address()))
}

pub struct StopSignals {
    terminate: Signal,
    interrupt: Signal,
}

impl StopSignals {
    pub fn new() -> Result<Self> {
        Ok(Self { terminate: signal(SignalKind::terminate())?, interrupt: signal(SignalKind::interrupt())? })
    }

    /// `None` if a signal comes before `work` is done.
    pub async fn interrupts<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            done = work => Some(done),
            _ = self.terminate.recv() => None,
            _ = self.interrupt.recv() => None,
        }
    }
}

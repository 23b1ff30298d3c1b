//! Starting and stopping a daemon.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use axum::Router;
use axum::serve::ListenerExt;
use secrecy::ExposeSecret;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::duties;
use super::lineage::recorder::Recorder;
use super::settings::Settings;
use super::warehouse::{follow, reach};
use super::worker::Worker;
use crate::catalog;
use crate::load::Loader;
use crate::model::mask::MaskKey;
use crate::service::crew::Crew;
use crate::service::metrics::Metrics;
use crate::service::notify::AllowedHosts;
use crate::service::signals::Signals;
use crate::service::{Lookups, Service};
use crate::source::Reach;
use crate::wire::postgres::Endpoint;

/// How long each of the last steps of a shutdown may take.
const PARTING: Duration = Duration::from_secs(3);

pub struct Daemon {
    address: SocketAddr,
    drain: Duration,
    signals: Signals,
    hand_back: CancellationToken,
    workers: JoinSet<()>,
    server: JoinSet<std::io::Result<()>>,
    duties: JoinSet<()>,
}

impl Daemon {
    /// Comes before the slow parts of a start, so that a port in use shows at once and early clients wait their turn.
    pub async fn bind(Settings { listen, .. }: &Settings) -> anyhow::Result<TcpListener> {
        TcpListener::bind(listen).await.map_err(|cause| anyhow!("cannot listen on {listen}: {cause}; see --listen"))
    }

    /// `router` gives the routes to serve.
    pub async fn start(
        listener: TcpListener,
        warehouse: Endpoint,
        settings: Settings,
        router: fn(Service) -> Router,
    ) -> anyhow::Result<Self> {
        let host = reach(&warehouse).await?;
        // Three pools, so that neither a crowd of requests nor a slow source can hold up a lease.
        let pool = catalog::open(host.clone()).await?;
        let loader_pool = catalog::pool(host.clone());
        let service = Service {
            lookups: Arc::new(Lookups::new(&pool, catalog::now(&pool).await?)),
            listens_on_loopback: settings.listen.ip().is_loopback(),
            pool,
            loader: Loader::new(
                warehouse.clone(),
                loader_pool.clone(),
                Reach { secrets_dir: settings.secrets_dir.clone(), file_roots: settings.file_roots.clone() },
                settings.mask_key.as_ref().and_then(|key| MaskKey::new(key.expose_secret())),
                settings.keep_undo.duration(),
                settings.short_cuts,
            ),
            signals: Signals::new(),
            crew: Crew::new(settings.workers.into()),
            metrics: Arc::new(Metrics::new()),
            webhook_hosts: AllowedHosts(settings.webhook_hosts.clone().into()),
        };
        let background = Service { pool: catalog::pool(host), ..service.clone() };

        let listen = settings.listen;
        anyhow::ensure!(
            service.listens_on_loopback || !catalog::tokens::list(&service.pool).await?.is_empty(),
            "will not listen on {listen} with no token defined: make one with `siltline token create`, or use loopback"
        );
        let address = listener.local_addr()?;

        let recorder = match settings.collector {
            Some(_) => Some(Recorder::new(&warehouse, &service.pool).await?),
            None => None,
        };
        let mut duties = duties::spawn(&background, &settings).await?;
        if warehouse.has_several_hosts() {
            duties.spawn(follow(warehouse, [service.pool.clone(), background.pool.clone(), loader_pool]));
        }
        let hand_back = CancellationToken::new();
        let worker = |seat| Worker::new(background.clone(), seat, hand_back.clone(), recorder.clone());
        let workers = service.crew.seats().map(|seat| worker(seat).work()).collect();
        let signals = service.signals.clone();
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let serving = axum::serve(listener, router(service));
        let serving = serving.with_graceful_shutdown(signals.closing.clone().cancelled_owned());
        let server = JoinSet::from_iter([serving.into_future()]);
        tracing::info!(%address, workers = settings.workers, version = env!("CARGO_PKG_VERSION"), "listening");
        Ok(Self { address, drain: settings.drain.duration(), signals, hand_back, workers, server, duties })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Lets runs finish for a while, hands back those that have not, and only then stops answering.
    pub async fn stop(mut self) {
        tracing::info!("draining");
        self.signals.draining.cancel();
        finish(&mut self.workers, self.drain).await;
        self.hand_back.cancel();
        finish(&mut self.workers, PARTING).await;
        self.signals.closing.cancel();
        finish(&mut self.server, PARTING).await;
        self.duties.shutdown().await;
        tracing::info!("stopped");
    }
}

async fn finish<T: 'static>(tasks: &mut JoinSet<T>, patience: Duration) {
    timeout(patience, async { while tasks.join_next().await.is_some() {} }).await.ok();
}

//! A connection to a source on which neither end waits for ever.
//!
//! A long query and a dead link look alike from here, and a proxy answers TCP keepalives for a server that is gone.
//! So while a reply is overdue, a second connection asks the server what the first one's backend is doing. In the
//! other direction, the server hangs up on a client that is silent for [`IDLE_LIMIT`], and an idle line pings it.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use sqlx::Connection;
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use super::activity::Wait;
use super::deadline::within;

pub const IDLE_LIMIT: Duration = Duration::from_secs(30);
/// For a question that a working server answers at once.
pub const PROMPTLY: Duration = Duration::from_secs(10);
const HEARTBEAT: Duration = Duration::from_secs(4);
const FIRST_LOOK: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(20);
const PAUSE_IN_DOUBT: Duration = Duration::from_secs(2);
/// How long after a link is given up its backend is still sought out, in case the network comes back.
const PURSUIT: Duration = Duration::from_secs(3600);

/// The server's end of a line, as other connections reach it.
#[async_trait]
pub trait Backend: Send + Sync {
    /// Tells one server from another.
    fn place(&self) -> String;

    async fn look(&self) -> sqlx::Result<Sighting>;

    /// Ends the backend, and so its query and its locks, if it is still this line's.
    async fn end(&self) -> sqlx::Result<()>;
}

pub enum Sighting {
    Working,
    Gone,
    /// It waits for the next statement.
    Idle,
    /// It waits for room to send, as it also does while one large row crosses a slow network.
    Sending,
    /// Another server answered: after a failover, or by a load balancer's choice.
    Elsewhere,
    /// The server is there, but had no room for the question.
    Unknown,
}

pub struct Line<C> {
    conn: Arc<Mutex<C>>,
    backend: Option<Arc<dyn Backend>>,
    used: Arc<AtomicBool>,
    heartbeat: Heartbeat,
    /// A reply is outstanding.
    busy: bool,
    lost: AtomicBool,
}

struct Heartbeat(JoinHandle<()>);

impl Drop for Heartbeat {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl<C: Connection + 'static> Line<C> {
    pub fn new(conn: C) -> Self {
        let (conn, used) = (Arc::new(Mutex::new(conn)), Arc::new(AtomicBool::new(true)));
        let (shared, was_used) = (Arc::downgrade(&conn), used.clone());
        let heartbeat = Heartbeat(tokio::spawn(async move {
            loop {
                sleep(HEARTBEAT).await;
                let Some(conn) = shared.upgrade() else { return };
                if !was_used.swap(false, Ordering::Relaxed)
                    && let Ok(mut conn) = conn.try_lock()
                    && conn.ping().await.is_err()
                {
                    return;
                }
            }
        }));
        Self { conn, backend: None, used, heartbeat, busy: false, lost: AtomicBool::new(false) }
    }

    /// Until the backend is known, a reply must come promptly.
    pub fn identify(&mut self, backend: impl Backend + 'static) {
        self.backend = Some(Arc::new(backend));
    }

    pub fn is_busy(&self) -> bool {
        self.busy
    }

    /// One exchange with the server.
    pub async fn talk<T, F>(&mut self, talk: impl FnOnce(OwnedMutexGuard<C>) -> F) -> sqlx::Result<T>
    where
        F: Future<Output = sqlx::Result<T>>,
    {
        let conn = self.begin().await?;
        let outcome = self.reply(talk(conn)).await;
        self.end();
        outcome
    }

    /// Starts an exchange of many replies. The line is busy until `end`.
    pub async fn begin(&mut self) -> sqlx::Result<OwnedMutexGuard<C>> {
        if *self.lost.get_mut() {
            return Err(silence());
        }
        self.busy = true;
        self.reply(async { Ok(self.conn.clone().lock_owned().await) }).await
    }

    /// Waits for as long as the server is at work on it.
    pub async fn reply<T>(&self, reply: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<T> {
        tokio::select! {
            biased;
            reply = reply => reply,
            () = until_silent(self.backend.as_deref()) => {
                self.lost.store(true, Ordering::Relaxed);
                Err(silence())
            }
        }
    }

    pub fn end(&mut self) {
        self.used.store(true, Ordering::Relaxed);
        self.busy = *self.lost.get_mut();
    }

    pub async fn close(mut self) {
        self.heartbeat.0.abort();
        (&mut self.heartbeat.0).await.ok();
        let conn = self.conn.clone();
        drop(self);
        if let Some(conn) = Arc::into_inner(conn) {
            within(PROMPTLY, conn.into_inner().close()).await.ok();
        }
    }
}

/// A server does not notice a closed socket until it has something to send, and a dead link never tells it.
impl<C> Drop for Line<C> {
    fn drop(&mut self) {
        if let (true, Some(backend), Ok(runtime)) =
            (self.busy, self.backend.take(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn(pursue(backend));
        }
    }
}

fn silence() -> sqlx::Error {
    io::Error::new(io::ErrorKind::TimedOut, "the connection has gone silent").into()
}

async fn until_silent(backend: Option<&dyn Backend>) {
    let _wait = Wait::begin();
    let Some(backend) = backend else { return sleep(PROMPTLY).await };
    let (mut pause, mut doubted_since) = (FIRST_LOOK, None);
    loop {
        sleep(if doubted_since.is_some() { PAUSE_IN_DOUBT } else { pause }).await;
        let asked_at = Instant::now();
        let patience = match backend.look().await {
            Ok(Sighting::Working | Sighting::Unknown) | Err(sqlx::Error::Database(_)) => {
                (pause, doubted_since) = (LONGEST_PAUSE.min(pause * 2), None);
                continue;
            }
            Ok(Sighting::Gone | Sighting::Idle) => 10,
            Err(_) => 15,
            Ok(Sighting::Sending | Sighting::Elsewhere) => 60,
        };
        if doubted_since.get_or_insert(asked_at).elapsed().as_secs() >= patience {
            return;
        }
    }
}

/// Takes one connection to a server at a time, however many lines were dropped.
async fn pursue(backend: Arc<dyn Backend>) {
    static TURNS: LazyLock<std::sync::Mutex<HashMap<String, Arc<Mutex<()>>>>> = LazyLock::new(Default::default);
    let turn = TURNS.lock().unwrap_or_else(PoisonError::into_inner).entry(backend.place()).or_default().clone();
    let (start, mut pause) = (Instant::now(), Duration::from_secs(1));
    while start.elapsed() < PURSUIT {
        let held = turn.lock().await;
        match within(PROMPTLY, backend.end()).await {
            // A refused login would be refused again.
            Err(sqlx::Error::Database(refusal)) if refusal.code().is_some_and(|state| state.starts_with("28")) => {
                return;
            }
            Err(_) => drop(held),
            Ok(()) => return,
        }
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

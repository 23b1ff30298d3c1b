//! Connections that wait a moment for the next run, which then saves the cost of a login and of cold caches.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};
use url::Url;

use super::capture::Driver;
use crate::wire::activity::Wait;
use crate::wire::turns::Turn;

/// Long enough for a job that runs each minute.
const KEPT_FOR: Duration = Duration::from_secs(75);
/// A link that was cut in silence never answers.
const PATIENCE: Duration = Duration::from_secs(2);

struct Parked {
    /// `None` is the warehouse.
    url: Option<Url>,
    session: Box<dyn Driver>,
    since: Instant,
}

#[derive(Clone, Default)]
pub struct Idle {
    parked: Arc<Mutex<Vec<Parked>>>,
    _turn: Option<Arc<Turn>>,
}

impl Idle {
    /// The same connections, for a borrower whose `turn` lasts until it has parked or dropped its own.
    pub fn during(&self, turn: Option<Turn>) -> Self {
        Self { parked: self.parked.clone(), _turn: turn.map(Arc::new) }
    }

    pub fn park(&self, url: Option<Url>, session: Box<dyn Driver>) {
        self.parked().push(Parked { url, session, since: Instant::now() });
        let idle = self.during(None);
        tokio::spawn(async move {
            sleep(KEPT_FOR).await;
            let stale: Vec<_> = idle.parked().extract_if(.., |parked| parked.since.elapsed() >= KEPT_FOR).collect();
            for parked in stale {
                timeout(PATIENCE, parked.session.disconnect()).await.ok();
            }
        });
    }

    /// The most recently used connection, if it still works.
    pub async fn take(&self, url: &Option<Url>) -> Option<Box<dyn Driver>> {
        let mut session = {
            let mut parked = self.parked();
            let place = parked.iter().rposition(|parked| parked.url == *url)?;
            parked.remove(place).session
        };
        let _wait = Wait::begin();
        matches!(timeout(PATIENCE, session.refresh()).await, Ok(Ok(true))).then_some(session)
    }

    fn parked(&self) -> MutexGuard<'_, Vec<Parked>> {
        self.parked.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

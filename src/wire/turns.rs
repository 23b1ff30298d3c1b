//! A bound on the connections that requests open, however many arrive at once.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::error::{Code, Error, Result};

const PATIENCE: Duration = Duration::from_secs(60);

pub type Turn = OwnedSemaphorePermit;

#[derive(Clone)]
pub struct Turns {
    free: Arc<Semaphore>,
    /// For a request that waits in vain.
    code: Code,
}

impl Turns {
    pub fn new(at_once: usize, code: Code) -> Self {
        Self { free: Arc::new(Semaphore::new(at_once)), code }
    }

    /// In order of arrival.
    pub async fn take(&self) -> Result<Turn> {
        let turn = tokio::time::timeout(PATIENCE, self.free.clone().acquire_owned()).await;
        turn.ok().and_then(Result::ok).ok_or_else(|| {
            Error::new(self.code, "earlier requests still hold all the connections that requests may open")
                .hint("Try again when they have ended.")
        })
    }

    /// No turn is taken or awaited.
    pub fn is_unused(&self) -> bool {
        Arc::strong_count(&self.free) == 1
    }
}

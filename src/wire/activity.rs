//! What a run is waiting for. Its connections note it, from wherever in the run's task they are used.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

tokio::task_local! {
    static CURRENT: Activity;
}

#[derive(Clone)]
pub struct Activity(Arc<Mutex<State>>);

struct State {
    /// How many replies of the source are awaited.
    awaited: usize,
    /// When a wait for the source last began or ended.
    since: Instant,
    warehouse_backends: Vec<i32>,
}

impl Activity {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(State { awaited: 0, since: Instant::now(), warehouse_backends: Vec::new() })))
    }

    pub async fn record<T>(&self, run: impl Future<Output = T>) -> T {
        CURRENT.scope(self.clone(), run).await
    }

    /// How long the source has kept the run waiting for the reply that is due.
    pub fn waiting_for_source(&self) -> Duration {
        let state = self.state();
        if state.awaited > 0 { state.since.elapsed() } else { Duration::ZERO }
    }

    /// How long the run has had nothing to do with its source.
    pub fn away_from_source(&self) -> Duration {
        let state = self.state();
        if state.awaited > 0 { Duration::ZERO } else { state.since.elapsed() }
    }

    /// Those that the run has opened beside its own.
    pub fn warehouse_backends(&self) -> Vec<i32> {
        self.state().warehouse_backends.clone()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub fn note_warehouse_backend(pid: i32) {
    CURRENT.try_with(|activity| activity.state().warehouse_backends.push(pid)).ok();
}

/// A wait for the source, which lasts until this is dropped.
pub struct Wait(Option<Activity>);

impl Wait {
    pub fn begin() -> Self {
        let activity = CURRENT.try_with(Activity::clone).ok();
        if let Some(mut state) = activity.as_ref().map(Activity::state) {
            (state.awaited, state.since) = (state.awaited + 1, Instant::now());
        }
        Self(activity)
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        if let Some(mut state) = self.0.as_ref().map(Activity::state) {
            (state.awaited, state.since) = (state.awaited - 1, Instant::now());
        }
    }
}

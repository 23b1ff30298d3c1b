//! What a daemon's workers are doing, and so whether one more may start a run.
//!
//! A run that its source keeps waiting lends its place to a worker in reserve, which reads only other sources.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::wire::activity::Activity;

const RESERVES: usize = 4;
const STALLED_AFTER: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub enum Duty {
    InReserve,
    Free,
    /// It cannot reach the queue.
    CutOff,
    Running {
        connection: String,
        activity: Activity,
    },
}

impl Duty {
    /// The connection that keeps it waiting.
    fn stalled_on(&self) -> Option<&String> {
        let Self::Running { connection, activity } = self else { return None };
        (activity.waiting_for_source() > STALLED_AFTER).then_some(connection)
    }
}

#[derive(Clone)]
pub struct Crew {
    workers: usize,
    /// By seat: the workers, and then the reserves.
    duties: Arc<Mutex<Vec<Duty>>>,
}

impl Crew {
    pub fn new(workers: usize) -> Self {
        let reserves = vec![Duty::InReserve; if workers == 0 { 0 } else { RESERVES }];
        Self { workers, duties: Arc::new(Mutex::new([vec![Duty::Free; workers], reserves].concat())) }
    }

    pub fn seats(&self) -> std::ops::Range<usize> {
        0..self.duties().len()
    }

    /// Returns the duty that it had before.
    pub fn report(&self, seat: usize, duty: Duty) -> Duty {
        std::mem::replace(&mut self.duties()[seat], duty)
    }

    /// Whether it is the one to answer a call. The first free worker does, since its backend has the warmest caches.
    pub fn is_next(&self, seat: usize) -> bool {
        !self.duties()[..seat].iter().any(|duty| matches!(duty, Duty::Free))
    }

    /// If the worker in `seat` may take a run now: the connections that it must leave alone.
    pub fn admit(&self, seat: usize) -> Option<Vec<String>> {
        if seat < self.workers {
            return Some(Vec::new());
        }
        let mut duties = self.duties();
        duties[seat] = Duty::InReserve;
        let stalled: Vec<_> = duties.iter().filter_map(Duty::stalled_on).cloned().collect();
        let seated = duties.iter().filter(|duty| !matches!(duty, Duty::InReserve)).count();
        if seated - stalled.len() >= self.workers || duties.iter().any(|duty| matches!(duty, Duty::Free)) {
            return None;
        }
        duties[seat] = Duty::Free;
        Some(stalled)
    }

    /// Why no run can make progress here, on a daemon that is meant to perform some.
    pub fn impasse(&self) -> Option<&'static str> {
        let duties = self.duties();
        let is_cut_off = |duty: &Duty| matches!(duty, Duty::CutOff);
        if self.workers == 0 {
            None
        } else if duties[..self.workers].iter().all(is_cut_off) {
            Some("no worker can reach the queue")
        } else {
            let is_stuck = |duty: &Duty| is_cut_off(duty) || duty.stalled_on().is_some();
            duties.iter().all(is_stuck).then_some("every worker is waiting for a source")
        }
    }

    fn duties(&self) -> MutexGuard<'_, Vec<Duty>> {
        self.duties.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

//! Queues a run of each continuous job that has something to load.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use sqlx::PgConnection;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::patience::promptly;
use crate::catalog::jobs::Record;
use crate::catalog::looks::{self, Backlog};
use crate::catalog::{self, News};
use crate::error::Result;
use crate::load::Glimpse;
use crate::service::Service;
use crate::spec::MethodName;

const POLL: Duration = Duration::from_millis(250);
const REST: Duration = Duration::from_millis(5);
/// Between two rounds of runs from the inbox. Each run asks its source a few milliseconds' worth of questions.
const PACE: Duration = Duration::from_millis(140);
const LOOKS_AT_ONCE: usize = 4;
/// A look that takes longer is given up, and a run does the work.
const LONGEST_LOOK: Duration = Duration::from_secs(30);
/// A job rests for at least this long after a look, and for ten times as long as the look took.
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// The inbox tells of changed rows by itself. A look finds what the log leaves out, such as a new column.
const LOOK_BESIDE_INBOX: Duration = Duration::from_secs(10);
/// A backend's caches grow with each temporary view that it has seen.
const LOOKS_PER_CONNECTION: u32 = 500;

pub async fn watch_inbox(service: Service) {
    let (mut runs, mut streams) = (service.signals.about_any_run(), service.signals.about_streams());
    loop {
        let backlog = promptly(looks::queue_for_inbox(&service.pool)).await;
        let backlog = backlog.inspect_err(|error| tracing::warn!(%error, "looking at the inbox failed"));
        let backlog = backlog.unwrap_or_default();
        sleep(if backlog == Backlog::Queued { PACE } else { REST }).await;
        let changes = async { while matches!(streams.recv().await, Ok(News::Wanted { .. })) {} };
        // Changes that came during a run are due when it ends.
        tokio::select! {
            () = changes => {}
            _ = runs.changed(), if backlog != Backlog::None => {}
            () = sleep(POLL * 4) => {}
        }
        streams = streams.resubscribe();
    }
}

/// What this daemon keeps of a job from one look to the next.
#[derive(Default)]
struct Memory {
    glimpse: Glimpse,
    /// The job's last success when a look last found something.
    asked_after: Option<i64>,
}

type Kept = Option<(PgConnection, u32)>;

pub async fn look(service: Service) {
    let (mut looks, mut memories) = (JoinSet::new(), HashMap::<String, (Memory, Instant)>::new());
    let mut spare = Vec::new();
    loop {
        let room = (LOOKS_AT_ONCE - looks.len()) as i64;
        match promptly(looks::claim(&service.pool, room, LONGEST_LOOK + LOOK_BESIDE_INBOX)).await {
            Ok(jobs) => jobs.into_iter().for_each(|job| {
                let memory = memories.remove(&job.name).map(|(memory, _)| memory).unwrap_or_default();
                looks.spawn(look_at(service.clone(), job, memory, spare.pop()));
            }),
            Err(error) => tracing::warn!(%error, "looking for continuous jobs failed"),
        }
        memories.retain(|_, (_, since)| since.elapsed() < LONGEST_LOOK * 20);
        if memories.is_empty() {
            spare.clear();
        }
        let pause = if memories.is_empty() { POLL * 2 } else { POLL };
        tokio::select! {
            Some(Ok((name, memory, kept))) = looks.join_next() => {
                memories.insert(name, (memory, Instant::now()));
                spare.extend(kept);
            }
            () = sleep(pause) => {}
        }
    }
}

async fn look_at(service: Service, job: Record, mut memory: Memory, kept: Kept) -> (String, Memory, Kept) {
    if memory.asked_after.take() == Some(job.last_success_run_id) {
        memory.glimpse.forget();
    }
    let (start, pool) = (Instant::now(), &service.pool);
    let looking = async {
        let (mut conn, uses) = match kept {
            Some(kept) => kept,
            None => (service.loader.connect().await?, 0),
        };
        let began = catalog::now(&mut conn).await?;
        let is_news = service.loader.has_news(&mut conn, &job.name, &job.definition, &mut memory.glimpse).await?;
        Result::<_>::Ok(((!is_news).then_some(began), (uses < LOOKS_PER_CONNECTION).then_some((conn, uses + 1))))
    };
    // Whatever keeps a look from its answer, the run will show.
    let (quiet_at, kept) = timeout(LONGEST_LOOK, Box::pin(looking)).await.ok().and_then(Result::ok).unwrap_or_default();
    let least = if job.definition.extract.method == MethodName::Replication { LOOK_BESIDE_INBOX } else { LOOK_EVERY };
    let pause = Duration::from_millis(start.elapsed().as_millis() as u64 * 10);
    let ending = async {
        if quiet_at.is_none() {
            // Only a run that begins after the look is sure to load what it found.
            let glimpse = std::mem::take(&mut memory.glimpse);
            if looks::queue(pool, std::slice::from_ref(&job.name)).await? {
                memory = Memory { glimpse, asked_after: Some(job.last_success_run_id) };
            }
        }
        looks::rest(pool, &job.name, pause.clamp(least, LONGEST_LOOK), quiet_at).await
    };
    if let Err(error) = promptly(ending).await {
        tracing::warn!(job = job.name, %error, "a look could not be followed up");
    }
    (job.name, memory, kept)
}

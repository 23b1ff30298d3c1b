//! What saving or deleting a job entails, be it alone or with its project.

use std::time::Duration;

use serde_json::Value;
use sqlx::PgConnection;

use super::state::Service;
use crate::catalog::jobs::Record;
use crate::catalog::{self, queue, triggers};
use crate::error::{Code, Error, Result};
use crate::spec::{self, Job};

/// How long a request waits for a source whose answer it can do without.
pub const SOURCE_PATIENCE: Duration = Duration::from_secs(2);

impl Service {
    /// A definition that is sound by itself.
    pub(super) fn read_job(&self, name: &str, body: &Value) -> Result<Job> {
        spec::check_name(name, Code::InvalidJob)?;
        let job: Job = spec::parse(body, Code::InvalidJob)?;
        job.validate()?;
        job.notify.iter().try_for_each(|notify| self.webhook_hosts.check(&notify.url).map(drop))?;
        Ok(job)
    }

    /// Each job as it was, with what has replaced it. Goes on in the background if a source is slow.
    pub(super) async fn release(&self, jobs: Vec<(Record, Option<Job>)>) {
        let loader = self.loader.clone();
        let releasing = tokio::spawn(async move {
            for (old, successor) in jobs {
                if let Err(error) = loader.release(&old.reader, &old.definition, successor.as_ref()).await {
                    tracing::warn!(job = old.name, %error, "what the job held in its source could not be released");
                    // The daemon's duties see to it, and to the rest.
                    break;
                }
            }
        });
        tokio::time::timeout(SOURCE_PATIENCE, releasing).await.ok();
    }
}

/// Follows `catalog::jobs::save`. Ticks count from now, but one of `before` stands if its schedule does.
pub async fn plan_ticks(conn: &mut PgConnection, name: &str, job: &Job, before: Option<&Record>) -> Result<()> {
    let now = catalog::now(&mut *conn).await?;
    let same_schedule = before.filter(|before| before.definition.schedule == job.schedule);
    let last = catalog::targets::checkpoint(&mut *conn, name).await?;
    let is_blind = last.is_some_and(|(last, ..)| last.source.is_blind);
    let next = |job: &Job| job.next_reconcile(name, is_blind, now);
    let stands = before.filter(|before| next(&before.definition) == next(job));
    let load = same_schedule.map_or_else(|| job.schedule.as_ref()?.next(now, now), |before| before.next_load_at);
    let reconcile = stands.and_then(|before| before.next_reconcile_at).or_else(|| next(job));
    triggers::set_next_ticks(conn, name, load, reconcile).await
}

/// For a job that is locked, and not running.
pub async fn delete(conn: &mut PgConnection, name: &str) -> Result<()> {
    catalog::jobs::delete(conn, name).await?;
    queue::cancel_waiting(conn, name, true, "the job was deleted").await
}

pub fn in_progress(run: i64, name: &str) -> Error {
    Error::new(Code::Conflict, format!("run {run} of `{name}` is in progress"))
        .hint("Pause the job, then cancel the run or wait for it.")
}

//! Writing an edit to the catalog, in one transaction.

use std::collections::HashMap;
use std::time::Duration;

use itertools::Itertools;
use sqlx::PgConnection;
use tokio::time::Instant;

use super::edit::{Edit, Saved};
use super::terms::{Change, Mistake, Refusal};
use crate::catalog::jobs::Record;
use crate::catalog::{self, queue};
use crate::error::Result;
use crate::service::access::Caller;
use crate::service::edits;
use crate::service::state::Service;

/// How long a rename or a deletion waits for the runs that stand in its way.
const RUN_PATIENCE: Duration = Duration::from_secs(10);

impl Service {
    /// Returns the edit as it was made, which is another if the catalog has changed since it was planned.
    pub(super) async fn commit<'a>(&self, caller: &Caller, mut edit: Edit<'a>) -> Result<Edit<'a>, Refusal> {
        let deadline = Instant::now() + RUN_PATIENCE;
        loop {
            let mut tx = catalog::begin_edit(&self.pool).await?;
            if catalog::jobs::edition(&mut *tx).await? != edit.saved.edition {
                edit = Edit::new(edit.project, Saved::read(&mut tx).await?)?;
            }
            let at_rest = edit.at_rest.iter().map(String::as_str).collect_vec();
            let edited = edit.jobs.values().filter(|job| job.change != Change::Unchanged);
            let names = edited.filter_map(|job| job.was.as_deref()).chain(at_rest.iter().copied()).collect_vec();
            let locked = catalog::jobs::lock_all(&mut tx, &names).await?;
            if let Some((run, job)) = queue::any_running(&mut *tx, &at_rest).await? {
                tx.rollback().await?;
                let left = deadline.saturating_duration_since(Instant::now());
                if left.is_zero() || self.signals.closing.is_cancelled() {
                    Refusal::unless_empty(vec![Mistake::in_job(
                        edit.renames.name(&job),
                        edits::in_progress(run, &job),
                    )])?;
                }
                self.wait_for(caller, run, left).await?;
                continue;
            }
            let mut locked = locked.into_iter().map(|record| (record.name.clone(), record)).collect();
            write(&mut tx, &edit, &locked, caller.name.as_deref()).await?;
            tx.commit().await?;
            log(&edit, caller);
            let replaced = edit.jobs.values().filter_map(|job| Some((job.was.as_ref()?, Some(&job.definition))));
            let former = replaced.chain(edit.deleted.iter().map(|name| (name, None)));
            let former =
                former.filter_map(|(name, successor)| Some((locked.remove(name)?, successor.cloned()))).collect();
            self.release(former).await;
            return Ok(edit);
        }
    }
}

async fn write(
    conn: &mut PgConnection,
    edit: &Edit<'_>,
    locked: &HashMap<String, Record>,
    author: Option<&str>,
) -> Result<()> {
    for (name, connection) in &edit.project.connections {
        if edit.change_to_connection(name) != Change::Unchanged {
            catalog::connections::save(conn, name, connection).await?;
        }
    }
    for name in &edit.deleted {
        edits::delete(conn, name).await?;
    }
    catalog::renames::carry_out(conn, &edit.renames).await?;
    let changed = edit.jobs.iter().filter(|(_, job)| job.change != Change::Unchanged).collect_vec();
    for (name, job) in &changed {
        catalog::jobs::save(conn, name, &job.definition, author).await?;
        edits::plan_ticks(conn, name, &job.definition, job.was.as_ref().and_then(|was| locked.get(was))).await?;
    }
    for (name, job) in &changed {
        catalog::jobs::set_after(conn, name, &job.definition.after).await?;
    }
    Ok(())
}

fn log(edit: &Edit, caller: &Caller) {
    for name in edit.project.connections.keys().filter(|name| edit.change_to_connection(name) != Change::Unchanged) {
        tracing::info!(connection = name, by = caller.name, "connection saved");
    }
    for (name, job) in &edit.jobs {
        match job.change {
            Change::Unchanged => {}
            Change::Renamed => tracing::info!(job = name, from = job.was, by = caller.name, "job renamed"),
            _ => tracing::info!(job = name, by = caller.name, "job saved"),
        }
    }
    for name in &edit.deleted {
        tracing::info!(job = name, by = caller.name, "job deleted");
    }
}

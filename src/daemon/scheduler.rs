//! Queues the runs that are due. Every daemon does this; a job's row lock lets just one of them serve each tick.

use chrono::{DateTime, Utc};
use sqlx::{PgConnection, PgPool};

use crate::catalog::jobs::Record;
use crate::catalog::{self, triggers};
use crate::error::Result;
use crate::model::run::Origin;

/// Jobs to a transaction. Queuing a run is news, so the next batch follows at once.
const BATCH: i64 = 200;

pub async fn queue_due_runs(pool: &PgPool) -> Result<()> {
    let candidates = triggers::candidates(pool, BATCH).await?;
    if candidates.is_empty() {
        return Ok(());
    }
    let mut tx = catalog::begin(pool).await?;
    let now = catalog::now(&mut *tx).await?;
    for job in triggers::lock(&mut tx, &candidates).await? {
        serve_ticks(&mut tx, &job, now).await?;
        if !job.definition.after.is_empty() && triggers::take_news(&mut tx, &job.name).await? {
            triggers::fire(&mut tx, &job.name, Origin::After, None).await?;
        }
    }
    Ok(tx.commit().await?)
}

/// The next tick is the first after `now`, so any number of missed ones fire once.
async fn serve_ticks(conn: &mut PgConnection, job: &Record, now: DateTime<Utc>) -> Result<()> {
    let (mut load, mut reconcile) = (job.next_load_at, job.next_reconcile_at);
    if let Some(tick) = load.filter(|tick| *tick <= now) {
        triggers::fire(conn, &job.name, Origin::Schedule, Some(tick)).await?;
        load = job.definition.schedule.as_ref().and_then(|schedule| schedule.next(tick, now));
    }
    if let Some(tick) = reconcile.filter(|tick| *tick <= now) {
        triggers::fire(conn, &job.name, Origin::Reconcile, Some(tick)).await?;
        // The run takes the tick away again if the source has lost its blind spot.
        reconcile = job.definition.next_reconcile(&job.name, true, now);
    }
    if (load, reconcile) != (job.next_load_at, job.next_reconcile_at) {
        triggers::set_next_ticks(conn, &job.name, load, reconcile).await?;
    }
    Ok(())
}

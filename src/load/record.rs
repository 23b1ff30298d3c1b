//! The run's record: what it executed, and that it succeeded.

use std::time::Instant;

use sqlx::PgConnection;

use crate::model::report::{Progress, Statement};
use crate::model::task::Task;
use crate::plan::Action;
use crate::{catalog, warehouse};

/// The run's `application_name`.
pub fn application(task: &Task) -> String {
    format!("siltline run {}", task.run_id)
}

pub async fn commit(conn: &mut PgConnection, task: &Task, progress: &Progress) -> crate::error::Result<()> {
    catalog::runs::succeed(conn, task, &progress.report()).await?;
    // What a source is told to forget must not be lost here in a crash.
    let flush =
        "SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off';";
    warehouse::execute(conn, &format!("{} COMMIT", if task.job.extract.consumes() { flush } else { "" })).await?;
    Ok(())
}

/// Adds `action` to the run's record, with the time that `work` takes and the rows that it reports.
pub async fn record<E>(
    progress: &Progress,
    action: &Action,
    work: impl Future<Output = Result<Option<i64>, E>>,
) -> Result<i64, E> {
    record_statement(progress, action.statement(), work).await
}

pub async fn record_statement<E>(
    progress: &Progress,
    statement: Statement,
    work: impl Future<Output = Result<Option<i64>, E>>,
) -> Result<i64, E> {
    let start = Instant::now();
    // It is listed first, so that a run which is cancelled or fails shows how far it came.
    let at = progress.update(|report| {
        report.statements.push(statement);
        report.statements.len() - 1
    });
    let rows = work.await?;
    let duration_ms = (start.elapsed().as_secs_f64() * 1e6).round() / 1e3;
    progress
        .update(|report| (report.statements[at].rows, report.statements[at].duration_ms) = (rows, Some(duration_ms)));
    Ok(rows.unwrap_or(0))
}

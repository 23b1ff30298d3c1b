//! One run, from describing its source to the commit.

use sqlx::{Connection, PgConnection};

use super::Loader;
use super::perform::{Learnt, Outcome, Performance};
use super::prepare::{self, Prepared};
use super::record::record;
use super::resume::{Aftermath, Order};
use crate::catalog::targets::Memory;
use crate::catalog::undo::Undo;
use crate::error::{Code, Error, Result};
use crate::model::checkpoint::SourceMark;
use crate::model::report::Progress;
use crate::model::shape::Shape;
use crate::model::task::{RunRequest, Task};
use crate::plan::{self, Plan};
use crate::source::Format;
use crate::spec::{Job, Strategy};
use crate::warehouse::{self, ddl, survey};
use crate::{catalog, introspect};

/// No run has this id, so nothing is recorded under it.
const REHEARSAL: i64 = 0;

impl Loader {
    /// Performs a run. `Ok` means that `catalog::runs::succeed` was committed with it; on `Err` nothing was.
    /// Dropping the future stops the query in the source.
    pub async fn run(&self, conn: &mut PgConnection, task: &Task, progress: &Progress) -> Result<()> {
        if let Some(run_id) = task.reverts {
            return self.revert(conn, task, run_id, progress).await;
        }
        self.load(conn, task, progress).await.map_err(|error| match error.code {
            Code::Conflict => Error { code: Code::InvalidJob, ..error },
            _ => error,
        })
    }

    /// A dry run of a job that need not be saved. Nothing is recorded but in `progress`.
    pub async fn rehearse(&self, name: &str, job: &Job, progress: &Progress) -> Result<()> {
        let request = RunRequest { dry_run: true, ..RunRequest::default() };
        let task =
            Task { run_id: REHEARSAL, attempt: 1, job_name: name.to_owned(), job: job.clone(), request, reverts: None };
        let mut conn = self.connect().await?;
        self.load(&mut conn, &task, progress).await?;
        Ok(conn.close().await?)
    }

    async fn load(&self, conn: &mut PgConnection, task: &Task, progress: &Progress) -> Result<()> {
        let mut source = self.open(&task.job.source.connection).await?;
        let shape = source.describe(task.job.source.relation()).await?;
        let reader = catalog::targets::reader(&mut *conn, &task.job_name).await?;
        let (transaction, prepared) = begin(conn, task, &shape, progress).await?;
        let application = application(task);
        let order = Order::new(&prepared, &task.request, &reader, (&transaction, &application))?;
        order.warning().into_iter().chain(advice(&prepared)).for_each(|warning| progress.warn(warning));

        let reading = source.begin(order.request(), progress).await?;
        let binary = reading.format == Format::Binary;
        let run = plan::Run { id: task.run_id, request: &task.request, batch: &reading.batch, binary };
        let plan = Plan::new(&prepared.design, run)?;
        let (design, learnt) = (&prepared.design, Learnt::default());
        let performance =
            Performance { loader: self, conn, source: &mut *source, design, run, plan: &plan, progress, learnt };
        let outcome = performance.perform().await?;

        if task.request.writes() {
            remember(conn, task, &prepared, &order, reading.next, Done { plan, outcome }).await?;
        }
        if task.run_id == REHEARSAL {
            warehouse::execute(conn, "ROLLBACK").await?;
        } else {
            commit(conn, task, progress).await?;
        }
        // The load stands. What the source has yet to clean up, the next run does.
        match source.committed(order.request(), outcome.changed).await {
            Ok(()) => source.close().await,
            Err(error) => {
                tracing::warn!(run_id = task.run_id, job = task.job_name, %error, "the source was not cleaned up")
            }
        }
        Ok(())
    }
}

pub fn application(task: &Task) -> String {
    format!("siltline run {}", task.run_id)
}

pub async fn commit(conn: &mut PgConnection, task: &Task, progress: &Progress) -> Result<()> {
    catalog::runs::succeed(conn, task, &progress.report()).await?;
    warehouse::execute(conn, "COMMIT").await?;
    Ok(())
}

/// Starts the load's transaction, having committed the DDL that must go first.
async fn begin(
    conn: &mut PgConnection,
    task: &Task,
    source: &Shape,
    progress: &Progress,
) -> Result<(String, Prepared)> {
    let writes = task.request.writes();
    loop {
        let transaction = warehouse::begin(conn, task.job.extract.zone(), &application(task)).await?;
        if writes {
            prepare::lock(conn, &task.job).await?;
        }
        let prepared = prepare::prepare(conn, &task.job_name, &task.job, source).await?;
        let Prepared { design, found, memory, .. } = &prepared;
        ddl::check_widenings(conn, design, found).await?;
        let due = ddl::due(design, found);
        if due.is_empty() || !writes {
            design.fit.notes.iter().for_each(|note| progress.warn(note));
            return Ok((transaction, prepared));
        }
        if !found.schema_exists {
            // Two jobs that create one schema at once would otherwise collide.
            warehouse::execute(conn, "SELECT pg_advisory_xact_lock(hashtext('siltline'), hashtext('schema'))").await?;
        }
        warehouse::execute(conn, ddl::PATIENCE).await?;
        for action in &due {
            let executed =
                record(progress, action, async { warehouse::execute(conn, &action.sql).await.map(|_| None) });
            executed.await.map_err(|cause| ddl::refusal(cause, &found.name))?;
        }
        if found.shape.is_some() {
            // The layout notes which columns are still to be filled, in case the load fails.
            let memory = Memory { layout: Some(design.fit.layout.clone()), ..memory.clone() };
            catalog::targets::save(conn, &found.name, &task.job_name, task.run_id, &memory).await?;
            design.fit.notes.iter().for_each(|note| progress.warn(note));
        }
        warehouse::execute(conn, "COMMIT").await?;
    }
}

/// What a job that takes a table over should know.
fn advice(prepared: &Prepared) -> Option<String> {
    let (design, table) = (&prepared.design, &prepared.design.fit.table);
    let is_indexed = table.key.iter().any(|column| table.shape.is_indexed_by(&column.name));
    let merges = table.spec.strategy != Strategy::Replace && table.spec.indexes.is_empty();
    (design.is_new_to_target && design.target_rows >= plan::target::Found::MANY && merges && !is_indexed).then(|| {
        format!("{} has no index on ({}), so each load reads all of it", table.name, table.key_names().join(", "))
    })
}

struct Done {
    plan: Plan,
    outcome: Outcome,
}

/// Saves the checkpoint, and the way back to the one before.
async fn remember(
    conn: &mut PgConnection,
    task: &Task,
    prepared: &Prepared,
    order: &Order<'_>,
    next: SourceMark,
    done: Done,
) -> Result<()> {
    let (Prepared { design, found, memory, .. }, Done { plan, outcome }) = (prepared, done);
    let aftermath = match found.shape.as_ref().filter(|_| !outcome.changed) {
        Some(shape) => Aftermath { storage: shape.storage.clone(), has_rows: found.rows > 0 },
        None => {
            let shape = introspect::table(conn, &found.name).await?.ok_or(sqlx::Error::RowNotFound)?;
            Aftermath { has_rows: survey::has_rows(conn, &design.job.target, &shape).await?, storage: shape.storage }
        }
    };
    let layout = design.fit.layout.clone();
    if outcome.changed {
        let checkpoint = memory.checkpoint.clone();
        let undo = Undo {
            run_id: task.run_id,
            recipe: plan.undo,
            rows_added: outcome.rows_added,
            layout: Some(layout.clone()),
            checkpoint,
        };
        catalog::undo::save(conn, &task.job_name, &undo).await?;
    }
    let memory = Memory {
        layout: Some(if order.reads_all() { layout.filled(task.run_id) } else { layout }),
        checkpoint: order.next_checkpoint(conn, next, aftermath, outcome.rejected.then_some(task.run_id)).await?,
        highest_key: found.highest_key,
    };
    catalog::targets::save(conn, &found.name, &task.job_name, task.run_id, &memory).await
}

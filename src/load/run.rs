//! One run, from describing its source to the commit.

use sqlx::{Connection, PgConnection};

use super::executor::{Executor, Halt};
use super::loader::Loader;
use super::prepare::{self, Prepared, Shapes};
use super::record::{application, commit, record};
use super::remember::{self, Loaded};
use super::resume::Resumption;
use super::{revert, verdict};
use crate::catalog;
use crate::catalog::targets::TargetState;
use crate::error::{Code, Error, Result};
use crate::model::report::{Counts, Progress};
use crate::model::short_cuts::ShortCuts;
use crate::model::task::{RunRequest, Task};
use crate::plan;
use crate::source::{Extractor, Format};
use crate::spec::{Job, MethodName, Strategy};
use crate::warehouse::lock::Intent;
use crate::warehouse::{self, ddl};

/// No run has this id, so nothing is recorded under it.
const REHEARSAL: i64 = 0;

impl Loader {
    /// Performs a run. `Ok` means that `catalog::runs::succeed` was committed with it; on `Err` nothing was.
    /// Dropping the future stops the query in the source.
    pub async fn run(&self, conn: &mut PgConnection, task: &Task, progress: &Progress) -> Result<()> {
        if let Some(run_id) = task.reverts {
            return revert::revert(conn, task, run_id, progress).await;
        }
        let loaded = self.load(conn, task, progress).await;
        // They have grown to hold the largest row.
        conn.shrink_buffers();
        loaded.map_err(|error| match error.code {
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

    /// An incremental read may show that it cannot settle the target. The run then starts over, and reads everything.
    async fn load(&self, conn: &mut PgConnection, task: &Task, progress: &Progress) -> Result<()> {
        let mut doubt = None;
        loop {
            let mut source = self.extractor(&task.job.source.connection).await?;
            match self.load_from(conn, &mut *source, task, doubt, progress).await {
                Ok(true) => {
                    source.close().await;
                    return Ok(());
                }
                Ok(false) => return Ok(()),
                Err(Halt::Failed(error)) => return Err(error),
                Err(Halt::Doubt(reason)) if doubt.is_some() => return Err(Error::new(Code::Internal, reason)),
                Err(Halt::Doubt(reason)) => {
                    doubt = Some(reason);
                    warehouse::execute(conn, "ROLLBACK").await?;
                }
                Err(Halt::Unready) => {
                    warehouse::execute(conn, "ROLLBACK").await?;
                    source.get_ready().await?;
                }
            }
            source.close().await;
        }
    }

    /// Says whether the source's connection is fit for another run.
    async fn load_from(
        &self,
        conn: &mut PgConnection,
        source: &mut dyn Extractor,
        task: &Task,
        doubt: Option<&str>,
        progress: &Progress,
    ) -> Result<bool, Halt> {
        let shape = prepare::describe(source, &task.job).await?;
        let (transaction, prepared) = begin(conn, task, &shape, self.short_cuts, progress).await?;
        let (application, writes) = (application(task), task.request.writes());
        let mut resumption = Resumption::new(
            conn,
            &task.job_name,
            &prepared,
            &task.request,
            (&transaction, &application),
            Some(progress),
        )
        .await?;
        resumption.doubt = resumption.doubt.take().or(doubt.map(str::to_owned));
        resumption.may_lag = task.job.is_continuous() && catalog::runs::is_continuous(conn, task.run_id).await?;
        let warned = progress.update(|report| report.warnings.len());
        let Prepared { design, unit, .. } = &prepared;
        design
            .fit
            .notes
            .iter()
            .cloned()
            .chain(resumption.warning())
            .chain(resumption.loss())
            .chain(resumption.news.warnings.iter().cloned())
            .chain(advice(&prepared))
            .for_each(|note| progress.warn(note));
        if writes {
            remember::clear_stale(conn, &prepared).await?;
        }

        let Some(reading) = source.read(resumption.request(), progress).await? else {
            progress.update(|report| report.warnings.truncate(warned));
            return Err(Halt::Unready);
        };
        if !reading.undecodable.is_empty() {
            catalog::rejects::record_undecodable(conn, task.run_id, prepared.found.id, &reading.undecodable).await?;
            let states = reading.undecodable.len() as i64;
            progress.update(|report| report.rows.rejected += states);
            progress.warn(format!(
                "{} could no longer be decoded, and were rejected",
                verdict::counted(states, "captured state")
            ));
        }
        let (binary, lists_changes) = (reading.format == Format::Binary, reading.lists_changes);
        let (batch, members) = (&reading.batch, &resumption.news.members);
        let run = plan::Run { id: task.run_id, request: &task.request, batch, binary, lists_changes, members };
        let plan = plan::build(design, unit, run)?;
        let outcome = Executor::new(self, (conn, source), design, run, &plan, progress).run().await;
        if let Err(Halt::Doubt(_)) = outcome {
            progress.update(|report| {
                report.rows = Counts::default();
                report.warnings.truncate(warned);
            });
        }
        let outcome = outcome?;

        let mut revertible_from = None;
        if writes {
            let loaded =
                Loaded { prepared: &prepared, resumption: &resumption, reading: &reading, plan: &plan, outcome };
            remember::remember(conn, task, loaded, progress).await?;
            if task.job.extract.method == MethodName::Trigger {
                revertible_from = catalog::undo::oldest_position(conn, &task.job_name).await?;
            }
        }
        if task.run_id == REHEARSAL {
            warehouse::execute(conn, "ROLLBACK").await.map_err(Error::from)?;
        } else {
            commit(conn, task, progress).await?;
        }
        // The load stands. What the source has yet to clean up, the next run does.
        let keep = revertible_from.as_ref().map(|position| (position, self.keep_undo));
        let acknowledged = source.acknowledge(resumption.request(), keep).await;
        Ok(acknowledged.inspect_err(|error| tracing::warn!(%error, "the source was not cleaned up")).is_ok())
    }
}

/// Starts the load's transaction, having committed the DDL that must go first.
async fn begin(
    conn: &mut PgConnection,
    task: &Task,
    source: &Shapes,
    short_cuts: ShortCuts,
    progress: &Progress,
) -> Result<(String, Prepared)> {
    let (job, writes) = (&task.job, task.request.writes());
    // Such a run may put changed members or groups in a reference table. Citus cannot join that with a shard which was
    // written over another connection, and must be told before the first query that reaches a worker.
    let is_sequential = job.target.distribution_column().is_some()
        && (!job.transform.is_empty() || !job.extract.regroup.is_empty() || job.extract.method == MethodName::Window);
    loop {
        let transaction = warehouse::begin(conn, job.extract.zone(), &application(task)).await?;
        if is_sequential {
            warehouse::execute(conn, "SET LOCAL citus.multi_shard_modify_mode = 'sequential'").await?;
        }
        if writes {
            prepare::lock(conn, job, &[Intent::Write]).await?;
        }
        let prepared = prepare::prepare(conn, (&task.job_name, job), source, short_cuts, writes).await?;
        let Prepared { design, found, state, .. } = &prepared;
        ddl::check_widenings(conn, design, found).await?;
        let due = ddl::due(design, found);
        if due.is_empty() || !writes {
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
            let state = TargetState { id: found.id, layout: Some(design.fit.layout.clone()), ..state.clone() };
            catalog::targets::save(conn, &task.job_name, task.run_id, &state).await?;
            design.fit.notes.iter().for_each(|note| progress.warn(note));
        }
        warehouse::execute(conn, "COMMIT").await?;
    }
}

/// What a job that takes a table over should know.
fn advice(prepared: &Prepared) -> Option<String> {
    let (design, table) = (&prepared.design, &prepared.design.fit.table);
    let is_indexed = table.slice_columns().chain(&table.key).any(|column| table.shape.is_indexed_by(&column.name));
    let merges = table.spec.strategy != Strategy::Replace && table.spec.indexes.is_empty();
    let is_large = design.target_rows >= ShortCuts::MANY_ROWS;
    (design.is_new_to_target && is_large && merges && !is_indexed && design.fit.edited_key.is_none()).then(|| {
        format!("{} has no index on ({}), so each load reads all of it", table.name, table.key_names().join(", "))
    })
}

//! One run, from describing its source to the commit.

use sqlx::{Connection, PgConnection};

use super::course::Course;
use super::erasure::loads;
use super::executor::{Executor, Halt};
use super::loader::Loader;
use super::opening::{Opening, Premise};
use super::prepare::{self, Prepared};
use super::record::{application, commit};
use super::remember::{self, Loaded};
use super::resume::Resumption;
use super::transaction::Transaction;
use super::{revert, verdict};
use crate::catalog;
use crate::error::{Code, Error, Result};
use crate::model::report::{Counts, Progress};
use crate::model::short_cuts::ShortCuts;
use crate::model::task::{REHEARSAL, RunRequest, Task};
use crate::source::{Extractor, Format};
use crate::spec::{Job, MethodName, Strategy};
use crate::warehouse::lock::{self, Intent};
use crate::{plan, warehouse};

impl Loader {
    /// Performs a run. `Ok` means that `catalog::runs::succeed` was committed with it; on `Err` nothing was, but
    /// for the rejects that it failed on.
    /// Dropping the future stops the query in the source.
    pub async fn run(&self, conn: &mut PgConnection, task: &Task, progress: &Progress) -> Result<()> {
        if let Some(run_id) = task.reverts {
            return revert::revert(conn, task, run_id, progress).await;
        }
        if task.request.mode.is_erasure() {
            return self.erase(conn, task, progress).await;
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
            let Opening { mut source, premise } =
                self.open(conn, (&task.job_name, &task.job), Some(&task.request)).await?;
            let mut course = Course::new(task, source.batches(), progress);
            let mut attempt = Attempt { loader: self, conn, source: &mut *source, task, doubt, progress };
            match attempt.load(&mut course, &premise).await {
                Ok(true) => {
                    source.close().await;
                    return Ok(());
                }
                Ok(false) => return Ok(()),
                Err(Halt::Failed(error) | Halt::Rejected(error)) => return Err(course.blame(error)),
                Err(Halt::Doubt(reason)) if doubt.is_some() => return Err(Error::new(Code::Internal, reason)),
                Err(Halt::Doubt(reason)) => {
                    doubt = Some(reason);
                    progress.update(|report| (report.rows, report.files) = (Counts::default(), Vec::new()));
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
}

/// One try at a run, in one transaction.
struct Attempt<'a> {
    loader: &'a Loader,
    conn: &'a mut PgConnection,
    source: &'a mut dyn Extractor,
    task: &'a Task,
    doubt: Option<&'static str>,
    progress: &'a Progress,
}

impl Attempt<'_> {
    /// Says whether the source's connection is fit for another run.
    async fn load(&mut self, course: &mut Course, premise: &Premise) -> Result<bool, Halt> {
        let (task, progress) = (self.task, self.progress);
        let mut transaction = Transaction::new(task, self.loader.short_cuts, progress);
        if self.source.batches() == 0 {
            progress.warn(format!("no file matches `{}` yet", task.job.source.files.as_deref().unwrap_or_default()));
            warehouse::begin(self.conn, task.job.extract.zone(), &application(task)).await?;
            self.end(course, 0).await?;
            return Ok(true);
        }
        let (application, mut target_id, mut warned) = (application(task), 0, None);
        loop {
            course.begin_batch(self.source.title(), self.source.batches());
            let shapes = prepare::describe(self.source, &task.job).await?;
            let prepared = transaction.prepare(self.conn, &shapes, course).await?;
            if course.is_first() || course.is_last() {
                progress.trace(|| plan::lineage::trace(&prepared.design));
            }
            if course.is_first() {
                premise.check(&prepared)?;
                target_id = prepared.state.id;
                course.has_erasures = prepared.design.fit.table.has_erasures();
                if !course.request.writes() && task.run_id != REHEARSAL {
                    lock::take(self.conn, &[(&task.job.target.table, Intent::Quote)]).await?;
                }
            }
            let (request, own) = (course.request.clone(), (transaction.id(), &*application));
            let mut resumption =
                Resumption::new(self.conn, &task.job_name, &prepared, &request, own, Some(progress)).await?;
            resumption.doubt = resumption.doubt.take().or(self.doubt.map(str::to_owned));
            resumption.may_lag =
                task.job.is_continuous() && catalog::runs::is_continuous(self.conn, task.run_id).await?;
            let warned = *warned.get_or_insert_with(|| progress.update(|report| report.warnings.len()));
            let loaded = self.load_batch(course, &prepared, &resumption).await;
            if course.has_erasures {
                loads::unquote(progress);
            }
            if let Err(halt) = loaded {
                match &halt {
                    Halt::Rejected(_) if task.run_id != REHEARSAL => {
                        self.keep_only_rejects(target_id).await?;
                        warehouse::execute(self.conn, "COMMIT").await?;
                    }
                    Halt::Failed(_) | Halt::Rejected(_) => {}
                    _ => progress.update(|report| report.warnings.truncate(warned)),
                }
                return Err(halt);
            }
            self.source.advance();
            course.end_batch(progress);
            if !course.is_last() {
                continue;
            }

            let mut revertible_from = None;
            if task.request.writes() {
                course.save(self.conn, task, prepared.found.id, &self.source.ledger_changes()).await?;
                if task.job.extract.method == MethodName::Trigger && !course.is_discarded {
                    revertible_from = catalog::undo::oldest_position(self.conn, &task.job_name).await?;
                }
            }
            self.end(course, target_id).await?;
            // The load stands. What the source has yet to clean up, the next run does.
            let keep = revertible_from.as_ref().map(|position| (position, self.loader.keep_undo));
            let acknowledged = self.source.acknowledge(resumption.request(), keep).await;
            return Ok(acknowledged
                .inspect_err(|error| tracing::warn!(%error, "the source was not cleaned up"))
                .is_ok());
        }
    }

    async fn load_batch(
        &mut self,
        course: &mut Course,
        prepared: &Prepared,
        resumption: &Resumption<'_>,
    ) -> Result<(), Halt> {
        let (conn, task, progress, request) = (&mut *self.conn, self.task, self.progress, &course.request.clone());
        let Prepared { design, unit, .. } = prepared;
        let notes = design.fit.notes.iter().cloned().chain(resumption.warning());
        notes
            .chain(resumption.loss())
            .chain(resumption.news.warnings.iter().cloned())
            .chain(advice(prepared))
            .for_each(|note| progress.warn(note));
        if request.writes() {
            remember::clear_stale(conn, prepared).await?;
        }

        let reading = self.source.read(resumption.request(), progress).await?.ok_or(Halt::Unready)?;
        if reading.batch.has_gap {
            // The source has said what it read instead.
            progress.update(|report| report.warnings.retain(|said| Some(said.text(false)) != resumption.warning()));
            refuse_partial_rekey(prepared)?;
        }
        // The new key waits for the next dump.
        if design.fit.is_rekeying() && reading.parcel.is_some_and(|parcel| parcel.is_wanting) {
            return Ok(());
        }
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
        let (batch, members, series) = (&reading.batch, &resumption.news.members, course.series);
        let run = plan::Run { id: task.run_id, request, batch, binary, lists_changes, members, series };
        let mut plan = plan::build(design, unit, run)?;
        if let Some(series) = series {
            course.scratch.adapt(conn, &mut plan, design, series.is_last).await?;
        }
        let outcome = Executor::new(self.loader, (conn, self.source), design, run, &plan, progress).run().await?;
        course.keep_rows(conn, &plan).await?;
        if request.writes() {
            let outcome = &outcome;
            course.note_load(task.run_id, prepared, &plan, outcome);
            remember::remember(
                conn,
                task,
                Loaded { prepared, resumption, reading: &reading, outcome, course },
                progress,
            )
            .await?;
            course.is_discarded |=
                loads::settle((self.loader, conn), task, prepared, (batch, &outcome.recaptured), progress).await?;
        }
        Ok(())
    }

    /// Of a trial, only the record and the rejects stay.
    async fn end(&mut self, course: &Course, target_id: i64) -> Result<()> {
        if self.task.run_id == REHEARSAL {
            return Ok(warehouse::execute(self.conn, "ROLLBACK").await.map(drop)?);
        }
        if course.is_trial() {
            self.keep_only_rejects(target_id).await?;
        }
        commit(self.conn, self.task, self.progress).await
    }

    /// Leaves a transaction that has written nothing else. `target_id` is the one from before the run.
    async fn keep_only_rejects(&mut self, target_id: i64) -> Result<()> {
        let (conn, task) = (&mut *self.conn, self.task);
        let rejects = catalog::rejects::take_out(conn, task.run_id).await?;
        lock::restart_quoting(conn, &task.job.target.table, (task.job.extract.zone(), &application(task))).await?;
        if let Some(rejects) = rejects {
            catalog::rejects::put_back(conn, task.run_id, target_id, &rejects).await?;
        }
        Ok(())
    }
}

/// The rows that were left out would have no key, and be loaded again beside themselves.
fn refuse_partial_rekey(prepared: &Prepared) -> Result<()> {
    let design = &prepared.design;
    if design.fit.table.former_key.is_empty() || design.job.extract.reads_whole() {
        return Ok(());
    }
    Err(Error::invalid_job("target.key", "a new key is filled from all loaded files, and some cannot be read again")
        .hint("Bring back the files that are gone, keep the old key, or load into a new table."))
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

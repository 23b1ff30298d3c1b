//! A load's transaction, and the DDL that must come before each of its batches.

use sqlx::PgConnection;

use super::course::Course;
use super::prepare::{self, Prepared, Shapes};
use super::record::{application, record};
use super::rewrite::Rewriter;
use crate::catalog::{self, targets::TargetState};
use crate::error::Result;
use crate::model::recipe::Recipe;
use crate::model::report::Progress;
use crate::model::short_cuts::ShortCuts;
use crate::model::task::{REHEARSAL, Task};
use crate::plan::Action;
use crate::spec::MethodName;
use crate::warehouse::lock::Intent;
use crate::warehouse::{self, ddl};

const SHORT_NAME: usize = 40;

pub struct Transaction<'a> {
    task: &'a Task,
    short_cuts: ShortCuts,
    progress: &'a Progress,
    /// Its virtual id, once it has begun.
    id: Option<String>,
}

impl<'a> Transaction<'a> {
    pub fn new(task: &'a Task, short_cuts: ShortCuts, progress: &'a Progress) -> Self {
        Self { task, short_cuts, progress, id: None }
    }

    pub fn id(&self) -> &str {
        self.id.as_deref().unwrap_or_default()
    }

    /// Leaves the transaction open, and the target fit for `source`. The first batch's DDL commits ahead of it, so that
    /// readers do not wait for the load. A later one's cannot.
    pub async fn prepare(&mut self, conn: &mut PgConnection, source: &Shapes, course: &mut Course) -> Result<Prepared> {
        let (task, writes) = (self.task, course.request.writes());
        loop {
            if self.id.is_none() {
                self.id = Some(self.begin(conn, course).await?);
            }
            let prepared = prepare::prepare(conn, (&task.job_name, &task.job), source, self.short_cuts, writes).await?;
            let Prepared { design, found, .. } = &prepared;
            let due = ddl::due(design, found);
            if !due.is_empty() {
                course.scratch.clear(conn).await?;
            }
            ddl::check_widenings(conn, design, found).await?;
            let rewriter = Rewriter::new(&task.job_name, &prepared, source.mask_key.as_ref(), self.progress);
            let is_fit = due.is_empty() && design.fit.rewrites.is_empty();
            match rewriter {
                Some(rewriter) if !writes => rewriter.rehearse(conn).await?,
                // With nothing to alter, the load's own layout notes that this is done.
                Some(rewriter) if is_fit => {
                    let masking = rewriter.begin(conn).await?;
                    rewriter.finish(conn, &masking).await?;
                }
                _ if is_fit || !writes => {}
                rewriter => self.alter(conn, &prepared, &due, rewriter).await?,
            }
            if is_fit || !writes {
                return Ok(prepared);
            }
            if course.is_first() && !course.is_trial() {
                warehouse::execute(conn, "COMMIT").await?;
                self.id = None;
            } else {
                warehouse::execute(conn, "SET LOCAL lock_timeout TO DEFAULT").await?;
                let had = found.shape.as_ref().map_or(usize::MAX, |shape| Recipe::stored(shape).len());
                catalog::undo::pad(
                    conn,
                    task.run_id,
                    Recipe::stored(&design.fit.table.shape).len().saturating_sub(had),
                )
                .await?;
            }
        }
    }

    async fn begin(&self, conn: &mut PgConnection, course: &Course) -> Result<String> {
        let job = &self.task.job;
        let id = warehouse::begin(conn, job.extract.zone(), &application(self.task)).await?;
        // Such a run may put changed members or groups in a reference table. Citus cannot join that with a shard which was
        // written over another connection, and must be told before the first query that reaches a worker.
        let is_plain =
            job.transform.is_empty() && job.extract.regroup.is_empty() && job.extract.method != MethodName::Window;
        // It must be told so too if the name of a shard's index may have to be cut short.
        let has_long_names = job.target.partition.is_some() || job.target.table.name.len() > SHORT_NAME;
        if job.target.distribution_column().is_some() && (!is_plain || has_long_names) {
            warehouse::execute(conn, "SET LOCAL citus.multi_shard_modify_mode = 'sequential'").await?;
        }
        if course.is_trial() && self.task.run_id == REHEARSAL {
            // Each batch saves the target under its job. All of this is rolled back.
            catalog::jobs::save(conn, &self.task.job_name, job, None).await?;
        }
        if course.request.writes() {
            prepare::lock(conn, job, &[Intent::Write]).await?;
        }
        Ok(id)
    }

    async fn alter(
        &self,
        conn: &mut PgConnection,
        prepared: &Prepared,
        due: &[Action],
        rewriter: Option<Rewriter<'_>>,
    ) -> Result<()> {
        let Prepared { design, found, state, .. } = prepared;
        if !found.schema_exists {
            // Two jobs that create one schema at once would otherwise collide.
            warehouse::execute(conn, "SELECT pg_advisory_xact_lock(hashtext('siltline'), hashtext('schema'))").await?;
        }
        let masking = match &rewriter {
            Some(rewriter) => Some(rewriter.begin(conn).await?),
            None => None,
        };
        warehouse::execute(conn, ddl::PATIENCE).await?;
        for action in due {
            let executed =
                record(self.progress, action, async { warehouse::execute(conn, &action.sql).await.map(|_| None) });
            executed.await.map_err(|cause| ddl::refusal(cause, &found.name))?;
        }
        if let Some((rewriter, masking)) = rewriter.zip(masking) {
            rewriter.finish(conn, &masking).await?;
        }
        if found.shape.is_some() {
            // The layout notes which columns are still to be filled, in case the load fails.
            let state = TargetState { id: found.id, layout: Some(design.fit.layout.clone()), ..state.clone() };
            catalog::targets::save(conn, &self.task.job_name, self.task.run_id, &state).await?;
            design.fit.notes.iter().for_each(|note| self.progress.warn(note));
        }
        Ok(())
    }
}

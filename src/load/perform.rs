//! Executing a plan, and acting on what each statement answers.

use std::time::Instant;

use futures_util::TryFutureExt;
use itertools::Itertools;
use sqlx::postgres::PgRow;
use sqlx::types::Json;
use sqlx::{Connection, FromRow, PgConnection, Row};

use super::sieve::Sieve;
use super::verdict::{self, Tally};
use super::{Loader, copy};
use crate::catalog;
use crate::error::{Code, Error, Result};
use crate::model::batch::Scope;
use crate::model::report::{Counts, Phase, Progress, Sample, Statement};
use crate::model::row::ShownRow;
use crate::model::task::Mode;
use crate::plan::{Action, Design, Effect, Partitions, Plan, Run, audit};
use crate::source::Source;
use crate::warehouse::{self, ddl, number, probe, state_of};

pub struct Performance<'a> {
    loader: &'a Loader,
    conn: &'a mut PgConnection,
    source: &'a mut dyn Source,
    design: &'a Design,
    run: Run<'a>,
    plan: &'a Plan,
    progress: &'a Progress,
    /// Waits for the `Stage` that it belongs to.
    sieve: Option<Sieve>,
    is_idle: bool,
    tally: Tally,
    rows_written: i64,
}

#[derive(Clone, Copy)]
pub struct Outcome {
    pub changed: bool,
    pub rejected: bool,
    /// No more rows than this bear the run's id.
    pub rows_written: i64,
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

impl<'a> Performance<'a> {
    pub fn new(
        loader: &'a Loader,
        conn: &'a mut PgConnection,
        source: &'a mut dyn Source,
        design: &'a Design,
        run: Run<'a>,
        plan: &'a Plan,
        progress: &'a Progress,
    ) -> Self {
        Self {
            loader,
            conn,
            source,
            design,
            run,
            plan,
            progress,
            sieve: None,
            is_idle: false,
            tally: Tally::default(),
            rows_written: 0,
        }
    }

    pub async fn perform(mut self) -> Result<Outcome> {
        let plan = self.plan;
        self.all(Phase::Reading, &plan.stage).await?;
        if !self.is_idle {
            self.all(Phase::Comparing, &plan.compare).await?;
        }
        let counts = self.count(|_| {});
        verdict::warnings(self.design, &self.tally).into_iter().for_each(|warning| self.progress.warn(warning));
        if self.run.request.mode == Mode::Verify {
            self.verify().await?;
        }
        if counts.changed() > 0 {
            self.all(Phase::Writing, &plan.apply).await?;
        }
        self.all(Phase::Writing, &plan.finish).await?;
        Ok(Outcome { changed: counts.changed() > 0, rejected: counts.rejected > 0, rows_written: self.rows_written })
    }

    async fn verify(&mut self) -> Result<()> {
        let drift = verdict::drift(&self.design.fit.table, &self.progress.report());
        let audit = audit::history(&self.design.fit.table)
            .filter(|_| self.design.fit.exists && self.design.fit.alterations.is_empty());
        let audited = match &audit {
            Some(action) => self.one(action).await,
            None => Ok(()),
        };
        match (drift, audited) {
            (Some(drift), Err(broken)) if broken.code == Code::Drift => Err(verdict::both(drift, broken)),
            (Some(drift), Ok(())) => Err(drift),
            (_, audited) => audited,
        }
    }

    async fn all(&mut self, phase: Phase, actions: &[Action]) -> Result<()> {
        self.progress.enter(phase);
        for action in actions {
            self.one(action).await?;
        }
        Ok(())
    }

    fn count(&self, change: impl FnOnce(&mut Counts)) -> Counts {
        self.progress.update(|report| {
            change(&mut report.rows);
            report.rows
        })
    }

    async fn one(&mut self, action: &Action) -> Result<()> {
        match &action.effect {
            Effect::Define | Effect::Index | Effect::Settle => self.execute(action).await.map(drop)?,
            Effect::Analyze => {
                record(self.progress, action, warehouse::analyze(self.conn, &action.sql).map_ok(|()| None)).await?;
            }
            Effect::Execute => self.rows_written += self.execute(action).await?,
            Effect::Load => {
                let rows = self.execute(action).await?;
                self.inserted(rows);
            }
            Effect::Sieve(key) => {
                self.sieve = Some(Sieve::new(self.loader.connect().await?, action.clone(), key.clone()))
            }
            Effect::Stage => {
                let sifts = self.sieve.is_some();
                let staged =
                    copy::transfer(self.conn, self.source, action, self.run.binary, self.sieve.take(), self.progress)
                        .await?;
                self.is_idle = staged == 0 && (sifts || matches!(self.run.batch.scope, Scope::Keys | Scope::Groups(_)));
            }
            Effect::Stream => {
                let rows = copy::transfer(self.conn, self.source, action, self.run.binary, None, self.progress).await?;
                self.inserted(rows);
            }
            Effect::Reject => {
                let rows = self.execute(action).await?;
                if self.count(|counts| counts.rejected += rows).rejected > i64::from(self.design.job.max_rejects()) {
                    let by_check = catalog::rejects::counts(self.conn, self.run.id).await?;
                    return Err(verdict::too_many_rejects(&self.design.job, &by_check));
                }
            }
            Effect::Refuse(error) => {
                let culprits: Vec<Option<String>> =
                    self.ask(action).await?.iter().map(|row| row.try_get(0)).try_collect()?;
                if !culprits.is_empty() {
                    return Err(error.clone().values(culprits.into_iter().flatten().join(", ")));
                }
            }
            Effect::Warn(fault) => match number(&self.ask(action).await?)? {
                0 => {}
                rows => self.progress.warn(format!("{} {fault}", verdict::counted(rows, "row"))),
            },
            Effect::Partition(partitions) => {
                let missing = self.ask(action).await?;
                self.add_partitions(partitions, &missing).await?;
            }
            Effect::Tally => {
                let tally = Tally::from_row(self.ask(action).await?.first().ok_or(sqlx::Error::RowNotFound)?)?;
                self.count(|counts| tally.add_to(counts));
                self.tally = tally;
            }
            Effect::Guard if verdict::is_guarded(self.design, &self.run, &self.tally, self.count(|_| {})) => {
                let live = number(&self.ask(action).await?)?;
                verdict::guard(self.design, &self.run, &self.tally, self.count(|_| {}), live)?;
            }
            Effect::Guard => {}
            Effect::Sample => {
                let sample = |row: &PgRow| {
                    let columns: Option<Vec<String>> = row.try_get(2)?;
                    sqlx::Result::Ok(Sample {
                        change: row.try_get(0)?,
                        row: row.try_get::<Json<ShownRow>, _>(1)?.0.0,
                        columns: columns.unwrap_or_default(),
                    })
                };
                let samples = self.ask(action).await?.iter().map(sample).collect::<sqlx::Result<_>>()?;
                self.progress.update(|report| report.samples = samples);
            }
        }
        Ok(())
    }

    fn inserted(&mut self, rows: i64) {
        self.rows_written += rows;
        self.count(|counts| counts.inserted += rows);
    }

    async fn execute(&mut self, action: &Action) -> Result<i64> {
        let (conn, may_blame) = (&mut *self.conn, !(self.plan.suspects.is_empty() && self.plan.diagnoses.is_empty()));
        let work = async {
            let has_rows = !matches!(action.effect, Effect::Define | Effect::Index);
            let rows = match may_blame && !matches!(action.effect, Effect::Define) {
                true => warehouse::attempt(conn, &action.sql).await?,
                false => warehouse::execute(conn, &action.sql).await?,
            };
            Ok(has_rows.then_some(rows))
        };
        match record(self.progress, action, work).await {
            Ok(rows) => Ok(rows),
            Err(cause) => Err(self.blame(action, cause).await),
        }
    }

    async fn ask(&mut self, action: &Action) -> Result<Vec<PgRow>> {
        let mut answer = Vec::new();
        let work = async {
            answer = warehouse::glance(self.conn, &action.sql).await?;
            Ok(Some(answer.len() as i64))
        };
        match record(self.progress, action, work).await {
            Ok(_) => Ok(answer),
            Err(cause) => Err(self.blame(action, cause).await),
        }
    }

    /// Names the part of the job that a statement failed on, rather than a place in generated text.
    async fn blame(&mut self, action: &Action, cause: sqlx::Error) -> Error {
        let state = state_of(&cause);
        if let Some(field) = &action.field {
            let error = probe::misfit(cause, field);
            return if error.field.is_some() { error } else { error.at(field) };
        }
        if matches!(action.effect, Effect::Load | Effect::Index) && ["P0001", "23505"].contains(&state.as_str()) {
            let plan = self.plan;
            if let Err(finding) = Box::pin(self.all(Phase::Comparing, &plan.diagnoses)).await {
                return finding;
            }
        }
        // Data exceptions, a subquery with several rows, and what a function raises.
        let is_about_a_value = ["22", "21", "P0"].iter().any(|class| state.starts_with(class));
        for (suspect, trial) in self.plan.suspects.iter().filter(|_| is_about_a_value) {
            let is_guilty = match warehouse::glance(self.conn, trial).await {
                Ok(rows) => rows.iter().any(|row| row.is_empty()),
                Err(failure) => state_of(&failure) == state,
            };
            if is_guilty {
                let reason = cause.as_database_error().map(|refusal| refusal.message()).unwrap_or_default();
                return Error::new(Code::BadValue, format!("{suspect}: failed on a value"))
                    .values(reason)
                    .hint("Mend the value in the source, or handle it in a step.");
            }
        }
        cause.into()
    }

    /// Attaching locks the default partition, so for a table that others may be reading it commits at once.
    async fn add_partitions(&mut self, partitions: &Partitions, missing: &[PgRow]) -> Result<()> {
        if missing.len() > Partitions::MOST {
            return Err(verdict::too_many_partitions(partitions, missing.len()));
        }
        let mut own = match self.design.fit.exists && !missing.is_empty() {
            true => Some(self.loader.connect().await?),
            false => None,
        };
        if let Some(conn) = &mut own {
            warehouse::begin(conn, self.design.job.extract.zone(), "siltline partitions").await?;
            warehouse::execute(conn, ddl::PATIENCE).await?;
        }
        for row in missing {
            for action in partitions.create(row.try_get(0)?, row.try_get(1)?, row.try_get(2)?) {
                let conn = own.as_mut().unwrap_or(self.conn);
                let created =
                    record(self.progress, &action, async { warehouse::execute(conn, &action.sql).await.map(|_| None) });
                created.await.map_err(|cause| ddl::refusal(cause, &self.design.fit.table.name))?;
            }
        }
        if let Some(mut conn) = own {
            warehouse::execute(&mut conn, "COMMIT").await?;
            conn.close().await?;
        }
        Ok(())
    }
}

//! Executing a plan, and acting on what each statement answers.

use futures_util::TryFutureExt;
use itertools::Itertools;
use sqlx::postgres::PgRow;
use sqlx::types::Json;
use sqlx::{Connection, FromRow, PgConnection, Row};

use super::erasure::screen::Screen;
use super::loader::Loader;
use super::record::record;
use super::sieve::Sieve;
use super::verdict::{self, Tally};
use super::{blame, copy};
use crate::catalog;
use crate::error::{Code, Error, Result, state_of};
use crate::model::erasure::ErasedKey;
use crate::model::journal::MOST_JOURNALED;
use crate::model::report::{Counts, Phase, Progress, Sample, Warning};
use crate::model::row::ShownRow;
use crate::model::short_cuts::ShortCuts;
use crate::model::task::Mode;
use crate::model::unit::MOST_UNITS;
use crate::plan::target::Partitions;
use crate::plan::{Action, Design, Effect, Plan, Run, audit};
use crate::source::Extractor;
use crate::warehouse::{self, ddl, number, survey};

pub struct Executor<'a> {
    loader: &'a Loader,
    conn: &'a mut PgConnection,
    source: &'a mut dyn Extractor,
    design: &'a Design,
    run: Run<'a>,
    plan: &'a Plan,
    progress: &'a Progress,
    /// These two wait for the `Stage` that they belong to.
    sieve: Option<Sieve>,
    former_units: Vec<Vec<Option<String>>>,
    /// Rows staged, or listed as changed.
    rows_taken: i64,
    tally: Tally,
    /// How many rows each check has rejected in the run.
    rejects: Vec<(String, i64)>,
    rows_added: i64,
    journaled: Option<i64>,
    /// What the run's earlier batches have counted.
    earlier: Counts,
    recaptured: Vec<(i64, Vec<ErasedKey>)>,
}

pub struct Outcome {
    pub changed: bool,
    pub rejected: bool,
    pub rows_added: i64,
    /// How many rows the journal got, if those tell of all that was written.
    pub journaled: Option<i64>,
    /// The erased keys that were read, by their erasures.
    pub recaptured: Vec<(i64, Vec<ErasedKey>)>,
}

/// Why a plan was not executed to its end.
pub enum Halt {
    Failed(Error),
    /// More rows were rejected than the job allows. They are to be kept, though the run fails.
    Rejected(Error),
    /// For this reason, only a read of everything can settle the target.
    Doubt(&'static str),
    /// The source has first to get ready, outside the run's transaction.
    Unready,
}

impl<E: Into<Error>> From<E> for Halt {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

impl<'a> Executor<'a> {
    pub fn new(
        loader: &'a Loader,
        (conn, source): (&'a mut PgConnection, &'a mut dyn Extractor),
        design: &'a Design,
        run: Run<'a>,
        plan: &'a Plan,
        progress: &'a Progress,
    ) -> Self {
        let (sieve, former_units, rows_taken, tally, rows_added, journaled) = Default::default();
        Self {
            loader,
            conn,
            source,
            design,
            run,
            plan,
            progress,
            sieve,
            former_units,
            rows_taken,
            tally,
            rows_added,
            journaled,
            recaptured: Vec::new(),
            rejects: Vec::new(),
            earlier: run.series.map(|_| progress.update(|report| report.rows)).unwrap_or_default(),
        }
    }

    pub async fn run(mut self) -> Result<Outcome, Halt> {
        let plan = self.plan;
        self.all(Phase::Reading, &plan.stage).await?;
        if let Some(doubt) = plan.doubt.filter(|_| self.rows_taken > 0) {
            return Err(Halt::Doubt(doubt));
        }
        if self.rows_taken > 0 || !plan.may_idle {
            self.all(Phase::Comparing, &plan.compare).await?;
            self.all(Phase::Writing, &plan.write).await?;
        }
        let counts = self.count(|_| {});
        verdict::warnings(self.design, &self.tally).into_iter().for_each(|warning| self.progress.warn(warning));
        if self.run.request.mode == Mode::Verify {
            self.verify().await?;
        }
        if counts.changed() > 0 {
            self.all(Phase::Writing, &plan.apply).await?;
        }
        let loaded = self.rows_added;
        self.all(Phase::Writing, &plan.finish).await?;
        // The journal misses an unknown member.
        let journaled = self.journaled.filter(|rows| *rows <= MOST_JOURNALED && self.rows_added == loaded);
        let (changed, rejected) = (counts.changed() > 0, counts.rejected > 0);
        Ok(Outcome { changed, rejected, rows_added: self.rows_added, journaled, recaptured: self.recaptured })
    }

    async fn verify(&mut self) -> Result<()> {
        for action in audit::erasures(self.design)? {
            // Whatever else the run has found may show those very values.
            self.one(&action).await.inspect_err(|_| self.progress.update(|report| report.samples.clear()))?;
        }
        let drift = verdict::drift(&self.design.fit.table, &self.progress.report());
        let audit = audit::history(&self.design.fit.table).filter(|_| {
            self.design.fit.exists && self.design.fit.alterations.is_empty() && self.design.fit.edited_key.is_none()
        });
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

    async fn all(&mut self, phase: Phase, actions: &[Action]) -> Result<(), Halt> {
        self.progress.enter(phase);
        for action in actions {
            match action.effect {
                Effect::Doubt(reason) if self.finds_doubt(action).await? => return Err(Halt::Doubt(reason)),
                Effect::Doubt(_) => {}
                _ => self.loader.wal.alongside(self.one(action)).await?,
            }
            if matches!(action.effect, Effect::Reject) {
                self.weigh_rejects()?;
            }
            if self.former_units.len() > MOST_UNITS {
                return Err(Halt::Doubt("many rows have moved to another key or group"));
            }
        }
        Ok(())
    }

    fn weigh_rejects(&self) -> Result<(), Halt> {
        match self.rejects.iter().map(|(_, count)| count).sum::<i64>() > i64::from(self.design.job.max_rejects()) {
            true => Err(Halt::Rejected(verdict::too_many_rejects(&self.design.job, &self.rejects))),
            false => Ok(()),
        }
    }

    async fn finds_doubt(&mut self, action: &Action) -> Result<bool> {
        let rows = warehouse::glance(self.conn, &action.sql).map_ok(|rows| Some(rows.len() as i64));
        match record(self.progress, action, rows).await {
            Err(cause) if blame::is_about_a_value(&cause) => Ok(true),
            rows => Ok(rows? > 0),
        }
    }

    /// A short cut leaves checks out, and fails where one of them would. They are then run to say why.
    async fn blame(&mut self, action: &Action, cause: sqlx::Error) -> Error {
        let (plan, table) = (self.plan, &self.design.fit.table);
        let is_unchecked = matches!(action.effect, Effect::Load | Effect::Index) && action.field.is_none();
        if is_unchecked
            && ["P0001", "23505"].contains(&state_of(&cause).as_str())
            && let Err(Halt::Failed(finding)) = Box::pin(self.all(Phase::Comparing, &plan.diagnoses)).await
        {
            return finding;
        }
        blame::blame(self.conn, plan, table, action, cause).await
    }

    fn count(&self, change: impl FnOnce(&mut Counts)) -> Counts {
        self.progress.update(|report| {
            change(&mut report.rows);
            report.rows.since(self.earlier)
        })
    }

    async fn one(&mut self, action: &Action) -> Result<()> {
        match &action.effect {
            Effect::Define | Effect::Index | Effect::Execute | Effect::Settle | Effect::Doubt(_) => {
                self.execute(action).await.map(drop)?
            }
            Effect::Reanalyze if !self.has_outgrown_statistics().await? => {}
            Effect::Analyze | Effect::Reanalyze => {
                record(self.progress, action, warehouse::analyze(self.conn, &action.sql).map_ok(|()| None)).await?;
            }
            Effect::Aid => {
                let built = warehouse::attempt(self.conn, &action.sql).map_ok(|_| None);
                match record(self.progress, action, built).await {
                    Err(cause) if state_of(&cause) != "42501" => return Err(cause.into()),
                    _ => {}
                }
            }
            Effect::Insert => self.rows_added += self.execute(action).await?,
            Effect::Journal if self.count(|_| {}).changed() > MOST_JOURNALED => {}
            Effect::Journal => self.journaled = Some(self.execute(action).await? + self.journaled.unwrap_or(0)),
            Effect::Load => {
                let rows = self.execute(action).await?;
                self.inserted(rows);
            }
            Effect::Sieve { key, erased } => {
                let screen = Screen::fetch(self.conn, erased).await?;
                self.sieve = Some(Sieve::new(self.loader.connect().await?, action.clone(), key.clone(), screen))
            }
            Effect::ListChanges => {
                let changes = self.source.changes()?;
                self.rows_taken +=
                    copy::transfer(self.conn, changes, action, self.run.binary, None, self.progress).await?;
            }
            Effect::FormerUnits => {
                self.former_units = self.ask(action).await?.iter().map(|row| row.try_get(0)).try_collect()?
            }
            Effect::Stage => {
                let (rows, sieve) = (self.source.rows(&self.former_units)?, self.sieve.take());
                self.rows_taken +=
                    copy::transfer(self.conn, rows, action, self.run.binary, sieve, self.progress).await?;
            }
            Effect::Restage => {
                let rows = self.execute(action).await?;
                self.rows_taken += rows;
                self.count(|counts| counts.read += rows);
            }
            Effect::Stream { .. } => {
                self.progress.enter(Phase::Reading);
                let rows =
                    copy::transfer(self.conn, self.source.rows(&[])?, action, self.run.binary, None, self.progress)
                        .await?;
                self.inserted(rows);
            }
            Effect::Reject => {
                if self.execute(action).await? == 0 {
                    return Ok(());
                }
                self.rejects = catalog::rejects::counts(self.conn, self.run.id).await?;
                self.count(|counts| counts.rejected = self.rejects.iter().map(|(_, count)| count).sum());
            }
            Effect::Refuse(error) => {
                let culprits: Vec<Option<String>> =
                    self.ask(action).await?.iter().map(|row| row.try_get(0)).try_collect()?;
                if !culprits.is_empty() {
                    let values = Some(culprits.into_iter().flatten().join(", ")).filter(|values| !values.is_empty());
                    return Err(values.into_iter().fold(error.clone(), Error::values));
                }
            }
            Effect::Warn { noun, fault } => {
                let answer = self.ask(action).await?;
                let (count, values) = (number(&answer)?, answer.first().and_then(|row| row.try_get(1).ok()));
                let message = format!("{} {fault}", verdict::counted(count, noun));
                let warning =
                    values.map_or(Warning::Plain(message.clone()), |values| Warning::Quoting { message, values });
                self.progress.update(|report| report.warnings.extend((count > 0).then_some(warning)));
            }
            Effect::Partition => {
                let missing = self.ask(action).await?;
                self.add_partitions(
                    self.plan.partitions.as_ref().expect("a plan has the partitions that it lists"),
                    &missing,
                )
                .await?;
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
            Effect::Recaptured(erasure_id) => {
                let keys = self.ask(action).await?.iter().map(ErasedKey::from_row).try_collect()?;
                self.recaptured.push((*erasure_id, keys));
            }
            Effect::Sample => {
                let sample = |row: &PgRow| {
                    let columns: Option<Vec<String>> = row.try_get(2)?;
                    sqlx::Result::Ok(Sample {
                        change: row.try_get(0)?,
                        row: row.try_get::<Json<ShownRow>, _>(1)?.0,
                        columns: columns.unwrap_or_default(),
                    })
                };
                let samples = self.ask(action).await?.iter().map(sample).collect::<sqlx::Result<_>>()?;
                self.progress.update(|report| report.samples = samples);
            }
        }
        Ok(())
    }

    /// Smaller changes are left to autovacuum.
    async fn has_outgrown_statistics(&mut self) -> Result<bool> {
        let changed = self.progress.update(|report| report.rows.changed());
        Ok(changed >= ShortCuts::MANY_ROWS
            && changed >= survey::estimated_rows(self.conn, &self.design.fit.table.name).await? / 10)
    }

    fn inserted(&mut self, rows: i64) {
        self.rows_added += rows;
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

    /// Attaching locks the default partition, so for a table that others may be reading it commits at once, unless the
    /// run has itself made the table, or written to it.
    async fn add_partitions(&mut self, partitions: &Partitions, missing: &[PgRow]) -> Result<()> {
        if missing.len() > Partitions::MOST {
            return Err(verdict::too_many_partitions(partitions, missing.len()));
        }
        let is_held = self.run.series.is_some_and(|series| series.is_trial || !series.is_first);
        let mut own = match self.design.fit.exists && !missing.is_empty() && !is_held {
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

//! Executing a plan, and acting on what each statement answers.

use futures_util::TryFutureExt;
use itertools::Itertools;
use sqlx::postgres::PgRow;
use sqlx::types::Json;
use sqlx::{Connection, FromRow, PgConnection, Row};

use super::record::record;
use super::sieve::Sieve;
use super::verdict::{self, Tally};
use super::{Loader, copy};
use crate::catalog;
use crate::error::{Code, Result};
use crate::model::batch::Scope;
use crate::model::report::{Counts, Phase, Progress, Sample};
use crate::model::row::ShownRow;
use crate::model::task::Mode;
use crate::plan::{Action, Design, Effect, Partitions, Plan, Run, audit};
use crate::source::Source;
use crate::warehouse::{self, ddl, number};

pub struct Performance<'a> {
    pub loader: &'a Loader,
    pub conn: &'a mut PgConnection,
    pub source: &'a mut dyn Source,
    pub design: &'a Design,
    pub run: Run<'a>,
    pub plan: &'a Plan,
    pub progress: &'a Progress,
    pub learnt: Learnt,
}

/// What earlier statements have shown.
#[derive(Default)]
pub struct Learnt {
    /// Waits for the `Stage` that it belongs to.
    sieve: Option<Sieve>,
    /// The read speaks for no row.
    is_idle: bool,
    tally: Tally,
    rows_added: i64,
}

#[derive(Clone, Copy)]
pub struct Outcome {
    pub changed: bool,
    pub rejected: bool,
    pub rows_added: i64,
}

impl Performance<'_> {
    pub async fn perform(mut self) -> Result<Outcome> {
        let plan = self.plan;
        self.all(Phase::Reading, &plan.stage).await?;
        if !self.learnt.is_idle {
            self.all(Phase::Comparing, &plan.compare).await?;
        }
        let counts = self.count(|_| {});
        verdict::warnings(self.design, &self.learnt.tally).into_iter().for_each(|warning| self.progress.warn(warning));
        if self.run.request.mode == Mode::Verify {
            self.verify().await?;
        }
        if counts.changed() > 0 {
            self.all(Phase::Writing, &plan.apply).await?;
        }
        self.all(Phase::Writing, &plan.finish).await?;
        Ok(Outcome { changed: counts.changed() > 0, rejected: counts.rejected > 0, rows_added: self.learnt.rows_added })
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

    pub(super) async fn all(&mut self, phase: Phase, actions: &[Action]) -> Result<()> {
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
            Effect::Define | Effect::Index | Effect::Execute | Effect::Settle => {
                self.execute(action).await.map(drop)?
            }
            Effect::Analyze => {
                record(self.progress, action, warehouse::analyze(self.conn, &action.sql).map_ok(|()| None)).await?;
            }
            Effect::Insert => self.learnt.rows_added += self.execute(action).await?,
            Effect::Load => {
                let rows = self.execute(action).await?;
                self.inserted(rows);
            }
            Effect::Sieve(key) => {
                self.learnt.sieve = Some(Sieve::new(self.loader.connect().await?, action.clone(), key.clone()))
            }
            Effect::Stage => {
                let sifts = self.learnt.sieve.is_some();
                let staged = copy::transfer(
                    self.conn,
                    self.source,
                    action,
                    self.run.binary,
                    self.learnt.sieve.take(),
                    self.progress,
                )
                .await?;
                self.learnt.is_idle =
                    staged == 0 && (sifts || matches!(self.run.batch.scope, Scope::Keys | Scope::Groups(_)));
            }
            Effect::Stream { .. } => {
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
                self.learnt.tally = tally;
            }
            Effect::Guard if verdict::is_guarded(self.design, &self.run, &self.learnt.tally, self.count(|_| {})) => {
                let live = number(&self.ask(action).await?)?;
                verdict::guard(self.design, &self.run, &self.learnt.tally, self.count(|_| {}), live)?;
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
        self.learnt.rows_added += rows;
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

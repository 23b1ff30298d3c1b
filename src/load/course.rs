//! What a run carries from one batch to the next. A database gives it one, and a folder one for each file.
//!
//! Each batch is loaded as a run of its own would load it, but all share a transaction, an undo and a record.

use std::collections::HashMap;

use itertools::Itertools;
use sqlx::PgConnection;

use super::erasure::loads::withhold;
use super::executor::Outcome;
use super::prepare::Prepared;
use super::scratch::Reuse;
use crate::catalog::{self, undo::Undo};
use crate::error::{Error, Result};
use crate::model::files::LedgerChanges;
use crate::model::recipe::Recipe;
use crate::model::report::{Progress, Report, Sample, Warning};
use crate::model::task::{RunRequest, Task};
use crate::plan::{Earlier, Plan, Series};
use crate::spec::MethodName;
use crate::warehouse;

const MOST_WARNINGS: usize = 100;
/// Of each kind of change.
const MOST_SAMPLES: usize = 10;

pub struct Course {
    /// What each batch is loaded under.
    pub request: RunRequest,
    /// `None` if there is only one.
    pub series: Option<Series>,
    pub scratch: Reuse,
    /// The target's last turn was this run's, and no job follows its journal.
    pub is_unjournaled: bool,
    /// What the batch is called.
    pub title: Option<String>,
    /// Keys of the job have been erased.
    pub has_erasures: bool,
    /// For the sake of those, the source is to keep no captured change for a revert.
    pub is_discarded: bool,
    /// From the first batch on.
    undo: Option<Undo>,
    /// How much of the record the earlier batches wrote.
    statements: usize,
    warnings: usize,
    unshown_warnings: usize,
    samples: Vec<Sample>,
    /// Where the record has each sequence of statements.
    scripts: HashMap<Vec<String>, usize>,
}

impl Course {
    pub fn new(task: &Task, batches: usize, progress: &Progress) -> Self {
        let series = (batches > 1).then_some(Series {
            kept: None,
            earlier: Earlier::Nothing,
            is_first: true,
            is_last: false,
            is_trial: task.request.dry_run,
        });
        let (statements, warnings) = progress.update(|report| (report.statements.len(), report.warnings.len()));
        Self {
            request: RunRequest { dry_run: task.request.dry_run && series.is_none(), ..task.request.clone() },
            series,
            scratch: Reuse::default(),
            is_unjournaled: false,
            title: None,
            has_erasures: false,
            is_discarded: false,
            undo: None,
            statements,
            warnings,
            unshown_warnings: 0,
            samples: Vec::new(),
            scripts: HashMap::new(),
        }
    }

    pub fn is_trial(&self) -> bool {
        self.series.is_some_and(|series| series.is_trial)
    }

    pub fn is_first(&self) -> bool {
        self.series.is_none_or(|series| series.is_first)
    }

    pub fn begin_batch(&mut self, title: Option<String>, batches_left: usize) {
        self.title = title;
        self.series.iter_mut().for_each(|series| series.is_last = batches_left <= 1);
    }

    pub fn is_last(&self) -> bool {
        self.series.is_none_or(|series| series.is_last)
    }

    /// Names the batch's file in `error`.
    pub fn blame(&self, error: Error) -> Error {
        let error = if self.has_erasures { withhold(error) } else { error };
        Error { message: self.titled(error.message), ..error }
    }

    fn titled(&self, message: String) -> String {
        match &self.title {
            Some(title) if !message.contains(title) => format!("{title}: {message}"),
            _ => message,
        }
    }

    /// Adds what a batch has written to the run's undo.
    pub fn note_load(&mut self, run_id: i64, prepared: &Prepared, plan: &Plan, outcome: &Outcome) {
        let fit = &prepared.design.fit;
        let undo = self.undo.get_or_insert_with(|| Undo {
            run_id,
            recipe: None,
            rows_added: 0,
            is_quiet: true,
            layout: Some(fit.reverted_layout()),
            checkpoint: prepared.state.checkpoint.clone(),
        });
        undo.rows_added += outcome.rows_added;
        if undo.is_quiet {
            (undo.recipe, undo.is_quiet) = (plan.undo.clone(), !outcome.changed);
            let earlier = if plan.is_first_load { Earlier::FirstLoad } else { Earlier::Changes };
            self.series.iter_mut().filter(|_| outcome.changed).for_each(|series| series.earlier = earlier);
        }
        if let Some(recipe) = undo.recipe.as_mut().filter(|_| self.series.is_some()) {
            recipe.columns = Recipe::definitions(&fit.table.shape);
            recipe.kept = Recipe::stored(&fit.table.shape).iter().map(|column| column.name.clone()).collect();
            recipe.redated |= plan.undo.as_ref().is_some_and(|own| own.redated);
            recipe.is_serial = true;
        }
    }

    pub async fn keep_rows(&mut self, conn: &mut PgConnection, plan: &Plan) -> Result<()> {
        if let Some(kept) = &plan.kept {
            warehouse::execute(conn, &kept.sql).await?;
        }
        self.series.iter_mut().for_each(|series| series.kept = plan.kept.as_ref().map(|kept| kept.layout));
        Ok(())
    }

    /// A file that changed no row may still be one to take back, since it makes those before it late.
    pub async fn save(
        &self,
        conn: &mut PgConnection,
        task: &Task,
        target_id: i64,
        ledger: &LedgerChanges,
    ) -> Result<()> {
        let took_files = task.job.extract.method == MethodName::Files && !ledger.entries.is_empty();
        if let Some(undo) = self.undo.as_ref().filter(|undo| !undo.is_quiet || took_files) {
            catalog::undo::save(conn, &task.job_name, target_id, undo).await?;
        }
        catalog::ledger::change(conn, target_id, task.run_id, ledger).await
    }

    /// Keeps the record of a thousand batches about as long as that of a few.
    pub fn end_batch(&mut self, progress: &Progress) {
        if let Some(series) = &mut self.series {
            series.is_first = false;
            progress.update(|report| {
                self.fold_statements(report);
                self.fold_warnings(report);
                self.fold_samples(report);
            });
        }
    }

    /// A batch that ran the statements of an earlier one adds its rows and its time to those.
    fn fold_statements(&mut self, report: &mut Report) {
        let names = report.statements[self.statements..].iter().map(|statement| statement.name.clone()).collect_vec();
        let start = *self.scripts.entry(names).or_insert(self.statements);
        if start != self.statements {
            let own = report.statements.split_off(self.statements);
            for (sum, more) in report.statements[start..].iter_mut().zip(own) {
                sum.rows = sum.rows.zip(more.rows).map(|(sum, more)| sum + more);
                sum.duration_ms = sum.duration_ms.zip(more.duration_ms).map(|(sum, more)| sum + more);
            }
        }
        self.statements = report.statements.len();
    }

    fn fold_warnings(&mut self, report: &mut Report) {
        for Warning::Plain(message) | Warning::Quoting { message, .. } in &mut report.warnings[self.warnings..] {
            *message = self.titled(std::mem::take(message));
        }
        // The last batch's include those about the run as a whole.
        if !self.is_last() {
            self.unshown_warnings += report.warnings.len().saturating_sub(MOST_WARNINGS);
            report.warnings.truncate(MOST_WARNINGS);
        } else if self.unshown_warnings > 0 {
            report.warnings.push(Warning::Plain(format!("{} more warnings are not shown", self.unshown_warnings)));
        }
        self.warnings = report.warnings.len();
    }

    fn fold_samples(&mut self, report: &mut Report) {
        for sample in std::mem::take(&mut report.samples) {
            if self.samples.iter().filter(|kept| kept.change == sample.change).count() < MOST_SAMPLES {
                self.samples.push(sample);
            }
        }
        if self.is_last() {
            report.samples = std::mem::take(&mut self.samples);
        }
    }
}

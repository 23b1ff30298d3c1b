//! The statements of a job's next run, from the plan that the run itself would use.

use std::collections::BTreeMap;

use itertools::Itertools;
use sqlx::PgConnection;

use super::loader::Loader;
use super::prepare::{self, Prepared, Shapes};
use super::resume::Resumption;
use crate::catalog;
use crate::error::Result;
use crate::model::report::Statement;
use crate::model::task::RunRequest;
use crate::plan::masking::Masking;
use crate::plan::{self, Action, Design, Effect, Members, Plan, Run};
use crate::source::{Extractor, Format, Reading, Request};
use crate::spec::{Job, Named};
use crate::warehouse::{self, ddl, explain};

const APPLICATION: &str = "siltline preview";

struct Preview<'a> {
    conn: &'a mut PgConnection,
    source: &'a mut dyn Extractor,
    run_id: i64,
    explain: bool,
    members: &'a BTreeMap<usize, Members>,
}

/// A job's next run.
pub(super) struct Outlook {
    pub statements: Vec<Statement>,
    pub prepared: Prepared,
    /// Why its checkpoint cannot be trusted.
    pub doubt: Option<String>,
    pub reads_everything: bool,
}

impl Loader {
    /// The job need not be saved, and one that does not fit is an error.
    pub async fn preview(&self, name: &str, job: &Job, explain: bool) -> Result<Vec<Statement>> {
        let mut conn = self.connect().await?;
        let mut source = self.open(&mut conn, (name, job), None).await?.source;
        let shapes = prepare::describe(&mut *source, job).await?;
        let outlook = self.outlook(&mut conn, (&mut *source, &shapes), (name, job), explain).await?;
        warehouse::end(conn).await?;
        source.close().await;
        Ok(outlook.statements)
    }

    /// Begins a transaction, which the caller rolls back.
    pub(super) async fn outlook(
        &self,
        conn: &mut PgConnection,
        (source, shapes): (&mut dyn Extractor, &Shapes),
        (name, job): Named<'_>,
        explain: bool,
    ) -> Result<Outlook> {
        let transaction = warehouse::begin(conn, job.extract.zone(), APPLICATION).await?;
        let (prepared, request) =
            (prepare::prepare(conn, (name, job), shapes, self.short_cuts, false).await?, RunRequest::default());
        let resumption = Resumption::new(conn, name, &prepared, &request, (&transaction, APPLICATION), None).await?;
        let run_id = catalog::runs::next_id(&mut *conn).await?;
        let mut preview = Preview { conn, source, run_id, explain, members: &resumption.news.members };
        let (statements, reads_everything) = preview.all(&prepared, resumption.request()).await?;
        let doubt = resumption.doubt.clone();
        Ok(Outlook { statements, prepared, doubt, reads_everything })
    }
}

impl Preview<'_> {
    /// While the target is empty, a later run's statements follow: the first load's say nothing of the merge.
    /// Also says whether the next run reads everything.
    async fn all(&mut self, prepared: &Prepared, request: Request<'_>) -> Result<(Vec<Statement>, bool)> {
        let (design, due) = (&prepared.design, ddl::due(&prepared.design, &prepared.found));
        // No plan is worth locking a table's readers out for.
        let creation = if design.fit.exists { Vec::new() } else { design.creation()? };
        let mut setting = due.iter().filter(|_| !design.fit.exists).collect_vec();
        let (reading, read) = self.source.outline(request, self.explain).await?;
        let plan = self.plan(design, request, &reading)?;
        let mut statements = due.iter().map(Action::statement).collect_vec();
        statements.extend(Masking::of_rows(design, &prepared.found).updates.iter().map(Action::statement));
        statements.extend(self.statements(&setting, plan.actions().collect(), read).await?);
        let reads_everything = reading.batch.complete;
        if design.target_rows > 0 {
            return Ok((statements, reads_everything));
        }

        let fit = design.fit.clone().created();
        let design = Design {
            fit,
            target_rows: 1,
            is_new_to_target: false,
            indexed_by: Some(request.unit.columns()),
            ..design.clone()
        };
        let request = Request { previous: Some(&reading.next), everything: false, pending: &[], ..request };
        let (reading, mut read) = self.source.outline(request, self.explain).await?;
        read.retain(|later| statements.iter().all(|first| first.sql != later.sql));
        let later = Plan { finish: Vec::new(), ..self.plan(&design, request, &reading)? };
        setting.extend(&creation);
        let later = self.statements(&setting, later.actions().collect(), read).await?;
        statements.extend(
            later.into_iter().map(|statement| Statement { name: format!("later_{}", statement.name), ..statement }),
        );
        Ok((statements, reads_everything))
    }

    fn plan(&self, design: &Design, request: Request, reading: &Reading) -> Result<Plan> {
        let binary = reading.format == Format::Binary;
        let (batch, lists_changes) = (&reading.batch, reading.lists_changes);
        plan::build(
            design,
            request.unit,
            Run {
                id: self.run_id,
                request: &RunRequest::default(),
                batch,
                binary,
                lists_changes,
                members: self.members,
                series: None,
            },
        )
    }

    /// Those of `actions`, with the source's statements where its rows are taken in.
    async fn statements(
        &mut self,
        setting: &[&Action],
        actions: Vec<&Action>,
        read: Vec<Statement>,
    ) -> Result<Vec<Statement>> {
        let plans =
            if self.explain { explain::plans(self.conn, setting, &actions).await? } else { vec![None; actions.len()] };
        let mut statements =
            actions.iter().zip(plans).map(|(action, plan)| Statement { plan, ..action.statement() }).collect_vec();
        let intake = actions
            .iter()
            .position(|action| matches!(action.effect, Effect::ListChanges | Effect::Stage | Effect::Stream { .. }))
            .unwrap_or(0);
        statements.splice(intake..intake, read);
        Ok(statements)
    }
}

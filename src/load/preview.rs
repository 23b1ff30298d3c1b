//! The statements of a job's next run, from the plan that the run itself would use.

use std::collections::BTreeMap;

use itertools::Itertools;
use sqlx::PgConnection;

use super::loader::Loader;
use super::prepare::{self, Prepared};
use super::resume::Resumption;
use crate::catalog;
use crate::error::Result;
use crate::model::report::Statement;
use crate::model::task::RunRequest;
use crate::plan::{self, Action, Design, Effect, Members, Plan, Run};
use crate::source::{Extractor, Format, Reading, Request};
use crate::spec::Job;
use crate::warehouse::{self, ddl, explain};

const APPLICATION: &str = "siltline preview";

struct Preview<'a> {
    conn: &'a mut PgConnection,
    source: &'a mut dyn Extractor,
    run_id: i64,
    explain: bool,
    members: &'a BTreeMap<usize, Members>,
}

impl Loader {
    /// The job need not be saved, and one that does not fit is an error.
    pub async fn preview(&self, name: &str, job: &Job, explain: bool) -> Result<Vec<Statement>> {
        let mut source = self.extractor(&job.source.connection).await?;
        let shape = prepare::describe(&mut *source, job).await?;
        let mut conn = self.connect().await?;
        let transaction = warehouse::begin(&mut conn, job.extract.zone(), APPLICATION).await?;
        let (prepared, request) =
            (prepare::prepare(&mut conn, (name, job), &shape, self.short_cuts, false).await?, RunRequest::default());
        let resumption =
            Resumption::new(&mut conn, name, &prepared, &request, (&transaction, APPLICATION), None).await?;
        let run_id = catalog::runs::next_id(&mut conn).await?;
        let statements =
            Preview { conn: &mut conn, source: &mut *source, run_id, explain, members: &resumption.news.members }
                .all(&prepared, resumption.request())
                .await?;
        warehouse::end(conn).await?;
        source.close().await;
        Ok(statements)
    }
}

impl Preview<'_> {
    /// While the target is empty, a later run's statements follow: the first load's say nothing of the merge.
    async fn all(&mut self, prepared: &Prepared, request: Request<'_>) -> Result<Vec<Statement>> {
        let (design, due) = (&prepared.design, ddl::due(&prepared.design, &prepared.found));
        // No plan is worth locking a table's readers out for.
        let creation = if design.fit.exists { Vec::new() } else { design.creation()? };
        let mut setting = due.iter().filter(|_| !design.fit.exists).collect_vec();
        let (reading, read) = self.source.outline(request, self.explain).await?;
        let plan = self.plan(design, request, &reading)?;
        let mut statements = due.iter().map(Action::statement).collect_vec();
        statements.extend(self.statements(&setting, plan.actions().collect(), read).await?);
        if design.target_rows > 0 {
            return Ok(statements);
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
        Ok(statements)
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

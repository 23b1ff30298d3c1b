//! Questions about a job that its source and target answer: its SQL, a rehearsal, a key's history.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::access::{Caller, Role};
use super::jobs;
use super::state::Service;
use crate::error::{Code, Error, Result};
use crate::model::answers::Version;
use crate::model::changes::Changes;
use crate::model::report::{Progress, Report, Statement};
use crate::model::run::Run;
use crate::spec::Job;
use crate::sql;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Script {
    pub statements: Vec<Statement>,
}

impl Script {
    /// As a commented script.
    pub fn text(&self) -> String {
        let block = |statement: &Statement| {
            let rows = statement
                .rows
                .map(|rows| format!(", {rows} row{}", if rows == 1 { "" } else { "s" }))
                .unwrap_or_default();
            let time = statement.duration_ms.map(|time| format!(", {time:.1} ms")).unwrap_or_default();
            let plan = statement.plan.iter().flat_map(|plan| plan.lines());
            let plan = plan.map(|line| format!("--   {}\n", sql::comment(line))).join("");
            let name = sql::comment(&statement.name);
            format!("-- [{name}] in the {}{rows}{time}\n{};\n{plan}", statement.runs_on, statement.sql)
        };
        self.statements.iter().map(block).join("\n")
    }
}

impl Service {
    pub async fn job_sql(&self, caller: &Caller, name: &str, explain: bool) -> Result<Script> {
        if explain {
            // A plan quotes the constants that it was made for, rejected keys among them.
            caller.require(Role::Operator)?;
        }
        let job = self.job_record(name).await?.definition;
        let statements = self.statements(name, &job, explain).await.map_err(|error| caller.censor(error))?;
        Ok(Script { statements: caller.censor_statements(statements) })
    }

    /// The SQL of a job that need not be saved.
    pub async fn preview(&self, caller: &Caller, name: &str, body: &Value) -> Result<Script> {
        let job = self.draft(caller, name, body).await?;
        Ok(Script { statements: self.statements(name, &job, false).await? })
    }

    /// A dry run of a job that need not be saved.
    pub async fn rehearse(&self, caller: &Caller, name: &str, body: &Value) -> Result<Report> {
        let job = self.draft(caller, name, body).await?;
        let progress = Progress::default();
        self.loader
            .in_turn(Some(&job.source.connection), Box::pin(self.loader.rehearse(name, &job, &progress)))
            .await?;
        Ok(progress.report())
    }

    pub async fn history(&self, caller: &Caller, name: &str, key: &[String]) -> Result<Vec<Version>> {
        caller.require(Role::Operator)?;
        let job = self.job_record(name).await?.definition;
        let refuse = |reason: String| Err(Error::new(Code::InvalidRequest, reason).at("key"));
        match &job.target.key[..] {
            [] => refuse(format!("`{name}` has no business key, so no history")),
            columns if columns.len() != key.len() => {
                refuse(format!("give one value for each of the key's columns, in order: {}", columns.join(", ")))
            }
            _ => self.loader.in_turn(None, self.loader.history(name, &job, key)).await,
        }
    }

    /// The run that made each of a key's `versions`, where that is known.
    pub async fn makers(&self, caller: &Caller, name: &str, versions: &[Version]) -> Result<Vec<Option<i64>>> {
        caller.require(Role::Operator)?;
        let job = self.job_record(name).await?.definition;
        self.loader.in_turn(None, self.loader.makers(name, &job, versions)).await
    }

    /// What a run did to `limit` keys, past the first `skip`.
    pub async fn changes(&self, caller: &Caller, run: &Run, skip: usize, limit: usize) -> Result<Changes> {
        caller.require(Role::Operator)?;
        let job = self.job_record(&run.job).await?.definition;
        self.loader.in_turn(None, self.loader.changes(&run.job, &job, run.id, skip, limit)).await
    }

    /// `preview`, for a job that is to run as it is: its login must be able to set up what it needs in the source.
    pub async fn check_new(&self, caller: &Caller, name: &str, body: &Value) -> Result<Script> {
        let job = self.draft(caller, name, body).await?;
        let script = Script { statements: self.statements(name, &job, false).await? };
        if script.statements.iter().any(|statement| statement.name == "install_capture") {
            self.loader.check_installer(&job).await?;
        }
        Ok(script)
    }

    async fn statements(&self, name: &str, job: &Job, explain: bool) -> Result<Vec<Statement>> {
        self.loader.in_turn(Some(&job.source.connection), Box::pin(self.loader.preview(name, job, explain))).await
    }

    async fn draft(&self, caller: &Caller, name: &str, body: &Value) -> Result<Job> {
        caller.require(Role::Admin)?;
        let job = self.read_job(name, body)?;
        jobs::check_among_others(&mut *self.pool.acquire().await?, name, &job).await?;
        Ok(job)
    }
}

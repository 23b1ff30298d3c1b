//! Whether jobs that are about to be saved fit their sources and targets, and what their next runs will cost.

use std::time::Duration;

use itertools::Itertools;
use serde_json::json;
use sqlx::{Connection as _, PgConnection};
use tokio::time::timeout;

use super::loader::Loader;
use super::prepare;
use super::preview::Outlook;
use crate::catalog;
use crate::error::{Code, Error, Result};
use crate::model::answers::Cost;
use crate::model::checkpoint::{Checkpoint, Definition};
use crate::model::report::{RunsOn, Statement};
use crate::spec::{Connection, Job, MethodName, Named, Rows, Source};
use crate::warehouse::{self, survey};

/// For one job. A table that is locked would otherwise hold the request for as long as the lock.
const PATIENCE: Duration = Duration::from_secs(20);
const READS_EVERYTHING: &str = "reads everything";
const CREATES_TABLE: &str = "creates the table";
const FIRST_LOAD: &str = "its first load";

/// How much of a job can be checked now.
#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    /// Only the warehouse is asked what it remembers.
    Nothing,
    /// Its steps need a table that another job has yet to load.
    Source,
    Whole,
}

/// A job in the catalog's present terms: under the name that it has now, and calling others by theirs.
pub struct Candidate {
    pub name: String,
    pub job: Job,
    pub depth: Depth,
    /// Its whole plan is worth trying for its costs, though a failure may be mended by a load that is still to come.
    pub is_worth_trying: bool,
}

impl Loader {
    /// For jobs that read one `connection`, which need not be saved either; `None` is the warehouse itself.
    /// The answers end with the first that finds a database out of reach.
    pub async fn forecast(&self, connection: Option<&Connection>, jobs: &[Candidate]) -> Vec<Result<Vec<Cost>>> {
        let mut answers = Vec::new();
        let asking = async {
            let _turn = match jobs.iter().any(|job| job.is_worth_trying || job.depth != Depth::Nothing) {
                true => Some(self.sources.turn(connection).await?),
                false => None,
            };
            self.in_turn(None, self.answer_each(connection, jobs, &mut answers)).await
        };
        let fault = asking.await.err();
        answers.into_iter().chain(fault.map(Err)).take(jobs.len()).collect()
    }

    async fn answer_each(
        &self,
        connection: Option<&Connection>,
        jobs: &[Candidate],
        answers: &mut Vec<Result<Vec<Cost>>>,
    ) -> Result<()> {
        let mut kept = None;
        for job in jobs {
            let mut conn = match kept.take() {
                Some(conn) => conn,
                None => self.connect().await?,
            };
            match timeout(PATIENCE, Box::pin(self.answer(&mut conn, connection, job))).await.map_err(|_| silence())? {
                Ok(costs) => {
                    answers.push(Ok(costs));
                    kept = Some(conn);
                }
                Err(error) if is_hopeless(&error) => return Err(error),
                Err(error) => answers.push(Err(error)),
            }
        }
        if let Some(conn) = kept {
            conn.close().await?;
        }
        Ok(())
    }

    async fn answer(&self, conn: &mut PgConnection, source: Option<&Connection>, it: &Candidate) -> Result<Vec<Cost>> {
        if it.is_worth_trying {
            match self.look(conn, source, (&it.name, &it.job)).await {
                Ok(outlook) => return Ok(costs(&outlook)),
                Err(error) if is_hopeless(&error) => return Err(error),
                Err(_) => *conn = self.connect().await?,
            }
        }
        match it.depth {
            Depth::Whole => return Ok(costs(&self.look(conn, source, (&it.name, &it.job)).await?)),
            Depth::Source => drop(self.look(conn, source, (&it.name, &plain_copy(&it.job))).await?),
            Depth::Nothing => {}
        }
        remembered_costs(conn, (&it.name, &it.job)).await
    }

    async fn look(&self, conn: &mut PgConnection, connection: Option<&Connection>, job: Named<'_>) -> Result<Outlook> {
        let mut source = self.open_by(connection, conn, job, None).await?.source;
        let shapes = prepare::describe(&mut *source, job.1).await?;
        let outlook = self.outlook(conn, (&mut *source, &shapes), job, false).await?;
        warehouse::execute(conn, "ROLLBACK").await?;
        source.close().await;
        Ok(outlook)
    }
}

/// The connection's other jobs would meet the same.
pub fn is_hopeless(error: &Error) -> bool {
    matches!(error.code, Code::SourceUnavailable | Code::WarehouseUnavailable | Code::InvalidConnection)
}

fn silence() -> Error {
    Error::new(Code::SourceUnavailable, format!("the check got no answer in {} s", PATIENCE.as_secs()))
        .hint("See whether the source is up, and whether its table or the target is locked.")
}

/// Reads the job's source into a table that is never made.
fn plain_copy(job: &Job) -> Job {
    let source = Source { deleted_when: None, rows: Rows::State, ..job.source.clone() };
    let copy = json!({"source": source, "target": {"table": "siltline_check.source", "strategy": "replace"}});
    serde_json::from_value(copy).expect("the rest is optional")
}

fn costs(Outlook { statements, prepared, doubt, reads_everything }: &Outlook) -> Vec<Cost> {
    let (fit, is_incremental) = (&prepared.design.fit, prepared.design.job.extract.method != MethodName::Full);
    let why = match &prepared.state.checkpoint {
        None => Some(FIRST_LOAD.to_owned()),
        Some(_) => doubt.clone(),
    };
    // Under `method: full` it is no news.
    let reads = (*reads_everything && (why.is_some() || is_incremental)).then(|| Cost::new(READS_EVERYTHING, why));
    let captures = statements.iter().any(|statement| statement.name == "install_capture");
    let need = match prepared.design.job.extract.method {
        MethodName::Replication => "needs its table published in the source",
        _ => "needs triggers installed in the source",
    };
    let captures = captures.then(|| Cost::new(need, None));
    let table = prepared.found.name.sql();
    let next = statements.iter().filter(|it| it.runs_on == RunsOn::Warehouse && !it.name.starts_with("later_"));
    let ddl = match fit.exists {
        true => next.filter_map(|statement| ddl_cost(statement, &table)).collect(),
        false => vec![Cost::new(CREATES_TABLE, prepared.found.name.to_string())],
    };
    let loss = prepared.state.checkpoint.as_ref().and_then(|last| loss(last, &prepared.design.job));
    let rewrites = fit.rewrites.iter().map(|rewrite| {
        Cost::new("masks a column", format!("every stored value of `{}` is rewritten, for good", rewrite.now.name))
    });
    ddl.into_iter().chain(rewrites).chain(captures).chain(reads).chain(loss).collect()
}

fn loss(last: &Checkpoint, job: &Job) -> Option<Cost> {
    let why =
        format!("those that `{}` has captured since the last run, so run the job first", last.abandoned_capture(job)?);
    Some(Cost::new("loses states", why))
}

/// In words, if the statement is DDL on `table` or its indexes.
fn ddl_cost(statement: &Statement, table: &str) -> Option<Cost> {
    let sql = statement.sql.lines().skip_while(|line| line.starts_with("--")).map(str::trim).join(" ");
    if let Some(clause) = sql.strip_prefix(&format!("ALTER TABLE {table} ")) {
        let wordings = [
            ("ADD COLUMN ", "adds a column"),
            ("DROP COLUMN ", "drops a column"),
            ("RENAME COLUMN ", "renames a column"),
            ("ALTER COLUMN ", "alters a column"),
            ("", "alters the table"),
        ];
        return wordings
            .iter()
            .find_map(|(start, words)| Some(Cost::new(words, clause.strip_prefix(start)?.to_owned())));
    }
    if let Some(index) = sql.strip_prefix("DROP INDEX ") {
        return Some(Cost::new("drops an index", index.to_owned()));
    }
    let (_, keys) = sql.split_once(&format!(" ON {table} "))?;
    let is_index = sql.starts_with("CREATE INDEX ") || sql.starts_with("CREATE UNIQUE INDEX ");
    is_index.then(|| Cost::new("builds an index", format!("on {}", keys.trim())))
}

/// As much as can be told without the job's plan.
async fn remembered_costs(conn: &mut PgConnection, (name, job): Named<'_>) -> Result<Vec<Cost>> {
    let is_missing = survey::shape(conn, &job.target).await?.is_none();
    let last = catalog::targets::checkpoint(conn, name).await?.map(|(last, ..)| last);
    let loss = last.as_ref().and_then(|last| loss(last, job));
    let why = match last {
        None => Some(FIRST_LOAD.to_owned()),
        Some(last) => {
            let edited = Definition::of(job).edited_since(last.definition.as_ref());
            edited.map(|part| format!("the job's `{part}` was edited")).or(last.void)
        }
    };
    let creates = is_missing.then(|| Cost::new(CREATES_TABLE, job.target.table.to_string()));
    let reads = (is_missing || why.is_some()).then(|| Cost::new(READS_EVERYTHING, why));
    Ok(creates.into_iter().chain(reads).chain(loss).collect())
}

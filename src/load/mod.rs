//! Loads, and the questions that need the same look at a job's source and target.

mod suggest;

use sqlx::postgres::{PgConnectOptions, PgConnection, PgPool};

use crate::error::{Code, Error, Result};
use crate::model::answers::{Backlog, CheckpointView, Reject, RevertEffect, Server, SourceTable, Version};
use crate::model::report::{Progress, Statement};
use crate::model::shape::Shape;
use crate::model::task::Task;
use crate::spec::Job;
use crate::sql::TableName;

#[derive(Clone)]
pub struct Loader {
    warehouse: PgConnectOptions,
    pool: PgPool,
}

fn unbuilt<T>() -> Result<T> {
    Err(Error::new(Code::Internal, "not built yet"))
}

#[allow(unused_variables)]
impl Loader {
    pub fn new(warehouse: PgConnectOptions, pool: PgPool) -> Self {
        Self { warehouse, pool }
    }

    /// A warehouse connection for loads. It may serve one run after another, but not after an error or a dropped run.
    pub async fn connect(&self) -> Result<PgConnection> {
        Ok(sqlx::ConnectOptions::connect(&self.warehouse).await?)
    }

    /// Performs a run. `Ok` means that `catalog::runs::succeed` was committed with it; on `Err` nothing was.
    /// Dropping the future stops the query in the source.
    pub async fn run(&self, warehouse: &mut PgConnection, task: &Task, progress: &Progress) -> Result<()> {
        unbuilt()
    }

    /// The statements of the job's next run. The job need not be saved, and one that does not fit is an error.
    pub async fn preview(&self, name: &str, job: &Job, explain: bool) -> Result<Vec<Statement>> {
        unbuilt()
    }

    /// A dry run of a job that need not be saved. Nothing is recorded but in `progress`.
    pub async fn rehearse(&self, name: &str, job: &Job, progress: &Progress) -> Result<()> {
        unbuilt()
    }

    /// Reads only the catalog.
    pub async fn checkpoint(&self, name: &str) -> Result<Option<CheckpointView>> {
        Ok(None)
    }

    /// Asks the source. `None` unless the job's triggers are installed.
    pub async fn backlog(&self, name: &str, job: &Job) -> Result<Option<Backlog>> {
        Ok(None)
    }

    /// Gives up what `job` holds in its source. Call it once the job is deleted, or replaced by `successor`.
    pub async fn release(&self, name: &str, job: &Job, successor: Option<&Job>) -> Result<()> {
        Ok(())
    }

    /// `key` has one value for each column of the business key.
    pub async fn history(&self, job: &Job, key: &[String]) -> Result<Vec<Version>> {
        unbuilt()
    }

    pub async fn rejects(&self, run_id: i64, after_id: Option<i64>, limit: i64) -> Result<Vec<Reject>> {
        unbuilt()
    }

    /// `Code::Conflict`, with the reason, if the run cannot be reverted now.
    pub async fn revert_effect(&self, name: &str, job: &Job, run_id: i64) -> Result<RevertEffect> {
        unbuilt()
    }

    /// Drops the undo records and rejected rows that are older than `keep`, and prunes abandoned change tables.
    pub async fn tidy(&self, keep: std::time::Duration) -> Result<()> {
        Ok(())
    }

    pub async fn test(&self, connection: &str) -> Result<Server> {
        unbuilt()
    }

    pub async fn tables(&self, connection: &str) -> Result<Vec<SourceTable>> {
        unbuilt()
    }

    /// A table's column names, in order.
    pub async fn columns(&self, connection: &str, table: &TableName) -> Result<Vec<String>> {
        unbuilt()
    }

    pub async fn describe(&self, connection: &str, table: &TableName) -> Result<Shape> {
        unbuilt()
    }
}

//! Questions about sources, checkpoints and loaded history.

use itertools::Itertools;
use serde_json::{Map, Value};
use sqlx::Row;
use sqlx::postgres::PgRow;

use super::loader::Loader;
use crate::catalog::{self, streams::Stream};
use crate::error::{Code, Error, Result, state_of};
use crate::model::answers::{Backlog, CheckpointView, ColumnChange, Reject, Server, SourceTable, Version};
use crate::model::shape::Shape;
use crate::plan::history;
use crate::plan::target::Table;
use crate::source::files::{Family, families};
use crate::spec::{Job, MethodName, Relation};
use crate::sql::TableName;
use crate::warehouse::{self, survey};

impl Loader {
    pub async fn test(&self, connection: &str) -> Result<Server> {
        if let Some((folder, _turn)) = self.folder(connection).await? {
            return folder.test().await;
        }
        let mut source = self.database(connection).await?;
        let server = source.server().await?;
        source.close().await;
        Ok(server)
    }

    pub async fn tables(&self, connection: &str) -> Result<Vec<SourceTable>> {
        if let Some((folder, _turn)) = self.folder(connection).await? {
            let listed = |Family { stem, .. }| SourceTable {
                name: TableName { schema: None, name: stem },
                kind: "files".to_owned(),
                estimated_rows: None,
            };
            return Ok(families(&*folder, None).await?.into_iter().map(listed).collect());
        }
        let mut source = self.database(connection).await?;
        let tables = source.tables().await?;
        source.close().await;
        Ok(tables)
    }

    pub async fn describe(&self, connection: &str, table: &TableName) -> Result<Shape> {
        let _turn = self.source_turn(connection).await?;
        let mut source = self.extractor(connection).await?;
        let shape = source.describe(Relation::Table(table)).await?;
        source.close().await;
        Ok(shape)
    }

    /// Refuses a job whose login may not install its triggers, or publish its table.
    pub async fn check_installer(&self, job: &Job) -> Result<()> {
        let Some(table) = &job.source.table else { return Ok(()) };
        let shape = self.describe(&job.source.connection, table).await?;
        let mut source = self.database(&job.source.connection).await?;
        let is_allowed = source.may_capture(&shape, job.extract.method).await?;
        source.close().await;
        if is_allowed {
            return Ok(());
        }
        Err(Error::invalid_job("extract.method", format!("the login may not set up the capture of {}", shape.title()))
            .hint("Choose another method, or use the table's owner. With `install: manual`, a DBA can run a script."))
    }

    /// Reads only the catalog.
    pub async fn checkpoint(&self, name: &str) -> Result<Option<CheckpointView>> {
        Ok(catalog::targets::checkpoint(&self.pool, name).await?.map(|(checkpoint, run_id, saved_at)| {
            let (position, pending) = checkpoint.source.position.shown();
            CheckpointView { position, pending, run_id, saved_at }
        }))
    }

    /// Asks the source. `None` unless the job's triggers are installed.
    pub async fn backlog(&self, name: &str, job: &Job) -> Result<Option<Backlog>> {
        if job.extract.method != MethodName::Trigger {
            return Ok(None);
        }
        let Some((checkpoint, ..)) = catalog::targets::checkpoint(&self.pool, name).await? else { return Ok(None) };
        let mut source = self.database(&job.source.connection).await?;
        let backlog = source.backlog(&checkpoint.source).await?;
        source.close().await;
        Ok(backlog)
    }

    /// Asks the source of a stream.
    pub async fn retained_bytes(&self, stream: &Stream) -> Result<Option<i64>> {
        let mut source = self.sources.database(&stream.connection, stream.way()).await?;
        let bytes = source.retained_bytes(stream.place()).await?;
        source.close().await;
        Ok(bytes)
    }

    pub async fn rejects(&self, run_id: i64, after_id: Option<i64>, limit: i64) -> Result<Vec<Reject>> {
        catalog::rejects::list(&self.pool, run_id, after_id, limit).await
    }

    /// `key` has one value for each column of the business key.
    pub async fn history(&self, name: &str, job: &Job, key: &[String]) -> Result<Vec<Version>> {
        let mut conn = self.connect().await?;
        warehouse::begin(&mut conn, job.extract.zone(), "siltline history").await?;
        let (found, _) = survey::target(&mut conn, name, &job.target).await?;
        let Some(shape) = &found.shape else { return Ok(Vec::new()) };
        let table = Table::loaded(&job.target, &found, shape)?;
        let mut rows = Vec::new();
        for key in self.stored_keys(name, job, vec![key.to_vec()]).await? {
            rows.extend(warehouse::fetch(&mut conn, &history::versions(&table, &key)).await.map_err(|cause| {
                match cause.as_database_error().filter(|_| state_of(&cause).starts_with("22")) {
                    Some(refusal) => Error::new(Code::InvalidRequest, refusal.message()).at("key"),
                    None => cause.into(),
                }
            })?);
        }
        warehouse::end(conn).await?;
        let names = history::own_columns(&table).into_iter().map(|column| column.name.clone()).collect_vec();
        let mut versions: Vec<Version> = Vec::new();
        for row in &rows {
            versions.push(version(row, &names, versions.last())?);
        }
        Ok(versions)
    }
}

fn version(found: &PgRow, names: &[String], before: Option<&Version>) -> Result<Version> {
    let values: Vec<Option<String>> = found.try_get(6)?;
    let row: Map<String, Value> = names.iter().cloned().zip(values.into_iter().map(Value::from)).collect();
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let pairs = before.iter().flat_map(|before| before.row.values().zip(&row)).filter(|(from, (_, to))| from != to);
    Ok(Version {
        key: found.try_get(0)?,
        valid_from: found.try_get(1)?,
        valid_to: found.try_get(2)?,
        current: found.try_get::<Option<bool>, _>(3)?.unwrap_or(false),
        deleted: found.try_get(4)?,
        run_id: found.try_get(5)?,
        changes: pairs
            .map(|(from, (column, to))| ColumnChange { column: column.clone(), from: text(from), to: text(to) })
            .collect(),
        row,
    })
}

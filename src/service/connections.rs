//! Saving connections, and looking through them.

use std::collections::HashMap;

use futures_util::future::join_all;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sqlx::PgConnection;
use utoipa::ToSchema;

use super::access::{Caller, Role};
use super::edits::SOURCE_PATIENCE;
use super::outcome::{Saved, not_found, some_of};
use super::state::Service;
use crate::catalog;
use crate::error::{Code, Error, Result};
use crate::load::suggest::Placing;
use crate::model::answers::{Server, SourceTable};
use crate::spec::{self, Connection, Job, WAREHOUSE};
use crate::sql::TableName;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ConnectionView {
    pub name: String,
    /// With `***` for its password.
    pub url: Option<String>,
    pub url_env: Option<String>,
    pub url_file: Option<String>,
    pub max_concurrent_runs: Option<u16>,
    #[serde(default)]
    pub unbounded_wal: bool,
    pub built_in: bool,
    /// How much log the source keeps for the connection's `replication` jobs, if it says so within two seconds.
    pub retained_bytes: Option<i64>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SuggestionRequest {
    /// The source's tables.
    pub tables: Vec<TableName>,
    /// For one table: the table to load into. If it holds history already, the job takes that over.
    pub target: Option<TableName>,
    /// Where the targets go. Default `dw`.
    pub schema: Option<String>,
    /// Put before the name of each job and target.
    pub prefix: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Suggestions {
    /// By name.
    pub jobs: IndexMap<String, Job>,
}

impl ConnectionView {
    fn new(name: &str, connection: &Connection) -> Self {
        let Connection { url, url_env, url_file, max_concurrent_runs, unbounded_wal } = connection.redacted();
        let (built_in, name) = (name == WAREHOUSE, name.to_owned());
        Self { name, url, url_env, url_file, max_concurrent_runs, unbounded_wal, built_in, retained_bytes: None }
    }
}

/// Every connection, the built-in one last.
pub(super) async fn all(conn: &mut PgConnection) -> Result<Vec<ConnectionView>> {
    let mut saved = catalog::connections::all(conn).await?;
    saved.push((WAREHOUSE.to_owned(), Connection::default()));
    Ok(saved.iter().map(|(name, connection)| ConnectionView::new(name, connection)).collect())
}

pub(super) async fn named(conn: &mut PgConnection, name: &str) -> Result<ConnectionView> {
    let known = all(conn).await?;
    let found = known.iter().find(|connection| connection.name == name).cloned();
    found.ok_or_else(|| not_found("connection", name, known.iter().map(|connection| &*connection.name)))
}

/// A definition that is sound.
pub(super) fn read(name: &str, body: &Value) -> Result<Connection> {
    spec::check_name(name, Code::InvalidConnection)?;
    refuse_built_in(name)?;
    let connection: Connection = spec::parse(body, Code::InvalidConnection).map_err(without_urls)?;
    connection.validate().map(|()| connection)
}

fn refuse_built_in(name: &str) -> Result<()> {
    if name == WAREHOUSE {
        return Err(Error::new(Code::Conflict, "the connection `warehouse` is built in, and cannot be changed"));
    }
    Ok(())
}

impl Service {
    pub async fn connections(&self, _: &Caller) -> Result<Vec<ConnectionView>> {
        let all = all(&mut *self.pool.acquire().await?).await?;
        let retained = self.retained(None).await?;
        Ok(all
            .into_iter()
            .map(|view| ConnectionView { retained_bytes: retained.get(&view.name).copied(), ..view })
            .collect())
    }

    pub async fn connection(&self, _: &Caller, name: &str) -> Result<ConnectionView> {
        let view = self.require_connection(name).await?;
        Ok(ConnectionView { retained_bytes: self.retained(Some(name)).await?.remove(name), ..view })
    }

    async fn require_connection(&self, name: &str) -> Result<ConnectionView> {
        named(&mut *self.pool.acquire().await?, name).await
    }

    /// The `retained_bytes` of each connection that has a stream, or of `only` one.
    pub(super) async fn retained(&self, only: Option<&str>) -> Result<HashMap<String, i64>> {
        let mut streams = catalog::streams::all(&self.pool).await?;
        streams.retain(|stream| only.is_none_or(|name| name == stream.connection));
        let ask = |stream: catalog::streams::Stream| async move {
            let bytes = tokio::time::timeout(SOURCE_PATIENCE, self.loader.retained_bytes(&stream)).await;
            Some((stream.connection, bytes.ok()?.ok()??))
        };
        Ok(join_all(streams.into_iter().map(ask)).await.into_iter().flatten().collect())
    }

    pub async fn save_connection(&self, caller: &Caller, name: &str, body: &Value) -> Result<(Saved, ConnectionView)> {
        caller.require(Role::Admin)?;
        let connection = read(name, body)?;
        let mut tx = catalog::begin_edit(&self.pool).await?;
        let saved = catalog::connections::find(&mut tx, name).await?.map_or(Saved::Created, |_| Saved::Replaced);
        catalog::connections::save(&mut tx, name, &connection).await?;
        tx.commit().await?;
        tracing::info!(connection = name, by = caller.name, "connection saved");
        Ok((saved, ConnectionView::new(name, &connection)))
    }

    pub async fn delete_connection(&self, caller: &Caller, name: &str) -> Result<()> {
        caller.require(Role::Admin)?;
        refuse_built_in(name)?;
        let mut tx = catalog::begin_edit(&self.pool).await?;
        named(&mut tx, name).await?;
        let readers = catalog::connections::readers(&mut tx, name).await?;
        if !readers.is_empty() {
            return Err(Error::new(Code::Conflict, format!("`{name}` is the source of {}", some_of(&readers)))
                .hint("Delete those jobs first, or give them another connection."));
        }
        catalog::connections::delete(&mut tx, name).await?;
        tx.commit().await?;
        tracing::info!(connection = name, by = caller.name, "connection deleted");
        Ok(())
    }

    pub async fn test_connection(&self, caller: &Caller, name: &str) -> Result<Server> {
        caller.require(Role::Operator)?;
        self.require_connection(name).await?;
        self.loader.test(name).await
    }

    pub async fn tables(&self, caller: &Caller, name: &str) -> Result<Vec<SourceTable>> {
        self.require_connection(name).await?;
        self.loader.tables(name).await.map_err(|error| caller.censor(error))
    }

    pub async fn columns(&self, caller: &Caller, name: &str, table: &TableName) -> Result<Vec<String>> {
        self.require_connection(name).await?;
        self.loader.columns(name, table).await.map_err(|error| caller.censor(error))
    }

    pub async fn suggest(
        &self,
        caller: &Caller,
        name: &str,
        table: &TableName,
        target: Option<&TableName>,
    ) -> Result<Job> {
        self.require_connection(name).await?;
        let (placing, mut owners) = (Placing { target, schema: None, prefix: "" }, self.loader.owners().await?);
        let suggested = self.loader.suggest(name, table, placing, &mut owners).await;
        suggested.map(|(_, job)| job).map_err(|error| caller.censor(error))
    }

    pub async fn suggest_all(&self, caller: &Caller, name: &str, wish: SuggestionRequest) -> Result<Suggestions> {
        self.require_connection(name).await?;
        let SuggestionRequest { tables, target, schema, prefix } = wish;
        if target.is_some() && (tables.len() != 1 || schema.is_some() || prefix.is_some()) {
            let reason = "goes with exactly one table, and with neither `schema` nor `prefix`";
            return Err(Error::new(Code::InvalidRequest, reason).at("target"));
        }
        if schema.as_ref().is_some_and(String::is_empty) {
            return Err(Error::new(Code::InvalidRequest, "is empty").at("schema"));
        }
        let prefix = prefix.as_deref().unwrap_or_default();
        let placing = Placing { target: target.as_ref(), schema: schema.as_deref(), prefix };
        let (mut owners, mut jobs) = (self.loader.owners().await?, IndexMap::new());
        for table in &tables {
            let blame = |error: Error| {
                caller.censor(Error { message: format!("cannot suggest a job for {table}: {error}"), ..error })
            };
            jobs.extend([self.loader.suggest(name, table, placing, &mut owners).await.map_err(blame)?]);
        }
        Ok(Suggestions { jobs })
    }
}

/// serde quotes what it did not expect, and that may be a URL in the wrong place.
fn without_urls(error: Error) -> Error {
    if !error.message.contains("://") {
        return error;
    }
    Error::new(Code::InvalidConnection, "a URL stands where none belongs")
        .hint(r#"Write the connection as {"url": "postgres://…"}."#)
}

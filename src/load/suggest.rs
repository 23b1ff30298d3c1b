//! A first job for a table: one that loads every column unchanged, by a method that the source is ready for.

mod files;
mod habits;
mod owners;
mod takeover;

use serde_json::json;
use sqlx::PgConnection;

use self::owners::Owner;
pub use self::owners::{Owners, job_name};
use super::loader::Loader;
use crate::error::{Code, Error, Result};
use crate::introspect;
use crate::model::shape::{Column, Kind, Shape};
use crate::spec::{Bookkeeping, Extract, Job, MethodName, OnDelete, Reconcile, Rows, Strategy, Target, WAREHOUSE};
use crate::sql::{Axis, TableName, Zone, cut_name, derived_name, find_name};

const SCHEMA: &str = "dw";
const NIGHTLY: &str = "0 3 * * *";

/// Where suggested jobs load.
#[derive(Clone, Copy)]
pub struct Placing<'a> {
    /// This very table, taking over its history if it has one.
    pub target: Option<&'a TableName>,
    pub schema: Option<&'a str>,
    pub prefix: &'a str,
}

impl Loader {
    pub async fn owners(&self) -> Result<Owners> {
        Owners::read(&mut *self.pool.acquire().await?).await
    }

    /// The column names of a table, or of a family of files, in order.
    pub async fn columns(&self, connection: &str, table: &TableName) -> Result<Vec<String>> {
        let shape = match self.folder(connection).await? {
            Some((folder, _turn)) => files::job(connection, folder, table).await?.1,
            None => self.describe(connection, table).await?,
        };
        Ok(shape.columns.into_iter().map(|column| column.name).collect())
    }

    /// A job that loads every column of `table` unchanged, and its name. `owners` then has those too.
    pub async fn suggest(
        &self,
        connection: &str,
        table: &TableName,
        placing: Placing<'_>,
        owners: &mut Owners,
    ) -> Result<(String, Job)> {
        if let Some((folder, _turn)) = self.folder(connection).await? {
            let (mut job, source) = files::job(connection, folder, table).await?;
            let (asker, mut warehouse) = (Owner::of(&job), self.pool.acquire().await?);
            job.target.table = match placing.target {
                Some(target) => target.clone(),
                None => free_target(&mut warehouse, (&asker, &source), placing, owners).await?.0,
            };
            avoid_collisions(&mut job.target, &source);
            job.validate()?;
            return Ok((owners.claim(job_name(&job.target.table), &job.target.table, asker), job));
        }
        let source = self.describe(connection, table).await?;
        let mut asker = Owner::new(connection, source.name.as_ref());
        if let Some(whole) = source.name.as_ref().filter(|_| owners.may_mean(&asker)) {
            let found = self.describe(connection, &TableName { schema: None, name: whole.name.clone() }).await;
            asker.bare = found.is_ok_and(|found| found.name == source.name);
        }
        let zone = match watermark(&source).is_some_and(|column| column.ty.axis() == Some(Axis::LocalTime)) {
            true => self.own_zone(connection).await?,
            false => None,
        };
        let mut warehouse = self.pool.acquire().await?;
        let (target, existing) = match placing.target {
            Some(target) => (target.clone(), stored(&mut warehouse, target).await?),
            None => free_target(&mut warehouse, (&asker, &source), placing, owners).await?,
        };
        // A takeover may find the rows in another table than the one that was named.
        let stem = job_name(&target);
        let mut job = job(connection, &source, target, existing.as_ref())?;
        job.extract.timezone = zone.filter(|_| job.extract.method == MethodName::Watermark);
        if let Some(existing) = &existing {
            habits::adopt(&mut warehouse, &mut job.target, &source, existing).await?;
        }
        // What follows takes another from the pool.
        drop(warehouse);
        if self.suits_replication(connection, &source, &job).await? {
            job.extract = Extract { method: MethodName::Replication, ..Extract::default() };
        }
        job.validate()?;
        Ok((owners.claim(stem, &job.target.table, asker), job))
    }

    /// The warehouse's own tables are left alone, and so is a job that takes over another tool's habits.
    async fn suits_replication(&self, connection: &str, table: &Shape, job: &Job) -> Result<bool> {
        let is_by_key = table.keys().next() == Some(&job.target.key) && job.target.strategy == Strategy::Scd2;
        if connection == WAREHOUSE || !is_by_key || job.source.rows != Rows::State || job.target.effective.is_some() {
            return Ok(false);
        }
        let mut source = self.database(connection).await?;
        let suits = source.can_replicate(table).await?;
        source.close().await;
        Ok(suits)
    }

    async fn own_zone(&self, connection: &str) -> Result<Option<Zone>> {
        let mut source = self.database(connection).await?;
        let zone = source.own_zone().await?;
        source.close().await;
        Ok(zone)
    }
}

fn job(connection: &str, source: &Shape, table: TableName, existing: Option<&Shape>) -> Result<Job> {
    let outline = json!({
        "source": {"connection": connection, "table": source.name},
        "target": Target::new(table, Strategy::Replace),
    });
    let mut job: Job = serde_json::from_value(outline).expect("the rest is optional");
    job.target.key = source.keys().next().unwrap_or_default().to_vec();
    match existing {
        Some(existing) if connection == WAREHOUSE && existing.name == source.name => {
            return Err(Error::new(Code::InvalidRequest, "is the source table itself").at("target"));
        }
        Some(existing) => takeover::fit(&mut job, source, existing)?,
        None if job.target.key.is_empty() => {}
        None => (job.target.strategy, job.target.on_delete) = (Strategy::Scd2, OnDelete::Close),
    }
    avoid_collisions(&mut job.target, source);
    if let Some(column) = watermark(source).filter(|_| job.target.strategy != Strategy::Replace) {
        job.extract = Extract {
            method: MethodName::Watermark,
            column: Some(column.name.clone()),
            reconcile: Reconcile::try_from(NIGHTLY.to_owned()).ok(),
            ..Extract::default()
        };
    }
    Ok(job)
}

/// Without an index a watermark saves little, and an index shows that the application relies on the column.
fn watermark(source: &Shape) -> Option<&Column> {
    habits::change_times(source).find(|column| source.is_indexed_by(&column.name))
}

/// The source's columns keep their names, so it is the bookkeeping that gives way.
fn avoid_collisions(target: &mut Target, source: &Shape) {
    let is_taken = |name: &String| source.columns.iter().any(|column| column.name.eq_ignore_ascii_case(name));
    for column in Bookkeeping::ALL {
        if target.name_of(column).is_some_and(|name| is_taken(&name)) {
            target.names.insert(column, (2..).map(|n| format!("dw{n}_{column}")).find(|name| !is_taken(name)));
        }
    }
}

/// `dw.TABLE`, numbered if that is the source itself, another source's, or a table that siltline did not make.
async fn free_target(
    conn: &mut PgConnection,
    (asker, source): (&Owner, &Shape),
    Placing { schema, prefix, .. }: Placing<'_>,
    owners: &Owners,
) -> Result<(TableName, Option<Shape>)> {
    let stem = prefix.to_owned() + &source.name.as_ref().map(|table| table.name.to_lowercase()).unwrap_or_default();
    let is_ours = |found: &Shape| {
        let has_run_id = |shape: &Shape| find_name("dw_run_id", &shape.columns, |column| &column.name).is_some();
        has_run_id(found) && !(asker.connection == WAREHOUSE && found.name == source.name)
    };
    let mut table = TableName::new(schema.unwrap_or(SCHEMA), cut_name(&stem));
    for number in 2.. {
        if owners.allow(&table, asker) {
            let existing = introspect::table(conn, &table).await?;
            if existing.as_ref().is_none_or(is_ours) {
                return Ok((table, existing));
            }
        }
        table.name = derived_name(&stem, &number.to_string());
    }
    unreachable!("some number is free")
}

/// The table that holds `name`'s rows. SQLMesh shows each of its tables through a view.
async fn stored(conn: &mut PgConnection, name: &TableName) -> Result<Option<Shape>> {
    let view = match introspect::table(conn, name).await? {
        Some(found) if found.kind == Kind::View => found,
        other => return Ok(other),
    };
    let beneath: Vec<(String, String)> = sqlx::query_as(
        "SELECT DISTINCT space.nspname::text, used.relname::text
           FROM pg_rewrite AS rule
           JOIN pg_depend AS need ON need.classid = 'pg_rewrite'::regclass AND need.objid = rule.oid
           JOIN pg_class AS used ON need.refclassid = 'pg_class'::regclass AND used.oid = need.refobjid
           JOIN pg_namespace AS space ON space.oid = used.relnamespace
          WHERE rule.ev_class = to_regclass($1) AND used.oid <> rule.ev_class",
    )
    .bind(view.name.as_ref().map(TableName::sql))
    .fetch_all(&mut *conn)
    .await?;
    match &beneath[..] {
        [(schema, table)] if schema.starts_with("sqlmesh__") => {
            Ok(introspect::table(conn, &TableName::new(schema, table)).await?)
        }
        _ => Err(Error::new(Code::InvalidRequest, format!("{} is a view, and a job writes a table", view.title()))
            .at("target")),
    }
}

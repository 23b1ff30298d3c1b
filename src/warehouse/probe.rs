//! Asking the warehouse which columns a job's steps give, without running them.

use itertools::Itertools;
use sqlx::postgres::types::Oid;
use sqlx::{Column as _, PgConnection, Row};

use super::session::{attempt, execute, fetch, glance};
use crate::error::{Error, Result};
use crate::introspect;
use crate::model::batch::Marks;
use crate::model::shape::{Column, Shape};
use crate::plan::target::Table;
use crate::plan::transform::{self, Chain, Context, Purpose};
use crate::plan::{Lineage, Output, assertions, landing};
use crate::spec::{Job, Step};
use crate::sql::{TableName, cut_name, fragment};

fn chain<'a>(job: &'a Job, context: &'a Context, steps: usize) -> Result<Chain<'a>> {
    transform::steps(Chain::new(job, context, Purpose::Describe, "", Marks::default()), steps)
}

fn view_of(query: &str) -> String {
    format!("CREATE TEMPORARY VIEW dw_probe AS {query}")
}

/// The last step's columns. Those of each `sql` step, and the tables that steps select from, go into `context`.
pub async fn outputs(conn: &mut PgConnection, job: &Job, context: &mut Context) -> Result<Vec<Output>> {
    answer_sql_steps(conn, job, context).await?;
    let chain = chain(job, context, job.transform.len())?;
    let mut consulted = Vec::new();
    let columns = match job.transform.is_empty() {
        true => context.read.iter().map(|(column, ty)| Column::new(cut_name(&column.name), ty.clone())).collect(),
        false => describe(conn, job, context, &chain.query(), &mut consulted).await?,
    };
    for (at, check) in job.checks.iter().enumerate() {
        glance(conn, &view_of(&transform::trial_of(&chain, check)))
            .await
            .map_err(|cause| misfit(cause, &format!("checks[{at}]")))?;
    }
    let output = |(column, lineage): (Column, Lineage)| {
        let (number, keys_of) = match &lineage {
            Lineage::Source(name) => {
                (context.read.iter().find(|(read, _)| read.name == *name).and_then(|(read, _)| read.number), None)
            }
            Lineage::Slice(_) => (None, None),
            // A later step that keeps the name, as `defaults` and `rollup` do, is taken to keep the keys.
            Lineage::Step(at, name) => (
                None,
                job.transform[..=*at].iter().rev().find_map(|step| match step {
                    Step::Lookup(lookup)
                        if column.ty.is_number() && lookup.output.to_lowercase() == name.to_lowercase() =>
                    {
                        Some(lookup.job.clone())
                    }
                    _ => None,
                }),
            ),
        };
        Output { column: Column { number, ..Column::new(column.name, column.ty) }, lineage, keys_of }
    };
    let lineages = chain.columns.iter().map(|column| column.lineage.clone());
    let mut outputs = columns.into_iter().zip(lineages).map(output).collect_vec();
    // The slice's own columns are written with the bookkeeping.
    outputs.retain(|output| output.lineage != Lineage::Slice(output.column.name.clone()));
    if let Some(Output { column, .. }) = outputs.iter().find(|own| job.target.slice.get(&own.column.name).is_some()) {
        return Err(Error::invalid_job("target.slice", format!("a step makes a column `{}` too", column.name)));
    }
    context.consulted = consulted;
    Ok(outputs)
}

/// A database judges its own source's.
pub async fn deleted_when(conn: &mut PgConnection, job: &Job, source: &Shape) -> Result<()> {
    let Some(sql) = job.source.deleted_when.as_ref().filter(|_| job.source.files.is_some()) else { return Ok(()) };
    let trial = view_of(&landing::trial_of(sql, &source.columns));
    glance(conn, &trial).await.map(drop).map_err(|cause| misfit(cause, "source.deleted_when"))
}

async fn describe(
    conn: &mut PgConnection,
    job: &Job,
    context: &Context,
    query: &str,
    consulted: &mut Vec<(usize, Shape)>,
) -> Result<Vec<Column>> {
    execute(conn, "SAVEPOINT dw_probe").await?;
    if let Err(cause) = attempt(conn, &view_of(query)).await {
        find_misfit(conn, job, context, job.transform.len()).await?;
        return Err(misfit(cause, "transform"));
    }
    let shape = introspect::table(conn, &TableName::new("pg_temp", "dw_probe")).await?;
    *consulted = find_consulted(conn, job).await?;
    execute(conn, "ROLLBACK TO dw_probe; RELEASE dw_probe").await?;
    Ok(shape.ok_or(sqlx::Error::RowNotFound)?.columns)
}

/// The tables beneath the view `dw_probe` that a step's own SQL names, but for the job's target.
async fn find_consulted(conn: &mut PgConnection, job: &Job) -> Result<Vec<(usize, Shape)>> {
    let selects = |sql: &&str| ["select", "table"].iter().any(|word| fragment::mentions(sql, word));
    let queries =
        job.transform.iter().map(|step| step.fragments().into_iter().filter(selects).collect_vec()).collect_vec();
    if queries.iter().all(Vec::is_empty) {
        return Ok(Vec::new());
    }
    let sql = "SELECT DISTINCT nspname::text, relname::text
                 FROM pg_rewrite
                 JOIN pg_depend ON (classid, objid, refclassid) = ('pg_rewrite'::regclass, pg_rewrite.oid, 'pg_class'::regclass)
                 JOIN pg_class ON pg_class.oid = refobjid AND refobjid <> ev_class AND relkind IN ('r', 'p', 'v', 'm', 'f')
                 JOIN pg_namespace ON pg_namespace.oid = relnamespace
                WHERE ev_class = 'pg_temp.dw_probe'::regclass
                ORDER BY 1, 2";
    let mut consulted = Vec::new();
    for row in fetch(conn, sql).await? {
        let table = TableName::new(row.try_get(0)?, row.try_get(1)?);
        let first = queries.iter().position(|own| own.iter().any(|sql| fragment::mentions(sql, &table.name)));
        if let Some(at) = first.filter(|_| !table.resembles(&job.target.table)) {
            consulted.extend(introspect::table(conn, &table).await?.map(|shape| (at, shape)));
        }
    }
    Ok(consulted)
}

/// Fails with the first assertion that does not compile.
pub async fn assertions(conn: &mut PgConnection, job: &Job, table: &Table) -> Result<()> {
    for (at, assertion) in job.assertions.iter().enumerate() {
        let view = view_of(&assertions::trial_of(assertion, table));
        glance(conn, &view).await.map_err(|cause| misfit(cause, &format!("assertions[{at}]")))?;
    }
    Ok(())
}

/// A result's description says which of its columns come straight from the step's input.
async fn answer_sql_steps(conn: &mut PgConnection, job: &Job, context: &mut Context) -> Result<()> {
    for (at, step) in job.transform.iter().enumerate() {
        let Step::Sql(sql) = step else { continue };
        let probe = format!(
            "{};\nSELECT 'dw_probe'::regclass::oid, answer.* FROM (SELECT) AS one LEFT JOIN ({}) AS answer ON false",
            view_of(&chain(job, context, at)?.query()),
            transform::over(sql, "SELECT * FROM dw_probe"),
        );
        let row = match glance(conn, &probe).await {
            Ok(mut rows) => rows.pop().ok_or(sqlx::Error::RowNotFound)?,
            Err(cause) => {
                find_misfit(conn, job, context, at).await?;
                return Err(misfit(cause, &step.field(at)));
            }
        };
        let input: Oid = row.try_get(0)?;
        let columns = row.columns().iter().skip(1).map(|column| {
            let number = column.relation_attribute_no().filter(|_| column.relation_id() == Some(input));
            (column.name().to_owned(), number.and_then(|number| usize::try_from(number - 1).ok()))
        });
        context.answers.insert(at, columns.collect_vec());
    }
    Ok(())
}

/// Fails with the first of the job's first `steps` that does not compile.
async fn find_misfit(conn: &mut PgConnection, job: &Job, context: &Context, steps: usize) -> Result<()> {
    for (at, step) in job.transform.iter().enumerate().take(steps) {
        let view = view_of(&chain(job, context, at + 1)?.query());
        glance(conn, &view).await.map_err(|cause| misfit(cause, &step.field(at)))?;
    }
    Ok(())
}

pub fn misfit(cause: sqlx::Error, field: &str) -> Error {
    Error::mistake_in(field, &cause).unwrap_or_else(|| cause.into())
}

//! Asking the warehouse which columns a job's steps give, without running them.

use itertools::Itertools;
use sqlx::postgres::types::Oid;
use sqlx::{Column as _, PgConnection, Row};

use super::session::{attempt, execute, glance};
use crate::error::{Error, Result};
use crate::introspect;
use crate::model::batch::Marks;
use crate::model::shape::Column;
use crate::plan::transform::{self, Chain, Context, Purpose};
use crate::plan::{Lineage, Output};
use crate::spec::{Job, Step};
use crate::sql::{TableName, cut_name};

fn chain<'a>(job: &'a Job, context: &'a Context, steps: usize) -> Result<Chain<'a>> {
    transform::steps(Chain::new(job, context, Purpose::Describe, "", Marks::default()), steps)
}

fn view_of(query: &str) -> String {
    format!("CREATE TEMPORARY VIEW dw_probe AS {query}")
}

/// The last step's columns. Those of each `sql` step go into `context`.
pub async fn outputs(conn: &mut PgConnection, job: &Job, context: &mut Context) -> Result<Vec<Output>> {
    answer_sql_steps(conn, job, context).await?;
    let chain = chain(job, context, job.transform.len())?;
    let columns = match job.transform.is_empty() {
        true => context.read.iter().map(|(column, ty)| Column::new(cut_name(&column.name), ty.clone())).collect(),
        false => describe(conn, job, context, &chain.query()).await?,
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
    Ok(columns.into_iter().zip(chain.columns.iter().map(|column| column.lineage.clone())).map(output).collect())
}

async fn describe(conn: &mut PgConnection, job: &Job, context: &Context, query: &str) -> Result<Vec<Column>> {
    execute(conn, "SAVEPOINT dw_probe").await?;
    if let Err(cause) = attempt(conn, &view_of(query)).await {
        find_misfit(conn, job, context, job.transform.len()).await?;
        return Err(misfit(cause, "transform"));
    }
    let shape = introspect::table(conn, &TableName::new("pg_temp", "dw_probe")).await?;
    execute(conn, "ROLLBACK TO dw_probe; RELEASE dw_probe").await?;
    Ok(shape.ok_or(sqlx::Error::RowNotFound)?.columns)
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

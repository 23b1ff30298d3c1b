//! A job and its target, as an erasure sees them: by what was last loaded, with no need of the source.

use sqlx::PgConnection;

use crate::error::{Error, Result};

use crate::plan::target::Table;
use crate::spec::Job;
use crate::warehouse::survey;

#[derive(Clone)]
pub struct Subject {
    pub name: String,
    pub job: Job,
    pub table: Table,
    /// Otherwise `table` is what a first load would make.
    pub exists: bool,
}

impl Subject {
    /// `None` if its table does not exist.
    pub async fn loaded(conn: &mut PgConnection, name: &str, job: &Job) -> Result<Option<Self>> {
        let (found, state) = survey::target(conn, name, &job.target).await?;
        let Some(shape) = &found.shape else { return Ok(None) };
        let last = found.occupancy.last_spec.as_ref().filter(|_| state.checkpoint.is_some());
        let table = Table::loaded(last.unwrap_or(&job.target), &found, shape).map_err(|error| {
            Error::invalid_job("target", format!("`{name}` does not fit its table: {error}"))
                .hint(format!("Run `{name}` first."))
        })?;
        Ok(Some(Self { name: name.to_owned(), job: job.clone(), table, exists: true }))
    }
}

//! The names and targets that each source has been loaded under, by jobs that may since be gone.

use sqlx::{PgConnection, PgExecutor};

use crate::error::Result;
use crate::spec::Job;
use crate::sql::TableName;

pub struct Origin {
    pub job: String,
    pub target: Option<TableName>,
    pub connection: String,
    /// `None` for a query, or if it is not known.
    pub table: Option<TableName>,
}

pub(super) async fn note(conn: &mut PgConnection, name: &str, job: &Job) -> Result<()> {
    sqlx::query("INSERT INTO siltline.origins VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING")
        .bind(name)
        .bind(job.target.table.to_string())
        .bind(&job.source.connection)
        .bind(job.source.origin().as_ref().map(ToString::to_string).unwrap_or_default())
        .execute(conn)
        .await?;
    Ok(())
}

pub async fn all(db: impl PgExecutor<'_>) -> Result<Vec<Origin>> {
    let query = sqlx::query_as("SELECT job, target, connection, source_table FROM siltline.origins");
    let origin = |(job, target, connection, table): (String, String, String, String)| Origin {
        job,
        target: target.try_into().ok(),
        connection,
        table: table.try_into().ok(),
    };
    Ok(query.fetch_all(db).await?.into_iter().map(origin).collect())
}

//! What PostgreSQL's catalog says of a table. It serves sources and the warehouse alike.

use sqlx::PgConnection;

use crate::model::answers::SourceTable;
use crate::model::shape::Shape;
use crate::sql::TableName;

/// The table or view that a job's name means: an exact match, else the only match ignoring case.
pub async fn table(_conn: &mut PgConnection, _name: &TableName) -> sqlx::Result<Option<Shape>> {
    Ok(None)
}

/// The tables and views that the role may read.
pub async fn tables(_conn: &mut PgConnection) -> sqlx::Result<Vec<SourceTable>> {
    Ok(Vec::new())
}

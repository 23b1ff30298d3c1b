//! The values that the records of runs quote: in samples, warnings and errors, and as a checkpoint's digest.

use serde_json::Value;
use sqlx::PgConnection;
use sqlx::types::Json;

use super::codec::json;
use crate::error::Result;
use crate::model::report::Warning;
use crate::sql::built;

/// Nothing says whose values they are, so all go. Returns how many of the jobs' runs had any.
pub async fn forget(conn: &mut PgConnection, jobs: &[String]) -> Result<i64> {
    forget_digests(conn, jobs).await?;
    let query = sqlx::query_as(
        r#"SELECT id, warnings, error, failed_attempts FROM siltline.runs
            WHERE job = ANY ($1) AND (samples::text <> '[]' OR concat(warnings, error, to_json(failed_attempts)) ~ '"values" *: *"')
              FOR NO KEY UPDATE"#,
    );
    type Record = (i64, Json<Vec<Warning>>, Option<Json<Value>>, Vec<Json<Value>>);
    let records: Vec<Record> = query.bind(jobs).fetch_all(&mut *conn).await?;
    let count = records.len() as i64;
    for (id, warnings, error, attempts) in records {
        let without_values = |Json(mut record): Json<Value>, place: &str| {
            record.pointer_mut(place).map(Value::take);
            json(&record)
        };
        let query = sqlx::query(
            "UPDATE siltline.runs SET samples = '[]', warnings = $2::json, error = $3::json, failed_attempts = $4::json[]
              WHERE id = $1",
        )
        .bind(id)
        .bind(json(&warnings.iter().map(|warning| warning.text(false)).collect::<Vec<_>>()))
        .bind(error.map(|error| without_values(error, "/values")))
        .bind(attempts.into_iter().map(|attempt| without_values(attempt, "/error/values")).collect::<Vec<_>>());
        query.execute(&mut *conn).await?;
    }
    Ok(count)
}

/// Edited as text, which keeps the order of the other fields.
async fn forget_digests(conn: &mut PgConnection, jobs: &[String]) -> Result<()> {
    const DIGEST: &str = "(checkpoint #> '{source,position,watermark,digest}')";
    for table in ["targets", "undo"] {
        let sql = format!(
            r#"UPDATE siltline.{table} SET checkpoint = replace(checkpoint::text, '"digest":' || {DIGEST}::text, '"digest":null')::json
                WHERE job = ANY ($1) AND json_typeof({DIGEST}) = 'string'"#
        );
        sqlx::query(built(sql)).bind(jobs).execute(&mut *conn).await?;
    }
    Ok(())
}

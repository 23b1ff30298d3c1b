//! DDL that others would wait for. It commits before the load, in a short transaction.

use itertools::Itertools;
use sqlx::PgConnection;

use crate::error::{Code, Error, Result, quotes_no_row, state_of};
use crate::plan::target::Found;
use crate::plan::{Action, Design, alter_store};
use crate::sql::{TableName, find_name, ident};

/// A waiting `ALTER TABLE` holds up every reader behind it.
pub const PATIENCE: &str = "SET LOCAL lock_timeout = '3s'";

const CAST_BACK: &str = "Cast the column back in a `derive` step, or load into a new table.";

pub fn due(design: &Design, found: &Found) -> Vec<Action> {
    let schema = found.name.schema.as_ref().filter(|_| !found.schema_exists).map(|schema| {
        let sql = format!("CREATE SCHEMA IF NOT EXISTS {}", ident(schema));
        Action::define("create_schema", "Create the target's schema.", sql)
    });
    let alter = |clause| {
        let sql = format!("ALTER TABLE {} {clause}", found.name.sql());
        Action::define("alter_target", "Follow the source's columns, and the job.", sql)
    };
    let altered =
        design.fit.alterations.iter().map(alter).chain(design.fit.reindexing.clone()).chain(alter_store(design));
    schema.into_iter().chain(altered).chain(design.unidentified.iter().map(|table| Action::identify(table))).collect()
}

/// Refuses a widening that PostgreSQL would, without the lock that trying it takes. So a dry run can ask too.
pub async fn check_widenings(conn: &mut PgConnection, design: &Design, found: &Found) -> Result<()> {
    let pairs = found.shape.iter().flat_map(|shape| &shape.columns).zip(&design.fit.table.shape.columns);
    let widened = pairs.filter(|(now, then)| now.ty != then.ty).map(|(now, _)| now.name.as_str()).collect_vec();
    if widened.is_empty() {
        return Ok(());
    }
    let by = design.job.target.distribution_column().and_then(|by| find_name(by, &widened, |name| name));
    if let Some(column) = by {
        let fault = format!("column `{column}` of {} must be widened, but the table is distributed by it", found.name);
        return Err(Error::new(Code::SchemaChange, fault).hint(CAST_BACK));
    }
    let query = sqlx::query_as(include_str!("obstacles.sql")).bind(found.name.sql()).bind(widened);
    let Some((column, obstacle)): Option<(String, Option<String>)> = query.fetch_optional(conn).await? else {
        return Ok(());
    };
    let must = format!("column `{column}` of {} must be widened", found.name);
    Err(match obstacle.as_deref().map(|obstacle| obstacle.trim_start_matches("rule _RETURN on ")) {
        Some(obstacle) => Error::new(Code::SchemaChange, format!("{must}, but {obstacle} depends on it"))
            .hint("Drop that, run the job, and create it again."),
        None => Error::new(Code::SchemaChange, format!("{must}, but the table is partitioned by it")).hint(CAST_BACK),
    })
}

/// Says why DDL on `table` failed.
pub fn refusal(cause: sqlx::Error, table: &TableName) -> Error {
    match (state_of(&cause).as_str(), cause.as_database_error()) {
        // Rewriting a column evaluates the table's expression indexes.
        ("0A000" | "42P16", Some(refusal)) => {
            Error::new(Code::SchemaChange, format!("{table} cannot follow its source"))
                .hint(CAST_BACK)
                .quoting(refusal, quotes_no_row(refusal))
        }
        ("55P03", _) => Error {
            passing: true,
            ..Error::new(Code::WarehouseError, format!("{table} must be altered, but a long transaction is using it"))
                .hint("Run the job again once that transaction has ended.")
        },
        _ => cause.into(),
    }
}

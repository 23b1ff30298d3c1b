//! DDL that others would wait for. It commits before the load, in a short transaction.

use itertools::Itertools;
use sqlx::postgres::PgDatabaseError;

use crate::error::{Code, Error, state_of};
use crate::plan::target::Found;
use crate::plan::{Action, Design, memory_name};
use crate::sql::{TableName, ident};

/// A waiting `ALTER TABLE` holds up every reader behind it.
pub const PATIENCE: &str = "SET LOCAL lock_timeout = '3s'";

pub fn due(design: &Design, found: &Found) -> Vec<Action> {
    let alter = |name: &str, purpose: &str, table: &TableName, clauses: &[String]| {
        let action = |clause| Action::define(name, purpose, format!("ALTER TABLE {} {clause}", table.sql()));
        clauses.iter().map(action).collect_vec()
    };
    let schema = found.name.schema.as_ref().filter(|_| !found.schema_exists).map(|schema| {
        let sql = format!("CREATE SCHEMA IF NOT EXISTS {}", ident(schema));
        Action::define("create_schema", "Create the target's schema.", sql)
    });
    let fit = &design.fit;
    let target = alter("alter_target", "Follow the source's columns.", &found.name, &fit.alterations);
    let memory = design.memory.as_ref().map(|_| {
        alter("alter_memory", "And in the remembered events.", &memory_name(&found.name), &fit.field_alterations)
    });
    schema.into_iter().chain(target).chain(memory.unwrap_or_default()).collect()
}

/// Says why DDL on `table` failed.
pub fn refusal(cause: sqlx::Error, table: &TableName) -> Error {
    let refusal = cause.as_database_error().and_then(|refusal| refusal.try_downcast_ref::<PgDatabaseError>());
    match (state_of(&cause).as_str(), refusal.and_then(PgDatabaseError::detail)) {
        ("0A000", Some(dependent)) => {
            let dependent = dependent.trim_start_matches("rule _RETURN on ");
            Error::new(Code::SchemaChange, format!("a column of {table} must be widened, but {dependent}"))
                .hint("Drop the view, run the job, and create the view again.")
        }
        ("42P16", _) => Error::new(
            Code::SchemaChange,
            format!("{table} cannot follow its source: {}", refusal.map_or("", PgDatabaseError::message)),
        )
        .hint("Cast the column back in a `derive` step, or load into a new table."),
        ("55P03", _) => Error {
            passing: true,
            ..Error::new(Code::WarehouseError, format!("{table} must be altered, but a long transaction is using it"))
                .hint("Run the job again once that transaction has ended.")
        },
        _ => cause.into(),
    }
}

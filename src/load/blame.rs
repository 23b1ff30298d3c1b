//! Finding out why a statement failed.

use sqlx::postgres::PgDatabaseError;
use sqlx::{PgConnection, Row};

use crate::error::{Code, Error, state_of};
use crate::plan::target::Table;
use crate::plan::{Action, Plan};
use crate::warehouse::{self, probe};

/// Data exceptions, a subquery with several rows, and what a function raises.
pub fn is_about_a_value(cause: &sqlx::Error) -> bool {
    ["22", "21", "P0"].iter().any(|class| state_of(cause).starts_with(class))
}

/// Names the part of the job that a statement failed on, rather than a place in generated text.
pub async fn blame(conn: &mut PgConnection, plan: &Plan, table: &Table, action: &Action, cause: sqlx::Error) -> Error {
    let state = state_of(&cause);
    if let Some(field) = &action.field {
        let error = probe::misfit(cause, field);
        return if error.field.is_some() { error } else { error.at(field) };
    }
    let hint = "Mend the value in the source, or handle it in a step.";
    for (suspect, trial) in plan.suspects.iter().filter(|_| is_about_a_value(&cause)) {
        let is_guilty = match warehouse::glance(conn, trial).await {
            Ok(rows) => rows.iter().any(|row| row.is_empty()),
            Err(failure) => state_of(&failure) == state,
        };
        if is_guilty {
            let reason = cause.as_database_error().map(|refusal| refusal.message()).unwrap_or_default();
            return Error::new(Code::BadValue, format!("{suspect}: failed on a value")).values(reason).hint(hint);
        }
    }
    let refusal = cause.as_database_error().and_then(|refusal| refusal.try_downcast_ref::<PgDatabaseError>());
    let unloaded =
        refusal.and_then(PgDatabaseError::column).filter(|name| table.columns().all(|column| column.name != *name));
    if let Some(name) = unloaded.filter(|_| state == "23502") {
        return Error::invalid_job(
            "target.table",
            format!("`{name}` in {} takes no NULL, and the job does not load it", table.name),
        )
        .hint("Give the column a default, or a value in a `derive` step.");
    }
    match state.as_str() {
        "23505" if !table.slice.is_empty() => Error::from(cause).hint(
            "A unique index of the target refuses the row. If another slice has such a row, give the index the slice's columns.",
        ),
        "23505" => Error::from(cause).hint(
            "A unique index of the target refuses the row. If `target.key` was edited, drop the old key's index. \
                 If the surrogate key's sequence is behind the table's rows, advance it.",
        ),
        _ => cause.into(),
    }
}

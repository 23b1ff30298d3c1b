//! Query plans for statements whose tables do not exist yet.

use itertools::Itertools;
use sqlx::{PgConnection, Row};

use super::session::{attempt, execute, glance};
use crate::error::Result;
use crate::plan::{Action, Effect};

/// A plan for each action that has one. Their tables are made empty, after those of `setting`, and taken back.
pub async fn plans(conn: &mut PgConnection, setting: &[&Action], actions: &[&Action]) -> Result<Vec<Option<String>>> {
    execute(conn, &format!("SAVEPOINT dw_explain; {}", super::ddl::PATIENCE)).await?;
    for action in setting {
        attempt(conn, &action.sql).await?;
    }
    let mut plans = Vec::new();
    for action in actions {
        let has_plan = !matches!(
            action.effect,
            Effect::Define
                | Effect::Index
                | Effect::Aid
                | Effect::Analyze
                | Effect::ListChanges
                | Effect::Stage
                | Effect::Stream { .. }
                | Effect::Reanalyze
                | Effect::Sieve { .. }
        );
        // A statement that needs a column which is still to be added has no plan yet.
        let rows = if has_plan { glance(conn, &format!("EXPLAIN\n{}", action.sql)).await.ok() } else { None };
        plans.push(rows.map(|rows| rows.iter().filter_map(|row| row.try_get::<&str, _>(0).ok()).join("\n")));
        match action.effect {
            Effect::Define => attempt(conn, &action.sql).await.ok(),
            Effect::Settle => attempt(conn, &format!("{}\nWITH NO DATA", action.sql)).await.ok(),
            _ => None,
        };
    }
    execute(conn, "ROLLBACK TO dw_explain; RELEASE dw_explain").await?;
    Ok(plans)
}

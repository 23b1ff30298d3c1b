//! Where a run's scratch tables live. This is all that Citus changes in a plan, besides the target's own DDL.

use super::action::Action;
use super::target::{Table, create};
use crate::error::Result;
use crate::sql::{TableName, lines, literal, render, wrapped};

#[derive(Clone, Debug, PartialEq)]
pub enum Workspace {
    /// Temporary tables.
    Session,
    /// Unlogged tables, co-located with a distributed target, so that joins with it stay on the workers.
    Shards { target: Option<TableName>, column: String, run_id: i64 },
}

/// Every table that a plan may put on the workers.
const STEMS: [&str; 8] = ["stage", "incoming", "states", "looked", "groups", "changes", "news", "held"];

impl Workspace {
    /// `is_real` is false for a view that stands in for the table.
    pub fn of(table: &Table, run_id: i64, is_real: bool) -> Result<Self> {
        Ok(match create::distribution_column(table)? {
            Some(column) => {
                let target = (is_real || table.shape.storage != Default::default()).then(|| table.name.clone());
                Self::Shards { target, column: column.name.clone(), run_id }
            }
            None => Self::Session,
        })
    }

    pub fn name(&self, stem: &str) -> String {
        match self {
            Self::Session => format!("dw_{stem}"),
            Self::Shards { run_id, .. } => format!("siltline.dw_{stem}_{run_id}"),
        }
    }

    /// An empty table. Its columns must include the target's key.
    pub fn create(&self, stem: &str, purpose: &str, columns: impl IntoIterator<Item = String>) -> Action {
        let (kind, ending) = match self {
            Self::Session => ("TEMPORARY", " ON COMMIT DROP".to_owned()),
            Self::Shards { .. } => ("UNLOGGED", self.colocate(&self.name(stem))),
        };
        let sql = render!(
            "CREATE {kind} TABLE {table} (\n    {columns}\n)",
            kind,
            table = self.name(stem),
            columns = lines(columns)
        );
        Action::define(&format!("create_{stem}"), purpose, sql + &ending)
    }

    /// What follows `CREATE TABLE` to put the new table beside the target.
    pub fn colocate(&self, table: &str) -> String {
        let Self::Shards { target, column, .. } = self else { return String::new() };
        let beside = target.as_ref().map_or_else(|| "default".to_owned(), TableName::sql);
        let [table, column, beside] = [table, column, &beside].map(literal);
        format!(";\nSELECT create_distributed_table({table}, {column}, colocate_with => {beside})")
    }

    /// Brings `rows`, a relation on the coordinator, to where the target is, and gives its name there.
    pub fn adopt(&self, stem: &str, rows: &str, actions: &mut Vec<Action>) -> String {
        if *self == Self::Session {
            return rows.to_owned();
        }
        let table = self.name(stem);
        actions.push(self.create(
            stem,
            "Its rows are joined with the target's on the workers.",
            [format!("LIKE {rows}")],
        ));
        actions.push(Action::new(
            &format!("spread_{stem}"),
            "Send them there.",
            format!("INSERT INTO {table} SELECT * FROM {rows}"),
        ));
        table
    }

    /// Temporary tables go by themselves.
    pub fn clear(&self) -> Option<Action> {
        let sql = render!("DROP TABLE IF EXISTS {tables} CASCADE", tables = wrapped(STEMS.map(|stem| self.name(stem))));
        (*self != Self::Session).then(|| Action::define("drop_scratch", "Drop the scratch tables.", sql))
    }
}

/// A view over scratch tables, which goes with them.
pub fn view(name: &str, purpose: &str, query: &str) -> Action {
    let sql = render!("CREATE TEMPORARY VIEW dw_{name} AS\n{query}", name, query);
    Action::define(&format!("define_{name}"), purpose, sql)
}

/// Nothing analyses a scratch table unasked.
pub fn analyze(table: &str) -> Action {
    Action::maintain("analyze", "Tell the planner what it holds.", format!("ANALYZE {table}"))
}

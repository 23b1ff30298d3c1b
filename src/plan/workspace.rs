//! Where a run's scratch tables live. This is all that Citus changes in a plan, besides the target's own DDL.

use super::action::{Action, Effect, Scratch};
use super::columns::named;
use crate::error::Result;
use crate::model::shape::Shape;
use crate::spec::Target;
use crate::sql::{TableName, ident, lines, literal, render, wrapped};

#[derive(Clone, Debug, PartialEq)]
pub enum Workspace {
    /// Temporary tables.
    Session,
    /// Unlogged tables, which parallel workers can read.
    Shared { run_id: i64 },
    /// Unlogged tables, co-located with a distributed target, so that joins with it stay on the workers.
    Shards { beside: Option<TableName>, column: String, run_id: i64 },
    /// Unlogged reference tables, for a target that is one.
    Copies { run_id: i64 },
}

/// Every table that a plan may put on the workers, besides those of `members_stem`.
const STEMS: [&str; 15] = [
    "stage",
    "incoming",
    "states",
    "read_keys",
    "history",
    "rejected",
    "groups",
    "unfilled",
    "new_keys",
    "changes",
    "news",
    "moves",
    "before",
    "repoints",
    "vacated",
];

impl Workspace {
    /// `exists` says whether the target does by the time that the scratch tables are made.
    pub fn of(spec: &Target, target: &Shape, exists: bool, run_id: i64) -> Result<Self> {
        Ok(match spec.distribution_column() {
            Some(name) => {
                let column = target.column(name, "target.distribute_by")?.name.clone();
                Self::Shards { beside: target.name.clone().filter(|_| exists), column, run_id }
            }
            None if spec.distribute_by.is_some() => Self::Copies { run_id },
            None => Self::Session,
        })
    }

    pub fn name(&self, stem: &str) -> String {
        match self {
            Self::Session => format!("dw_{stem}"),
            Self::Shared { run_id } | Self::Shards { run_id, .. } | Self::Copies { run_id } => {
                format!("siltline.dw_{stem}_{run_id}")
            }
        }
    }

    /// The column that each join with the target must include.
    pub fn join_column(&self) -> Option<&str> {
        match self {
            Self::Shards { column, .. } => Some(column),
            _ => None,
        }
    }

    /// For rows that lack that column. The transaction must have only one connection to each worker.
    pub fn everywhere(&self) -> Self {
        match *self {
            Self::Shards { run_id, .. } => Self::Copies { run_id },
            _ => self.clone(),
        }
    }

    /// Citus has no `MERGE` into a reference table.
    pub fn merges(&self) -> bool {
        !matches!(self, Self::Copies { .. })
    }

    /// An empty table. Its columns must include the target's key.
    pub fn create(&self, stem: &str, purpose: &str, columns: impl IntoIterator<Item = String>) -> Vec<Action> {
        let (kind, ending) = if *self == Self::Session { ("TEMPORARY", " ON COMMIT DROP") } else { ("UNLOGGED", "") };
        let (table, columns) = (self.name(stem), lines(columns));
        let sql = render!("CREATE {kind} TABLE {table} (\n    {columns}\n){ending}", kind, table, columns, ending);
        let placing = self.place(&table).map(|action| action.on(Scratch::Placing(table.clone())));
        let creation = Action::define(&format!("create_{stem}"), purpose, sql).on(Scratch::Table(table, None));
        [creation].into_iter().chain(placing).collect()
    }

    /// Puts a new table beside the target.
    pub fn place(&self, table: &str) -> Option<Action> {
        let sql = match self {
            Self::Session | Self::Shared { .. } => return None,
            Self::Copies { .. } => format!("SELECT create_reference_table({})", literal(table)),
            Self::Shards { beside, column, .. } => {
                let beside = beside.as_ref().map_or_else(|| "default".to_owned(), TableName::sql);
                let [table, column, beside] = [table, column, &beside].map(literal);
                format!("SELECT create_distributed_table({table}, {column}, colocate_with => {beside})")
            }
        };
        Some(Action::define("distribute", "Put it on the workers.", sql))
    }

    /// Brings `rows`, a relation on the coordinator, to where the target is, and gives its name there.
    pub fn adopt(&self, stem: &str, rows: &str, actions: &mut Vec<Action>) -> String {
        if *self == Self::Session {
            return rows.to_owned();
        }
        let table = self.name(stem);
        actions.extend(self.create(
            stem,
            "Its rows are joined with the target's on the workers.",
            [format!("LIKE {rows}")],
        ));
        actions.push(Action::new(
            &format!("spread_{stem}"),
            "Send them there.",
            format!("INSERT INTO {table} SELECT * FROM {rows}"),
        ));
        actions.extend(self.analyze(&table));
        table
    }

    /// As `adopt`, for the rows of a query, which is run once.
    pub fn settle(&self, stem: &str, purpose: &str, query: &str, actions: &mut Vec<Action>) -> String {
        actions.extend(temporary(stem, purpose, query));
        self.adopt(stem, &format!("dw_{stem}"), actions)
    }

    /// Reference tables are small, and Citus will not analyse one that the transaction has written.
    pub fn analyze(&self, table: &str) -> Option<Action> {
        (!matches!(self, Self::Copies { .. })).then(|| analyze(table))
    }

    /// Only `columns`, a list in SQL, where that can be said: Citus passes names on without their quotes.
    pub fn analyze_only(&self, table: &str, columns: &str) -> Option<Action> {
        let is_whole = columns.is_empty() || matches!(self, Self::Shards { .. });
        self.analyze(&if is_whole { table.to_owned() } else { format!("{table} ({columns})") })
    }

    /// Temporary tables go by themselves. `lookups` are the steps whose changed members have a table.
    pub fn clear(&self, lookups: impl IntoIterator<Item = usize>) -> Option<Action> {
        let members = lookups.into_iter().map(|at| self.name(&members_stem(at)));
        let tables = wrapped(STEMS.map(|stem| self.name(stem)).into_iter().chain(members));
        let sql = render!("DROP TABLE IF EXISTS {tables} CASCADE", tables);
        (*self != Self::Session)
            .then(|| Action::define("drop_scratch", "Drop the scratch tables.", sql).on(Scratch::Clearing))
    }
}

/// Of the table of members that have changed for the lookup at step `at`.
pub fn members_stem(at: usize) -> String {
    format!("members_{at}")
}

/// Writes the rows of a query to `dw_<stem>`.
pub fn temporary(stem: &str, purpose: &str, query: &str) -> [Action; 2] {
    let sql = render!("CREATE TEMPORARY TABLE dw_{stem} ON COMMIT DROP AS\n{query}", stem, query);
    let scratch = Scratch::Table(format!("dw_{stem}"), Some(query.to_owned()));
    [Action::new(stem, purpose, sql).with(Effect::Settle).on(scratch), analyze(&format!("dw_{stem}"))]
}

/// A view may have a column of such a name, and a table may not.
pub fn is_system_name(name: &str) -> bool {
    ["tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"].contains(&name)
}

/// How rows are kept when a column has a system column's name: under other names in the table `dw_<stem>_rows`, which
/// the view `dw_<stem>` shows with their own.
pub struct Disguise {
    pub stem: String,
    /// In SQL, as the table has them.
    pub names: Vec<String>,
    pub view: Action,
}

impl Disguise {
    pub fn of(stem: &str, names: &[&str]) -> Option<Self> {
        let stored = |name: &&str| ident(&if is_system_name(name) { format!("dw_{name}") } else { (*name).to_owned() });
        let shown = wrapped(names.iter().map(|name| named(stored(name), &ident(name))));
        let query = render!("SELECT {shown}\n  FROM dw_{stem}_rows", shown, stem);
        names.iter().any(|name| is_system_name(name)).then(|| Self {
            stem: format!("{stem}_rows"),
            names: names.iter().map(stored).collect(),
            view: view(stem, "Give those columns their own names.", &query),
        })
    }
}

/// A view over scratch tables, which goes with them.
pub fn view(name: &str, purpose: &str, query: &str) -> Action {
    let sql = render!("CREATE TEMPORARY VIEW dw_{name} AS\n{query}", name, query);
    Action::define(&format!("define_{name}"), purpose, sql).on(Scratch::View(format!("dw_{name}"), query.to_owned()))
}

/// Nothing analyses a scratch table unasked.
pub fn analyze(table: &str) -> Action {
    Action::new("analyze", "Tell the planner what it holds.", format!("ANALYZE {table}")).with(Effect::Analyze)
}

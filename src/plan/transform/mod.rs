//! A job's steps and checks as one query with a CTE per step.

mod chain;
mod checks;
mod compile;
mod context;
mod fields;
mod finder;
mod groups;
mod join;
mod lookup;
mod own_sql;
mod rejects;
mod settle;

pub use chain::{Chain, ChainColumn, Purpose, Settled};
pub use checks::{finish, judge, trial_of};
pub use compile::steps;
pub use context::{Context, Dimension};
pub use finder::Finder;
pub use own_sql::over;
pub use rejects::Trace;

//! One writer for each target. The locks are advisory, so readers never wait, and a table need not exist yet.

use itertools::Itertools;
use sqlx::PgConnection;

use crate::error::Result;
use crate::sql::{TableName, literal};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Intent {
    Write,
    /// Looks up surrogate keys, which no revert may remove meanwhile.
    TakeKeys,
    RemoveKeys,
}

/// All of a transaction's locks at once, in one order, so that no two loads wait for each other.
pub async fn take(conn: &mut PgConnection, wanted: &[(&TableName, Intent)]) -> Result<()> {
    let statement = |(table, intent): (String, Intent)| {
        let (class, mode) = match intent {
            Intent::Write => ("siltline target", ""),
            Intent::TakeKeys => ("siltline keys", "_shared"),
            Intent::RemoveKeys => ("siltline keys", ""),
        };
        format!("SELECT pg_advisory_xact_lock{mode}(hashtext('{class}'), hashtext({}))", literal(&table))
    };
    let sql = wanted.iter().map(|(table, intent)| (table.folded(), *intent)).sorted().dedup().map(statement).join("; ");
    super::session::execute(conn, &sql).await?;
    Ok(())
}

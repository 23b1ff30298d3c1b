//! One writer for each target. The locks are advisory, so readers never wait, and a table need not exist yet.

use itertools::Itertools;
use sqlx::PgConnection;

use crate::error::Result;
use crate::sql::{TableName, Zone, literal};

const WRITER: &str = "siltline target";
const VALUES: &str = "siltline values";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Intent {
    Write,
    /// Looks up surrogate keys, which no revert may remove meanwhile.
    TakeKeys,
    RemoveKeys,
    /// Writes nothing but the run's record, whose samples no erasure may miss.
    Quote,
    Erase,
}

/// All of a transaction's locks at once, in one order, so that no two loads wait for each other.
pub async fn take(conn: &mut PgConnection, wanted: &[(&TableName, Intent)]) -> Result<()> {
    let statement = |(table, intent): (String, Intent)| {
        let (class, mode) = match intent {
            Intent::Write => (WRITER, ""),
            Intent::TakeKeys => ("siltline keys", "_shared"),
            Intent::RemoveKeys => ("siltline keys", ""),
            Intent::Quote => (VALUES, "_shared"),
            Intent::Erase => (VALUES, ""),
        };
        format!("SELECT pg_advisory_xact_lock{mode}(hashtext('{class}'), hashtext({}))", literal(&table))
    };
    let sql = wanted.iter().map(|(table, intent)| (table.folded(), *intent)).sorted().dedup().map(statement).join("; ");
    super::session::execute(conn, &sql).await?;
    Ok(())
}

/// Rolls back, and begins a transaction that holds `Intent::Quote`. No erasure can come in between.
pub async fn restart_quoting(
    conn: &mut PgConnection,
    table: &TableName,
    (zone, application): (Zone, &str),
) -> Result<()> {
    let lock = format!("hashtext('{VALUES}'), hashtext({})", literal(&table.folded()));
    super::session::execute(conn, &format!("SELECT pg_advisory_lock_shared({lock}); ROLLBACK")).await?;
    super::session::begin(conn, zone, application).await?;
    let handover = format!("SELECT pg_advisory_xact_lock_shared({lock}); SELECT pg_advisory_unlock_shared({lock})");
    super::session::execute(conn, &handover).await?;
    Ok(())
}

/// Whether another transaction holds `table` for writing.
pub async fn is_being_written(conn: &mut PgConnection, table: &TableName) -> Result<bool> {
    let name = literal(&table.folded());
    let sql = format!("SELECT WHERE NOT pg_try_advisory_xact_lock_shared(hashtext('{WRITER}'), hashtext({name}))");
    Ok(!super::session::glance(conn, &sql).await?.is_empty())
}

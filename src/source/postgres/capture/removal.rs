//! Looking after the captures between runs, and removing those that no one reads.

use super::installation::{REMOVABLE, SCHEMA};
use super::readers::{are_writable, forgetting, prune};
use crate::error::Result;
use crate::source::postgres::link::Link;
use crate::source::postgres::locking::{Exclusively, exclusively};
use crate::source::postgres::snapshot::is_true;
use crate::source::session::field;
use crate::source::syntax::Row;
use crate::sql::{ident, literal};

/// Each capture's name, whether it is siltline's own and has lost its table or its last reader, and whether the
/// login may prune it.
async fn captures(link: &mut Link) -> Result<Vec<Row>> {
    let sql = format!(
        "SELECT proname,
                pg_has_role(proowner, 'USAGE') AND obj_description(pg_proc.oid, 'pg_proc') = {}
                AND NOT (EXISTS (SELECT FROM pg_trigger WHERE tgfoid = pg_proc.oid)
                         AND EXISTS (SELECT FROM {SCHEMA}.readers WHERE changes = proname)),
                has_table_privilege(pg_class.oid, 'DELETE')
           FROM pg_proc LEFT JOIN pg_class ON (relname, relnamespace) = (proname, pronamespace)
          WHERE pronamespace = to_regnamespace('{SCHEMA}') AND prorettype = 'trigger'::regtype",
        literal(REMOVABLE)
    );
    link.run(&sql).await
}

/// Prunes each capture, and removes those that are abandoned. A busy table holds up no other's.
pub async fn sweep(link: &mut Link) -> Result<()> {
    let captures = captures(link).await?;
    for capture in captures.iter().filter(|row| is_true(row, 2)) {
        prune(link, &field::<String>(capture, 0)?, "").await?;
    }
    let mut outcome = Ok(());
    for capture in captures.iter().filter(|row| is_true(row, 1)) {
        outcome = outcome.and(exclusively(link, Removal(field(capture, 0)?)).await);
    }
    outcome
}

/// Prunes the change table of this name, if it is still there.
pub async fn prune_former(link: &mut Link, name: &str) -> Result<()> {
    let is_there = captures(link).await?.iter().any(|row| row[0].as_deref() == Some(name) && is_true(row, 2));
    if is_there { prune(link, name, "").await } else { Ok(()) }
}

struct Removal(String);

impl Exclusively for Removal {
    async fn run(&self, link: &mut Link) -> Result<()> {
        let Self(name) = self;
        if !are_writable(link).await? {
            return Ok(());
        }
        let captures = captures(link).await?;
        if !captures.iter().any(|row| row[0].as_ref() == Some(name) && is_true(row, 1)) {
            return Ok(());
        }
        // The function goes first, and takes the triggers with it.
        let removal = format!(
            "DROP FUNCTION {table}() CASCADE; DROP FUNCTION IF EXISTS {table}(regclass); DROP TABLE IF EXISTS {table};
             {}",
            forgetting(link, &format!("split_part(changes, '@', 1) = {}", literal(name))).await?,
            table = format!("{SCHEMA}.{}", ident(name)),
        );
        link.run(&removal).await?;
        // A schema that a DBA made for a role that cannot make one stays, and so does one with anything else in it.
        let ours = format!(
            "SELECT FROM pg_namespace
              WHERE nspname = '{SCHEMA}' AND pg_has_role(nspowner, 'USAGE') AND has_database_privilege(current_database(), 'CREATE')
                AND NOT EXISTS (
                    SELECT FROM pg_depend
                     WHERE refclassid = 'pg_namespace'::regclass AND refobjid = pg_namespace.oid
                       AND (objid IN (to_regclass('{SCHEMA}.readers'), to_regclass('{SCHEMA}.columns'))) IS NOT TRUE)"
        );
        if !link.run(&ours).await?.is_empty() {
            link.run(&format!("DROP SCHEMA {SCHEMA} CASCADE")).await?;
        }
        Ok(())
    }
}

//! Finding, installing and mending the triggers on one table.

use std::time::Duration;

use super::layout::{alterations, definition};
use super::objects::{EVENTS, digest};
use super::triggers::Triggers;
use crate::error::Result;
use crate::model::shape::Column;
use crate::source::mysql::describe::{self, schema_of};
use crate::source::mysql::fault::{LOCK_TIMEOUT, is_among, refused};
use crate::source::mysql::link::{Link, SQL_MODE};
use crate::source::mysql::server;
use crate::source::mysql::syntax::{MySqlSyntax, ident, literal};
use crate::source::syntax::Syntax;
use crate::spec::Install;
use crate::sql::{comment, lines, render};

/// The comment on a change table that siltline installed, and so may remove.
pub const REMOVABLE: &str = "Installed by siltline, which removes it with the last job that reads it.";
const OWN_COLUMNS: [&str; 5] = ["dw_id", "dw_batch", "dw_session", "dw_at", "dw_sign"];
const LOCK_ATTEMPTS: u32 = 3;

pub struct Installation<'a> {
    triggers: Triggers<'a>,
    /// The change table's copies of columns. Empty if there is no such table.
    copies: Vec<Column>,
    /// Every part is there, and fits the table as it is now.
    pub sound: bool,
    /// Changes whenever a trigger is created, or a partition comes or goes.
    pub stamp: String,
}

impl<'a> Installation<'a> {
    pub async fn of(link: &mut Link, triggers: Triggers<'a>) -> Result<Self> {
        let Triggers { table, name, objects, .. } = triggers;
        let found = format!(
            "SELECT created, substring_index(action_statement, ':', 1) FROM information_schema.triggers
              WHERE {} AND event_object_table = {} ORDER BY trigger_name",
            objects.own_triggers(),
            literal(&name.name)
        );
        let (found, label) = (link.run(&found).await?, Some(triggers.label()));
        let columns = describe::columns(link, &objects.name("changes")).await?;
        let copies: Vec<_> = columns.into_iter().filter(|column| !OWN_COLUMNS.contains(&&*column.name)).collect();
        let sound = found.iter().filter(|trigger| trigger[1] == label).count() == EVENTS.len()
            && alterations(table, &copies).is_empty()
            && !describe::columns(link, &objects.name("readers")).await?.is_empty()
            && objects.has_procedure(link).await?;
        Ok(Self { triggers, copies, sound, stamp: digest(&format!("{found:?}{:?}", table.storage.files.keys())) })
    }

    /// Statements that leave captured changes alone. If they stop halfway, the application can still write.
    fn statements(&self, install: Install) -> Vec<String> {
        let Triggers { table, objects, .. } = self.triggers;
        let (changes, readers) = (objects.changes(), objects.readers());
        let readers = render!(
            "
            CREATE TABLE IF NOT EXISTS {readers} (
                reader         char(64) CHARACTER SET ascii PRIMARY KEY,
                registered_at  datetime(6) NOT NULL,
                offered_to     bigint NOT NULL,
                read_to        bigint,
                kept_from      bigint,
                kept_until     datetime,
                retain_seconds bigint NOT NULL,
                seen_at        datetime(6) NOT NULL
            ) ENGINE = InnoDB",
            readers
        );
        let table = match &alterations(table, &self.copies)[..] {
            parts if parts.is_empty() || self.copies.is_empty() => render!(
                "
                CREATE TABLE IF NOT EXISTS {changes} (
                    dw_id      bigint AUTO_INCREMENT PRIMARY KEY,
                    dw_batch   bigint,
                    dw_session bigint unsigned NOT NULL,
                    dw_at      datetime(6) NOT NULL,
                    dw_sign    tinyint NOT NULL,
                    {columns},
                    KEY (dw_batch)
                ) ENGINE = InnoDB ROW_FORMAT = DYNAMIC COMMENT = {remark}",
                changes,
                columns = lines(table.columns.iter().map(definition)),
                remark = literal(if install == Install::Auto { REMOVABLE } else { "" }),
            ),
            parts => render!("ALTER TABLE {changes}\n    {parts}", changes, parts = lines(parts.to_vec())),
        };
        [table, readers].into_iter().chain(self.triggers.statements()).collect()
    }

    /// The statements as the `mysql` client takes them.
    pub async fn script(&self, link: &mut Link, install: Install) -> Result<String> {
        let Triggers { table, name, objects, .. } = self.triggers;
        let mut statements = vec![format!("SET NAMES utf8mb4, sql_mode = {SQL_MODE}, lock_wait_timeout = 1")];
        statements.extend(self.statements(install));
        if install == Install::Manual {
            let account = server::account(link).await?;
            let (user, host) = account.rsplit_once('@').unwrap_or((&account, "%"));
            let account = format!("{}@{}", ident(user), ident(host));
            statements.extend([
                format!("GRANT SELECT, UPDATE, DELETE ON {} TO {account}", objects.changes()),
                format!("GRANT SELECT, INSERT, UPDATE, DELETE ON {} TO {account}", objects.readers()),
                // Without these, the triggers and their procedure cannot be seen.
                format!("GRANT TRIGGER ON {} TO {account}", MySqlSyntax.table(name)),
                format!("GRANT EXECUTE ON PROCEDURE {} TO {account}", objects.procedure()),
            ]);
        }
        let (title, statements) = (comment(&table.title()), statements.join("//\n"));
        Ok(format!(
            "-- Capture each change to {title}.\nDELIMITER //\n{statements}//\nDELIMITER ;\n\
             SET sql_mode = DEFAULT, lock_wait_timeout = DEFAULT"
        ))
    }

    pub async fn install(&self, writer: &mut Link) -> Result<()> {
        for statement in self.statements(Install::Auto) {
            briefly_locking(writer, &statement).await?;
        }
        Ok(())
    }

    /// The foreign keys that change the table's rows without firing its triggers.
    pub async fn cascades(&self, link: &mut Link) -> Result<Vec<String>> {
        let sql = format!(
            "SELECT constraint_name FROM information_schema.referential_constraints
              WHERE constraint_schema = {} AND table_name = {}
                AND (delete_rule IN ('CASCADE', 'SET NULL') OR update_rule IN ('CASCADE', 'SET NULL')) ORDER BY 1",
            literal(schema_of(self.triggers.name)),
            literal(&self.triggers.name.name)
        );
        Ok(link.run(&sql).await?.into_iter().flatten().flatten().collect())
    }
}

/// Runs DDL that gives up on its locks quickly, because the application queues behind it while it waits.
pub async fn briefly_locking(writer: &mut Link, statement: &str) -> Result<()> {
    let mut attempt = 1;
    loop {
        match writer.try_run(statement).await {
            Err(cause) if is_among(&cause, &[LOCK_TIMEOUT]) && attempt < LOCK_ATTEMPTS => {}
            outcome => return outcome.map(drop).map_err(refused),
        }
        tokio::time::sleep(Duration::from_millis(250) * attempt).await;
        attempt += 1;
    }
}

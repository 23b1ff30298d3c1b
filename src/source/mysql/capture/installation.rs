//! Finding, installing and mending the triggers on one table.

use std::time::Duration;

use itertools::Itertools;

use super::definer::{Definer, is_role};
use super::layout::{alterations, definition};
use super::objects::{EVENTS, Objects, digest};
use super::triggers::{FACTOR, Triggers};
use crate::error::Result;
use crate::model::shape::{Column, Shape};
use crate::source::capture::{Reads, STALE_SCRIPT};
use crate::source::mysql::describe::{self};
use crate::source::mysql::fault::{DENIED, LOCK_TIMEOUT, is_among, refused};
use crate::source::mysql::link::{Link, SQL_MODE};
use crate::source::mysql::server::Flavour;
use crate::source::mysql::syntax::{MySqlSyntax, ident, literal};
use crate::source::session::unexpected;
use crate::source::syntax::Syntax;
use crate::spec::Install;
use crate::sql::{TableName, comment, lines, render};

/// The comment on a change table that siltline installed, and so may remove.
pub const REMOVABLE: &str = "Installed by siltline, which removes it with the last job that reads it.";
const OWN_COLUMNS: [&str; 5] = ["dw_id", "dw_batch", "dw_session", "dw_at", "dw_sign"];
const LOCK_ATTEMPTS: u32 = 3;

/// The row of the table `columns` that holds two stamps: that of triggers which took over from others with no change
/// missed, and the one that they go by.
const SUCCESSION: &str = "'triggers'";

pub struct Installation<'a> {
    table: &'a Shape,
    pub name: &'a TableName,
    objects: &'a Objects,
    /// The change table's columns for the table's. Empty if there is no such table.
    pub stored: Vec<Column>,
    pub copies: Reads,
    /// What opens each trigger's body.
    labels: Vec<String>,
    /// Every part is there, and fits the table as it is now.
    pub sound: bool,
    /// The triggers copy what they can of a row once its columns have changed, and round no value.
    pub is_careful: bool,
    pub has_readers: bool,
    pub has_columns: bool,
    /// Neither holds if there are no triggers.
    pub runs_as_role: bool,
    pub runs_as_login: bool,
    /// Changes whenever a trigger may have missed a change, or a partition comes or goes.
    pub stamp: String,
}

impl<'a> Installation<'a> {
    pub async fn of(link: &mut Link, table: &'a Shape, objects: &'a Objects) -> Result<Self> {
        let name = table.name.as_ref().ok_or_else(|| unexpected("the table has no name"))?;
        let found = format!(
            "SELECT created, substring_index(action_statement, ':', 1), definer, action_statement
               FROM information_schema.triggers WHERE {} AND event_object_table = {} ORDER BY trigger_name",
            objects.own_triggers(),
            literal(&name.name)
        );
        let found = link.run(&found).await?;
        let code = found.iter().filter_map(|trigger| trigger[3].as_deref()).join("\n");
        let is_named = |column: &Column| code.is_empty() || code.contains(&format!("NEW.{}", ident(&column.name)));
        let copies = Reads::picking(table, true, is_named);
        let label = Some(Triggers { table, name, objects, copies: &copies }.label());
        let columns = describe::columns(link, &objects.name("changes")).await?;
        let stored = columns.into_iter().filter(|column| !OWN_COLUMNS.contains(&&*column.name)).collect_vec();
        let has_readers = !describe::columns(link, &objects.name("readers")).await?.is_empty();
        let has_columns = !describe::columns(link, &objects.name("columns")).await?.is_empty();
        let sound = found.iter().filter(|trigger| trigger[1] == label).count() == EVENTS.len()
            && alterations(table, &stored).is_empty()
            && has_readers
            && objects.has_procedure(link).await?;
        let versions = found.iter().map(|trigger| &trigger[..2]).collect_vec();
        let mut stamp = digest(&format!("{versions:?}{:?}", table.storage.files.keys()));
        if has_columns {
            let sql = format!("SELECT noted FROM {} WHERE reader = {SUCCESSION}", objects.columns());
            let noted = link.run(&sql).await?.into_iter().flatten().flatten().join("");
            stamp = noted.strip_prefix(&format!("{stamp} ")).map_or(stamp, str::to_owned);
        }
        let runs_as_login = found.iter().any(|trigger| !trigger[2].as_deref().is_some_and(is_role));
        let runs_as_role = !found.is_empty() && !runs_as_login;
        Ok(Self {
            table,
            name,
            objects,
            stored,
            copies,
            labels: found.iter().filter_map(|trigger| trigger[1].clone()).collect(),
            sound,
            is_careful: code.contains(FACTOR),
            has_readers,
            has_columns,
            runs_as_role,
            runs_as_login,
            stamp,
        })
    }

    fn triggers<'b>(&'b self, copies: &'b Reads) -> Triggers<'b> {
        Triggers { table: self.table, name: self.name, objects: self.objects, copies }
    }

    fn columns_table(&self) -> String {
        render!(
            "
            CREATE TABLE IF NOT EXISTS {columns} (
                reader char(64) CHARACTER SET ascii PRIMARY KEY,
                noted  longtext CHARACTER SET utf8mb4 NOT NULL
            ) ENGINE = InnoDB COMMENT = 'Which columns each reader reads. One that is not here reads them all.'",
            columns = self.objects.columns(),
        )
    }

    /// All but the triggers. It leaves captured changes alone, and if it stops halfway, the application can still write.
    fn groundwork(&self, copies: &Reads, install: Install) -> Vec<String> {
        let Self { table, objects, .. } = self;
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
        let table = match &alterations(table, &self.stored)[..] {
            parts if parts.is_empty() || self.stored.is_empty() => render!(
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
        [table, readers, self.columns_table()].into_iter().chain(self.triggers(copies).groundwork()).collect()
    }

    /// The statements as the `mysql` client takes them.
    pub fn script(&self, copies: &Reads, definer: &Definer, install: Install) -> String {
        let (Self { table, name, objects, .. }, account) = (self, &definer.account);
        let mut statements = vec![format!("SET NAMES utf8mb4, sql_mode = {SQL_MODE}, lock_wait_timeout = 1")];
        if *copies != Reads::EVERYTHING {
            statements.extend(self.guard(copies));
        }
        statements.extend(definer.statements());
        statements.extend(self.groundwork(copies, install));
        statements.extend(self.triggers(copies).statements("CREATE", Some(&definer.role)));
        if install == Install::Manual {
            statements.extend([
                format!("GRANT SELECT, UPDATE, DELETE ON {} TO {account}", objects.changes()),
                format!("GRANT SELECT, INSERT, UPDATE, DELETE ON {} TO {account}", objects.readers()),
                format!("GRANT SELECT, INSERT, UPDATE, DELETE ON {} TO {account}", objects.columns()),
                // Without these, the triggers and their procedure cannot be seen.
                format!("GRANT TRIGGER ON {} TO {account}", MySqlSyntax.table(name)),
                format!("GRANT EXECUTE ON PROCEDURE {} TO {account}", objects.procedure()),
            ]);
        }
        let (title, statements) = (comment(&table.title()), statements.join("//\n"));
        format!(
            "-- Capture each change to {title}.\nDELIMITER //\n{statements}//\nDELIMITER ;\n\
             SET sql_mode = DEFAULT, lock_wait_timeout = DEFAULT"
        )
    }

    /// Fails if the triggers have since been rewritten to copy other columns. MySQL has no `IF` outside a routine.
    fn guard(&self, copies: &Reads) -> [String; 2] {
        let own = self.triggers(copies).label();
        let verdict = render!(
            "
            SELECT if(count(*) = 0, @@sql_mode, '{STALE_SCRIPT}') INTO @siltline_mode
              FROM information_schema.triggers
             WHERE {triggers}
               AND substring_index(action_statement, ':', 1) NOT IN ({labels})",
            STALE_SCRIPT,
            triggers = self.objects.own_triggers(),
            labels = self.labels.iter().chain([&own]).unique().map(|label| literal(label)).join(", "),
        );
        [verdict, "SET sql_mode = @siltline_mode".to_owned()]
    }

    pub async fn install(&self, writer: &mut Link, copies: &Reads, definer: Option<&Definer>) -> Result<()> {
        for statement in self.groundwork(copies, Install::Auto) {
            briefly_locking(writer, &statement).await?;
        }
        for statement in self.triggers(copies).statements("CREATE", definer.map(|definer| &*definer.role)) {
            attempt(writer, &statement, definer).await.map_err(refused)?;
        }
        Ok(())
    }

    /// Puts other triggers in the place of sound ones. If no change can slip through, they keep the stamp.
    pub async fn replace_triggers(
        &self,
        writer: &mut Link,
        copies: &Reads,
        definer: Option<&Definer>,
        flavour: Flavour,
    ) -> Result<()> {
        let (objects, is_atomic) = (self.objects, flavour == Flavour::MariaDb);
        briefly_locking(writer, &self.columns_table()).await?;
        briefly_locking(writer, &format!("ALTER PROCEDURE {} SQL SECURITY INVOKER", objects.procedure())).await?;
        let is_locked =
            match attempt(writer, &format!("LOCK TABLES {} WRITE", MySqlSyntax.table(self.name)), None).await {
                Err(cause) if is_among(&cause, &DENIED) => false,
                outcome => outcome.map(|()| true).map_err(refused)?,
            };
        let verb = if is_atomic { "CREATE OR REPLACE" } else { "CREATE" };
        let statements = self.triggers(copies).statements(verb, definer.map(|definer| &*definer.role));
        let replacing = async {
            for (event, statement) in EVENTS.iter().zip(statements) {
                if !is_atomic {
                    attempt(writer, &format!("DROP TRIGGER {}", objects.sql(event)), None).await?;
                }
                attempt(writer, &statement, definer).await?;
            }
            Ok(())
        };
        let replaced = replacing.await.map_err(refused);
        writer.run("UNLOCK TABLES").await?;
        replaced?;
        if is_locked || is_atomic {
            let stamps = format!("{} {}", Installation::of(writer, self.table, objects).await?.stamp, self.stamp);
            writer
                .run(&format!("REPLACE INTO {} VALUES ({SUCCESSION}, {})", objects.columns(), literal(&stamps)))
                .await?;
        }
        Ok(())
    }
}

/// Runs DDL that gives up on its locks quickly, because the application queues behind it while it waits.
pub async fn briefly_locking(writer: &mut Link, statement: &str) -> Result<()> {
    attempt(writer, statement, None).await.map_err(refused)
}

async fn attempt(writer: &mut Link, statement: &str, definer: Option<&Definer>) -> sqlx::Result<()> {
    let mut attempt = 1;
    loop {
        let outcome = match definer {
            Some(definer) => definer.create(writer, statement).await,
            None => writer.try_run(statement).await.map(drop),
        };
        match outcome {
            Err(cause) if is_among(&cause, &[LOCK_TIMEOUT]) && attempt < LOCK_ATTEMPTS => {}
            outcome => return outcome,
        }
        tokio::time::sleep(Duration::from_millis(250) * attempt).await;
        attempt += 1;
    }
}

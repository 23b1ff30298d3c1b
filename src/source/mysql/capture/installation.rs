//! Finding, installing and mending the triggers on one table.

use std::time::Duration;

use itertools::Itertools;

use super::objects::{EVENTS, Objects, digest};
use crate::error::Result;
use crate::model::shape::{Column, Shape};
use crate::source::mysql::describe::{self, schema_of};
use crate::source::mysql::fault::{LOCK_TIMEOUT, is_among, refused};
use crate::source::mysql::link::{Link, SQL_MODE};
use crate::source::mysql::syntax::{MySqlSyntax, ident, literal};
use crate::source::mysql::types::Declared;
use crate::source::session::{field, only};
use crate::source::syntax::Syntax;
use crate::spec::Install;
use crate::sql::{TableName, comment, lines, render, wrapped};

/// The comment on a change table that siltline installed, and so may remove.
pub const REMOVABLE: &str = "Installed by siltline, which removes it with the last job that reads it.";
/// `dw_sign` of the image from before an update, which the row after it completes.
pub const BEFORE_UPDATE: i8 = -1;
/// `dw_sign` of a change whose image could not be written.
pub const NO_IMAGE: i8 = 0;
const OWN_COLUMNS: [&str; 5] = ["dw_id", "dw_batch", "dw_session", "dw_at", "dw_sign"];
/// Longer text is stored outside the row, whose size is limited.
const LONGEST_INLINE: u32 = 768;
const LOCK_ATTEMPTS: u32 = 3;

pub struct Installation<'a> {
    table: &'a Shape,
    name: &'a TableName,
    pub objects: Objects,
    /// The change table's copies of columns. `None` if there is no such table.
    copies: Option<Vec<Column>>,
    /// Every part is there, and fits the table as it is now.
    pub sound: bool,
    /// Changes whenever a trigger is created, or a partition comes or goes.
    pub stamp: String,
}

impl<'a> Installation<'a> {
    pub async fn of(link: &mut Link, table: &'a Shape, name: &'a TableName) -> Result<Self> {
        let objects = Objects::of(name);
        let triggers = format!(
            "SELECT created, substring_index(action_statement, ':', 1) FROM information_schema.triggers
              WHERE {} AND event_object_table = {} ORDER BY trigger_name",
            objects.own_triggers(),
            literal(&name.name)
        );
        let triggers = link.run(&triggers).await?;
        let columns = describe::columns(link, &objects.name("changes")).await?;
        let copies = (!columns.is_empty())
            .then(|| columns.into_iter().filter(|column| !OWN_COLUMNS.contains(&&*column.name)).collect());
        let has_readers = !describe::columns(link, &objects.name("readers")).await?.is_empty();
        let stamp = digest(&format!("{triggers:?}{:?}", table.storage.files.keys()));
        let found = Self { table, name, objects, copies, sound: false, stamp };
        let label = Some(found.label());
        let current = triggers.iter().filter(|trigger| trigger[1] == label).count() == EVENTS.len();
        Ok(Self { sound: current && has_readers && found.copies.is_some() && found.alterations().is_empty(), ..found })
    }

    /// Opens each trigger's body, and says which columns it was written for.
    fn label(&self) -> String {
        format!("layout_{}", digest(&self.table.columns.iter().map(definition).join(", ")))
    }

    /// What would give the change table the columns of its table, keeping what it holds wherever that still fits.
    fn alterations(&self) -> Vec<String> {
        let Some(copies) = &self.copies else { return Vec::new() };
        let kept = |copy: &Column| {
            let fits = |column: &Column| stored_type(column) == stored_type(copy) || holds_values_of(column, copy);
            self.table.columns.iter().any(|column| column.name == copy.name && fits(column))
        };
        let dropped = copies.iter().filter(|copy| !kept(copy)).map(|copy| format!("DROP {}", ident(&copy.name)));
        let mended = |column: &Column| match copies.iter().find(|copy| copy.name == column.name && kept(copy)) {
            Some(copy) if stored_type(copy) == stored_type(column) => None,
            Some(_) => Some(format!("MODIFY {}", definition(column))),
            None => Some(format!("ADD {}", definition(column))),
        };
        dropped.chain(self.table.columns.iter().filter_map(mended)).collect()
    }

    /// Statements that leave captured changes alone. If they stop halfway, the application can still write.
    fn statements(&self, install: Install) -> Vec<String> {
        let (changes, readers) = (self.objects.changes(), self.objects.readers());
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
        let table = match &self.alterations()[..] {
            [] => render!(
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
                columns = lines(self.table.columns.iter().map(definition)),
                remark = literal(if install == Install::Auto { REMOVABLE } else { "" }),
            ),
            parts => render!("ALTER TABLE {changes}\n    {parts}", changes, parts = lines(parts.to_vec())),
        };
        let replaced = |event| [format!("DROP TRIGGER IF EXISTS {}", self.objects.sql(event)), self.trigger(event)];
        [table, readers].into_iter().chain(EVENTS.into_iter().flat_map(replaced)).collect()
    }

    /// A trigger must name its columns, so it outlives their change only by catching the error and leaving a note.
    /// Without its change table it does nothing: the next run finds the table missing, and reads everything.
    fn trigger(&self, event: &str) -> String {
        let names = || self.table.columns.iter().map(|column| ident(&column.name));
        let image = |(row, sign): &(&str, i8)| {
            let values = wrapped(names().map(|name| format!("{row}.{name}")));
            render!("(connection_id(), utc_timestamp(6), {sign},\n {values})", sign, values)
        };
        let images: &[_] = match event {
            "insert" => &[("NEW", 1)],
            "update" => &[("OLD", BEFORE_UPDATE), ("NEW", 1)],
            _ => &[("OLD", -2)],
        };
        render!(
            "
            CREATE TRIGGER {trigger} AFTER {event} ON {table} FOR EACH ROW
            {label}: BEGIN
                DECLARE EXIT HANDLER FOR 1146 BEGIN END;
                DECLARE EXIT HANDLER FOR SQLEXCEPTION, SQLWARNING
                    INSERT INTO {changes} (dw_session, dw_at, dw_sign)
                    VALUES (connection_id(), utc_timestamp(6), {no_image});
                INSERT INTO {changes}
                       (dw_session, dw_at, dw_sign,
                        {names})
                VALUES {images};
            END",
            trigger = self.objects.sql(event),
            event = event.to_uppercase(),
            table = MySqlSyntax.table(self.name),
            label = self.label(),
            changes = self.objects.changes(),
            no_image = NO_IMAGE,
            names = wrapped(names()),
            images = lines(images.iter().map(image)),
        )
    }

    /// The statements as the `mysql` client takes them.
    pub async fn script(&self, link: &mut Link, install: Install) -> Result<String> {
        let mut statements = vec![format!("SET NAMES utf8mb4, sql_mode = {SQL_MODE}, lock_wait_timeout = 1")];
        statements.extend(self.statements(install));
        if install == Install::Manual {
            let account: String = field(&only(link.run("SELECT current_user()").await?)?, 0)?;
            let (user, host) = account.rsplit_once('@').unwrap_or((&account, "%"));
            let account = format!("{}@{}", ident(user), ident(host));
            statements.extend([
                format!("GRANT SELECT, UPDATE, DELETE ON {} TO {account}", self.objects.changes()),
                format!("GRANT SELECT, INSERT, UPDATE, DELETE ON {} TO {account}", self.objects.readers()),
                // Without this, the triggers cannot be seen.
                format!("GRANT TRIGGER ON {} TO {account}", MySqlSyntax.table(self.name)),
            ]);
        }
        let (title, statements) = (comment(&self.table.title()), statements.join("//\n"));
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
            literal(schema_of(self.name)),
            literal(&self.name.name)
        );
        Ok(link.run(&sql).await?.into_iter().flatten().flatten().collect())
    }
}

fn definition(column: &Column) -> String {
    format!("{} {} NULL", ident(&column.name), stored_type(column))
}

/// The type of a column's copy in the change table.
fn stored_type(column: &Column) -> String {
    let declared = Declared::of(column);
    let long = declared.length().is_none_or(|length| length > LONGEST_INLINE);
    match (declared.family, declared.collation) {
        (_, Some(collation)) if long => format!("longtext COLLATE {collation}"),
        // MariaDB makes bytes of a BIT that meets a number in a UNION.
        ("bit" | "bigint", _) if declared.family == "bit" || declared.unsigned => "bigint unsigned".to_owned(),
        ("varbinary", _) if long => "longblob".to_owned(),
        _ => column.declared.clone(),
    }
}

/// Whether a column that was once `earlier` can hold all of those values still.
pub fn holds_values_of(column: &Column, earlier: &Column) -> bool {
    let (now, then) = (Declared::of(column), Declared::of(earlier));
    let widened = (earlier.ty == column.ty || earlier.ty.widens_to(&column.ty)) && then.family != "float";
    let keeps_characters =
        now.collation == then.collation || now.collation.is_some_and(|name| name.starts_with("utf8mb4"));
    column.declared == earlier.declared || (widened && keeps_characters && (then.unsigned || !now.unsigned))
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

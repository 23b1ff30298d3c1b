//! Finding, installing and mending the triggers on one table.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::json;

use super::functions::{Functions, LABEL, Label, dollar_quoted};
use super::publications::{self, IS_PUBLISHED};
use crate::error::Result;
use crate::model::shape::Shape;
use crate::source::capture::{Reads, STALE_SCRIPT};
use crate::source::postgres::link::Link;
use crate::source::postgres::locking::IMPATIENCE;
use crate::source::session::{field, only, unexpected};
use crate::source::syntax::Row;
use crate::spec::Install;
use crate::sql::{TableName, comment, ident, literal, render};

pub const SCHEMA: &str = "siltline_capture";
/// The comment on a capture that siltline installed, and so may remove.
pub const REMOVABLE: &str = "Installed by siltline, which removes it with the last job that reads it.";
const LONGEST_STEM: usize = 32;

#[derive(Deserialize)]
pub struct Installation {
    /// The name of the change table and of the function that fills it.
    changes: Option<String>,
    /// Every part is there, and every trigger always fires.
    pub sound: bool,
    has_schema: bool,
    owner: String,
    login: String,
    /// The login can read who reads each capture, and which columns.
    pub has_readers: bool,
    pub has_columns: bool,
    /// All those of the schema.
    tables: Vec<String>,
    is_published: bool,
    /// The change table is a subscriber's copy of a publisher's.
    pub is_subscribed: bool,
    /// A digest of their versions.
    triggers: Option<String>,
    function: Option<Function>,
    /// How many columns the table has ever had.
    pub width: i16,
    /// For each partition that has its columns in another order: their numbers in the table.
    pub orders: BTreeMap<String, Vec<i16>>,
    /// The expressions of virtual columns, which a trigger sees as NULL.
    pub computed: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Function {
    version: String,
    /// The change table's.
    file: Option<String>,
    /// A function without one copies whole rows.
    label: Option<Label>,
    is_as_written: bool,
}

impl Function {
    /// The same for as long as each version has taken over from the last.
    fn origin(&self) -> &str {
        let continued = self.label.as_ref().filter(|_| self.is_as_written).and_then(|label| label.continues.as_ref());
        continued.unwrap_or(&self.version)
    }
}

impl Installation {
    pub async fn of(link: &mut Link, table: &Shape) -> Result<Self> {
        Self::from_row(&only(link.run(&Self::query(table)).await?)?)
    }

    pub fn query(table: &Shape) -> String {
        render!(
            include_str!("installation.sql"),
            table = format!("{}::oid", literal(&table.storage.id)),
            label = LABEL,
            is_published = render!(IS_PUBLISHED),
        )
    }

    pub fn from_row(row: &Row) -> Result<Self> {
        let found: String = field(row, 0)?;
        serde_json::from_str(&found).map_err(|_| unexpected("the description of the capture"))
    }

    /// Changes whenever a trigger is added, removed, disabled or enabled, or the change table is rewritten.
    pub fn stamp(&self) -> String {
        let Some(function) = &self.function else { return String::new() };
        let (triggers, file) = (self.triggers.as_deref(), function.file.as_deref());
        format!("{}:{}:{}", triggers.unwrap_or_default(), function.origin(), file.unwrap_or_default())
    }

    fn label(&self) -> Option<&Label> {
        self.function.as_ref()?.label.as_ref()
    }

    pub fn copies(&self) -> &Reads {
        static EVERYTHING: Reads = Reads::EVERYTHING;
        self.label().map_or(&EVERYTHING, |label| &label.copies)
    }

    pub fn is_written_for(&self, table: &Shape, copies: &Reads) -> bool {
        self.sound && self.label().is_some_and(|label| label.table == table.name && label.copies == *copies)
    }

    /// A name that never needs quotes. It stays when the table is renamed or restored.
    pub fn changes(&self, table: &Shape) -> String {
        self.changes.clone().unwrap_or_else(|| format!("{}_{}", stem(table), table.storage.id))
    }

    /// Whether `statements` would create a table that subscribers are sent, and do not have.
    pub fn would_stop_subscribers(&self, table: &Shape) -> bool {
        let is_missing = |name: &str| !self.tables.iter().any(|there| there == name);
        self.is_published && ["readers", "columns", &self.changes(table)].into_iter().any(is_missing)
    }

    /// What a subscriber needs.
    pub fn subscribers_script(&self, table: &Shape) -> String {
        let tables = tables(&format!("{SCHEMA}.{}", ident(&self.changes(table))));
        format!(
            "-- Run this on each subscriber, as the subscription's owner, before `install_capture` on the source.\n\
             CREATE SCHEMA IF NOT EXISTS {SCHEMA};\n{tables}"
        )
    }

    /// `statements` as a transaction.
    pub fn script(&self, table: &Shape, copies: &Reads, install: Install) -> String {
        let (title, statements) = (comment(&table.title()), self.statements(table, copies, install));
        let mut guard = if *copies == Reads::EVERYTHING { String::new() } else { self.guard(table, copies) };
        guard.extend(self.would_stop_subscribers(table).then(publications::guard));
        format!("-- Capture each change to {title}.\nBEGIN READ WRITE;\n{IMPATIENCE};\n{guard}{statements}\nCOMMIT")
    }

    /// Fails if the function has since been rewritten to copy other columns.
    fn guard(&self, table: &Shape, copies: &Reads) -> String {
        let body = render!(
            "
            BEGIN
                IF EXISTS (SELECT FROM pg_proc JOIN pg_trigger ON tgfoid = pg_proc.oid
                            WHERE tgfoid = to_regprocedure({function}) AND pg_proc.xmin::text <> {version}
                              AND strpos(prosrc, {copies}) = 0) THEN
                    RAISE '{STALE_SCRIPT}';
                END IF;
            END",
            function = literal(&format!("{SCHEMA}.{}()", ident(&self.changes(table)))),
            version = literal(self.function.as_ref().map_or("", |function| &function.version)),
            copies = literal(&json!(copies).to_string()),
            STALE_SCRIPT,
        );
        format!("DO {};\n", dollar_quoted(&body))
    }

    /// They can be run again, and leave captured changes alone. Triggers that are sound stay as they are.
    pub fn statements(&self, table: &Shape, copies: &Reads, install: Install) -> String {
        let name = self.changes(table);
        let (changes, login) = (format!("{SCHEMA}.{}", ident(&name)), ident(&self.login));
        let captured = table.name.as_ref().map(TableName::sql).unwrap_or_default();
        let continues = self.function.as_ref().filter(|_| self.sound).map(|function| function.origin().to_owned());
        let label = Label { table: table.name.clone(), copies: copies.clone(), continues };
        let handover = match install {
            Install::Auto if self.sound => String::new(),
            Install::Auto => format!("COMMENT ON FUNCTION {changes}() IS\n    {};", literal(REMOVABLE)),
            Install::Manual => format!(
                "GRANT USAGE ON SCHEMA {SCHEMA} TO {login};\n\
                 GRANT SELECT, UPDATE, DELETE ON {changes} TO {login};\n\
                 GRANT SELECT, INSERT, UPDATE, DELETE ON {SCHEMA}.readers, {SCHEMA}.columns TO {login};"
            ),
        };
        let triggers = match self.sound {
            true if self.copies().covers(table, copies) => String::new(),
            true => format!("-- Wait for the writers that copy fewer columns.\nLOCK TABLE {captured} IN SHARE MODE;"),
            false => self.triggers(&name, &changes, &captured),
        };
        render!(
            "
            {create_schema}
            {tables};
            {functions}
            {handover}
            {triggers}",
            create_schema =
                if self.has_schema { String::new() } else { format!("CREATE SCHEMA IF NOT EXISTS {SCHEMA};") },
            tables = tables(&changes),
            functions = Functions { changes: &changes, table, label }.statements(),
            handover,
            triggers,
        )
    }

    fn triggers(&self, name: &str, changes: &str, table: &str) -> String {
        render!(
            "
            REVOKE ALL ON FUNCTION {changes}() FROM PUBLIC;
            -- Adding a partition copies the trigger, which takes this privilege.
            GRANT EXECUTE ON FUNCTION {changes}() TO {owner};
            -- The condition makes the trigger depend on the change table, which then cannot be dropped from under it.
            CREATE OR REPLACE TRIGGER {on_rows}
                AFTER INSERT OR UPDATE OR DELETE ON {table}
                FOR EACH ROW WHEN ({exists}) EXECUTE FUNCTION {changes}();
            CREATE OR REPLACE TRIGGER {on_truncate}
                AFTER TRUNCATE ON {table}
                FOR EACH STATEMENT WHEN ({exists}) EXECUTE FUNCTION {changes}();
            ALTER TABLE {table}
                ENABLE ALWAYS TRIGGER {on_rows},
                ENABLE ALWAYS TRIGGER {on_truncate};",
            owner = ident(&self.owner),
            on_rows = ident(&format!("siltline_{name}_rows")),
            on_truncate = ident(&format!("siltline_{name}_truncate")),
            exists = format!("{}::regclass IS NOT NULL", literal(changes)),
            changes,
            table,
        )
    }
}

/// How the name of a new change table begins.
pub fn stem(table: &Shape) -> String {
    let name = table.name.iter().flat_map(|table| table.name.chars());
    name.filter(|c| c.is_ascii_alphabetic() || *c == '_').take(LONGEST_STEM).collect::<String>().to_lowercase()
}

/// Each has a primary key, without which a publication would fail its updates and deletes.
fn tables(changes: &str) -> String {
    render!(
        "
        CREATE TABLE IF NOT EXISTS {schema}.readers (
            changes    text,
            reader     text,
            read_to    pg_snapshot,
            kept_from  pg_snapshot,
            kept_until timestamptz,
            retain     interval NOT NULL,
            seen_at    timestamptz NOT NULL DEFAULT now(),
            PRIMARY KEY (changes, reader)
        );
        -- A reader that is not here reads every column.
        CREATE TABLE IF NOT EXISTS {schema}.columns (
            changes text,
            reader  text,
            reads   json NOT NULL,
            PRIMARY KEY (changes, reader)
        );
        -- A row with neither image stands for a TRUNCATE.
        CREATE TABLE IF NOT EXISTS {changes} (
            xid     xid8 DEFAULT pg_current_xact_id(),
            id      bigint GENERATED ALWAYS AS IDENTITY,
            at      timestamptz DEFAULT clock_timestamp(),
            part    oid,
            old_row text,
            new_row text,
            PRIMARY KEY (xid, id)
        )",
        schema = SCHEMA,
        changes,
    )
}

//! The text of the triggers, and of the procedure through which they write.
//!
//! Under LOCK TABLES, MariaDB can fail a write with error 1442 if several triggers name the change table themselves.

use itertools::Itertools;

use super::layout::{copy_of, stored_type};
use super::objects::{EVENTS, Objects, digest};
use crate::model::shape::{Column, Shape};
use crate::source::capture::Reads;
use crate::source::mysql::syntax::{MySqlSyntax, ident};
use crate::source::syntax::Syntax;
use crate::sql::{TableName, lines, render, wrapped};

/// `dw_sign` of the image from before an update, which the row after it completes.
pub const BEFORE_UPDATE: i8 = -1;
/// `dw_sign` of a change whose image could not be written.
pub const NO_IMAGE: i8 = 0;
pub const DELETED: i8 = -2;
pub const WRITTEN: i8 = 1;

#[derive(Clone, Copy)]
pub struct Triggers<'a> {
    pub table: &'a Shape,
    pub name: &'a TableName,
    pub objects: &'a Objects,
    /// The other columns are never named, and are NULL in the change table.
    pub copies: &'a Reads,
}

impl Triggers<'_> {
    /// Opens each trigger's body, and says which columns it was written for.
    pub fn label(self) -> String {
        let column = |column| format!("{} {}", self.value("NEW", column), stored_type(column));
        format!("layout_{}", digest(&self.table.columns.iter().map(column).join(", ")))
    }

    fn value(self, row: &str, column: &Column) -> String {
        if self.copies.includes(self.table, column) { copy_of(row, column) } else { "NULL".to_owned() }
    }

    /// What goes before the triggers, and removes any that are there. No trigger ever meets a procedure that was written
    /// for other columns, or one that does not work.
    pub fn groundwork(self) -> Vec<String> {
        let trial = ["START TRANSACTION".to_owned(), self.note(), "ROLLBACK".to_owned()];
        self.objects.dropping_code().into_iter().chain([self.procedure()]).chain(trial).collect()
    }

    /// `verb` is `CREATE`, or MariaDB's `CREATE OR REPLACE`. Without a `role` they run as the login.
    pub fn statements(self, verb: &str, role: Option<&str>) -> [String; 3] {
        let create = role.map_or_else(|| verb.to_owned(), |role| format!("{verb} DEFINER = {role}"));
        EVENTS.map(|event| self.trigger(&create, event))
    }

    /// A trigger must name its columns, so it outlives their change only by catching the error and leaving a note.
    /// Without its table (1146) or procedure (1305) it does nothing: the next run misses them, and reads everything.
    fn trigger(self, create: &str, event: &str) -> String {
        let signs: &[i8] = match event {
            "insert" => &[WRITTEN],
            "update" => &[BEFORE_UPDATE, WRITTEN],
            _ => &[DELETED],
        };
        render!(
            "
            {create} TRIGGER {trigger} AFTER {event} ON {table} FOR EACH ROW
            {label}: BEGIN
                DECLARE EXIT HANDLER FOR 1146, 1305 BEGIN END;
                DECLARE EXIT HANDLER FOR SQLEXCEPTION, SQLWARNING
                    {note};
                {images};
            END",
            create,
            trigger = self.objects.sql(event),
            event = event.to_uppercase(),
            table = MySqlSyntax.table(self.name),
            label = self.label(),
            note = self.note(),
            images = signs.iter().map(|sign| self.image(*sign)).join(";\n"),
        )
    }

    fn image(self, sign: i8) -> String {
        let row = if sign == WRITTEN { "NEW" } else { "OLD" };
        self.call(sign, self.table.columns.iter().map(|column| self.value(row, column)))
    }

    fn note(self) -> String {
        self.call(NO_IMAGE, self.table.columns.iter().map(|_| "NULL".to_owned()))
    }

    fn call(self, sign: i8, values: impl Iterator<Item = String>) -> String {
        render!("CALL {name}({sign},\n    {values})", name = self.objects.procedure(), sign, values = wrapped(values))
    }

    fn procedure(self) -> String {
        let columns = || self.table.columns.iter();
        let values = || (1..=columns().len()).map(|nth| format!("value_{nth}"));
        render!(
            "
            CREATE PROCEDURE {name} (
                image_sign tinyint,
                {parameters})
                SQL SECURITY INVOKER
            INSERT INTO {changes}
                   (dw_session, dw_at, dw_sign,
                    {names})
            VALUES (connection_id(), utc_timestamp(6), image_sign,
                    {values})",
            name = self.objects.procedure(),
            parameters = lines(values().zip(columns()).map(|(name, column)| format!("{name} {}", stored_type(column)))),
            changes = self.objects.changes(),
            names = wrapped(columns().map(|column| ident(&column.name))),
            values = wrapped(values()),
        )
    }
}

//! The text of the triggers, and of the procedure through which they write.
//!
//! Under LOCK TABLES, MariaDB can fail a write with error 1442 if several triggers name the change table themselves.

use itertools::Itertools;

use super::layout::{copy_of, is_rounded, stored_type};
use super::objects::{EVENTS, Objects, digest};
use crate::model::shape::{Column, Shape};
use crate::source::capture::Reads;
use crate::source::mysql::syntax::{MySqlSyntax, ident};
use crate::source::syntax::Syntax;
use crate::sql::{Predicate, TableName, lines, render, wrapped};

/// `dw_sign` of the image from before an update, which the row after it completes.
pub const BEFORE_UPDATE: i8 = -1;
/// `dw_sign` of a change whose image could not be written.
pub const NO_IMAGE: i8 = 0;
pub const DELETED: i8 = -2;
pub const WRITTEN: i8 = 1;
/// Multiplies `dw_sign` where NULL stands for a value that could not be copied.
pub const PARTIAL: i8 = 3;
/// Names a variable of triggers that write such images.
pub const FACTOR: &str = "dw_factor";
const FAIL: &str = "SIGNAL SQLSTATE '45000'";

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

    /// A trigger must name its columns, so it outlives their change only by catching the error. If no image can be
    /// written at all, it leaves a note. Without its table (1146), a column of that (1054) or its procedure (1305) it does
    /// nothing: the next run misses them, and reads everything.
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
                {variables}
                DECLARE {FACTOR} tinyint;
                DECLARE EXIT HANDLER FOR 1054, 1146, 1305 BEGIN END;
                BEGIN
                    DECLARE EXIT HANDLER FOR SQLEXCEPTION, SQLWARNING
                        {note};
                    {images};
                END;
            END",
            create,
            trigger = self.objects.sql(event),
            event = event.to_uppercase(),
            table = MySqlSyntax.table(self.name),
            label = self.label(),
            variables =
                self.copied().map(|(name, column)| format!("DECLARE {name} {};", stored_type(column))).join("\n"),
            FACTOR,
            note = self.note(),
            images = signs.iter().map(|sign| self.image(*sign)).join(";\n"),
        )
    }

    /// The columns that are copied, each with the name of its variable.
    fn copied(&self) -> impl Iterator<Item = (String, &Column)> {
        let columns = (1..).zip(&self.table.columns).filter(|(_, column)| self.copies.includes(self.table, column));
        columns.map(|(nth, column)| (format!("value_{nth}"), column))
    }

    /// All at once, or failing that column by column. MySQL gives "data truncated" (1265) the state of a warning.
    fn image(self, sign: i8) -> String {
        let row = if sign == WRITTEN { "NEW" } else { "OLD" };
        let rounds = |column: &Column| is_rounded(column, &format!("{row}.{}", ident(&column.name)));
        let attempt = |(variable, column): (String, &Column)| {
            let value = copy_of(row, column);
            let check = rounds(column).map(|_| format!("IF {variable} <> {value} THEN {FAIL}; END IF;"));
            render!(
                "
                BEGIN
                    DECLARE EXIT HANDLER FOR SQLEXCEPTION, SQLWARNING SET {variable} = NULL, {FACTOR} = {PARTIAL};
                    SET {variable} = {value};
                    {check}
                END;",
                variable,
                value,
                check = check.unwrap_or_default(),
                FACTOR,
                PARTIAL,
            )
        };
        let variable = |column: &Column| {
            self.copied().find(|(_, copied)| *copied == column).map_or_else(|| "NULL".to_owned(), |(name, _)| name)
        };
        render!(
            "
            BEGIN
                DECLARE EXIT HANDLER FOR SQLEXCEPTION, 1265 BEGIN
                    SET {FACTOR} = 1;
                    {attempts}
                    {slowly};
                END;
                BEGIN
                    DECLARE EXIT HANDLER FOR SQLWARNING {FAIL};
                    IF {rounds} THEN {FAIL}; END IF;
                END;
                {quickly};
            END",
            attempts = self.copied().map(attempt).join("\n"),
            slowly = self.call(format!("{sign} * {FACTOR}"), self.table.columns.iter().map(variable)),
            rounds = Predicate::any(self.copied().filter_map(|(_, column)| rounds(column))),
            quickly = self.call(sign.to_string(), self.table.columns.iter().map(|column| self.value(row, column))),
            FACTOR,
            FAIL,
        )
    }

    fn note(self) -> String {
        self.call(NO_IMAGE.to_string(), self.table.columns.iter().map(|_| "NULL".to_owned()))
    }

    fn call(self, sign: String, values: impl Iterator<Item = String>) -> String {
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

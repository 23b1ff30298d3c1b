//! What an erasure does to one target, and the statements that do it there and in the stores that are shaped like it.

use itertools::Itertools;

use crate::model::shape::{Column, Shape};
use crate::model::store::Store;
use crate::plan::action::Action;
use crate::plan::columns::{assignments, named, names, qualified};
use crate::plan::target::Table;
use crate::plan::workspace::{Workspace, temporary};
use crate::spec::Bookkeeping;
use crate::sql::{Predicate, all, literal, render, wrapped};

/// The rows that have, in `ours`, the values that some row of a scratch table has in `theirs`.
#[derive(Clone, PartialEq)]
pub struct Among {
    pub ours: Vec<Column>,
    pub rows: String,
    pub theirs: Vec<Column>,
}

impl Among {
    pub fn same(columns: &[Column], rows: String) -> Self {
        Self { ours: columns.to_vec(), rows, theirs: columns.to_vec() }
    }

    /// `value` gives each of `ours`. `None` if it cannot.
    pub fn holds(&self, value: impl Fn(&Column) -> Option<String>) -> Option<Predicate> {
        let values = self.ours.iter().map(value).collect::<Option<Vec<_>>>()?.join(", ");
        Some(format!("({values}) IN (SELECT {} FROM {})", names(&self.theirs), self.rows).into())
    }

    /// The same for a key as the stores hold it. One that an edit has left behind may be of another type.
    pub fn holds_key(&self, key: &[Column], stored: &str) -> Option<Predicate> {
        self.holds(|column| Some(read(&format!("{stored}[{}]", key.iter().position(|own| own == column)? + 1), column)))
    }
}

/// `text` as a value of the column, or NULL if it is none.
pub fn read(text: &str, column: &Column) -> String {
    match column.ty.is("text") || column.ty.is("character varying") {
        true => text.to_owned(),
        false => format!("siltline.try_cast({text}, NULL::{})", column.ty),
    }
}

/// Each column with its new value, as PostgreSQL prints it.
pub type Blanks = Vec<(Column, Option<String>)>;

#[derive(Clone)]
pub struct Purge {
    pub table: Table,
    /// Otherwise only its stores may be left.
    pub exists: bool,
    pub among: Among,
    /// `None` if the rows go.
    pub blanks: Option<Blanks>,
    /// Tells its scratch tables from the others'.
    pub number: usize,
}

pub fn constant(value: Option<&String>) -> String {
    value.map_or_else(|| "NULL".to_owned(), |value| literal(value))
}

/// Types the keys of a request, in `dw_given`. `dw_place` counts them from 0.
pub fn given(key: &[Column], run_id: i64) -> [Action; 2] {
    let value = |(at, column): (usize, &Column)| named(read(&format!("given.key ->> {at}"), column), &column.sql());
    let query = render!(
        "
        SELECT {values}, given.place - 1 AS dw_place
          FROM siltline.erasure_requests, jsonb_array_elements(keys) WITH ORDINALITY AS given (key, place)
         WHERE run_id = {run_id}",
        values = wrapped(key.iter().enumerate().map(value)),
        run_id,
    );
    temporary("given", "The keys that were asked for.", &query)
}

impl Purge {
    /// The scratch table that has the rows as they were, in the target and in its undo.
    pub fn rows(&self) -> String {
        format!("dw_erased_{}", self.number)
    }

    pub fn is_by_key(&self) -> bool {
        self.among.ours == self.table.key
    }

    /// The keys of the rows, in the target or in its undo.
    pub fn keys(&self) -> Option<Among> {
        match self.is_by_key() {
            true => Some(self.among.clone()),
            false => {
                (!self.table.key.is_empty()).then(|| Among::same(&self.table.key, format!("dw_keys_{}", self.number)))
            }
        }
    }

    pub fn blanked(&self, name: &str) -> Option<&(Column, Option<String>)> {
        self.blanks.iter().flatten().find(|(column, _)| column.name == name)
    }

    pub fn changes_key(&self) -> bool {
        self.table.key.iter().any(|column| self.blanked(&column.name).is_some())
    }

    fn is_meant(&self) -> Predicate {
        let holds = self.among.holds(|column| Some(column.of("target")));
        all![self.table.is_in_slice("target"), holds, self.table.is_ordinary("target")]
    }

    pub fn find(&self) -> Vec<Action> {
        let (table, stem) = (&self.table, format!("erased_{}", self.number));
        let query = render!(
            "SELECT *\n  FROM {table} AS target\n {filter}",
            table = table.whole,
            filter = self.is_meant().clause()
        );
        let purpose = format!("The rows of {} that are meant.", table.name);
        let mut actions = match self.exists {
            true => temporary(&stem, &purpose, &query).to_vec(),
            false => Workspace::Session.create(&stem, &purpose, table.shape.columns.iter().map(Column::definition)),
        };
        if !self.is_by_key() && !table.key.is_empty() {
            let query = format!("SELECT DISTINCT {} FROM {} AS target", qualified(&table.key, "target"), self.rows());
            actions.extend(temporary(&format!("keys_{}", self.number), "Their keys.", &query));
        }
        actions
    }

    /// Once the target is erased: finds the values that only its erased rows had in `column`, and names their table.
    pub fn unshared(&self, column: &Column, number: usize) -> ([Action; 2], String) {
        let (name, stem) = (column.sql(), format!("values_{number}"));
        let query = format!("SELECT {name} FROM {}\nEXCEPT\nSELECT {name} FROM {}", self.rows(), self.table.whole);
        (temporary(&stem, "The values that no other row has.", &query), format!("dw_{stem}"))
    }

    pub fn target(&self) -> Option<Action> {
        self.write(("erase", "in the target"), &self.table.whole, &self.table.shape, self.is_meant())
            .filter(|_| self.exists)
    }

    /// Numbers anew what is left of the keys that have lost only some versions. No step may repeat a number.
    pub fn renumber(&self) -> Vec<Action> {
        let table = &self.table;
        let keys = self.keys().filter(|_| self.blanks.is_none() && !self.is_by_key());
        let Some((keys, number)) = keys.zip(table.book(Bookkeeping::Version)) else { return Vec::new() };
        let is_meant = all![table.is_in_slice("target"), keys.holds(|column| Some(column.of("target")))];
        let (whole, number, key) = (&table.whole, number.sql(), qualified(&table.key, "target"));
        let close_up = render!(
            "
            UPDATE {whole} AS target
               SET {number} = -1 - places.place
              FROM (SELECT {key}, {number}, row_number() OVER (PARTITION BY {key} ORDER BY {number}) - 1 AS place
                      FROM {whole} AS target
                     {meant}) AS places
             {filter}",
            whole,
            number,
            key,
            meant = is_meant.clause(),
            filter = all![&is_meant, table.has_key_of("places"), format!("target.{number} = places.{number}")].clause(),
        );
        let turn = render!(
            "UPDATE {whole} AS target\n   SET {number} = -1 - {number}\n {filter}",
            whole,
            number,
            filter = is_meant.clause()
        );
        [close_up, turn]
            .map(|sql| Action::define("renumber", "Close the gaps among the versions' numbers.", sql))
            .into()
    }

    /// An event that lacks a column to go by is older than that column, and is known by its key.
    pub fn events(&self, store: &Shape) -> Option<Action> {
        let value =
            |column: &Column| store.columns.iter().any(|own| own.name == column.name).then(|| column.of("target"));
        let holds = self.among.holds(value).or_else(|| self.keys()?.holds(value))?;
        self.write(
            ("erase_events", "among the remembered events"),
            &Store::Events.table(self.table.id).sql(),
            store,
            holds,
        )
    }

    fn write(&self, (name, place): (&str, &str), table: &str, shape: &Shape, rows: Predicate) -> Option<Action> {
        let Some(blanks) = &self.blanks else {
            let sql = render!("DELETE FROM {table} AS target\n {filter}", table, filter = rows.clause());
            return Some(Action::new(name, &format!("Remove those rows {place}."), sql));
        };
        let blanks = blanks.iter().filter(|(column, _)| shape.columns.iter().any(|own| own.name == column.name));
        let changes = Predicate::any(blanks.clone().map(|(column, value)| match value {
            None => Predicate::from(format!("num_nonnulls({}) > 0", column.of("target"))),
            Some(_) => Predicate::TRUE,
        }));
        let set = assignments(&blanks.map(|(column, value)| (column.sql(), constant(value.as_ref()))).collect_vec());
        let sql = render!(
            "UPDATE {table} AS target\n   SET {set}\n {filter}",
            table,
            set,
            filter = all![rows, &changes].clause()
        );
        changes.can_hold().then(|| Action::new(name, &format!("Take the values out of those rows {place}."), sql))
    }

    pub fn unfilled(&self) -> Option<Action> {
        let holds = self.keys().filter(|_| self.blanks.is_none())?.holds_key(&self.table.key, "key")?;
        let filter = all![format!("target_id = {}", self.table.id), holds].clause();
        let sql = render!("DELETE FROM siltline.unfilled\n {filter}", filter);
        Some(Action::new("erase_unfilled", "Those keys are owed no column.", sql))
    }

    /// A turn with no journal makes its followers work everything out again.
    pub fn journal(&self) -> Vec<Action> {
        let delete = |table| format!("DELETE FROM siltline.{table} WHERE target_id = {}", self.table.journal.id);
        vec![
            Action::define("erase_turns", "Forget what the last turns changed.", delete("journal")),
            Action::new("erase_journal", "And their rows.", delete("journal_rows")),
        ]
    }
}

//! Writing and reading the journal: the rows that each turn of a target has touched, in the columns that others follow.

use itertools::Itertools;

use super::action::{Action, Effect};
use super::columns::{key_text, key_text_of, named};
use crate::model::journal::{Journal, Turns};
use crate::model::shape::{Column, Shape};
use crate::sql::{ColumnType, Predicate, literal, render, wrapped};

#[derive(Clone, Copy)]
pub enum Side {
    Before,
    After,
}

/// Notes rows under a target's next turn.
pub struct Scribe<'a> {
    pub journal: &'a Journal,
    pub shape: &'a Shape,
    pub key: &'a [Column],
}

impl Scribe<'_> {
    /// Those of `rows`, called `alias`, that meet `condition`. `None` if no job would read the note.
    pub fn note(&self, side: Side, (rows, alias): (&str, &str), condition: &Predicate) -> Option<Action> {
        let columns = self.journal.columns(self.shape);
        let (sign, state) = match side {
            Side::Before => (-1, "were"),
            Side::After => (1, "are now"),
        };
        let sql = render!(
            "
            INSERT INTO siltline.journal_rows (target_id, turn, sign, key, cells)
            SELECT {target_id}, {turn}, {sign}, {key},
                   {cells}
              FROM {rows} AS {alias}
             {filter}",
            target_id = self.journal.id,
            turn = self.journal.turn + 1,
            sign,
            key = key_text_of(self.key, alias),
            cells = key_text(columns.iter().map(|column| column.of(alias))),
            rows,
            alias,
            filter = condition.clause(),
        );
        let purpose = format!("Note the changing rows as they {state}, for the jobs that follow this table.");
        (!columns.is_empty() && condition.can_hold())
            .then(|| Action::new("journal", &purpose, sql).with(Effect::Journal))
    }
}

/// A SELECT of `shown`, from the old and new rows that differ in any of `compared`, or else from all that were noted.
///
/// Turns are not netted against each other: a run may have seen a later one than it took note of.
pub fn changes(turns: Turns, shown: &[Column], compared: Option<&[Column]>) -> String {
    let cell = |column: &Column| format!("cells[array_position(columns, {})]", literal(&column.name));
    let value = |column: &Column| named(column.ty.cast(&cell(column), &ColumnType::new("text")), &column.sql());
    let netting = compared.map(|compared| {
        let cells = compared.iter().chain(shown).unique_by(|column| &column.name).map(cell);
        render!(
            "GROUP BY {cells}\nHAVING sum(sign) <> 0",
            cells = wrapped(["turn".to_owned()].into_iter().chain(cells))
        )
    });
    render!(
        "
        SELECT {values}
          FROM siltline.journal
          JOIN siltline.journal_rows USING (target_id, turn)
         WHERE target_id = {target_id} AND turn > {seen} AND turn <= {last}
         {netting}",
        values = wrapped(shown.iter().map(value)),
        target_id = turns.target_id,
        seen = turns.seen,
        last = turns.last,
        netting = netting.unwrap_or_default(),
    )
}

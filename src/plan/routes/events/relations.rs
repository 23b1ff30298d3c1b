//! Where a run's events lie.

use crate::model::layout::Role;
use crate::model::shape::Column;
use crate::plan::columns::{equal, exists, names};
use crate::plan::incoming::Incoming;
use crate::plan::load::Load;
use crate::sql::{Predicate, all, render, wrapped};

/// An event is known by its key and its date, `dw_changed_at`. `dw_read_in` is the first run that read one for those.
pub struct Events<'a> {
    pub load: &'a Load<'a>,
    pub incoming: &'a Incoming,
    /// The events from earlier runs that still stand.
    pub remembered: String,
    /// Those that this run adds, each in place of any that is remembered for its key and date.
    pub news: String,
    /// The keys whose versions are worked out.
    pub touched: String,
    /// After an edit of how events are dated: each event's key, its old date `dw_was_from`, and its new one.
    pub moves: Option<String>,
}

impl Events<'_> {
    pub fn columns(&self) -> String {
        let own = ["dw_changed_at", "dw_gone", "dw_read_in"].map(str::to_owned);
        wrapped(self.load.table.columns().map(Column::sql).chain(own))
    }

    /// That `rows` has an event, called `alias`, with the key of the row `of` and this date.
    pub fn has_instant(&self, (rows, alias): (&str, &str), of: &str, date: &str) -> Predicate {
        exists(rows, alias, all![equal(&self.load.table.key, alias, of), format!("{alias}.dw_changed_at = {date}")])
    }

    /// That the event with the key of the row `of`, which had this date, gets another.
    pub fn has_moved(&self, of: &str, date: &str) -> Predicate {
        let same = all![equal(&self.load.table.key, "moves", of), format!("moves.dw_was_from = {date}")];
        self.moves.as_ref().map_or(Predicate::FALSE, |moves| exists(moves, "moves", same))
    }

    /// Of several events for one key and date the latest counts, and of equal ones the same whichever came first.
    pub fn one_per_instant(&self, rows: &str) -> String {
        let table = self.load.table;
        let latest =
            table.effective.iter().filter(|_| table.is_dated_by_day()).map(|column| format!("{} DESC", column.sql()));
        let others = table.fields.iter().filter(|field| field.role != Role::Key);
        let ties = others.map(|field| format!("{}::text COLLATE \"C\"", field.column.sql()));
        let instant = format!("{}, dw_changed_at", names(&table.key));
        render!(
            "SELECT DISTINCT ON ({instant}) *\n  FROM ({rows}) AS variants\n ORDER BY {order}",
            instant,
            rows,
            order = wrapped([instant.clone()].into_iter().chain(latest).chain(ties)),
        )
    }
}

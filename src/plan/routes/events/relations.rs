//! Where a run's events lie.

use crate::model::layout::Role;
use crate::model::shape::Column;
use crate::plan::columns::{equal, exists, names, on, qualified};
use crate::plan::incoming::Incoming;
use crate::plan::load::Load;
use crate::plan::target::Table;
use crate::sql::{Predicate, all, render, wrapped};

/// An event is known by its key and its date, `dw_changed_at`. `dw_read_in` is the first run that read one for those.
pub struct Events<'a> {
    pub load: &'a Load<'a>,
    pub incoming: &'a Incoming,
    /// The events from earlier runs that still stand, but for those that move.
    pub remembered: String,
    /// Those that this run adds, each in place of any that is remembered for its key and date. One whose `dw_gone`
    /// is NULL only withdraws that.
    pub news: String,
    /// The keys whose versions are worked out.
    pub touched: String,
    pub moves: Option<Moves>,
    /// The `distinguishing` columns and the date of the rows that were read, and that a step dropped.
    pub dropped: Option<String>,
}

/// Events that get other dates.
pub struct Moves {
    /// Each one's key, its old date `dw_was_from`, and its new one.
    pub dates: String,
    /// Where they are found, under their old dates.
    pub of: String,
}

/// With its date, these tell an event's row from any other. Several rows may share a day.
pub fn distinguishing(table: &Table) -> Vec<Column> {
    let time = table.effective.iter().filter(|column| table.is_dated_by_day() && !table.key.contains(column));
    table.key.iter().chain(time).cloned().collect()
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
        self.moves.as_ref().map_or(Predicate::FALSE, |moves| exists(&moves.dates, "moves", same))
    }

    /// A join for the events `known`, and that a step has dropped the row of one. Citus would refuse a subquery.
    pub fn join_dropped(&self) -> (String, Predicate) {
        let Some(dropped) = &self.dropped else { return (String::new(), Predicate::FALSE) };
        let same = all![
            equal(&distinguishing(self.load.table), "dropped", "known"),
            "dropped.dw_changed_at = known.dw_changed_at",
        ];
        let join = render!("LEFT JOIN {dropped} AS dropped\n {on}", dropped, on = on(same));
        (join, "dropped.dw_changed_at IS NOT NULL".into())
    }

    /// That the row `incoming` ends its key.
    pub fn is_gone(&self) -> Predicate {
        all![self.incoming.marks.gone, "incoming.dw_gone"]
    }

    /// A SELECT of the events that were read.
    pub fn read(&self) -> String {
        self.one_per_instant(&render!(
            "SELECT {columns},\n       {date} AS dw_changed_at, {gone} AS dw_gone\n  FROM {incoming} AS incoming",
            columns = qualified(self.load.table.columns(), "incoming"),
            date = self.incoming.date_of(self.load, "incoming"),
            gone = self.is_gone(),
            incoming = self.incoming.now,
        ))
    }

    /// The events from before this run, under the dates that they have now. `dw_is_news` marks those that move.
    pub fn placed(&self) -> String {
        let (table, columns) = (self.load.table, self.columns());
        let staying =
            render!("SELECT {columns}, false AS dw_is_news\n  FROM {rows} AS known", columns, rows = self.remembered);
        let Some(moves) = &self.moves else { return render!("({staying})", staying) };
        render!(
            "
            ({staying}
              UNION ALL
             SELECT {columns},
                    moves.dw_changed_at, known.dw_gone, known.dw_read_in, true
               FROM {rows} AS known
               JOIN {dates} AS moves
                {on})",
            staying,
            columns = qualified(table.columns(), "known"),
            rows = moves.of,
            dates = moves.dates,
            on = on(all![equal(&table.key, "moves", "known"), "moves.dw_was_from = known.dw_changed_at"]),
        )
    }

    /// Of several events for one key and date the latest counts, and of equal ones the same whichever came first.
    fn one_per_instant(&self, rows: &str) -> String {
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

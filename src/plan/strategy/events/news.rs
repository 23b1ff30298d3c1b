//! Which events a run adds to those that are remembered.

use super::Events;
use crate::error::{Code, Error};
use crate::model::shape::Column;
use crate::plan::action::{Action, Effect, SHOWN_KEYS};
use crate::plan::columns::{differ, equal, filter, names, qualified, quoted};
use crate::plan::target::{Field, Role};
use crate::spec::Bookkeeping::{Deleted, Inferred, ValidFrom};
use crate::sql::{render, wrapped};

impl Events<'_> {
    pub(super) fn columns(&self) -> String {
        wrapped(self.load.table.columns().map(Column::sql).chain(["dw_changed_at".to_owned(), "dw_gone".to_owned()]))
    }

    /// Of several events for one instant, the same one counts whichever came first.
    pub(super) fn one_per_instant(&self, rows: &str) -> String {
        let table = self.load.table;
        let others = table.fields.iter().filter(|field| field.role != Role::Key);
        let ties = others.map(|field| format!("{}::text COLLATE \"C\"", field.column.sql()));
        let instant = format!("{}, dw_changed_at", names(&table.key));
        render!(
            "SELECT DISTINCT ON ({instant}) *\n  FROM ({rows}) AS variants\n ORDER BY {order}",
            instant,
            rows,
            order = wrapped([instant.clone()].into_iter().chain(ties)),
        )
    }

    /// `rows`, each with the run that first read an event for its instant, if any column was tracked only later.
    pub(super) fn since_first_read(&self, rows: String) -> String {
        let table = self.load.table;
        if table.tracked().all(|field| field.filled_by.is_none()) {
            return rows;
        }
        render!(
            "
            SELECT {columns},
                   min(dw_read_in) OVER (PARTITION BY {key}, dw_changed_at) AS dw_read_in
              FROM ({rows}) AS readings",
            columns = self.columns(),
            key = names(&table.key),
            rows,
        )
    }

    /// The remembered events of the keys in `keys`.
    pub(super) fn remembered_of(&self, keys: &str, condition: Option<&str>) -> String {
        let same = [equal(&self.load.table.key, "wanted", "known")].into_iter().chain(condition.map(str::to_owned));
        render!(
            "SELECT {columns}, dw_read_in\n  FROM {remembered} AS known\n WHERE EXISTS (SELECT FROM {keys} AS wanted\n                {filter})",
            columns = self.columns(),
            remembered = self.remembered,
            keys,
            filter = filter(same),
        )
    }

    pub(super) fn find_news(&self) -> Action {
        let (load, table) = (self.load, self.load.table);
        let (date, gone) =
            (load.date_of("incoming"), if load.incoming.marks.gone { "incoming.dw_gone" } else { "false" });
        let same = [
            equal(&table.key, "known", "incoming"),
            format!("known.dw_changed_at = {date}"),
            format!("known.dw_gone = {gone}"),
            render!("NOT ({differs})", differs = differ(table.columns(), "known", "incoming")),
        ];
        let sql = render!(
            "
            INSERT INTO {news}
            SELECT {columns},
                   {date}, {gone}
              FROM {incoming} AS incoming
             WHERE NOT EXISTS (SELECT FROM {remembered} AS known
                                {same})",
            news = self.news,
            columns = qualified(table.columns(), "incoming"),
            date,
            gone,
            incoming = load.incoming.now,
            remembered = self.remembered,
            same = filter(same),
        );
        Action::new("find_news", "An event that was read before changes nothing.", sql)
    }

    /// An event that has left the source would keep NULL in a new column, and so cease to repeat its neighbour.
    pub(super) fn fill_unread(&self) -> Option<Action> {
        let (load, table) = (self.load, self.load.table);
        let filled = Some(table.filled()).filter(|filled| !filled.is_empty())?;
        let value = |column: &Column| column.of(if filled.contains(&column) { "incoming" } else { "known" });
        let date = load.date_of("incoming");
        let conditions = [
            "NOT known.dw_gone".to_owned(),
            if load.incoming.marks.gone { "NOT incoming.dw_gone" } else { "true" }.to_owned(),
            render!("NOT ({differs})", differs = differ(table.with_role(Role::Tracked), "known", "incoming")),
            render!(
                "NOT EXISTS (SELECT FROM {rows} AS incoming\n             {same})",
                rows = load.incoming.now,
                same = filter([equal(&table.key, "known", "incoming"), format!("known.dw_changed_at = {date}")]),
            ),
        ];
        let sql = render!(
            "
            INSERT INTO {news}
            SELECT DISTINCT ON ({key}, known.dw_changed_at) {values},
                   known.dw_changed_at, false
              FROM {remembered} AS known
              JOIN {incoming} AS incoming ON {same_key}
             {filter}
             ORDER BY {key}, known.dw_changed_at, greatest({date}, known.dw_changed_at) - least({date}, known.dw_changed_at)",
            news = self.news,
            key = qualified(&table.key, "known"),
            values = wrapped(table.columns().map(value)),
            remembered = self.remembered,
            incoming = load.incoming.now,
            same_key = equal(&table.key, "known", "incoming"),
            filter = filter(conditions.into_iter().chain(filled.iter().map(|column| format!("{} IS NULL", column.of("known"))))),
            date,
        );
        Some(Action::new(
            "fill_events",
            "An event that was not read again takes new columns from the nearest that repeats it.",
            sql,
        ))
    }

    pub(super) fn check_instants(&self) -> Action {
        let table = self.load.table;
        let known =
            self.one_per_instant(&self.remembered_of(&self.news, Some("wanted.dw_changed_at = known.dw_changed_at")));
        let binding = |field: &Field| match field.filled_by {
            Some(run_id) => format!("CASE WHEN dw_read_in <= {run_id} THEN NULL ELSE {} END", field.column.sql()),
            None => field.column.sql(),
        };
        let sql = render!(
            "
            SELECT {shown} || ' at ' || dw_changed_at
              FROM ({events}) AS events
             GROUP BY {key}, dw_changed_at
            HAVING count(DISTINCT CASE WHEN dw_gone THEN 'ended' ELSE ROW({tracked})::text END) > 1
             LIMIT {SHOWN_KEYS}",
            shown = quoted(&table.key_names()),
            events =
                self.since_first_read(render!("SELECT * FROM {news}\n UNION ALL\n({known})", news = self.news, known)),
            key = names(&table.key),
            tracked = wrapped(table.tracked().map(binding)),
            SHOWN_KEYS,
        );
        let error = Error::new(Code::DuplicateKey, "two events for one key and instant differ")
            .hint("Keep one of them with a `latest` step by the key and the date, or date them more finely.");
        Action::new("check_instants", "Stop if two events for one key and instant differ.", sql)
            .with(Effect::Refuse(error))
    }

    pub(super) fn adopt_versions(&self) -> Action {
        let table = self.load.table;
        let is_unknown = |rows: &str| {
            let same = [equal(&table.key, "known", "target"), "known.dw_changed_at = edge.dw_changed_at".to_owned()];
            render!("NOT EXISTS (SELECT FROM {rows} AS known\n             {same})", rows, same = filter(same))
        };
        let is_touched = render!(
            "EXISTS (SELECT FROM {touched} AS touched\n         {same})",
            touched = self.touched,
            same = filter([equal(&table.key, "touched", "target")])
        );
        let is_real = table.book(Inferred).map(|_| format!("NOT {}", table.flagged(Inferred, "target")));
        let conditions = [
            is_touched,
            "edge.dw_changed_at IS NOT NULL".to_owned(),
            is_unknown(&self.news),
            is_unknown(&self.remembered),
        ];
        let sql = render!(
            "
            INSERT INTO {news}
            SELECT DISTINCT ON ({key}, edge.dw_changed_at) {columns},
                   edge.dw_changed_at, edge.dw_gone
              FROM {table} AS target,
                   LATERAL (VALUES (0, {start}, {deleted}), (1, {end}, true)) AS edge (dw_place, dw_changed_at, dw_gone)
             {filter}
             ORDER BY {key}, edge.dw_changed_at, edge.dw_place",
            news = self.news,
            key = qualified(&table.key, "target"),
            columns = qualified(table.columns(), "target"),
            table = table.sql,
            start = table.book_of(ValidFrom, "target"),
            deleted = table.flagged(Deleted, "target"),
            end = table.end_of("target"),
            filter = filter(conditions.into_iter().chain(is_real)),
        );
        Action::new("adopt_versions", "A version that no known event started or ended counts as that event.", sql)
    }
}

//! The table that remembers a target's events, and how it follows the target's columns.

use itertools::Itertools;

use super::relations::Events;
use crate::model::shape::{Column, Shape};
use crate::model::store::Store;
use crate::plan::action::Action;
use crate::plan::columns::{named, names};
use crate::plan::design::Design;
use crate::plan::target::Table;
use crate::spec::Rows;
use crate::sql::{all, ident, lines, render, wrapped};

fn name(design: &Design) -> String {
    Store::Events.table(design.fit.table.id).sql()
}

/// The columns of an event.
pub fn definitions(table: &Table) -> impl Iterator<Item = String> {
    let own = [format!("dw_changed_at {}", table.date_type()), "dw_gone boolean".into(), "dw_read_in bigint".into()];
    table.columns().map(Column::definition).chain(own)
}

/// The remembered events that no later one has replaced. A run that may not write sees them as `alter_store` would
/// leave them. `news` has the same columns.
pub fn standing(design: &Design, news: &str, writes: bool) -> String {
    let Some(shape) = &design.events else { return format!("(SELECT * FROM {news} WHERE false)") };
    let values = Following::of(design, shape).columns.into_iter().map(|(column, value)| named(value, &column.sql()));
    let columns = if writes { "*".to_owned() } else { wrapped(values) };
    render!("(SELECT {columns}\n   FROM {store}\n  WHERE dw_replaced_in IS NULL)", columns, store = name(design))
}

/// A replaced event stays for as long as a revert may want it back.
pub fn remember(events: &Events) -> Vec<Action> {
    let (load, store) = (events.load, name(events.load.design));
    let mut actions = Vec::new();
    if load.design.events.is_none() {
        let runs = ["dw_added_in bigint", "dw_replaced_in bigint"].map(str::to_owned);
        let create = render!(
            "CREATE TABLE {store} (\n    {columns}\n)",
            store,
            columns = lines(definitions(load.table).chain(runs))
        );
        actions.push(Action::define("create_events", "Remembers every event, for later splices.", create));
        actions.push(Action::identify(&store));
        actions.extend(load.workspace.place(&store));
        let by_key = format!("CREATE INDEX ON {store} ({}, dw_changed_at)", names(&load.table.key));
        let replaced = format!("CREATE INDEX ON {store} (dw_replaced_in) WHERE dw_replaced_in IS NOT NULL");
        actions.extend([by_key, replaced].map(|sql| Action::index("index_events", "Index them.", sql)));
    }
    let is_replaced = [
        events.has_instant((&events.news, "news"), "known", "known.dw_changed_at"),
        events.has_moved("known", "known.dw_changed_at"),
    ];
    for condition in is_replaced.into_iter().filter(|condition| condition.can_hold() && load.design.events.is_some()) {
        let sql = render!(
            "UPDATE {store} AS known\n   SET dw_replaced_in = {run_id}\n WHERE dw_replaced_in IS NULL\n   AND {condition}",
            store,
            run_id = load.run.id,
            condition,
        );
        actions.push(Action::new("replace_events", "Retire the events that this run replaces.", sql));
    }
    let sql = render!(
        "
        INSERT INTO {store}
               ({columns}, dw_added_in)
        SELECT {own},
               dw_changed_at, dw_gone, coalesce(dw_read_in, {run_id}), {run_id}
          FROM {news}
         {filter}",
        store,
        columns = events.columns(),
        own = names(load.table.columns()),
        run_id = load.run.id,
        news = events.news,
        filter = all![events.dropped.as_ref().map(|_| "dw_gone IS NOT NULL")].clause(),
    );
    actions.push(Action::new("remember_events", "Remember the new ones, whether or not they make a version.", sql));
    actions
}

/// To commit with the target's own alterations, after which nothing would tell of a rename.
pub fn alter_store(design: &Design) -> Vec<Action> {
    let clauses = design.events.iter().flat_map(|shape| Following::of(design, shape).clauses);
    let alter = |clause| format!("ALTER TABLE {} {clause}", name(design));
    clauses.map(|clause| Action::define("alter_events", "Remember the target's columns.", alter(clause))).collect_vec()
}

struct Following {
    /// As they will be, each with its value in the table as it is now.
    columns: Vec<(Column, String)>,
    clauses: Vec<String>,
}

impl Following {
    fn of(design: &Design, store: &Shape) -> Self {
        let columns = store.columns.iter().map(|column| (column.clone(), column.sql())).collect();
        let mut following = Self { columns, clauses: Vec::new() };
        design.fit.renames.iter().for_each(|(old, new)| following.rename(old, new));
        if design.job.source.rows == Rows::Events {
            design.fit.table.columns().for_each(|column| following.hold(column));
            for rewrite in &design.fit.rewrites {
                let held = following.columns.iter_mut().filter(|(column, _)| column.name == rewrite.now.name);
                held.for_each(|(_, value)| *value = rewrite.masked(value));
            }
        }
        following
    }

    fn place(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|(column, _)| column.name == name)
    }

    fn rename(&mut self, old: &str, new: &str) {
        if let Some(stale) = self.place(new) {
            self.clauses.push(format!("DROP COLUMN {}", ident(new)));
            self.columns.remove(stale);
        }
        if let Some(at) = self.place(old) {
            self.clauses.push(format!("RENAME COLUMN {} TO {}", ident(old), ident(new)));
            new.clone_into(&mut self.columns[at].0.name);
        }
    }

    fn hold(&mut self, wanted: &Column) {
        let (name, ty) = (wanted.sql(), &wanted.ty);
        match self.place(&wanted.name).map(|at| &mut self.columns[at]) {
            Some((column, _)) if column.ty == *ty => {}
            Some((_, value)) => {
                self.clauses.push(format!("ALTER COLUMN {name} TYPE {ty} USING {name}::{ty}"));
                *value = format!("{value}::{ty}");
            }
            None => {
                self.clauses.push(format!("ADD COLUMN {}", wanted.definition()));
                self.columns.push((wanted.clone(), format!("NULL::{ty}")));
            }
        }
    }
}

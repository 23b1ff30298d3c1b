//! The table that remembers a target's events, and how it follows the target's columns.

use crate::model::shape::{Column, Shape};
use crate::plan::action::Action;
use crate::plan::columns::{named, names};
use crate::plan::target::Table;
use crate::plan::{Design, Load};
use crate::spec::Rows;
use crate::sql::{TableName, derived_name, ident, lines, render, wrapped};

pub fn name(target: &TableName) -> TableName {
    TableName::new("siltline", &derived_name(&target.to_string(), "events"))
}

/// The columns of an event. `dw_read_in` is the run that remembered it.
pub(super) fn definitions(table: &Table) -> impl Iterator<Item = String> {
    let own = [format!("dw_changed_at {}", table.date_type()), "dw_gone boolean".into(), "dw_read_in bigint".into()];
    table.columns().map(Column::definition).chain(own)
}

pub(super) fn create(load: &Load) -> Vec<Action> {
    let (memory, columns) = (name(&load.table.name).sql(), lines(definitions(load.table)));
    let create = render!("CREATE TABLE {memory} (\n    {columns}\n)", memory, columns);
    let index = format!("CREATE INDEX ON {memory} ({}, dw_changed_at)", names(&load.table.key));
    let mut actions = vec![
        Action::define("forget_events", "Start afresh.", format!("DROP TABLE IF EXISTS {memory}")),
        Action::define("create_memory", "Remembers every event, for later splices.", create),
    ];
    actions.extend(load.workspace.place(&memory));
    actions.push(Action::index("index_memory", "Index each key's events.", index));
    actions
}

/// Events that a job no longer reads would be out of date if it went back to them.
pub(in crate::plan) fn forget(load: &Load) -> Option<Action> {
    let sql = format!("DROP TABLE IF EXISTS {}", name(&load.table.name).sql());
    (load.run.request.writes() && load.design.memory.is_some())
        .then(|| Action::define("forget_events", "The job no longer reads events.", sql))
}

/// To commit with the target's own, after which nothing would tell of a rename.
pub fn alterations(design: &Design) -> Vec<Action> {
    let memory = name(&design.fit.table.name).sql();
    let clauses = design.memory.iter().flat_map(|shape| Following::of(design, shape).clauses);
    let alter = |clause| format!("ALTER TABLE {memory} {clause}");
    clauses.map(|clause| Action::define("alter_memory", "Remember the target's columns.", alter(clause))).collect()
}

/// For a run that may not write: the events as they would be after `alterations`.
pub(super) fn stand_in(design: &Design) -> Option<String> {
    let following = Following::of(design, design.memory.as_ref()?);
    let columns = wrapped(following.columns.into_iter().map(|(column, value)| named(value, &column.sql())));
    Some(render!("(SELECT {columns}\n   FROM {memory})", columns, memory = name(&design.fit.table.name).sql()))
}

struct Following {
    /// As they will be, each with its value in the table as it is now.
    columns: Vec<(Column, String)>,
    clauses: Vec<String>,
}

impl Following {
    fn of(design: &Design, memory: &Shape) -> Self {
        let columns = memory.columns.iter().map(|column| (column.clone(), column.sql())).collect();
        let mut following = Self { columns, clauses: Vec::new() };
        design.fit.renames.iter().for_each(|(old, new)| following.rename(old, new));
        if design.job.source.rows == Rows::Events {
            design.fit.table.columns().for_each(|column| following.hold(column));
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

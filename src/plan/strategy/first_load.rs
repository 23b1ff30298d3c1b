//! An empty target, where there is nothing to compare with.

use itertools::Itertools;

use crate::error::Result;
use crate::model::batch::instant;
use crate::model::shape::Column;
use crate::plan::action::{Action, Effect};
use crate::plan::columns::{names, qualified};
use crate::plan::incoming::check_keys;
use crate::plan::target::{Table, Version, create};
use crate::plan::{Design, Load, Plan, Run, undo};
use crate::spec::Bookkeeping;
use crate::sql::{lines, literal, render, wrapped};

/// Copies straight into a new table.
pub fn stream(plan: &mut Plan, design: &Design, run: &Run) -> Result<()> {
    let table = &design.fit.table;
    let books = Bookkeeping::ALL.into_iter().filter(|book| *book != Bookkeeping::Key);
    let constants = books.filter_map(|book| table.book(book)).collect_vec();
    let varying = table.shape.columns.iter().filter(|column| !constants.contains(column)).cloned().collect_vec();
    plan.stage.extend(create::table(table, &varying)?);

    // A column that is added afterwards takes no room in the rows, but nor would a subscriber be sent its value.
    let [add, drop_defaults] = add_constants(table, &constants, run);
    let mut intake = [copy(table, run)].into_iter().chain(add).collect_vec();
    if design.may_be_replicated {
        intake.reverse();
    }
    plan.stage.extend(intake);
    if !design.key_is_proven() {
        plan.compare.extend(check_keys(table, &table.sql, false));
        plan.diagnoses = check_keys(table, &table.sql, true);
    }
    plan.finish.extend(drop_defaults);
    plan.finish.extend(create::own_indexes(table)?);
    plan.finish.extend(table.book(Bookkeeping::Key).map(|key| advance_keys(table, key)));
    plan.undo = undo::Recipe::of_first_load(table);
    Ok(())
}

fn copy(table: &Table, run: &Run) -> Action {
    let surrogate = table.book(Bookkeeping::Key);
    let sql = render!(
        "COPY {table}\n     ({columns})\nFROM STDIN (FORMAT {format}, FREEZE)",
        table = table.sql,
        columns = names(surrogate.into_iter().chain(table.columns())),
        format = if run.binary { "binary" } else { "text" },
    );
    let numbering = if surrogate.is_some() { ", numbered from 1 on their way" } else { "" };
    Action::new("load", &format!("Take the source's rows straight in{numbering}; the indexes follow."), sql)
        .with(Effect::Stream { numbered: surrogate.is_some() })
}

/// Adds the columns that have one value in every row of a first load, as defaults, and takes those away again.
fn add_constants(table: &Table, columns: &[&Column], run: &Run) -> [Option<Action>; 2] {
    let stamp = table.stamp(&Version::first(None, instant(run.batch.read_at), run.id));
    let default = |column: &Column| {
        let (_, value) = stamp.iter().find(|(name, _)| *name == column.sql())?;
        (value != "NULL" && !table.is_rare_flag(column)).then_some(value.as_str())
    };
    let alter = |name: &str, purpose: &str, clauses: Vec<String>| {
        let sql = render!("ALTER TABLE {table}\n      {clauses}", table = table.sql, clauses = lines(clauses.clone()));
        (!clauses.is_empty()).then(|| Action::define(name, purpose, sql))
    };
    let added =
        columns.iter().map(|column| format!("ADD COLUMN {}", create::definition(table, column, default(column))));
    let passing = columns.iter().filter(|column| default(column).is_some());
    let dropped = passing.map(|column| format!("ALTER COLUMN {} DROP DEFAULT", column.sql()));
    [
        alter("add_bookkeeping", "Give every row siltline's columns. No row is written for this.", added.collect()),
        alter("drop_defaults", "Those defaults held for this load only. Its rows keep the values.", dropped.collect()),
    ]
}

fn advance_keys(table: &Table, key: &Column) -> Action {
    let sql = render!(
        "SELECT setval(pg_get_serial_sequence({name}, {column}), max({key}))\n  FROM {table}",
        name = literal(&table.sql),
        column = literal(&key.name),
        key = key.sql(),
        table = table.sql,
    );
    Action::new("advance_keys", "Let later surrogate keys follow those numbers.", sql)
}

impl Load<'_> {
    /// `CREATE TABLE AS` may run in parallel, as `INSERT` may not, but makes no identity column.
    pub(in crate::plan) fn creates_by_query(&self) -> bool {
        self.incoming.is_one_pass
            && !self.table.spec.calls_for(Bookkeeping::Key)
            && self.design.joins_in_parallel(&self.run)
    }
}

pub fn insert(plan: &mut Plan, load: &Load) -> Result<()> {
    let table = load.table;
    let key = table.new_key(&format!("row_number() OVER (ORDER BY {})", qualified(&table.key, "incoming")));
    let own = table.columns().map(|column| (column.sql(), column.of("incoming")));
    let values = own.chain(table.stamp(&Version::first(key, load.date_of("incoming"), load.run.id))).collect_vec();
    let from = render!("{from} {rows} AS incoming", from = "  FROM", rows = load.incoming.now);
    let sql = if load.creates_by_query() {
        let typed = |(value, column): (&(String, String), &Column)| match table.book(Bookkeeping::RunId) == Some(column)
        {
            true => format!("{}::{} AS {}", value.1, column.ty, value.0),
            false => value.1.clone(),
        };
        let values = wrapped(values.iter().zip(&table.shape.columns).map(typed));
        render!("CREATE TABLE {table} AS\nSELECT {values}\n{from}", table = table.sql, values, from)
    } else {
        table.insert(&values, &from)
    };
    plan.compare.push(Action::new("load", "The target is empty, so every row is new.", sql).with(Effect::Load));
    plan.undo = undo::Recipe::of_first_load(table);
    Ok(())
}

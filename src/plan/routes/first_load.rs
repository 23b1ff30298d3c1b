//! The routes `Stream` and `OnePass`: an empty target, where there is nothing to compare with.

use itertools::Itertools;

use crate::error::Result;
use crate::model::shape::Column;
use crate::plan::action::{Action, Effect};
use crate::plan::change_set::ChangeSet;
use crate::plan::columns::{named, names, qualified};
use crate::plan::incoming::{Incoming, validate};
use crate::plan::load::Load;
use crate::plan::phases::Plan;
use crate::plan::target::{Table, Version, create};
use crate::spec::Bookkeeping::{self, Key, RunId, ValidTo};
use crate::sql::{Predicate, lines, literal, render, wrapped};

/// Creates the table, and copies straight into it.
pub fn stream(plan: &mut Plan, load: &Load) -> Result<ChangeSet> {
    let table = load.table;
    let books = Bookkeeping::ALL.into_iter().filter(|book| *book != Key).filter_map(|book| table.book(book));
    let constants = table.slice_columns().chain(books).collect_vec();
    let varying = table.shape.columns.iter().filter(|column| !constants.contains(column)).cloned().collect_vec();
    plan.stage.extend(create::table(table, &varying)?);

    // A column that is added afterwards takes no room in the rows, but nor would a subscriber be sent its value.
    let [add, drop_defaults] = add_constants(load, &constants);
    let mut additions = [copy(load)].into_iter().chain(add).collect_vec();
    if load.design.may_be_replicated {
        additions.reverse();
    }
    if !load.design.key_is_proven() {
        additions.extend(validate::keys(table, &table.whole, false));
        plan.diagnoses = validate::keys(table, &table.whole, true);
    }
    additions.extend(drop_defaults);
    plan.finish.extend(table.book(Key).map(|key| advance_keys(table, key)));
    Ok(ChangeSet { census: None, edits: Vec::new(), additions, touched: None })
}

fn copy(load: &Load) -> Action {
    let (table, surrogate) = (load.table, load.table.book(Key));
    let sql = render!(
        "COPY {table}\n     ({columns})\nFROM STDIN (FORMAT {format}, FREEZE)",
        table = table.whole,
        columns = names(surrogate.into_iter().chain(table.columns())),
        format = if load.run.binary { "binary" } else { "text" },
    );
    let first_key = surrogate.map(|_| table.highest_key + 1);
    let numbering = first_key.map(|first| format!(", numbered from {first} on their way")).unwrap_or_default();
    Action::new("load", &format!("Take the source's rows straight in{numbering}; the indexes follow."), sql)
        .with(Effect::Stream { first_key })
}

/// Adds the columns that have one value in every row of a first load, as defaults, and takes those away again.
fn add_constants(load: &Load, columns: &[&Column]) -> [Option<Action>; 2] {
    let table = load.table;
    let mut stamp = table.stamp(&Version::first(None, load.run.read_at(), load.run.id));
    stamp.extend(table.slice.iter().map(|(column, value)| (column.sql(), value.clone())));
    let default = |column: &Column| {
        let is_null = table.book(ValidTo) == Some(column) && table.open_end().is_none();
        let (_, value) = stamp.iter().find(|(name, _)| *name == column.sql())?;
        (!is_null && !table.is_rare_flag(column)).then_some(value.as_str())
    };
    let alter = |name: &str, purpose: &str, clauses: Vec<String>| {
        let sql =
            render!("ALTER TABLE {table}\n      {clauses}", table = table.whole, clauses = lines(clauses.clone()));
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
        name = literal(&table.whole),
        column = literal(&key.name),
        key = key.sql(),
        table = table.whole,
    );
    Action::new("advance_keys", "Let later surrogate keys follow those numbers.", sql)
}

/// Whether the load itself creates the table. `CREATE TABLE AS` may run in parallel, as `INSERT` may not, but makes no
/// identity column.
pub fn creates_by_query(load: &Load, incoming: &Incoming) -> bool {
    incoming.is_fused && !load.table.spec.calls_for(Key) && load.route.joins_in_parallel(load.design)
}

pub fn one_pass(load: &Load, incoming: &Incoming) -> ChangeSet {
    let table = load.table;
    let sql = if creates_by_query(load, incoming) {
        let stamp = table.book(RunId).map(|stamp| named(format!("{}::{}", load.run.id, stamp.ty), &stamp.sql()));
        let constants =
            table.slice.iter().map(|(column, value)| named(format!("{value}::{}", column.ty), &column.sql()));
        let values = wrapped(table.columns().map(|column| column.of("incoming")).chain(constants).chain(stamp));
        render!(
            "CREATE TABLE {table} AS\nSELECT {values}\n  FROM {rows} AS incoming",
            table = table.whole,
            values,
            rows = incoming.now
        )
    } else {
        let key = table.new_key(&format!("row_number() OVER (ORDER BY {})", qualified(&table.key, "incoming")));
        let version = Version::first(key, incoming.date_of(load, "incoming"), load.run.id);
        table.insert_from((&incoming.now, "incoming"), Predicate::TRUE, &version)
    };
    let insert = Action::new("load", "The target is empty, so every row is new.", sql).with(Effect::Load);
    ChangeSet { census: None, edits: Vec::new(), additions: vec![insert], touched: None }
}

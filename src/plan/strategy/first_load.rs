//! An empty target, where there is nothing to compare with.

use itertools::Itertools;

use crate::error::Result;
use crate::model::batch::instant;
use crate::model::shape::Column;
use crate::plan::action::{Action, Effect};
use crate::plan::columns::{names, qualified};
use crate::plan::incoming::check_keys;
use crate::plan::target::{Version, create};
use crate::plan::{Design, Load, Plan, Run, undo};
use crate::spec::Bookkeeping;
use crate::sql::{lines, literal, render, wrapped};

/// Copies straight into a new table, whose defaults supply the bookkeeping meanwhile.
pub fn stream(plan: &mut Plan, design: &Design, run: &Run) -> Result<()> {
    let table = &design.fit.table;
    let stays = |name: &String| {
        [Bookkeeping::Deleted, Bookkeeping::Inferred]
            .iter()
            .any(|book| table.book(*book).is_some_and(|flag| flag.sql() == *name))
    };
    let mut defaults = table.stamp(&Version::first(None, instant(run.batch.read_at), run.id));
    defaults.retain(|(name, value)| value != "NULL" && !stays(name));
    plan.stage.extend(create::table(table, &defaults)?);
    let sql = render!(
        "COPY {table}\n     ({columns})\nFROM STDIN (FORMAT {format}, FREEZE)",
        table = table.sql,
        columns = names(table.columns()),
        format = if run.binary { "binary" } else { "text" },
    );
    let identity = table.book(Bookkeeping::Key);
    let cache = |size: u32| identity.map(|key| format!("ALTER COLUMN {} SET CACHE {size}", key.sql()));
    let alter = |clauses: Vec<String>| {
        render!("ALTER TABLE {table}\n      {clauses}", table = table.sql, clauses = lines(clauses))
    };
    plan.stage.extend(
        cache(10_000).map(|clause| Action::define("cache_keys", "Draw surrogate keys in bulk.", alter(vec![clause]))),
    );
    plan.stage
        .push(Action::new("load", "Take the source's rows straight in; the indexes follow.", sql).with(Effect::Stream));
    if !design.key_is_proven() {
        plan.compare.extend(check_keys(table, &table.sql, false));
        plan.diagnoses = check_keys(table, &table.sql, true);
    }
    if let Some(key) = identity {
        let sequence = format!("pg_get_serial_sequence({}, {})", literal(&table.sql), literal(&key.name));
        let sql = format!("SELECT setval({sequence}, currval({sequence}))");
        plan.apply.push(Action::new("return_keys", "Give back the keys that were drawn and not used.", sql));
    }
    let clauses =
        defaults.iter().map(|(name, _)| format!("ALTER COLUMN {name} DROP DEFAULT")).chain(cache(1)).collect_vec();
    plan.finish.extend(
        (!clauses.is_empty())
            .then(|| Action::define("drop_defaults", "Those defaults held for this load only.", alter(clauses))),
    );
    plan.undo = undo::Recipe::of_first_load(table);
    Ok(())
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

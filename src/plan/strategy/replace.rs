//! The scope's rows are swapped for the rows read, in the same table.

use itertools::Itertools;

use crate::error::Result;
use crate::model::batch::Scope;
use crate::model::task::Mode;
use crate::plan::action::{Action, Effect};
use crate::plan::columns::{equal, filter, json_row, named, names, qualified};
use crate::plan::target::Version;
use crate::plan::{Load, Plan, undo};
use crate::sql::{all_of, render, wrapped};

const SAMPLES: usize = 10;

pub fn load(plan: &mut Plan, load: &Load) -> Result<()> {
    let (table, incoming) = (load.table, &load.incoming.now);
    let mut scopes = load.scope()?;
    if !table.key.is_empty() && load.run.batch.scope != Scope::Everything {
        // A row that has moved into the scope leaves its old place.
        let same_key = equal(&table.key, "moved", "target");
        let is_read = render!("EXISTS (SELECT FROM {incoming} AS moved WHERE {same_key})", incoming, same_key);
        let outside = scopes.iter().map(|scope| render!("({scope}) IS NOT TRUE", scope));
        scopes.push(all_of([is_read].into_iter().chain(outside)));
    }
    let scopes =
        scopes.into_iter().map(|scope| filter([scope].into_iter().chain(load.is_not_held("target")))).collect_vec();
    let old = |values: &str| {
        let part = |scope: &String| {
            render!("SELECT {values}\n  FROM {table} AS target\n {scope}", values, table = table.sql, scope)
        };
        scopes.iter().map(part).join("\n UNION ALL\n")
    };
    let (old_rows, new_rows) = match load.run.request.mode {
        // Only what differs is drift.
        Mode::Verify => {
            let values = |alias| {
                wrapped(table.columns().map(|column| named(column.comparable(&column.of(alias)), &column.sql())))
            };
            let (old, new) = (
                old(&values("target")),
                render!("SELECT {values}\n  FROM {incoming} AS incoming", values = values("incoming"), incoming),
            );
            let less = |left: &str, right: &str| render!("({left})\nEXCEPT ALL\n({right})", left, right);
            (less(&old, &new), less(&new, &old))
        }
        _ => (
            old(&qualified(table.columns(), "target")),
            render!("SELECT {columns} FROM {incoming}", columns = names(table.columns()), incoming),
        ),
    };
    if !load.run.request.writes() {
        let row = json_row(&qualified(table.columns(), "sample"));
        let sample = |(label, rows): (&str, &String)| {
            render!(
                "(SELECT '{label}', {row}, NULL::text[]\n   FROM ({rows}) AS sample\n  LIMIT {SAMPLES})",
                label,
                row,
                rows,
                SAMPLES
            )
        };
        let sql = [("new", &new_rows), ("deleted", &old_rows)].map(sample).join("\nUNION ALL\n");
        plan.compare.push(Action::new("sample", "Show some of the rows that come and go.", sql).with(Effect::Sample));
    }
    let count = |rows: &str| render!("SELECT count(*) FROM ({rows}) AS counted", rows);
    let sql = render!(
        "
        SELECT inserted, 0::bigint AS updated, deleted, {unchanged} AS unchanged, 0::bigint AS missing, deleted - inserted AS lost
          FROM ({new}) AS new (inserted),
               ({old}) AS old (deleted)",
        unchanged = if load.run.request.mode == Mode::Verify { format!("(SELECT count(*) FROM {incoming}) - inserted") } else { "0::bigint".to_owned() },
        new = count(&new_rows),
        old = count(&old_rows),
    );
    plan.compare.push(Action::new("count_changes", "Count the rows that come and go.", sql).with(Effect::Tally));
    plan.compare.push(
        Action::new(
            "count_live_rows",
            "For the delete guard, when the scope shrinks by more than 100 rows.",
            count(&old("1")),
        )
        .with(Effect::Guard),
    );
    if !load.run.request.writes() {
        return Ok(());
    }
    undo::keep_replaced(plan, load, &old);
    for scope in &scopes {
        let sql = render!("DELETE FROM {table} AS target\n {scope}", table = table.sql, scope);
        plan.apply.push(Action::new(
            "delete",
            "Remove the rows that this read speaks for. Readers see them until the commit.",
            sql,
        ));
    }
    let own = table.columns().map(|column| (column.sql(), column.of("incoming")));
    let values = own.chain(table.stamp(&Version::first(None, load.read_at(), load.run.id))).collect_vec();
    plan.apply.push(Action::insert(
        "Insert the rows read.",
        table.insert(&values, &format!("  FROM {incoming} AS incoming")),
    ));
    Ok(())
}

//! The route `Replace`: the scope's rows are swapped for the rows read, in the same table.

use itertools::Itertools;

use super::census::SAMPLES;
use crate::error::Result;
use crate::model::batch::Scope;
use crate::model::recipe::Recipe;
use crate::model::task::Mode;
use crate::plan::action::Action;
use crate::plan::change_set::{Census, ChangeSet, Clause, Edit};
use crate::plan::columns::{exists, json_row, named, qualified, taken};
use crate::plan::follow::repoint::Repointing;
use crate::plan::incoming::{Incoming, scope};
use crate::plan::load::Load;
use crate::plan::phases::Plan;
use crate::plan::target::Version;
use crate::plan::undo::OLD_ROW;
use crate::spec::Bookkeeping::RunId;
use crate::sql::{Predicate, all, any, ident, render, wrapped};

pub fn changes(plan: &mut Plan, load: &Load, incoming: &Incoming) -> Result<ChangeSet> {
    let mut scopes = match load.run.batch.scope {
        // No file was new.
        Scope::Keys => vec!["false".into()],
        _ => scope::conditions(load, incoming)?,
    };
    let is_read = all![!load.table.key.is_empty(), incoming.has_key(load, "target")];
    if load.run.batch.scope != Scope::Everything {
        // A row that has moved into the scope leaves its old place.
        scopes.push(all![&is_read, scopes.iter().map(Predicate::is_not_true).collect_vec()]);
    }
    // The old row of a rejected key stays, unless an accepted row takes its place.
    let may_go = any![!incoming.has_rejected(load, "target"), is_read];
    let scopes = scopes.into_iter().map(|scope| all![scope, &may_go]).filter(Predicate::can_hold).collect_vec();
    let purpose = "Remove the rows that this read speaks for. Readers see them until the commit.";
    let clear = |rows| Edit { name: "delete", purpose, changes: None, rows, clauses: vec![Clause::delete()] };
    let version = Version::first(None, load.run.read_at(), load.run.id);
    let insert = load.design.fit.table.insert_from((&incoming.now, "incoming"), Predicate::TRUE, &version);
    let mut changes = ChangeSet {
        census: None,
        edits: scopes.iter().cloned().map(clear).collect(),
        additions: vec![Action::insert("Insert the rows read.", insert)],
        touched: Some(scopes.clone()),
    };
    let is_partial = load.run.batch.scope != Scope::Everything;
    let repointing = is_partial.then(|| Repointing::new(load, incoming, &mut plan.compare)).flatten();
    let repoints = repointing.map(|repointing| swap_repointed(plan, load, &repointing, &scopes, &mut changes));
    Ok(ChangeSet { census: Some(census(load, &incoming.now, &scopes, repoints)), ..changes })
}

/// Rows outside the scope may have no key, so those that are re-pointed are swapped too, known by their values.
fn swap_repointed(
    plan: &mut Plan,
    load: &Load,
    repointing: &Repointing,
    scopes: &[Predicate],
    changes: &mut ChangeSet,
) -> String {
    let table = &load.design.fit.table;
    let values = render!(
        "ROW({values})::text",
        values = qualified(repointing.fields().iter().map(|field| &field.column), "target")
    );
    let stays = Predicate::all(scopes.iter().map(Predicate::is_not_true));
    let columns = Recipe::stored(&table.shape);
    let repoints = repointing.find(&columns, &[(OLD_ROW, values.clone())], &stays, &mut plan.compare);
    let beside = load.workspace.join_column().map(|name| format!("repoints.{0} = target.{0}", ident(name)));
    let is_repointed = exists(&repoints, "repoints", all![format!("repoints.{OLD_ROW} = {values}"), beside]);
    let candidates = repointing.candidates.iter().map(|candidate| all![candidate, &stays]).collect_vec();
    changes.edits.extend(candidates.iter().map(|candidate| Edit {
        name: "delete",
        purpose: "Remove the rows that are re-pointed.",
        changes: None,
        rows: all![candidate, &is_repointed],
        clauses: vec![Clause::delete()],
    }));
    let stamp = table.set(RunId, &load.run.id.to_string());
    let kept = taken(columns.into_iter().filter(|column| table.book(RunId) != Some(column)), "repoints");
    let sql = table.insert(&kept.into_iter().chain(stamp).collect_vec(), &format!("  FROM {repoints} AS repoints"));
    changes.additions.push(Action::insert("Put those back, with the keys that their lookups give now.", sql));
    changes.touched = (!repointing.is_of_all()).then(|| [scopes, &candidates].concat());
    repoints
}

fn census(load: &Load, incoming: &str, scopes: &[Predicate], repoints: Option<String>) -> Census {
    let (table, verifies) = (load.table, load.run.request.mode == Mode::Verify);
    let values = |alias| match verifies {
        true => wrapped(table.columns().map(|column| named(column.comparable(&column.of(alias)), &column.sql()))),
        false => qualified(table.columns(), alias),
    };
    let old = |values: &str| {
        let part = |scope: &Predicate| {
            render!(
                "SELECT {values}\n  FROM {table} AS target\n {scope}",
                values,
                table = table.sql,
                scope = scope.clause()
            )
        };
        scopes.iter().map(part).join("\n UNION ALL\n")
    };
    let count = |rows: &str| render!("SELECT count(*) FROM ({rows}) AS counted", rows);
    let (mut going, mut coming) = (
        old(&values("target")),
        render!("SELECT {values}\n  FROM {incoming} AS incoming", values = values("incoming"), incoming),
    );
    let mut unchanged = "0::bigint".to_owned();
    if verifies {
        // Only what differs is drift.
        let less = |left: &str, right: &str| render!("({left})\nEXCEPT ALL\n({right})", left, right);
        (going, coming) = (less(&going, &coming), less(&coming, &going));
        unchanged = format!("(SELECT count(*) FROM {incoming}) - inserted");
    }
    let counts = render!(
        "
        SELECT inserted, {updated} AS updated, deleted, {unchanged} AS unchanged, 0::bigint AS missing, deleted - inserted AS lost
          FROM ({new}) AS new (inserted),
               ({old}) AS old (deleted)",
        unchanged,
        updated = repoints.map_or_else(|| "0::bigint".to_owned(), |rows| format!("(SELECT count(*) FROM {rows})")),
        new = count(&coming),
        old = count(&going),
    );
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
    let samples = [("new", &coming), ("deleted", &going)].map(sample).join("\nUNION ALL\n");
    Census { counts, live: count(&old("1")), samples }
}

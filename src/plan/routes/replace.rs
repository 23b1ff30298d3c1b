//! The route `Replace`: the scope's rows are swapped for the rows read, in the same table.

use itertools::Itertools;

use super::census::SAMPLES;
use crate::error::Result;
use crate::model::batch::Scope;
use crate::model::task::Mode;
use crate::plan::action::Action;
use crate::plan::change_set::{Census, ChangeSet, Clause, Edit};
use crate::plan::columns::{json_row, named, qualified};
use crate::plan::incoming::{Incoming, scope};
use crate::plan::load::Load;
use crate::plan::target::Version;
use crate::sql::{Predicate, all, any, render, wrapped};

pub fn changes(load: &Load, incoming: &Incoming) -> Result<ChangeSet> {
    let mut scopes = scope::conditions(load, incoming)?;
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
    Ok(ChangeSet {
        census: Some(census(load, &incoming.now, &scopes)),
        edits: scopes.into_iter().map(clear).collect(),
        additions: vec![Action::insert("Insert the rows read.", insert)],
    })
}

fn census(load: &Load, incoming: &str, scopes: &[Predicate]) -> Census {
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
        SELECT inserted, 0::bigint AS updated, deleted, {unchanged} AS unchanged, 0::bigint AS missing, deleted - inserted AS lost
          FROM ({new}) AS new (inserted),
               ({old}) AS old (deleted)",
        unchanged,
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

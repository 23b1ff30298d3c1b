//! Getting the source's rows into the warehouse.

use itertools::Itertools;

use super::action::{Action, Effect};
use super::columns::{filter, qualified};
use super::target::Table;
use super::workspace::Workspace;
use super::{Design, Plan, Run};
use crate::model::batch::{Batch, Marks, Scope};
use crate::sql::{ident, render};

pub struct Stage {
    pub table: String,
    /// It lies where the target does.
    pub is_colocated: bool,
}

/// What a read of everything amounts to once the rows that the target has already are sifted out.
pub fn sifted(batch: &Batch) -> Batch {
    Batch { scope: Scope::Keys, marks: Marks { gone: true, ..Marks::default() }, ..batch.clone() }
}

pub fn stage(plan: &mut Plan, design: &Design, run: &Run, table: &Table, workspace: &Workspace, sifts: bool) -> Stage {
    // Rules run on the coordinator, and a NULL has no shard.
    let by_key = matches!(run.batch.scope, Scope::Everything | Scope::Keys);
    let is_colocated =
        *workspace == Workspace::Session || (design.is_straight_copy() && design.key_is_proven() && by_key);
    let mut workspace = if is_colocated { workspace.clone() } else { Workspace::Session };
    if design.joins_in_parallel(run) {
        workspace = Workspace::Shared { run_id: run.id };
        let purpose = "Let parallel workers share the joins, though each row then passes between processes.";
        plan.compare.push(Action::define("favour_workers", purpose, "SET LOCAL parallel_tuple_cost = 0".to_owned()));
        plan.finish.extend(workspace.clear());
    }
    let own = design.context.read.iter().map(|(column, _)| format!("{} {}", column.sql(), column.wire_type()));
    let marks = run.batch.marks.columns().into_iter().map(|(name, ty)| format!("{name} {ty}"));
    let stage = workspace.name("stage");
    plan.stage.extend(workspace.create("stage", "Holds the rows as they were read.", own.chain(marks)));
    if sifts {
        plan.stage.push(sieve(table));
    }
    let purpose = match sifts {
        true => "Take in the source's rows that the target lacks, and as gone the target's keys that the source lacks.",
        false => "Take in the source's rows.",
    };
    let sql = format!("COPY {stage} FROM STDIN{}", if run.binary { " (FORMAT binary)" } else { "" });
    plan.stage.push(Action::new("stage", purpose, sql).with(Effect::Stage));
    // A straight copy is only ever joined by its key.
    let joined = design
        .source_key()
        .iter()
        .map(|name| ident(name))
        .chain(run.batch.marks.names().into_iter().map(str::to_owned))
        .join(", ");
    let is_narrow = by_key && design.is_straight_copy() && !table.key.is_empty();
    plan.compare.extend(workspace.analyze(&if is_narrow { format!("{stage} ({joined})") } else { stage.clone() }));
    Stage { table: stage, is_colocated }
}

fn sieve(table: &Table) -> Action {
    let sql = render!(
        "
        COPY (SELECT {columns}
                FROM {table} AS target
               {live}
               ORDER BY {key})
          TO STDOUT (FORMAT binary)",
        columns = qualified(table.columns(), "target"),
        table = table.sql,
        live = filter([table.is_live("target")]),
        key = qualified(&table.key, "target"),
    );
    let places = table.key.iter().filter_map(|key| table.columns().position(|column| column == key)).collect_vec();
    Action::new(
        "read_target",
        "Read the live rows beside the source's. A pair that is equal byte for byte goes no further.",
        sql,
    )
    .with(Effect::Sieve(places))
}

//! Getting the source's rows into the warehouse.

use itertools::Itertools;

use super::action::{Action, Effect, Screening};
use super::columns::qualified;
use super::inbox;
use super::load::Load;
use super::phases::Plan;
use super::route::Route;
use super::target::Table;
use super::workspace::{Disguise, Workspace};
use crate::model::batch::{Batch, HAS_PAST, Marks, Scope};
use crate::model::erasure::Erasure;
use crate::model::mask::Spelling;
use crate::model::shape::Portability;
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

pub fn copy_into(load: &Load, table: &str) -> String {
    format!("COPY {table} FROM STDIN{}", if load.run.binary { " (FORMAT binary)" } else { "" })
}

pub fn stage(plan: &mut Plan, load: &Load) -> Stage {
    let (design, batch) = (load.design, load.run.batch);
    // Rules and the row index stay on the coordinator, and a NULL has no shard.
    let is_plain = matches!(batch.scope, Scope::Everything | Scope::Keys) && design.is_straight_copy();
    let is_colocated = *load.workspace == Workspace::Session
        || (is_plain
            && design.key_is_proven()
            && !batch.marks.row_id
            && !load.table.has_erasures()
            && batch.images.is_none()
            && batch.landing.is_none());
    let mut workspace = if is_colocated { load.workspace.clone() } else { Workspace::Session };
    let read = design.context.read.iter().map(|(column, _)| (column.name.as_str(), column.wire_type().to_string()));
    let marks = batch.marks.columns().into_iter().map(|(name, ty)| (name, ty.to_owned()));
    // The source sends no row then, so its `COPY` does not miss the column.
    let marks = marks.chain(load.stages_moments().then(|| (HAS_PAST, "boolean".to_owned())));
    let (names, types): (Vec<_>, Vec<_>) = read.chain(marks).unzip();
    let disguise = Disguise::of("stage", &names);
    if load.route.joins_in_parallel(design) && disguise.is_none() {
        workspace = Workspace::Shared { run_id: load.run.id };
        let purpose = "Let parallel workers share the joins, though each row then passes between processes.";
        plan.compare.push(Action::define("favour_workers", purpose, "SET LOCAL parallel_tuple_cost = 0".to_owned()));
        plan.finish.extend(workspace.clear([]));
    }
    let (stem, names, view) = match disguise {
        Some(Disguise { stem, names, view }) => (stem, names, Some(view)),
        None => ("stage".to_owned(), names.into_iter().map(ident).collect(), None),
    };
    let (stage, columns) = (workspace.name(&stem), names.iter().zip(types).map(|(name, ty)| format!("{name} {ty}")));
    plan.stage.extend(workspace.create(&stem, "Holds the rows as they were read.", columns).into_iter().chain(view));
    let mut purpose = "Take in the source's rows.";
    if load.route == (Route::Compare { sifted: true }) {
        plan.stage.push(sieve(load.table, screenings(load)));
        purpose =
            "Take in the source's rows that the target lacks, and as gone the target's keys that the source lacks.";
    }
    if batch.landing.is_none() {
        plan.stage.push(Action::new("stage", purpose, copy_into(load, &stage)).with(Effect::Stage));
    }
    plan.stage.extend(batch.images.iter().flat_map(|images| inbox::stage(load, images, &workspace.name("stage"))));
    // A straight copy is only ever joined by its key.
    let key = design.source_key();
    let marks = batch.marks.names().into_iter().chain(load.stages_moments().then_some(HAS_PAST));
    let joined = key.iter().map(|name| ident(name)).chain(marks.map(str::to_owned)).join(", ");
    plan.compare.extend(workspace.analyze_only(&stage, if is_plain && !key.is_empty() { &joined } else { "" }));
    Stage { table: workspace.name("stage"), is_colocated }
}

/// Those erasures whose keys the daemon can spell. Captured changes are scrubbed by the erased keys that are staged.
fn screenings(load: &Load) -> Vec<Screening> {
    let (fit, is_captured) = (&load.design.fit, load.design.job.extract.method.captures());
    let screening = |erasure: &Erasure| {
        let key = erasure.extent.key.iter().exactly_one().ok()?.place(&fit.layout)?;
        let column =
            Some(&fit.table.fields[key].column).filter(|column| fit.table.key.contains(column) && !column.loose)?;
        let spelling = Spelling::of(column).filter(|_| column.portability == Portability::BuiltIn)?;
        Some(Screening { erasure_id: erasure.id, key, spelling, columns: erasure.extent.places(&fit.layout) })
    };
    fit.table.own_erasures().filter(|_| !is_captured).filter_map(screening).collect()
}

fn sieve(table: &Table, erased: Vec<Screening>) -> Action {
    let sql = render!(
        "
        COPY (SELECT {columns}
                FROM {table} AS target
               {live}
               ORDER BY {key})
          TO STDOUT (FORMAT binary)",
        columns = qualified(table.columns(), "target"),
        table = table.sql,
        live = table.is_live("target").clause(),
        key = qualified(&table.key, "target"),
    );
    let places = table.key.iter().filter_map(|key| table.columns().position(|column| column == key)).collect_vec();
    Action::new(
        "read_target",
        "Read the live rows beside the source's. A pair that is equal byte for byte goes no further.",
        sql,
    )
    .with(Effect::Sieve { key: places, erased })
}

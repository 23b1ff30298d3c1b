//! Putting a run's plan together: stage, shape, take the route, apply.

use super::action::{Action, Effect};
use super::change_set::is_labelled;
use super::design::Design;
use super::follow::{keys, pointer};
use super::incoming::{self, Incoming, scope};
use super::load::Load;
use super::phases::Plan;
use super::route::Route;
use super::routes::{compare, events, first_load, replace};
use super::run::Run;
use super::target::{Partitions, create, indexes};
use super::workspace::Workspace;
use super::{apply, assertions, audit, landing, rekey, row_index, stage};
use crate::error::Result;
use crate::model::batch::Scope;
use crate::model::unit::ReadUnit;
use crate::sql::{Predicate, literal};

pub fn build(design: &Design, unit: &ReadUnit, run: Run) -> Result<Plan> {
    let (fit, writes) = (&design.fit, run.request.writes());
    audit::refuse_past_end(&fit.table, run.batch.read_at)?;
    let route = Route::choose(design, unit, &run);
    let sifted = (route == Route::Compare { sifted: true }).then(|| stage::sifted(run.batch));
    let run = Run { batch: sifted.as_ref().unwrap_or(run.batch), ..run };
    let workspace = Workspace::of(&fit.table.spec, &fit.table.shape, writes || fit.exists, run.id)?;

    let mut plan = Plan::default();
    let stand_in = fit.stand_in().filter(|_| !writes);
    let table = if stand_in.is_some() { fit.table.seen_through("dw_target") } else { fit.table.clone() };
    plan.stage.extend(stand_in.clone());
    let rehearsal = assertions::rehearsal(design, &run);
    plan.stage.extend(rehearsal.iter().flat_map(|_| assertions::copy(&table)));
    let (design, applies) = (rehearsal.as_ref().unwrap_or(design), writes || rehearsal.is_some());
    let pointers = &pointer::pointers(design)?;
    let load = Load { design, unit, route, run: &run, table: &table, workspace: &workspace, pointers, applies };
    if run.batch.scope == Scope::Nothing {
        plan.may_idle = true;
    } else if route == Route::Stream {
        let changes = first_load::stream(&mut plan, &load)?;
        apply::apply(&mut plan, &load, changes);
    } else {
        through_stage(&mut plan, &load)?;
    }
    if writes {
        tend_target(&mut plan, &load)?;
    } else if applies {
        plan.finish.extend(create::unknown_member(&design.fit.table, run.id)?);
    }
    if run.is_last() {
        plan.finish.extend(keys::find_dangling(&load));
        plan.finish.extend(assertions::judge(&load));
    }
    plan.finish.extend(workspace.clear(run.members.keys().copied()));
    plan.finish.extend(
        stand_in.map(|_| Action::define("drop_stand_in", "Drop the stand-in.", "DROP VIEW dw_target".to_owned())),
    );
    Ok(plan)
}

fn through_stage(plan: &mut Plan, load: &Load) -> Result<()> {
    let (design, batch, writes) = (load.design, load.run.batch, load.run.request.writes());
    plan.stage.extend(audit::open_end(load.table).filter(|_| design.is_new_to_target && design.target_rows > 0));
    plan.stage.extend(landing::check_order(load));
    row_index::find_former_units(plan, load)?;
    let stage = stage::stage(plan, load);
    plan.stage.extend(landing::judge(load, &stage)?);
    let is_partial = matches!(batch.scope, Scope::Keys | Scope::Groups(_)) && !batch.complete;
    let is_settled = is_partial && load.run.members.is_empty() && !batch.has_gap;
    plan.may_idle = design.short_cuts.allowed() && is_settled || load.route == Route::Compare { sifted: true };

    let incoming = incoming::shape(plan, load, &stage)?;
    if writes && !design.fit.exists && !first_load::creates_by_query(load, &incoming) {
        plan.stage.splice(0..0, design.creation()?);
    }
    plan.partitions = Partitions::of(&design.fit.table)?.filter(|_| writes);
    plan.compare.extend(plan.partitions.as_ref().map(|partitions| partitions.find_missing(&incoming.states)));
    plan.compare.extend(apply::favour_indexes(load));
    let rekeyed = rekey::follow(plan, load, &incoming);
    let keyed = Load { table: rekeyed.as_ref().unwrap_or(load.table), ..*load };
    plan.compare.extend(scope::keep_reading(&keyed, &incoming)?);
    take_route(plan, &keyed, &incoming)?;
    if writes && load.unit.follows_rows() {
        plan.write.extend(row_index::update(load, &stage));
    }
    Ok(())
}

fn take_route(plan: &mut Plan, load: &Load, incoming: &Incoming) -> Result<()> {
    let changes = match load.route {
        Route::Stream | Route::OnePass { .. } => first_load::one_pass(load, incoming),
        Route::Compare { .. } | Route::Replay => compare::changes(plan, load, incoming)?,
        Route::Events => events::changes(plan, load, incoming)?,
        Route::Replace => replace::changes(plan, load, incoming)?,
    };
    apply::apply(plan, load, changes);
    let (rows, is_written) = match load.route {
        Route::Stream | Route::OnePass { .. } => (load.table.sql.clone(), Predicate::TRUE),
        Route::Replace => (incoming.now.clone(), Predicate::TRUE),
        _ => (load.changes(), !is_labelled(&["deleted", "missing"])),
    };
    plan.write.extend(keys::count_unknown(load, &rows, &is_written));
    if let Some(recipe) = plan.undo.as_mut().filter(|_| load.route == Route::Events) {
        events::complete_recipe(load, recipe);
    }
    // The rows that `replace` has removed go by the old key, and may not fit the index of one that lacks a part of it.
    if let Some((recipe, old_key)) = plan.undo.as_mut().zip(load.design.fit.edited_key.as_ref())
        && load.route == Route::Replace
        && !old_key.iter().all(|column| load.table.key.contains(column))
    {
        recipe.key = old_key.iter().map(|column| column.name.clone()).collect();
    }
    Ok(())
}

/// What a target needs besides its rows. It comes first in `finish`, while a failing index can still be diagnosed.
fn tend_target(plan: &mut Plan, load: &Load) -> Result<()> {
    let (design, table) = (load.design, &load.design.fit.table);
    if let Some(sequence) = design.sequence.as_ref().filter(|sequence| sequence.last_value < table.highest_key) {
        let (name, highest) = (&sequence.name, table.highest_key);
        let sql = format!("SELECT setval({}, {highest}) FROM {name} WHERE last_value <= {highest}", literal(name));
        plan.stage.push(Action::new(
            "advance_keys",
            "No key is issued twice, even by a sequence that was restarted.",
            sql,
        ));
    }
    if !design.fit.exists {
        plan.finish.splice(0..0, indexes::own(table));
    }
    if design.may_be_replicated && !design.fit.exists && !indexes::has_primary_key(table) {
        plan.finish.push(Action::identify(&table.whole));
    }
    plan.finish.extend(create::unknown_member(table, load.run.id)?);
    plan.finish.extend(indexes::listed(table)?);
    plan.finish.extend(keys::indexes(load));
    let analyzed = format!("(SKIP_LOCKED) {}", table.whole);
    let analysis = load.workspace.analyze(&analyzed);
    if design.target_rows == 0 && load.run.batch.complete {
        plan.finish.extend(analysis);
    } else if load.run.is_last() && analysis.is_some() {
        let purpose = "If a tenth of the rows have changed, do not leave the next query to stale statistics.";
        plan.finish.push(Action::new("reanalyze", purpose, format!("ANALYZE {analyzed}")).with(Effect::Reanalyze));
    }
    Ok(())
}

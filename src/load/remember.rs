//! What a run leaves in the catalog: its checkpoint, and what is still to be read.

use chrono::Utc;
use itertools::Itertools;
use sqlx::PgConnection;

use super::course::Course;
use super::executor::Outcome;
use super::prepare::Prepared;
use super::resume::Resumption;
use crate::catalog::targets::TargetState;
use crate::error::Result;
use crate::model::checkpoint::Checkpoint;
use crate::model::journal::Seen;
use crate::model::report::Progress;
use crate::model::store::Store;
use crate::model::task::Task;
use crate::plan::Design;
use crate::plan::journal::Side;
use crate::source::Reading;
use crate::spec::{Missing, Rows, Step};
use crate::sql::Predicate;
use crate::warehouse::{self, survey};
use crate::{catalog, introspect};

/// Before the load: empties the stores that no longer tell of the target's rows.
pub async fn clear_stale(conn: &mut PgConnection, prepared: &Prepared) -> Result<()> {
    let (design, unit) = (&prepared.design, &prepared.unit);
    let is_stale = |store: &Store| match store {
        // They are a record of their runs.
        Store::Rejects | Store::Runs => false,
        // They are their source's.
        Store::Inbox | Store::ChangeTable => false,
        _ if prepared.starts_afresh => true,
        // Events that a job no longer reads would be out of date if it went back to them.
        Store::Events => design.events.is_some() && design.job.source.rows != Rows::Events,
        Store::RowIndex if unit.follows_rows() => design.indexed_by != Some(unit.columns()),
        Store::RowIndex => design.is_new_to_target,
        Store::Undo | Store::Pending | Store::Unfilled | Store::Journal | Store::Ledger => false,
    };
    if prepared.starts_afresh {
        catalog::targets::forget_last_loads(conn, prepared.found.id, !design.fit.exists).await?;
    }
    // A target that has only now been given its id has nothing stored.
    let stale = Store::ALL.into_iter().filter(|_| prepared.state.id != 0).filter(is_stale);
    catalog::stores::clear(conn, prepared.found.id, stale.collect::<Vec<_>>()).await
}

pub struct Loaded<'a> {
    pub prepared: &'a Prepared,
    pub resumption: &'a Resumption<'a>,
    pub reading: &'a Reading,
    pub outcome: &'a Outcome,
    pub course: &'a mut Course,
}

pub async fn remember(conn: &mut PgConnection, task: &Task, loaded: Loaded<'_>, progress: &Progress) -> Result<()> {
    let Loaded { prepared, resumption, reading, outcome, course } = loaded;
    let Prepared { design, found, state, unit, .. } = prepared;
    let (storage, has_rows, highest_key) = match found.shape.as_ref().filter(|_| !outcome.changed) {
        Some(shape) => (shape.storage.clone(), found.rows > 0, found.highest_key),
        None => {
            let shape = introspect::table(conn, &found.name).await?.ok_or(sqlx::Error::RowNotFound)?;
            let contents =
                survey::contents(conn, &design.job.target, &shape, &design.fit.table.is_in_slice("target"), 1).await?;
            (shape.storage, contents.rows > 0, found.highest_key.max(contents.highest_key))
        }
    };
    let reads_pending = if reading.parcel.is_some() {
        reading.batch.complete && !reading.batch.has_gap
    } else {
        resumption.reads_pending()
    };
    if resumption.keeps_pending() && (outcome.rejected || reads_pending) {
        catalog::pending::follow_rejects(conn, found.id, task.run_id, reads_pending).await?;
    }
    let is_indexed = unit.follows_rows() && (reading.batch.complete || design.indexed_by == Some(unit.columns()));
    let (job, now, last) = (&task.job, Utc::now(), state.checkpoint.as_ref());
    let read_in_full_at = last.filter(|_| !reading.batch.complete).and_then(|last| last.read_in_full_at);
    // Nothing vacuums within a run, so every later batch would have to pass each version of the target's catalog row.
    let is_sparing = design.short_cuts.allowed() && job.transform.is_empty() && !course.is_first() && !course.is_last();
    if outcome.changed
        || outcome.rows_added > 0
        || design.fit.is_rekeying()
        || (prepared.starts_afresh && last.is_some_and(|last| last.target_has_rows))
    {
        let columns = found.journal.columns(&design.fit.table.shape);
        let was_unjournaled = std::mem::replace(&mut course.is_unjournaled, columns.is_empty());
        if !(is_sparing && was_unjournaled && columns.is_empty()) {
            catalog::journal::take_turn(conn, found.journal.id, outcome.journaled.map(|rows| (columns, rows))).await?;
        }
    }
    let news = &resumption.news;
    let is_idle = progress.update(|report| report.rows.read) == 0 && news.members.is_empty();
    let mut seen = if is_idle { news.seen.clone() } else { news.confirmed(conn, progress).await? };
    note_placeholders(conn, prepared, &mut seen).await?;
    let is_news = design.is_new_to_target || last.is_none_or(|last| last.seen != seen);
    if is_news && !resumption.is_backfill() {
        catalog::journal::follow(conn, found.id, &seen.turns, &news.watched).await?;
    }
    let next = Checkpoint {
        seen,
        warehouse_uptime: prepared.warehouse_uptime.clone(),
        labels: design.labels(),
        read_in_full_at: read_in_full_at.or(Some(now)),
        definition: Some(prepared.definition.clone()),
        target: storage,
        target_has_rows: has_rows,
        source: reading.next.clone(),
        indexed_by: is_indexed.then(|| unit.columns()),
        void: None,
    };
    if job.reconciles_by_default(next.source.is_blind || last.is_some_and(|last| last.source.is_blind)) {
        let tick = job.next_reconcile(&task.job_name, next.source.is_blind, now);
        catalog::jobs::plan_reconcile(conn, &task.job_name, tick, next.reconcile_due(job)).await?;
    }
    // A backfill leaves the position, and whatever stands against trusting it.
    let checkpoint = match resumption.is_backfill() {
        true => state.checkpoint.clone().map(|last| Checkpoint {
            definition: last.definition,
            source: last.source.overtaken(),
            seen: last.seen,
            void: resumption.doubt.clone(),
            ..next
        }),
        false => Some(next),
    };
    let layout = if resumption.reads_all() && !reading.parcel.is_some_and(|parcel| parcel.is_wanting) {
        design.fit.filled_layout(&design.job, task.run_id)
    } else {
        design.fit.layout.clone()
    };
    if !design.fit.exists && found.occupancy.is_loaded {
        catalog::targets::restart_other_slices(conn, found.id, &layout).await?;
    }
    let is_saved = checkpoint.as_ref().zip(last).is_some_and(|(next, last)| next.is_only_a_later_file_than(last));
    if is_sparing && is_saved && design.sequence.is_some() && state.layout.as_ref() == Some(&layout) {
        return Ok(());
    }
    let state = TargetState { id: found.id, layout: Some(layout), checkpoint, highest_key, ..TargetState::default() };
    catalog::targets::save(conn, &task.job_name, task.run_id, &state).await
}

/// Placeholders draw on their dimension's surrogate keys, and are a turn of its own.
async fn note_placeholders(conn: &mut PgConnection, prepared: &Prepared, seen: &mut Seen) -> Result<()> {
    let Design { job, context, .. } = &prepared.design;
    let infers =
        |at: &usize| matches!(&job.transform[*at], Step::Lookup(lookup) if lookup.missing == Some(Missing::Infer));
    let dimensions = context.dimensions.iter().filter(|(at, _)| infers(at)).map(|(_, dimension)| dimension);
    for dimension in dimensions.unique_by(|dimension| dimension.table.journal.id) {
        let table = &dimension.table;
        let highest_key = survey::contents(conn, &table.spec, &table.shape, &Predicate::TRUE, 1).await?.highest_key;
        if highest_key <= table.highest_key {
            continue;
        }
        catalog::targets::raise_highest_key(conn, table.journal.id, highest_key).await?;
        let is_new = format!("{} > {}", dimension.surrogate().of("target"), table.highest_key).into();
        let mut entry = None;
        if let Some(action) = table.scribe().note(Side::After, (&table.whole, "target"), &is_new) {
            entry = Some((table.journal.columns(&table.shape), warehouse::execute(conn, &action.sql).await?));
        }
        catalog::journal::take_turn(conn, table.journal.id, entry).await?;
        // They are no news to the lookups that made them.
        let is_only_inferred =
            context.dimensions.iter().all(|(at, other)| other.table.name != table.name || infers(at))
                && context.joined.values().all(|joined| joined.name != table.shape.name);
        seen.turns.entry(table.journal.id).and_modify(|turn| *turn += i64::from(is_only_inferred));
    }
    Ok(())
}

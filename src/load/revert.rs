//! Putting a target and its checkpoint back as they were before a run.

use chrono::{DateTime, Utc};
use itertools::Itertools;
use sqlx::postgres::PgRow;
use sqlx::{PgConnection, Row};

use super::loader::Loader;
use super::prepare::{self, starts_afresh};
use super::record::{application, commit, record};
use crate::catalog::targets::{KeyHolder, TargetState};
use crate::catalog::undo::Undo;
use crate::error::{Code, Error, Result};
use crate::model::answers::RevertEffect;
use crate::model::checkpoint::Checkpoint;
use crate::model::journal::MOST_JOURNALED;
use crate::model::layout::{KnownColumn, Layout};
use crate::model::recipe::{Recipe, Written};
use crate::model::report::{Phase, Progress};
use crate::model::shape::Shape;
use crate::model::task::Task;
use crate::plan::revert::{KeyColumn, Revert};
use crate::plan::target::Found;
use crate::plan::{Action, Effect};
use crate::spec::{Bookkeeping, Cleanup, Job, Roster};
use crate::sql::{TableName, find_name};
use crate::warehouse::lock::Intent;
use crate::warehouse::{self, number, slices, survey};
use crate::{catalog, introspect};

/// A revert that has passed every check.
struct Reversal {
    undo: Undo,
    found: Found,
    revert: Revert,
    effect: RevertEffect,
    read_in_full_at: Option<DateTime<Utc>>,
    /// Why the next run must read everything as it is.
    standing_void: Option<String>,
}

fn refusal(run_id: i64, reason: impl std::fmt::Display) -> Error {
    Error::new(Code::Conflict, format!("run {run_id} cannot be reverted: {reason}"))
}

impl Loader {
    /// `Code::Conflict`, with the reason, if the run cannot be reverted now.
    pub async fn revert_effect(&self, name: &str, job: &Job, run_id: i64) -> Result<RevertEffect> {
        let mut conn = self.connect().await?;
        warehouse::begin(&mut conn, job.extract.zone(), "siltline preview").await?;
        let reversal = examine(&mut conn, name, job, run_id, &Progress::default()).await;
        warehouse::end(conn).await?;
        Ok(reversal?.effect)
    }
}

pub async fn revert(conn: &mut PgConnection, task: &Task, run_id: i64, progress: &Progress) -> Result<()> {
    let (name, job) = (&task.job_name, &task.job);
    warehouse::begin(conn, job.extract.zone(), &application(task)).await?;
    prepare::lock(conn, job, &[Intent::Write, Intent::RemoveKeys]).await?;
    let Reversal { undo, found, mut revert, effect, read_in_full_at, standing_void } =
        examine(conn, name, job, run_id, progress).await?;
    if !catalog::undo::take(conn, name, run_id).await? {
        return Err(refusal(run_id, "its undo record has just expired"));
    }
    progress.enter(Phase::Writing);
    let is_few = effect.rows_removed + 2 * effect.rows_restored <= MOST_JOURNALED;
    revert.apply.retain(|action| is_few || !matches!(action.effect, Effect::Journal));
    let journaled = execute(conn, &revert.apply, progress).await?;
    let columns = found.shape.iter().flat_map(|shape| found.journal.columns(shape)).collect();
    catalog::journal::take_turn(conn, found.journal.id, journaled.map(|rows| (columns, rows))).await?;
    let turns = undo.checkpoint.as_ref().map(|earlier| earlier.seen.turns.clone()).unwrap_or_default();
    catalog::journal::rewind(conn, found.id, &turns).await?;
    let stale = dependants(conn, name).await?;
    if !stale.is_empty() {
        progress.warn(format!(
            "this makes {} stale, until run again",
            stale.iter().map(|name| format!("`{name}`")).join(", ")
        ));
    }
    progress.update(|report| (report.rows.deleted, report.rows.updated) = (effect.rows_removed, effect.rows_restored));

    let is_cleaned = job.extract.cleanup == Some(Cleanup::Delete);
    let void = is_cleaned.then(|| format!("the log rows that run {run_id} read were deleted before it was reverted"));
    let is_other_read = |earlier: &Checkpoint| earlier.read_in_full_at.is_some_and(|at| Some(at) != read_in_full_at);
    let had_read_all = undo.checkpoint.as_ref().is_some_and(is_other_read) && !job.extract.reads_whole();
    let void = void.or_else(|| {
        had_read_all.then(|| format!("run {run_id}, which was reverted, may have found what only a full read can"))
    });
    let void = void.or(standing_void);
    // The row index has no undo, so it no longer tells of the rows as of the checkpoint.
    let checkpoint =
        undo.checkpoint.map(|earlier| Checkpoint { void: earlier.void.clone().or(void), indexed_by: None, ..earlier });
    // A column that was excluded under a name that it has had since stays out.
    let layout = match (undo.layout, found.layout) {
        (Some(earlier), Some(now)) if earlier.source == now.source => {
            Some(Layout { excluded: now.excluded, ..earlier })
        }
        (earlier, now) => earlier.or(now),
    };
    catalog::stores::revert(conn, found.id, run_id).await?;
    let state =
        TargetState { id: found.id, layout, checkpoint, highest_key: found.highest_key, ..TargetState::default() };
    catalog::targets::save(conn, name, task.run_id, &state).await?;
    commit(conn, task, progress).await
}

/// Returns how many rows the journal got, if it got any statement.
async fn execute(conn: &mut PgConnection, actions: &[Action], progress: &Progress) -> Result<Option<i64>> {
    let mut journaled = None;
    for action in actions {
        let work = async {
            match action.effect {
                Effect::Analyze => warehouse::analyze(conn, &action.sql).await.map(|()| None),
                _ => warehouse::execute(conn, &action.sql).await.map(Some),
            }
        };
        let rows = record(progress, action, work).await?;
        if matches!(action.effect, Effect::Journal) {
            *journaled.get_or_insert(0) += rows;
        }
    }
    Ok(journaled)
}

async fn dependants(conn: &mut PgConnection, name: &str) -> Result<Vec<String>> {
    let jobs = catalog::jobs::definitions(conn).await?;
    let roster = Roster::new(jobs.iter().map(|(name, job)| (&**name, job)));
    let needs_it = |(other, job): &&(String, Job)| other != name && roster.needs(job).iter().any(|need| need.0 == name);
    Ok(jobs.iter().filter(needs_it).map(|(other, _)| other.clone()).collect())
}

async fn examine(conn: &mut PgConnection, name: &str, job: &Job, run_id: i64, progress: &Progress) -> Result<Reversal> {
    let undo = newest(conn, name, run_id).await?;
    let Some(recipe) = &undo.recipe else { return Err(refusal(run_id, "its job had `target.undo` off")) };
    let (found, state) = survey::target(conn, name, &job.target).await?;
    if recipe.table != found.name {
        return Err(refusal(run_id, format!("it loaded {}, which is no longer the job's target", recipe.table)));
    }
    if recipe.slice.identity() != job.target.slice.identity() {
        return Err(refusal(run_id, "the job's slice has changed since"));
    }
    let Some(shape) = found.shape.as_ref().filter(|_| !starts_afresh(&found, &state)) else {
        return Err(refusal(run_id, format!("{} has been dropped or emptied since", found.name)));
    };
    if recipe.columns != Recipe::definitions(shape) {
        return Err(refusal(run_id, format!("the columns of {} have changed since", found.name)));
    }
    let key = found.layout.as_ref().and_then(|layout| layout.key.as_ref());
    if key.is_some_and(|key| key.len() != recipe.key.len() || key.iter().any(|name| !recipe.key.contains(name))) {
        return Err(refusal(run_id, format!("the key of {} has changed since", found.name)));
    }
    let revert =
        Revert::new(recipe, &job.target, (&found, shape, &slices::rows_of(&recipe.slice, shape, None)), run_id)?;
    execute(conn, &revert.prepare, progress).await?;
    let rows_removed = number(&ask_of_added(conn, &revert.count_removed()).await?)?;
    // A table that came from another installation may hold this run's id already.
    if recipe.written != Written::OfKeys && rows_removed > undo.rows_added {
        return Err(refusal(run_id, format!("{} holds rows with its id that it did not write", found.name)));
    }
    for holder in catalog::targets::key_holders(conn, &job.target.table).await? {
        if let Some(taker) = taker(conn, &holder, &revert).await? {
            let reason = format!("run {taker} of `{}` took surrogate keys that the revert would remove", holder.job);
            return Err(refusal(run_id, reason).hint(format!("Revert run {taker} first.")));
        }
    }
    for known in undo.layout.iter().flat_map(|layout| &layout.columns) {
        if let Some(dimension) = lost_keys(conn, known, shape, &revert).await? {
            let reason = format!("it would give `{}` keys that `{dimension}` no longer has", known.name);
            return Err(
                refusal(run_id, reason).hint(format!("If a load of `{dimension}` removed them, revert that first."))
            );
        }
    }
    let rows_restored = number(&warehouse::fetch(conn, &revert.count_restored).await?)?;
    let effect = RevertEffect { rows_removed, rows_restored };
    let (read_in_full_at, standing_void) =
        state.checkpoint.map(|last| (last.read_in_full_at, last.void)).unwrap_or_default();
    Ok(Reversal { undo, found, revert, effect, read_in_full_at, standing_void })
}

async fn newest(conn: &mut PgConnection, name: &str, run_id: i64) -> Result<Undo> {
    let is_kept = catalog::undo::exists(conn, run_id).await?;
    match catalog::undo::newest(conn, name, run_id).await?.filter(|_| is_kept) {
        Some(undo) if undo.run_id == run_id => Ok(undo),
        Some(undo) => Err(refusal(run_id, format!("run {} has changed the target since", undo.run_id))
            .hint(format!("Revert run {} first: going back is done step by step.", undo.run_id))),
        None => Err(refusal(
            run_id,
            "it loaded no change, is reverted already, or is too old for its undo record to be kept",
        )),
    }
}

async fn ask_of_added(conn: &mut PgConnection, sql: &str) -> Result<Vec<PgRow>> {
    let [before, after] = Revert::around_added();
    warehouse::execute(conn, &before.sql).await?;
    let rows = warehouse::fetch(conn, sql).await?;
    warehouse::execute(conn, &after.sql).await?;
    Ok(rows)
}

/// The newest run that put a key which the revert would remove into the holder's column.
async fn taker(conn: &mut PgConnection, holder: &KeyHolder, revert: &Revert) -> Result<Option<i64>> {
    let table = TableName::new(&holder.schema_name, &holder.table_name);
    let Some(shape) = introspect::table(conn, &table).await? else { return Ok(None) };
    let column = |name: &str| find_name(name, &shape.columns, |column| &column.name);
    let Some(key_column) = column(&holder.column_name) else { return Ok(None) };
    let job = catalog::jobs::definition(conn, &holder.job).await?;
    let stamp = job.and_then(|job| job.target.name_of(Bookkeeping::RunId)).and_then(|name| column(&name));
    let Some(sql) =
        revert.newest_taker(&KeyColumn { table: &table, column: key_column, stamp, last_run_id: holder.run_id })
    else {
        return Ok(None);
    };
    Ok(ask_of_added(conn, &sql).await?.first().ok_or(sqlx::Error::RowNotFound)?.try_get(0)?)
}

/// The dimension, if the revert would bring back keys of it that point at nothing, and that no row holds now.
async fn lost_keys<'a>(
    conn: &mut PgConnection,
    known: &'a KnownColumn,
    shape: &Shape,
    revert: &Revert,
) -> Result<Option<&'a str>> {
    let Some(name) = known.keys_of.as_deref() else { return Ok(None) };
    let Some(Job { target, .. }) = catalog::jobs::definition(conn, name).await? else { return Ok(None) };
    let dimension = survey::shape(conn, &target).await?;
    let places = [(dimension.as_ref(), target.name_of(Bookkeeping::Key)), (Some(shape), Some(known.name.clone()))];
    let places = places.iter().filter_map(|(shape, column)| {
        let shape = (*shape)?;
        shape.name.as_ref().zip(find_name(column.as_ref()?, &shape.columns, |column| &column.name))
    });
    let places = places.collect_vec();
    let Some((_, own)) = places.last() else { return Ok(None) };
    // The target is the larger table, so it is read only if the dimension lacks a key.
    for count in 1..=places.len() {
        let Some(sql) = revert.restores_other_than(&own.name, &places[..count]) else { return Ok(None) };
        if warehouse::fetch(conn, &sql).await?.is_empty() {
            return Ok(None);
        }
    }
    Ok(Some(name))
}

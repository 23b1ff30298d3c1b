//! What a load owes to the keys that were erased, beyond leaving their values out.

use itertools::Itertools;
use sqlx::PgConnection;

use super::captured::Captures;
use crate::catalog;
use crate::error::{Code, Error, Result};
use crate::load::loader::Loader;
use crate::load::prepare::Prepared;
use crate::model::batch::Batch;
use crate::model::erasure::{ErasedKey, Erasure, Remembered};
use crate::model::report::{Progress, Warning};
use crate::model::task::Task;
use crate::plan::Design;
use crate::plan::erasure::filter::ERASE_AGAIN;
use crate::plan::masking::derived_from;

/// An error that arises before erased rows are left out may quote one, and nothing tells whether it does.
pub fn withhold(error: Error) -> Error {
    let is_later = matches!(
        error.code,
        Code::DuplicateKey | Code::NullKey | Code::CheckFailed | Code::KeyStepExhausted | Code::Drift
    );
    match error.values.is_some() && !is_later {
        true => {
            Error { values: None, message: format!("{} (not quoted, since it may be erased)", error.message), ..error }
        }
        false => error,
    }
}

/// Nor does anything tell whose values a warning quotes.
pub fn unquote(progress: &Progress) {
    progress.update(|report| report.warnings.iter_mut().for_each(|said| *said = Warning::Plain(said.text(false))));
}

/// Holds a job that may have been edited to its erasures.
pub fn uphold(design: &mut Design) -> Result<()> {
    let mut erasures = design.fit.table.erasures.clone();
    for Erasure { extent, .. } in erasures.iter_mut().filter(|erasure| erasure.is_own) {
        let (layout, fields) = (&design.fit.layout, &design.fit.table.fields);
        for (at, form) in
            extent.key.iter().zip(&extent.forms).filter_map(|(key, form)| Some((key.place(layout)?, form)))
        {
            let (known, ty) = (&layout.columns[at], &fields[at].column.ty);
            // Text has many spellings of a value of another type, and only one of them was remembered.
            let change = match () {
                () if form.ty.is_text() && !ty.is_text() && !ty.is("citext") => format!("is now {ty}"),
                () if form.is_copy.is_some_and(|was| was != known.is_copy(&design.job)) => {
                    "is now worked out in another way".to_owned()
                }
                () => continue,
            };
            let message = format!("keys were erased by `{}`, which {change}", known.name);
            return Err(Error::invalid_job("target.key", message).hint(ERASE_AGAIN));
        }
        // What a later step makes of an erased column is erased with it.
        let Some(places) = extent.places(layout).filter(|_| !design.job.transform.is_empty()) else { continue };
        let erased = places.iter().flat_map(|at| layout.columns[*at].source_names.last());
        let erased =
            erased.chain(extent.columns.iter().flatten().flat_map(|column| &column.origin)).cloned().collect_vec();
        let is_new = |at: &usize| {
            !places.contains(at)
                && !extent.spared.iter().chain(&extent.key).any(|column| column.place(layout) == Some(*at))
        };
        let derived = derived_from(design, &erased)?.into_iter().filter(is_new);
        let derived = derived.filter(|at| !design.fit.table.key.contains(&fields[*at].column));
        let derived = derived.map(|at| Remembered::new(&layout.columns[at].name, Some(layout))).collect_vec();
        extent.columns.iter_mut().for_each(|columns| columns.extend(derived.clone()));
    }
    design.fit.table.erasures = erasures;
    Ok(())
}

/// Once the checkpoint is saved: scrubs the changes that were captured of erased keys, by the id of their erasure.
/// Says whether the source is to keep none of them for a revert.
pub async fn settle(
    (loader, conn): (&Loader, &mut PgConnection),
    task: &Task,
    Prepared { design, found, state, .. }: &Prepared,
    (batch, recaptured): (&Batch, &[(i64, Vec<ErasedKey>)]),
    progress: &Progress,
) -> Result<bool> {
    let table = &design.fit.table;
    let ids = table.own_erasures().map(|erasure| erasure.id).collect_vec();
    if !ids.is_empty() && (design.is_new_to_target || table.own_erasures().any(|erasure| erasure.slice.is_none())) {
        catalog::erasures::bind(conn, &ids, &task.job_name, found.id).await?;
    }
    let since = state.checkpoint.as_ref().map(|last| &last.source.position);
    let captures =
        Captures { loader, name: &task.job_name, job: &design.job, layout: &design.fit.layout, since, is_load: true };
    // Such a read has passed the captured changes over, so which keys they have is not known.
    let is_blind = !ids.is_empty() && captures.store().is_some() && batch.complete && !batch.marks.sequence;
    let mut is_discarded = is_blind && captures.discard(conn, true).await?.is_discarded;
    for erasure in table.own_erasures().collect_vec() {
        let extent = erasure.extent.following(&design.fit.layout);
        if extent != erasure.extent || design.is_new_to_target {
            catalog::erasures::restate(conn, erasure.id, &extent).await?;
        }
        for name in erasure.extent.suspects(&design.fit.layout) {
            progress
                .warn(format!("`{name}` may be an erased column under a new name, so stays empty for the erased keys"));
        }
        let Some((_, keys)) = recaptured.iter().find(|(id, keys)| *id == erasure.id && !keys.is_empty()) else {
            continue;
        };
        match captures.scrub(conn, &erasure.extent, keys, true).await {
            Ok(outcome) => is_discarded |= outcome.is_discarded,
            // The load need not stop for that, since the change table can do without.
            Err(error) if matches!(error.code, Code::SourceError | Code::InvalidJob) && !error.passing => {
                progress.warn(format!(
                    "captured changes of erased keys could not be picked out, so none was kept: {error}"
                ));
                is_discarded = true;
            }
            Err(error) => return Err(error),
        }
    }
    Ok(is_discarded)
}

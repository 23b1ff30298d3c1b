//! What a load owes to the keys that were erased, beyond leaving their values out.

use itertools::Itertools;
use sqlx::PgConnection;

use super::captured::Captures;
use crate::catalog;
use crate::error::{Code, Error, Result};
use crate::load::loader::Loader;
use crate::load::prepare::Prepared;
use crate::model::batch::Batch;
use crate::model::erasure::ErasedKey;
use crate::model::report::{Progress, Warning};
use crate::model::task::Task;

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
    if !ids.is_empty() && batch.complete {
        // The source's table may be a new one.
        catalog::scrub::discard_unread(conn).await?;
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

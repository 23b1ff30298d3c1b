//! Where a run takes up from the last one, and what it leaves for the next.

use itertools::Itertools;
use sqlx::PgConnection;

use super::prepare::Prepared;
use crate::catalog;
use crate::error::Result;
use crate::model::checkpoint::{Checkpoint, SourceMark};
use crate::model::shape::{Column, Storage};
use crate::model::task::{Mode, RunRequest};
use crate::source::Request;
use crate::spec::MethodName;

/// Beyond this many rejected keys, reading everything is the simpler way to read them again.
const MOST_RETRIES: usize = 10_000;

/// What a run asks of its source.
pub struct Order<'a> {
    prepared: &'a Prepared,
    run: &'a RunRequest,
    reader: &'a str,
    own_transaction: (&'a str, &'a str),
    columns: Vec<Column>,
    key: Vec<String>,
    retry_by: Vec<String>,
    /// Why the checkpoint cannot be trusted.
    doubt: Option<String>,
}

/// The target as a run leaves it.
pub struct Aftermath {
    pub storage: Storage,
    pub has_rows: bool,
}

impl<'a> Order<'a> {
    pub fn new(
        prepared: &'a Prepared,
        run: &'a RunRequest,
        reader: &'a str,
        own_transaction: (&'a str, &'a str),
    ) -> Result<Self> {
        let design = &prepared.design;
        let (columns, key, retry_by) = (design.read(), design.source_key(), design.retry_by()?);
        Ok(Self { prepared, run, reader, own_transaction, columns, key, retry_by, doubt: doubt(prepared) })
    }

    fn last(&self) -> Option<&'a Checkpoint> {
        self.prepared.memory.checkpoint.as_ref()
    }

    fn is_backfill(&self) -> bool {
        self.run.window.is_some()
    }

    fn is_incremental(&self) -> bool {
        self.prepared.design.job.extract.method != MethodName::Full
    }

    pub fn request(&self) -> Request<'_> {
        let design = &self.prepared.design;
        let everything = !self.is_backfill() && (self.run.mode != Mode::Load || self.doubt.is_some());
        let retried = self.last().filter(|_| !everything && !self.is_backfill());
        Request {
            reader: self.reader,
            job: &design.job,
            run: self.run,
            shape: &design.source,
            columns: &self.columns,
            key: &self.key,
            retry_by: &self.retry_by,
            retry: retried.map_or(&[], |last| &last.retry),
            revisit: retried.map_or(&[], |last| &last.revisit),
            previous: self.last().map(|last| &last.source),
            everything,
            own_transaction: self.own_transaction,
            sorted: design.may_sift(),
        }
    }

    /// Says why an incremental job reads everything, if it was not asked to.
    pub fn warning(&self) -> Option<String> {
        let unasked = self.is_incremental() && self.run.mode == Mode::Load && !self.is_backfill();
        self.doubt.as_ref().filter(|_| unasked).map(|reason| format!("{reason}, so this run read everything"))
    }

    /// Whether the run read all that the job ever reads.
    pub fn reads_all(&self) -> bool {
        !self.is_backfill() && (self.request().everything || self.last().is_none() || !self.is_incremental())
    }

    /// `rejecting_run` is the run's id, if it set rows aside.
    pub async fn next_checkpoint(
        &self,
        conn: &mut PgConnection,
        source: SourceMark,
        target: Aftermath,
        rejecting_run: Option<i64>,
    ) -> Result<Option<Checkpoint>> {
        let (mut retry, mut revisit) = (Vec::new(), Vec::new());
        if let Some(run_id) = rejecting_run.filter(|_| self.is_incremental()) {
            retry = catalog::rejects::retries(conn, run_id, MOST_RETRIES as i64 + 1).await?;
            revisit = catalog::rejects::revisits(conn, run_id, MOST_RETRIES as i64 + 1).await?;
        }
        let (mut definition, mut source, mut void) = (self.prepared.definition.clone(), source, None);
        if self.is_backfill() {
            let Some(last) = self.last().cloned() else { return Ok(None) };
            retry = retry.into_iter().chain(last.retry).unique().collect();
            revisit = revisit.into_iter().chain(last.revisit).unique().collect();
            (definition, source, void) = (last.definition, last.source, self.doubt.clone());
        }
        if retry.len() + revisit.len() > MOST_RETRIES || retry.iter().any(Vec::is_empty) {
            (retry, revisit) = Default::default();
            void = Some("the rows that the last run rejected could not be picked out in the source".to_owned());
        }
        Ok(Some(Checkpoint {
            definition,
            target: target.storage,
            target_has_rows: target.has_rows,
            source,
            retry,
            revisit,
            void,
        }))
    }
}

fn doubt(prepared: &Prepared) -> Option<String> {
    let (found, last) = (&prepared.found, prepared.memory.checkpoint.as_ref()?);
    let Some(shape) = &found.shape else { return Some(format!("the target {} was dropped", found.name)) };
    if !shape.storage.continues(&last.target) {
        return Some(format!("the target {} was replaced, truncated or rewritten", found.name));
    }
    if last.target_has_rows && found.rows == 0 {
        return Some(format!("the target {} was emptied", found.name));
    }
    if let Some(part) = prepared.definition.edited_since(&last.definition) {
        return Some(format!("the job's `{part}` was edited"));
    }
    let unfilled = prepared.design.fit.layout.owes_fill();
    last.void.clone().or_else(|| unfilled.then(|| "a column has to be filled".to_owned()))
}

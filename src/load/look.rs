//! Whether a continuous job has something to load. Looking writes nothing, and leaves no record.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use futures_util::TryStreamExt;
use sqlx::PgConnection;

use super::loader::Loader;
use super::prepare;
use super::resume::Resumption;
use crate::catalog;
use crate::error::Result;
use crate::model::batch::Scope;
use crate::model::report::Progress;
use crate::model::task::RunRequest;
use crate::source::{Extractor, Format, Reading, Request, RowStream};
use crate::spec::{Cleanup, Job, MethodName};
use crate::sql::binary::binary_rows;
use crate::warehouse;

const APPLICATION: &str = "siltline look";
/// Of more rows than this, a look can only tell whether they are the very same.
const MOST_ROWS: usize = 100_000;

/// What the last look found. A watermark brings rows again while they lie in its `lookback`, and a fence while it is held up.
#[derive(Default)]
pub struct Glimpse {
    hasher: RandomState,
    found: Found,
}

#[derive(Default)]
struct Found {
    /// The hashes of the first rows, and the sum of all.
    rows: HashSet<u64>,
    sum: u64,
    /// See `Reading`. A row may have changed back to what was found, after a run loaded what it was in between.
    highest: Option<String>,
}

impl Found {
    fn add(&mut self, hash: u64) {
        self.sum = self.sum.wrapping_add(hash);
        if !self.is_full() {
            self.rows.insert(hash);
        }
    }

    fn is_full(&self) -> bool {
        self.rows.len() > MOST_ROWS
    }
}

impl Glimpse {
    /// Adds the rows to `found`, and says whether that is all of them. A flood is news, unless one was found before.
    async fn take(&self, mut rows: RowStream<'_>, format: Format, found: &mut Found) -> Result<bool> {
        while let Some(chunk) = rows.chunks.try_next().await? {
            match format {
                Format::Binary => binary_rows(chunk).for_each(|row| found.add(self.hasher.hash_one(row))),
                Format::Text => {
                    chunk.split_inclusive(|byte| *byte == b'\n').for_each(|row| found.add(self.hasher.hash_one(row)))
                }
            }
            if found.is_full() && !self.found.is_full() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn has_new_rows(&mut self, source: &mut dyn Extractor, reading: &Reading) -> Result<bool> {
        let mut found = Found { highest: reading.highest.clone(), ..Found::default() };
        let is_all = (!reading.lists_changes || self.take(source.changes()?, reading.format, &mut found).await?)
            && self.take(source.rows(&[])?, reading.format, &mut found).await?;
        let last = &self.found;
        let is_known = if found.is_full() { found.sum == last.sum } else { found.rows.is_subset(&last.rows) };
        let is_news = !(found.rows.is_empty() || (is_all && is_known && found.highest == last.highest));
        self.found = found;
        Ok(is_news)
    }

    /// What was found may still have to be loaded.
    pub fn forget(&mut self) {
        self.found = Found::default();
    }
}

impl Loader {
    /// `conn` is fit for another look unless this one fails.
    pub async fn has_news(&self, conn: &mut PgConnection, name: &str, job: &Job, last: &mut Glimpse) -> Result<bool> {
        let _turn = self.source_turn(&job.source.connection).await?;
        let mut source = self.open(conn, (name, job), None).await?.source;
        if source.batches() == 0 {
            return Ok(false);
        }
        let shapes = prepare::describe(&mut *source, job).await?;
        let transaction = warehouse::begin(conn, job.extract.zone(), APPLICATION).await?;
        let prepared = prepare::prepare(conn, (name, job), &shapes, self.short_cuts, false).await?;
        let (request, progress) = (RunRequest { dry_run: true, ..RunRequest::default() }, Progress::default());
        let mut resumption =
            Resumption::new(conn, name, &prepared, &request, (&transaction, APPLICATION), Some(&progress)).await?;
        resumption.overlook_rejects();
        // These bring no row again that a load has seen.
        let is_exact = job.extract.method.captures() || job.extract.cleanup == Some(Cleanup::Delete);
        if is_exact || catalog::looks::is_reverted(&mut *conn, name).await? {
            last.forget();
        }
        let is_news = match resumption.last() {
            last if job.source.files.is_some() => {
                let parcel = source.read(resumption.request(), &progress).await?.and_then(|reading| reading.parcel);
                parcel.is_none_or(|parcel| parcel.has_news || !resumption.news.is_quiet(last))
            }
            Some(checkpoint) if !resumption.reads_all() && checkpoint.seen == resumption.news.seen => {
                match source.read(Request { may_lag: true, ..resumption.request() }, &progress).await? {
                    None => true,
                    Some(reading) if reading.batch.scope == Scope::Nothing => {
                        last.forget();
                        false
                    }
                    Some(reading) if reading.batch.complete || reading.batch.images.is_some() => true,
                    // A window's rows are due when it closes.
                    Some(reading) if job.extract.method == MethodName::Window => {
                        reading.next.position.shown() != checkpoint.source.position.shown()
                    }
                    Some(reading) => last.has_new_rows(&mut *source, &reading).await?,
                }
            }
            _ => true,
        };
        warehouse::execute(conn, "ROLLBACK").await?;
        source.close().await;
        Ok(is_news)
    }
}

//! Whether a continuous job has something to load. Looking writes nothing, and leaves no record.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use futures_util::TryStreamExt;
use sqlx::PgConnection;

use super::loader::Loader;
use super::prepare;
use super::resume::Resumption;
use crate::error::Result;
use crate::model::report::Progress;
use crate::model::task::RunRequest;
use crate::source::{Extractor, Format, Reading, Request, RowStream};
use crate::spec::{Job, MethodName};
use crate::sql::binary::binary_rows;
use crate::warehouse;

const APPLICATION: &str = "siltline look";
/// A look that finds more rows than this takes them for news.
const MOST_ROWS: usize = 100_000;

/// The rows that the last look found. A watermark brings rows again while they lie in its `lookback`, and a fence while
/// it is held up.
#[derive(Default)]
pub struct Glimpse {
    hasher: RandomState,
    rows: HashSet<u64>,
}

impl Glimpse {
    /// Adds the rows to `found`, and says whether that is all of them.
    async fn take(&self, mut rows: RowStream<'_>, format: Format, found: &mut HashSet<u64>) -> Result<bool> {
        while let Some(chunk) = rows.chunks.try_next().await? {
            match format {
                Format::Binary => found.extend(binary_rows(chunk).map(|row| self.hasher.hash_one(row))),
                Format::Text => {
                    found.extend(chunk.split_inclusive(|byte| *byte == b'\n').map(|row| self.hasher.hash_one(row)))
                }
            }
            if found.len() > MOST_ROWS {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn has_new_rows(&mut self, source: &mut dyn Extractor, reading: &Reading) -> Result<bool> {
        let mut found = HashSet::new();
        let is_all = (!reading.lists_changes || self.take(source.changes()?, reading.format, &mut found).await?)
            && self.take(source.rows(&[])?, reading.format, &mut found).await?;
        let is_news = !(is_all && found.is_subset(&self.rows));
        self.rows = found;
        Ok(is_news)
    }

    /// After a run that did not succeed, what was found is still to be loaded.
    pub fn forget(&mut self) {
        self.rows.clear();
    }
}

impl Loader {
    /// `conn` is fit for another look unless this one fails.
    pub async fn has_news(&self, conn: &mut PgConnection, name: &str, job: &Job, last: &mut Glimpse) -> Result<bool> {
        let _turn = self.source_turn(&job.source.connection).await?;
        let mut source = self.extractor(&job.source.connection).await?;
        let shapes = prepare::describe(&mut *source, job).await?;
        let transaction = warehouse::begin(conn, job.extract.zone(), APPLICATION).await?;
        let prepared = prepare::prepare(conn, (name, job), &shapes, self.short_cuts, false).await?;
        let (request, progress) = (RunRequest { dry_run: true, ..RunRequest::default() }, Progress::default());
        let resumption =
            Resumption::new(conn, name, &prepared, &request, (&transaction, APPLICATION), Some(&progress)).await?;
        let is_news = match resumption.last() {
            Some(checkpoint) if !resumption.reads_all() && checkpoint.seen == resumption.news.seen => {
                // A reject is news once its row changes.
                match source.read(Request { pending: &[], may_lag: true, ..resumption.request() }, &progress).await? {
                    None => true,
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

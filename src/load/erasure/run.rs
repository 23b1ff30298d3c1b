//! A run that erases keys, or lets them back in. It is one transaction, which a dry run takes back.

use itertools::Itertools;
use sqlx::PgConnection;

use super::captured::Captures;
use super::dependants::downstream;
use super::eraser::{Eraser, report};
use super::request::spellings;
use super::subject::Subject;
use crate::catalog;
use crate::error::{Code, Error, Result};
use crate::load::loader::Loader;
use crate::load::prepare;
use crate::load::record::{application, commit};
use crate::model::erasure::{Erased, ErasedKey, Extent};
use crate::model::report::{Phase, Progress};
use crate::model::shape::Column;
use crate::model::store::Store;
use crate::model::task::{Mode, Task};
use crate::plan::erasure::digests;
use crate::plan::erasure::purge::{Among, Purge};
use crate::spec::{Job, Roster, Step};
use crate::warehouse::lock::{self, Intent};
use crate::warehouse::{self};

impl Loader {
    pub(in crate::load) async fn erase(&self, conn: &mut PgConnection, task: &Task, progress: &Progress) -> Result<()> {
        // What a server says of a failing statement may quote the very values.
        self.try_erase(conn, task, progress).await.map_err(|error| Error { values: None, ..error })
    }

    async fn try_erase(&self, conn: &mut PgConnection, task: &Task, progress: &Progress) -> Result<()> {
        warehouse::begin(conn, task.job.extract.zone(), &application(task)).await?;
        let jobs = lock_downstream(conn, &task.job).await?;
        let roster = Roster::new(jobs.iter().map(|(name, job)| (&**name, job)));
        let (names, is_for_all) = catalog::erasures::requested(conn, task.run_id).await?;
        progress.enter(Phase::Writing);
        if is_for_all {
            Eraser::new(conn, progress).unerase_all((&task.job_name, &task.job)).await?;
            return conclude(conn, task, progress).await;
        }
        let origin = self.origin(conn, task).await?;
        let mut eraser = Eraser::new(conn, progress);
        let read = eraser.take_keys(&origin.table, task.run_id).await?;
        progress.update(|report| report.rows.read = read);

        let mut captured = None;
        if task.request.mode == Mode::Unerase {
            eraser.unerase(&origin, names.as_deref()).await?;
        } else {
            let extent = eraser.erase(&roster, &origin, names.as_deref()).await?;
            captured = self.scrub_captures(&mut eraser, &origin, extent).await?;
        }
        if let Some(((extent, keys), captures)) = captured.zip(self.captures(&origin)).filter(|_| !task.request.dry_run)
        {
            // The source cannot join the transaction. From here on no one can cancel the run, and if it is lost it is
            // tried again.
            catalog::runs::hold(conn, task).await?;
            captures.scrub(conn, &extent, &keys, true).await?;
        }
        conclude(conn, task, progress).await
    }

    /// Keys may be erased before their table exists, so that they never enter it.
    async fn origin(&self, conn: &mut PgConnection, task: &Task) -> Result<Subject> {
        let (name, job) = (&task.job_name, &task.job);
        if let Some(subject) = Subject::loaded(conn, name, job).await? {
            let is_same = |(own, name): (&Column, &String)| {
                let renamed = subject.table.layout.as_ref().and_then(|layout| layout.successor(name));
                own.name.to_lowercase() == name.to_lowercase() || renamed.as_ref() == Some(&own.name)
            };
            let key = &subject.table.key;
            let awaits_mask = |column: &Column| job.masks(&column.name) && !subject.table.is_masked(column);
            if key.len() != job.target.key.len()
                || !key.iter().zip(&job.target.key).all(is_same)
                || key.iter().any(awaits_mask)
            {
                return Err(Error::new(Code::Conflict, "the job's key was edited, and its table has yet to follow")
                    .hint(format!("Run `{name}` first.")));
            }
            return Ok(subject);
        }
        let mut outside = self.connect().await?;
        let mut source = self.open(&mut outside, (name, job), None).await?.source;
        sqlx::Connection::close(outside).await?;
        let shapes = prepare::describe(&mut *source, job).await?;
        source.close().await;
        let prepared = prepare::prepare(conn, (name, job), &shapes, self.short_cuts, false).await?;
        let mut table = prepared.design.fit.table;
        table.layout = Some(prepared.design.fit.layout);
        Ok(Subject { name: name.clone(), job: job.clone(), table, exists: false })
    }

    fn captures<'a>(&'a self, Subject { name, job, table, .. }: &'a Subject) -> Option<Captures<'a>> {
        Some(Captures { loader: self, name, job, layout: table.layout.as_ref()?, since: None, is_load: false })
    }

    /// Scrubs the inbox, or counts in a change table. Returns what is left to do there.
    async fn scrub_captures(
        &self,
        eraser: &mut Eraser<'_>,
        origin: &Subject,
        extent: Extent,
    ) -> Result<Option<(Extent, Vec<ErasedKey>)>> {
        let Some((store, captures)) = self.captures(origin).and_then(|captures| Some((captures.store()?, captures)))
        else {
            return Ok(None);
        };
        let (keys, progress) = (eraser.given_keys(&origin.table.key).await?, eraser.progress);
        let outcome = captures.scrub(eraser.conn, &extent, &keys, false).await?;
        let columns =
            extent.columns.iter().flatten().filter(|_| !outcome.is_discarded).map(|column| column.name.clone());
        let (job, columns, rows) = (origin.name.clone(), columns.collect(), outcome.rows);
        report(progress, Erased { job, store: store.name().to_owned(), columns, rows });
        if !outcome.keepers.is_empty() {
            progress.warn(format!(
                "captured changes keep the values for {}, until erased there too",
                outcome.keepers.join(", ")
            ));
        }
        if outcome.is_discarded {
            progress.warn(
                "the captured changes cannot lose just these values, so those that were loaded all go, \
                 and the others with the next run. A revert of an earlier run will read everything",
            );
        }
        Ok((store == Store::ChangeTable).then_some((extent, keys)))
    }
}

/// Of a dry run, only the record stays.
async fn conclude(conn: &mut PgConnection, task: &Task, progress: &Progress) -> Result<()> {
    if task.request.dry_run {
        warehouse::execute(conn, "ROLLBACK").await?;
        warehouse::begin(conn, task.job.extract.zone(), &application(task)).await?;
    }
    commit(conn, task, progress).await
}

/// Waits for the runs that may be reading the values, in the job's table or in any that takes from it. Returns all jobs.
async fn lock_downstream(conn: &mut PgConnection, job: &Job) -> Result<Vec<(String, Job)>> {
    let mut locked = Vec::new();
    loop {
        let jobs = catalog::jobs::definitions(conn).await?;
        let roster = Roster::new(jobs.iter().map(|(name, job)| (&**name, job)));
        let targets =
            downstream(&roster, &job.target.table).into_iter().map(|(_, job)| &job.target).chain([&job.target]);
        let (targets, is_first) = (targets.cloned().collect_vec(), locked.is_empty());
        if targets.iter().all(|target| locked.contains(&target.table)) {
            return Ok(jobs);
        } else if !is_first {
            return Err(Error {
                passing: true,
                ..Error::new(Code::Conflict, "a dependant was saved while the erasure waited")
            });
        }
        let is_distributed = targets.iter().any(|target| target.distribute_by.is_some());
        if is_distributed {
            warehouse::execute(conn, "SET LOCAL citus.multi_shard_modify_mode = 'sequential'").await?;
        }
        locked = targets.into_iter().map(|target| target.table).collect();
        let intents = locked.iter().cartesian_product([Intent::Write, Intent::RemoveKeys, Intent::Erase]).collect_vec();
        lock::take(conn, &intents).await?;
        if is_distributed {
            warehouse::citus::await_commits(conn).await?;
        }
    }
}

impl Eraser<'_> {
    async fn erase(&mut self, roster: &Roster<'_>, origin: &Subject, names: Option<&[String]>) -> Result<Extent> {
        let (table, job) = (&origin.table, &origin.job);
        let columns = names.map(|names| origin.erasable(names)).transpose()?;
        let extent = origin.extent(columns.as_deref());
        let id = catalog::erasures::enter(self.conn, &origin.name, table.id, &extent).await?;
        self.execute([digests::remember(id, &spellings(&table.key))]).await?;

        let blanks = columns.as_ref().map(|all| all.iter().flat_map(|column| table.with_previous(column, None)));
        let blanks = blanks.map(|blanks| blanks.unique_by(|(column, _)| column.name.clone()).collect());
        let among = Among::same(&table.key, "dw_given".to_owned());
        let purge = Purge { table: table.clone(), exists: origin.exists, among, blanks, number: self.next_number() };
        let written = self.purge(origin, &purge).await?;
        self.progress.update(|report| {
            *(if columns.is_some() { &mut report.rows.updated } else { &mut report.rows.deleted }) = written
        });
        if columns.is_none() && job.transform.iter().any(Step::looks_across_rows) {
            self.distrust(&origin.name, "rows were erased that the steps may have counted in others").await?;
        }
        let holders = self.follow(roster, origin, purge).await?;
        if !holders.is_empty() {
            let names = holders.iter().map(|name| format!("`{name}`")).join(", ");
            self.progress.warn(format!("{names} may hold these values too, or others that are made from them"));
        }
        self.warn_of_the_rest(origin, columns.as_deref().unwrap_or_default()).await?;
        Ok(extent)
    }

    async fn warn_of_the_rest(&mut self, origin: &Subject, columns: &[&Column]) -> Result<()> {
        let layout = origin.table.layout.as_ref();
        for known in columns.iter().filter_map(|column| layout?.column(&column.name)) {
            if let Some(step) = known.source_names.last().and_then(|name| origin.job.computes_from(0, name)) {
                self.progress
                    .warn(format!("{step} uses `{}`, and what it makes is erased only if it is named", known.name));
            }
        }
        let origins = catalog::origins::all(&mut *self.conn).await?;
        let tables = origins.into_iter().filter(|past| past.job == origin.name).filter_map(|past| past.target);
        for table in tables.filter(|table| !table.resembles(&origin.table.name)).collect_vec() {
            if crate::introspect::table(self.conn, &table).await?.is_some() {
                self.progress.warn(format!("the job once loaded {table}, which is left as it is"));
            } else {
                self.clear_dropped(&origin.name, &table).await?;
            }
        }
        Ok(())
    }
}

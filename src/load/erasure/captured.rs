//! Taking erased values out of a source table's captured changes, which other jobs may still need.

use itertools::Itertools;
use sqlx::PgConnection;

use super::subject::Subject;
use crate::catalog::{self, scrub};
use crate::error::Result;
use crate::load::loader::Loader;
use crate::model::erasure::{ErasedKey, Extent};
use crate::model::layout::Layout;
use crate::model::position::Position;
use crate::model::store::Store;
use crate::plan::erasure::digests::is_erased;
use crate::source::{Scrub, Scrubbed};
use crate::spec::{Job, MethodName};
use crate::sql::{ColumnType, Predicate, built, find_name};

/// An erasure in the source's terms. Each column goes by every name that it has had there, the latest last.
struct Copies<'a> {
    key: Vec<(&'a [String], &'a ColumnType)>,
    columns: Option<Vec<&'a [String]>>,
}

impl<'a> Copies<'a> {
    /// `None` if no one can tell which captured values are meant: a step makes the key or an erased column, or the key
    /// is masked and the images are not.
    fn of(job: &Job, layout: &'a Layout, extent: &Extent) -> Option<Self> {
        let copy = |at: usize| {
            let known = &layout.columns[at];
            known.is_copy(job).then_some((&known.source_names[..], &known.ty))
        };
        let is_alike = |at: &usize| layout.columns[*at].mask.is_none() || job.extract.method != MethodName::Trigger;
        let key =
            extent.key.iter().map(|column| copy(column.place(layout).filter(is_alike)?)).collect::<Option<_>>()?;
        let Some(places) = extent.places(layout) else { return Some(Self { key, columns: None }) };
        let read = places.into_iter().filter(|at| !job.takes(&layout.columns[*at].name));
        Some(Self { key, columns: Some(read.map(|at| Some(copy(at)?.0)).collect::<Option<_>>()?) })
    }

    fn key_names(&self) -> Vec<String> {
        self.key.iter().flat_map(|(names, _)| names.last()).cloned().collect()
    }
}

pub struct Captures<'a> {
    pub loader: &'a Loader,
    pub name: &'a str,
    pub job: &'a Job,
    pub layout: &'a Layout,
    /// In a load, its position before. Only the changes that it has loaded are then looked at.
    pub since: Option<&'a Position>,
    pub is_load: bool,
}

#[derive(Default)]
pub struct Outcome {
    pub rows: i64,
    /// All that was loaded went, and no revert can replay it.
    pub is_discarded: bool,
    /// Who keeps some from going.
    pub keepers: Vec<String>,
}

impl Captures<'_> {
    pub fn store(&self) -> Option<Store> {
        match self.job.extract.method {
            MethodName::Trigger => Some(Store::ChangeTable),
            MethodName::Replication => Some(Store::Inbox),
            _ => None,
        }
    }

    /// The inbox is written in the caller's transaction. A change table is written at once, and only if `writes`.
    pub async fn scrub(
        &self,
        conn: &mut PgConnection,
        extent: &Extent,
        keys: &[ErasedKey],
        writes: bool,
    ) -> Result<Outcome> {
        let (source, others) = (&self.job.source, self.others(conn).await?);
        let table = source.table.as_ref().expect("only tables are captured");
        let values: Option<Vec<_>> = keys.iter().map(|key| key.source_values.clone()).collect();
        let Some((copies, mut values)) = Copies::of(self.job, self.layout, extent).zip(values) else {
            return self.discard(conn, writes).await;
        };
        let mut outcome = Outcome::default();
        let mut is_free = vec![true; keys.len()];
        for (name, job) in &others {
            let verdicts = is_done_with(conn, (name, job), &copies, keys).await?;
            outcome.keepers.extend(verdicts.contains(&false).then(|| format!("`{name}`")));
            is_free.iter_mut().zip(verdicts).for_each(|(is_free, is_done)| *is_free &= is_done);
        }
        let mut is_free = is_free.into_iter();
        values.retain(|_| is_free.next() == Some(true));
        if values.is_empty() || copies.columns.as_ref().is_some_and(Vec::is_empty) {
            return Ok(outcome);
        }
        // An image without its value might be taken for a deletion.
        let judges =
            |job: &Job| copies.columns.iter().flatten().flat_map(|names| names.last()).any(|name| job.judges_by(name));
        if judges(self.job) || others.iter().any(|(_, job)| judges(job)) {
            let jobs = others
                .iter()
                .filter(|_| outcome.keepers.is_empty())
                .map(|(name, _)| &**name)
                .chain([self.name])
                .collect_vec();
            return self.discard_for(conn, &jobs, outcome.keepers, writes).await;
        }
        if self.store() == Some(Store::Inbox) {
            outcome.rows = self.scrub_inbox(conn, &copies, &values).await?;
            return Ok(outcome);
        }
        let mut readers = vec![catalog::jobs::reader(&mut *conn, self.name).await?];
        for (name, _) in &others {
            readers.push(catalog::jobs::reader(&mut *conn, name).await?);
        }
        let columns =
            copies.columns.as_ref().map(|all| all.iter().flat_map(|names| names.last()).cloned().collect_vec());
        let scrub = Scrub {
            key: &copies.key_names(),
            values: &values,
            zone: self.job.extract.zone(),
            columns: columns.as_deref(),
            readers: &readers,
            since: self.since.and_then(|since| if let Position::Capture(mark) = since { Some(mark) } else { None }),
            writes,
        };
        let mut database = self.loader.database(&source.connection).await?;
        let scrubbed = database.scrub(table, &scrub).await?;
        database.close().await;
        Ok(outcome.with(&scrubbed))
    }

    async fn scrub_inbox(
        &self,
        conn: &mut PgConnection,
        copies: &Copies<'_>,
        values: &[Vec<Option<String>>],
    ) -> Result<i64> {
        let Some((capture_id, loaded)) = scrub::capture(conn, self.name).await? else { return Ok(0) };
        let start = match self.since {
            Some(Position::Inbox(mark)) if mark.capture == capture_id => mark.read,
            _ => 0,
        };
        let range = start..loaded.filter(|_| self.is_load).unwrap_or(i64::MAX);
        scrub::scrub(
            conn,
            &scrub::Scrub { capture_id, range, key: &copies.key, values, columns: copies.columns.as_deref() },
        )
        .await
    }

    /// The jobs that read the same captured changes.
    async fn others(&self, conn: &mut PgConnection) -> Result<Vec<(String, Job)>> {
        let (source, mut jobs) = (&self.job.source, catalog::jobs::definitions(conn).await?);
        jobs.retain(|(name, job)| {
            let is_same_table =
                job.source.table.as_ref().zip(source.table.as_ref()).is_some_and(|(own, table)| own.resembles(table));
            let is_alike =
                (job.extract.method, &job.source.connection) == (self.job.extract.method, &source.connection);
            name != self.name && is_same_table && is_alike
        });
        Ok(jobs)
    }

    /// Gives up all that the job has loaded, unless others read it too.
    pub async fn discard(&self, conn: &mut PgConnection, writes: bool) -> Result<Outcome> {
        let keepers = self.others(conn).await?.iter().map(|(name, _)| format!("`{name}`")).collect_vec();
        self.discard_for(conn, &[self.name], keepers, writes).await
    }

    /// Gives up what all of `jobs` have loaded.
    async fn discard_for(
        &self,
        conn: &mut PgConnection,
        jobs: &[&str],
        keepers: Vec<String>,
        writes: bool,
    ) -> Result<Outcome> {
        let is_ours = keepers.is_empty();
        let mut outcome = Outcome { rows: 0, is_discarded: true, keepers };
        if self.store() == Some(Store::Inbox) {
            let mut positions = Vec::new();
            for job in jobs {
                positions.extend(scrub::capture(conn, job).await?);
            }
            if let Some((capture_id, Some(loaded))) =
                positions.into_iter().min_by_key(|(_, loaded)| *loaded).filter(|_| is_ours)
            {
                outcome.rows = scrub::discard(conn, capture_id, loaded).await?;
            }
            return Ok(outcome);
        }
        // A load gives its changes up as it acknowledges them.
        let Some(table) = self.job.source.table.as_ref().filter(|_| !self.is_load) else { return Ok(outcome) };
        let mut database = self.loader.database(&self.job.source.connection).await?;
        let mut scrubbed = Scrubbed::default();
        for job in jobs {
            let more = database.discard(table, &catalog::jobs::reader(&mut *conn, job).await?, writes).await?;
            scrubbed = Scrubbed {
                changes: scrubbed.changes + more.changes,
                is_shared: more.is_shared && is_ours && jobs.len() == 1,
            };
        }
        database.close().await;
        Ok(outcome.with(&scrubbed))
    }
}

impl Outcome {
    fn with(mut self, scrubbed: &Scrubbed) -> Self {
        self.keepers.extend(scrubbed.is_shared.then(|| "another warehouse".to_owned()));
        Self { rows: if scrubbed.is_shared && !self.is_discarded { 0 } else { scrubbed.changes }, ..self }
    }
}

/// For each key: whether another job has erased it as far, or never reads those values.
async fn is_done_with(
    conn: &mut PgConnection,
    (name, job): (&str, &Job),
    ours: &Copies<'_>,
    keys: &[ErasedKey],
) -> Result<Vec<bool>> {
    let subject = Subject::loaded(conn, name, job).await.ok().flatten();
    let table = subject.as_ref().map(|subject| &subject.table);
    let theirs = table.iter().flat_map(|table| table.own_erasures()).filter_map(|erasure| {
        let copies = Copies::of(job, table?.layout.as_ref()?, &erasure.extent)?;
        (copies.key_names() == ours.key_names()).then_some((erasure.id, copies.columns))
    });
    let theirs = theirs.collect_vec();
    let has_erased = |column: Option<&String>| {
        let covers = |erased: &Option<Vec<&[String]>>| {
            erased.as_ref().is_none_or(|erased| erased.iter().any(|names| column.is_some() && names.last() == column))
        };
        Predicate::any(theirs.iter().filter(|(_, erased)| covers(erased)).map(|(id, _)| is_erased(*id, "key")))
    };
    let is_read = |name: &&String| {
        let is_among = |names: &[String]| find_name(name, names, |name| name).is_some();
        let is_in_sql = job.source_sql().any(|(_, sql)| crate::sql::fragment::mentions(sql, name));
        is_in_sql || job.source.columns.as_deref().is_none_or(is_among) && !is_among(&job.source.exclude)
    };
    let is_done = match &ours.columns {
        None => has_erased(None),
        Some(columns) => {
            Predicate::all(columns.iter().flat_map(|names| names.last()).filter(is_read).map(Some).map(has_erased))
        }
    };
    let sql = format!("SELECT {is_done} FROM unnest($1::text[]) WITH ORDINALITY AS given (key, place) ORDER BY place");
    let spellings = keys.iter().map(|key| &key.spelling).collect_vec();
    Ok(sqlx::query_scalar(built(sql)).persistent(false).bind(spellings).fetch_all(conn).await?)
}

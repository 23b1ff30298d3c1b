//! Erasing what other jobs took from an erased table, and naming those that may hold more.

use std::collections::{BTreeSet, HashMap, VecDeque};

use itertools::Itertools;
use sqlx::Row;

use super::eraser::Eraser;
use super::subject::Subject;
use crate::catalog;
use crate::error::{Code, Error, Result};
use crate::model::shape::Column;
use crate::plan::erasure::links::{self, Rows};
use crate::plan::erasure::purge::{Among, Blanks, Purge};
use crate::plan::erasure::undo;
use crate::spec::{Bookkeeping, Job, Named, Roster, Step, Strategy, Tie};
use crate::sql::{TableName, fragment};
use crate::warehouse;

/// The jobs that take from `table`, or from those in turn.
pub fn downstream<'a>(roster: &Roster<'a>, table: &TableName) -> Vec<Named<'a>> {
    let (mut found, mut tables) = (Vec::<Named>::new(), vec![table.clone()]);
    while let Some(table) = tables.pop() {
        for &(name, job) in roster.all().iter().filter(|(_, job)| takes_from(roster, job, &table)) {
            if found.iter().all(|(known, _)| *known != name) {
                found.push((name, job));
                tables.push(job.target.table.clone());
            }
        }
    }
    found
}

fn takes_from(roster: &Roster, job: &Job, table: &TableName) -> bool {
    let loads = |name: &str| roster.get(name).is_some_and(|job| job.target.table.resembles(table));
    job.lookups().any(|(_, lookup)| loads(&lookup.job))
        || job.needed_ties().any(|tie| matches!(tie, Tie::Loads(name) if name == table.folded()))
}

impl Eraser<'_> {
    /// Returns the jobs that may still hold some of the values.
    pub async fn follow(&mut self, roster: &Roster<'_>, origin: &Subject, purge: Purge) -> Result<BTreeSet<String>> {
        let mut holders = rivals(roster, origin);
        let mut done = VecDeque::from([(purge, Vec::new())]);
        while let Some((theirs, path)) = done.pop_front() {
            let (table, unknown) = (&theirs.table.name, self.unknown_member(&theirs).await?);
            let takers =
                roster.all().iter().filter(|(name, job)| takes_from(roster, job, table) && !path.contains(name));
            let loader = roster.all().iter().find(|(_, job)| job.target.table.resembles(table));
            let mut former =
                catalog::erasures::former_mentions(self.conn, table, loader.map_or("", |(name, _)| name)).await?;
            former.retain(|(_, was)| takes_from(roster, was, table));
            let has_stopped = |name: &&String| roster.get(name).is_some_and(|job| !takes_from(roster, job, table));
            holders.extend(former.iter().map(|(name, _)| name).filter(has_stopped).cloned());
            for &(name, job) in takers.collect_vec() {
                let Some(subject) = Subject::loaded(self.conn, name, job).await? else {
                    self.clear_dropped(name, &job.target.table).await?;
                    continue;
                };
                let loads_it = |name: &str| roster.get(name).is_some_and(|job| job.target.table.resembles(table));
                let (may_miss, purges) = {
                    let is_own =
                        |(own, was): &&(String, Job)| own == name && was.target.table.resembles(&job.target.table);
                    let revisions =
                        [(job, false)].into_iter().chain(former.iter().filter(is_own).map(|(_, was)| (was, true)));
                    let links =
                        revisions.flat_map(|job| links::links(&theirs, job, &subject.table, loads_it)).collect_vec();
                    let mut purges = Vec::new();
                    for purge in links.iter().flat_map(|link| link.purges(&|column| unknown.get(&column.name).cloned()))
                    {
                        purges.extend((!purges.contains(&purge)).then_some(purge));
                    }
                    (links.iter().any(links::Link::may_miss), purges)
                };
                let captures_it = job.extract.method.captures() && job.warehouse_source().is_some();
                if may_miss || captures_it || job.queried_tables().any(|own| own.resembles(table)) {
                    holders.insert(name.to_owned());
                }
                for (rows, blanks) in purges {
                    let purge = self.purge_dependant(&subject, &theirs, rows, blanks).await?;
                    done.push_back((purge, path.iter().copied().chain([name]).collect()));
                }
            }
        }
        holders.remove(&origin.name);
        Ok(holders)
    }

    async fn purge_dependant(
        &mut self,
        subject: &Subject,
        theirs: &Purge,
        rows: Rows,
        blanks: Option<Blanks>,
    ) -> Result<Purge> {
        let (number, job) = (self.next_number(), &subject.job);
        let among = match rows {
            Rows::Among(among) => among,
            Rows::ByValue { ours, theirs: column } => {
                let (actions, rows) = theirs.unshared(&column, number);
                self.execute(actions).await?;
                Among { ours: vec![ours], rows, theirs: vec![column] }
            }
        };
        let mut purge = Purge { table: subject.table.clone(), exists: true, among, blanks, number };
        let changes_key = purge.changes_key();
        let emptied = |column: &&Column| purge.blanked(&column.name).is_some_and(|(_, value)| value.is_none());
        let keyless = subject.table.key.iter().find(emptied).map(|column| column.name.clone());
        // Rows that would come to share a key are worked out again, where nothing is lost by that.
        let is_rebuilt = changes_key && (job.warehouse_source().is_some() || job.target.strategy == Strategy::Replace);
        purge.blanks.take_if(|_| is_rebuilt);
        let written = self.purge(subject, &purge).await?;
        if written > 0 {
            self.execute(purge.renumber()).await?;
        }
        // The row may have stood for others, which the undo would not put back in its place.
        if purge.blanks.is_none() && !purge.is_by_key() && job.transform.iter().any(Step::looks_across_rows) {
            self.execute(undo::drop_unusable(subject.table.id, Some(i64::MAX))).await?;
            self.distrust(&subject.name, "rows were erased that the steps had chosen among others").await?;
        }
        if written == 0 || !changes_key {
            return Ok(purge);
        }
        let remedy = "Give that column a `defaults` step, or its dimension an `unknown_member`.";
        if let Some(column) = keyless {
            let fault = format!("`{}` is keyed by `{column}`, which the erasure leaves NULL", subject.name);
            if !is_rebuilt {
                return Err(Error::new(Code::Conflict, fault).hint(remedy));
            }
            self.progress.warn(format!("{fault}. {remedy}"));
        }
        self.distrust(&subject.name, "rows were erased whose key came from another table").await?;
        Ok(purge)
    }

    /// The values of the table's row -1, where its erased rows go whole.
    async fn unknown_member(&mut self, purge: &Purge) -> Result<HashMap<String, String>> {
        let table = &purge.table;
        let key = table
            .book(Bookkeeping::Key)
            .filter(|_| purge.exists && purge.blanks.is_none() && table.spec.unknown_member.is_some());
        let Some(key) = key else { return Ok(HashMap::new()) };
        let values = table.shape.columns.iter().map(|column| format!("{}::text", column.sql())).join(", ");
        let sql = format!("SELECT ARRAY[{values}] FROM {} WHERE {} = -1", table.whole, key.sql());
        let row = warehouse::fetch(self.conn, &sql).await?.pop();
        let values: Vec<Option<String>> = row.map(|row| row.try_get(0)).transpose()?.unwrap_or_default();
        Ok(table
            .shape
            .columns
            .iter()
            .zip(values)
            .filter_map(|(column, value)| Some((column.name.clone(), value?)))
            .collect())
    }
}

/// The jobs that read the same source, or load it.
fn rivals(roster: &Roster<'_>, origin: &Subject) -> BTreeSet<String> {
    let own = &origin.job;
    let read = |job: &Job| {
        let queried = job.source.query.iter().flat_map(|query| fragment::tables_in(query));
        job.source.origin().into_iter().chain(queried).map(|table| table.name.to_lowercase()).collect_vec()
    };
    let is_rival = |job: &Job| {
        let is_beside =
            job.source.connection == own.source.connection && read(job).iter().any(|name| read(own).contains(name));
        is_beside || own.warehouse_source().is_some_and(|source| source.resembles(&job.target.table))
    };
    let rivals = roster.all().iter().filter(|(name, job)| *name != origin.name && is_rival(job));
    rivals.map(|(name, _)| (*name).to_owned()).collect()
}

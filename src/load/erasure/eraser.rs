//! Taking a purge through every store of its target.

use itertools::Itertools;
use sqlx::PgConnection;

use super::subject::Subject;
use crate::catalog;
use crate::error::{Code, Error, Result, state_of};
use crate::introspect;
use crate::load::record::record;
use crate::model::checkpoint::Checkpoint;
use crate::model::erasure::Erased;
use crate::model::report::Progress;
use crate::model::store::Store;
use crate::plan::erasure::purge::Purge;
use crate::plan::erasure::{rejects, undo};
use crate::plan::{Action, Effect};
use crate::sql::{TableName, find_name, literal};
use crate::warehouse;

pub struct Eraser<'a> {
    pub conn: &'a mut PgConnection,
    pub progress: &'a Progress,
    purges: usize,
}

/// Adds to what the run says of where the values were.
pub fn report(progress: &Progress, erased: Erased) {
    progress.update(|report| {
        let is_same =
            |own: &&mut Erased| (&own.job, &own.store, &own.columns) == (&erased.job, &erased.store, &erased.columns);
        match report.erased.iter_mut().find(is_same) {
            Some(own) => own.rows += erased.rows,
            None => report.erased.extend((erased.rows > 0).then_some(erased)),
        }
    });
}

impl<'a> Eraser<'a> {
    pub fn new(conn: &'a mut PgConnection, progress: &'a Progress) -> Self {
        Self { conn, progress, purges: 0 }
    }

    pub fn next_number(&mut self) -> usize {
        self.purges += 1;
        self.purges
    }

    /// Returns how many rows were written by those that do more than prepare.
    pub async fn execute(&mut self, actions: impl IntoIterator<Item = Action>) -> Result<i64> {
        let mut written = 0;
        for action in actions.into_iter().collect_vec() {
            let work = async {
                match action.effect {
                    Effect::Analyze => warehouse::analyze(self.conn, &action.sql).await.map(|()| None),
                    Effect::Define => warehouse::execute(self.conn, &action.sql).await.map(|_| None),
                    _ => warehouse::execute(self.conn, &action.sql).await.map(Some),
                }
            };
            let rows = record(self.progress, &action, work).await.map_err(refusal)?;
            written += if matches!(action.effect, Effect::Execute) { rows } else { 0 };
        }
        Ok(written)
    }

    /// Returns how many of the target's rows it has written.
    pub async fn purge(&mut self, subject: &Subject, purge: &Purge) -> Result<i64> {
        let columns = purge.blanks.iter().flatten().map(|(column, _)| column.name.clone()).collect_vec();
        let erased = |store: &str, rows| Erased {
            job: subject.name.clone(),
            store: store.into(),
            columns: columns.clone(),
            rows,
        };
        self.execute(purge.find()).await?;
        let by = purge.table.spec.distribution_column().and_then(|by| find_name(by, &columns, |name| name));
        let written = match (purge.target(), by) {
            (Some(_), Some(by)) => Err(Error::new(
                Code::Conflict,
                format!("`{by}` would lose its values, and the table is distributed by it"),
            )
            .hint("Delete this job and its table, and make them again afterwards. Or erase only columns.")),
            (action, _) => self.execute(action).await,
        };
        let written = written.map_err(|error| error.at(&subject.name))?;
        report(self.progress, erased("target", written));
        if written > 0 && purge.table.journal.id != 0 {
            catalog::journal::take_turn(self.conn, purge.table.journal.id, None).await?;
        }
        let names = self.names_of(subject).await?;
        for store in Store::ALL {
            let rows = self.purge_store(store, subject, purge, &names).await?;
            report(self.progress, erased(store.name(), rows));
        }
        Ok(written)
    }

    async fn purge_store(&mut self, store: Store, subject: &Subject, purge: &Purge, names: &[String]) -> Result<i64> {
        let id = purge.table.id;
        let actions = match store {
            Store::Undo => undo::purge(purge, &catalog::undo::recipes(self.conn, id).await?),
            Store::Rejects => rejects::purge(purge, &names.iter().map(|name| literal(name)).join(", ")),
            Store::Pending => vec![rejects::purge_pending(purge)],
            Store::Unfilled => Vec::from_iter(purge.unfilled()),
            Store::Events => {
                let events = introspect::table(self.conn, &store.table(id)).await?;
                Vec::from_iter(events.and_then(|events| purge.events(&events)))
            }
            Store::Journal => purge.journal(),
            // It has only keys and groups. The next run that finds a change reads everything, and builds it again.
            Store::RowIndex if purge.blanks.is_none() || purge.changes_key() => {
                catalog::stores::clear(self.conn, id, [store]).await?;
                self.amend(&subject.name, |checkpoint| checkpoint.indexed_by = None).await?;
                Vec::new()
            }
            Store::RowIndex | Store::Ledger => Vec::new(),
            Store::Runs => return catalog::quotes::forget(self.conn, names).await,
            // These hold the source's rows. `captured` sees to those that a job reads.
            Store::Inbox => return catalog::scrub::discard_unread(self.conn).await.map(|()| 0),
            Store::ChangeTable => Vec::new(),
        };
        self.execute(actions).await
    }

    /// With its table gone, there is no telling whose rows a target's stores have, and no use for them.
    pub async fn clear_dropped(&mut self, job: &str, table: &TableName) -> Result<()> {
        for id in catalog::erasures::dropped_targets(self.conn, table).await? {
            let stores = Store::ALL.into_iter().filter(|store| *store != Store::Ledger).collect_vec();
            catalog::stores::clear(self.conn, id, stores).await?;
            self.execute(undo::drop_unusable(id, None)).await?;
        }
        catalog::quotes::forget(self.conn, &[job.to_owned()]).await.map(drop)
    }

    /// The job's, and those of the deleted jobs that loaded its table before it. Their runs outlive them.
    async fn names_of(&mut self, subject: &Subject) -> Result<Vec<String>> {
        let (origins, jobs) =
            (catalog::origins::all(&mut *self.conn).await?, catalog::jobs::names(&mut *self.conn).await?);
        let former = origins.into_iter().filter(|origin| {
            origin.target.as_ref().is_some_and(|table| table.resembles(&subject.table.name))
                && !jobs.contains(&origin.job)
        });
        Ok(former.map(|origin| origin.job).chain([subject.name.clone()]).unique().collect())
    }

    /// Has the job's next run read everything, for this reason.
    pub async fn distrust(&mut self, job: &str, reason: &str) -> Result<()> {
        self.amend(job, |checkpoint| checkpoint.void = Some(reason.to_owned())).await
    }

    async fn amend(&mut self, job: &str, change: impl FnOnce(&mut Checkpoint)) -> Result<()> {
        let Some((mut checkpoint, ..)) = catalog::targets::checkpoint(&mut *self.conn, job).await? else {
            return Ok(());
        };
        change(&mut checkpoint);
        catalog::targets::amend(self.conn, job, &checkpoint).await
    }
}

fn refusal(cause: sqlx::Error) -> Error {
    let (state, constraint) = (state_of(&cause), cause.as_database_error().and_then(|refusal| refusal.constraint()));
    let named = constraint.map(|name| format!(" `{name}`")).unwrap_or_default();
    match state.as_str() {
        "23502" => Error::new(Code::Conflict, "a column that would lose its values takes no NULL").hint(
            "Drop its NOT NULL. For a surrogate key, give the dimension an `unknown_member`, or erase only columns.",
        ),
        state if state.starts_with("23") => {
            Error::new(Code::Conflict, format!("the constraint{named} stands in the way"))
                .hint("Drop it, mend the rows that it is about, or erase only columns.")
        }
        _ => cause.into(),
    }
}

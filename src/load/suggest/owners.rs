//! The sources that each job's name and each target belong to, or once did.

use std::collections::HashMap;

use sqlx::PgConnection;

use crate::catalog;
use crate::error::Result;
use crate::spec::Job;
use crate::sql::TableName;

/// A table of a connection.
#[derive(Clone)]
pub(super) struct Owner {
    pub connection: String,
    /// `None` for a query, which is like no other source.
    table: Option<TableName>,
    /// The table's name finds it without its schema too.
    pub bare: bool,
}

impl Owner {
    pub fn new(connection: &str, table: Option<&TableName>) -> Self {
        Self { connection: connection.to_owned(), table: table.cloned(), bare: false }
    }

    pub fn of(job: &Job) -> Self {
        Self::new(&job.source.connection, job.source.origin().as_ref())
    }

    /// `asker` has its table's whole name, where a job may have left out the schema.
    fn is(&self, asker: &Self) -> bool {
        let is_same = |(own, other): (&TableName, &TableName)| match own.schema {
            None => asker.bare && own.name.to_lowercase() == other.name.to_lowercase(),
            Some(_) => own.resembles(other),
        };
        self.connection == asker.connection && self.table.as_ref().zip(asker.table.as_ref()).is_some_and(is_same)
    }
}

#[derive(Default)]
pub struct Owners {
    names: HashMap<String, Vec<Owner>>,
    /// These two are by folded name.
    targets: HashMap<String, Vec<Owner>>,
    /// The jobs that exist, and those that have been suggested.
    loaders: HashMap<String, Vec<(String, Owner)>>,
    unqualified: Vec<Owner>,
}

impl Owners {
    pub(super) async fn read(conn: &mut PgConnection) -> Result<Self> {
        let mut owners = Self::default();
        for origin in catalog::origins::all(&mut *conn).await? {
            let owner = Owner::new(&origin.connection, origin.table.as_ref());
            owners
                .targets
                .entry(origin.target.map(|table| table.folded()).unwrap_or_default())
                .or_default()
                .push(owner.clone());
            owners.unqualified.extend(origin.table.filter(|table| table.schema.is_none()).map(|_| owner.clone()));
            owners.names.entry(origin.job).or_default().push(owner);
        }
        for (name, job) in catalog::jobs::definitions(conn).await? {
            owners.note(name, &job.target.table, Owner::of(&job));
        }
        Ok(owners)
    }

    fn note(&mut self, name: String, target: &TableName, owner: Owner) {
        self.names.entry(name.clone()).or_default().push(owner.clone());
        self.targets.entry(target.folded()).or_default().push(owner.clone());
        self.loaders.entry(target.folded()).or_default().push((name, owner));
    }

    /// Whether a job has named a table like `asker`'s without a schema, so that `Owner::bare` matters.
    pub(super) fn may_mean(&self, asker: &Owner) -> bool {
        let bare = Owner { bare: true, ..asker.clone() };
        self.unqualified.iter().any(|owner| owner.is(&bare))
    }

    /// The job that loads `target` from `asker` today, whatever came before.
    fn present(&self, target: &TableName, asker: &Owner) -> Option<&String> {
        self.loaders.get(&target.folded())?.iter().find(|(_, owner)| owner.is(asker)).map(|(name, _)| name)
    }

    /// Whether `asker` may load `target`, by a job that is named after it.
    pub(super) fn allow(&self, target: &TableName, asker: &Owner) -> bool {
        let is_free = |owners| is_only(owners, asker);
        self.present(target, asker).is_some()
            || is_free(self.targets.get(&target.folded())) && is_free(self.names.get(&job_name(target)))
    }

    /// Gives `asker` the target, and returns a name for its job: `stem`, numbered if need be.
    pub(super) fn claim(&mut self, stem: String, target: &TableName, asker: Owner) -> String {
        let mut names = std::iter::once(stem.clone()).chain((2..).map(|number| format!("{stem}_{number}")));
        let free = || names.find(|name| is_only(self.names.get(name), &asker)).expect("some number is free");
        let name = self.present(target, &asker).cloned().unwrap_or_else(free);
        self.note(name.clone(), target, asker);
        name
    }
}

fn is_only(owners: Option<&Vec<Owner>>, asker: &Owner) -> bool {
    owners.into_iter().flatten().all(|owner| owner.is(asker))
}

/// A name for the job that loads `target`.
pub fn job_name(target: &TableName) -> String {
    target.name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "_")
}

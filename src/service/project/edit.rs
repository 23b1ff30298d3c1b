//! What a project changes in the catalog, and whether the jobs can stand side by side afterwards.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use indexmap::IndexMap;
use itertools::Itertools;
use sqlx::PgConnection;

use super::difference;
use super::terms::{AppliedEntry, Change, EntryKind, Mistake, Refusal};
use crate::catalog::{self, jobs::Record};
use crate::error::{Code, Error, Result};
use crate::spec::{Connection, Job, Renames, Roster, WAREHOUSE};

/// Definitions that are each sound by themselves.
#[derive(Default)]
pub struct Project {
    pub connections: IndexMap<String, Connection>,
    pub jobs: IndexMap<String, Job>,
    pub delete: BTreeSet<String>,
    pub prune: bool,
}

/// What the catalog holds.
pub struct Saved {
    /// See `catalog::jobs::edition`.
    pub edition: Vec<u8>,
    pub connections: BTreeMap<String, Connection>,
    pub jobs: BTreeMap<String, Record>,
    /// Each name that a job has had, with its target's folded name.
    origins: HashSet<(String, String)>,
}

impl Saved {
    pub async fn read(conn: &mut PgConnection) -> Result<Self> {
        // First, so that an edit in the meantime shows as another edition later.
        let edition = catalog::jobs::edition(&mut *conn).await?;
        let connections = catalog::connections::all(&mut *conn).await?.into_iter().collect();
        let origins = catalog::origins::all(&mut *conn).await?.into_iter();
        let origins = origins.filter_map(|origin| Some((origin.job, origin.target?.folded()))).collect();
        let jobs = catalog::jobs::list(conn, None, None).await?;
        Ok(Self { edition, connections, origins, jobs: jobs.into_iter().map(|job| (job.name.clone(), job)).collect() })
    }
}

pub struct Edit<'a> {
    pub project: &'a Project,
    pub saved: Saved,
    pub renames: Renames,
    pub deleted: BTreeSet<String>,
    /// Every job as it is afterwards. The project's come first, each after those that it needs.
    pub jobs: IndexMap<String, Planned>,
    /// The saved jobs that may not be running: the deleted, the renamed, and all that need the renamed.
    pub at_rest: Vec<String>,
}

pub struct Planned {
    pub definition: Job,
    /// Its name in `Saved`, unless it is new.
    pub was: Option<String>,
    pub change: Change,
}

impl<'a> Edit<'a> {
    pub fn new(project: &'a Project, saved: Saved) -> Result<Self, Refusal> {
        let wanted = Roster::new(project.jobs.iter().map(|(name, job)| (&**name, job)));
        let before = Roster::new(saved.jobs.iter().map(|(name, job)| (&**name, &job.definition)));
        let has_had = |name: &str, job: &Job| saved.origins.contains(&(name.to_owned(), job.target.table.folded()));
        let (renames, refused) = Renames::among(&wanted, &before, has_had);
        Refusal::unless_empty(refused.into_iter().map(|(name, error)| Mistake::in_job(name, error)).collect())?;

        let is_left_out = |name: &&String| !project.jobs.contains_key(renames.name(name));
        let (deleted, others): (BTreeSet<_>, BTreeSet<_>) = saved
            .jobs
            .keys()
            .filter(is_left_out)
            .cloned()
            .partition(|name| project.prune || project.delete.contains(name));
        let back = renames.reversed();
        let plan = |name: &str, definition: Job| {
            let was = saved.jobs.get(back.name(name));
            let is_same = |job: &Job| job.is_written_as(&definition);
            let change = match was {
                None => Change::Created,
                Some(was) if was.name != name => Change::Renamed,
                // A name that stays in its text may now be another job's.
                Some(was) if is_same(&was.definition) && is_same(&renames.job(&was.definition)) => Change::Unchanged,
                Some(_) => Change::Updated,
            };
            (name.to_owned(), Planned { definition, was: was.map(|was| was.name.clone()), change })
        };
        let own = wanted.sorted().into_iter().map(|(name, job)| plan(name, job.clone()));
        let jobs = own.chain(others.iter().map(|name| plan(name, renames.job(&saved.jobs[name].definition)))).collect();

        let mut at_rest = deleted.iter().cloned().collect_vec();
        if !renames.0.is_empty() {
            let touched = before.select(&renames.0.keys().map(|old| format!("{old}+")).collect_vec(), |_| false)?;
            at_rest.extend(touched.into_iter().map(|(name, _)| name.to_owned()));
        }
        let edit = Self { project, saved, renames, deleted, jobs, at_rest };
        Refusal::unless_empty(edit.clashes()).map(|()| edit)
    }

    pub fn afterwards(&self) -> Roster<'_> {
        Roster::new(self.jobs.iter().map(|(name, job)| (&**name, &job.definition)))
    }

    /// `None` is the warehouse itself.
    pub fn connection(&self, name: &str) -> Option<&Connection> {
        self.project.connections.get(name).or(self.saved.connections.get(name))
    }

    pub fn before(&self, job: &Planned) -> Option<&Record> {
        job.was.as_ref().map(|was| &self.saved.jobs[was])
    }

    fn clashes(&self) -> Vec<Mistake> {
        let afterwards = self.afterwards();
        let gone = Roster::new(self.deleted.iter().map(|name| (&**name, &self.saved.jobs[name].definition)));
        let check = |name: &String, job: &Job| match self.project.jobs.contains_key(name) {
            true => self.check(name, job, &afterwards),
            false => match gone.needs(job).first() {
                None => Ok(()),
                Some((needed, _)) => job.validate_among(name, &afterwards).map_err(|_| {
                    Error::new(Code::Conflict, format!("needs `{needed}`, which is to be deleted"))
                        .hint("Edit or delete it in the same request.")
                }),
            },
        };
        // In the order in which they were given.
        let names = self.project.jobs.keys().chain(self.jobs.keys()).unique();
        names.filter_map(|name| Some(Mistake::in_job(name, check(name, &self.jobs[name].definition).err()?))).collect()
    }

    fn check(&self, name: &str, job: &Job, afterwards: &Roster) -> Result<()> {
        if self.project.delete.contains(name) {
            return Err(Error::new(Code::InvalidJob, "is both in `jobs` and in `delete`"));
        }
        let wanted = &*job.source.connection;
        if wanted != WAREHOUSE && self.connection(wanted).is_none() {
            let known = self.project.connections.keys().chain(self.saved.connections.keys()).map(String::as_str);
            let unknown = Error::invalid_job("source.connection", format!("there is no connection named `{wanted}`"));
            return Err(unknown.suggest(wanted, known.chain([WAREHOUSE])));
        }
        job.validate_among(name, afterwards).map_err(|error| {
            let missing = job.named_jobs().find(|other| !self.jobs.contains_key(*other));
            match missing.map(|other| (other, self.renames.name(other))) {
                Some((old, new)) if old != new => error.hint(format!("`{old}` is renamed to `{new}`.")),
                Some((other, _)) if self.deleted.contains(other) => error.hint(format!("`{other}` is to be deleted.")),
                _ => error,
            }
        })
    }

    pub fn change_to_connection(&self, name: &str) -> Change {
        match self.saved.connections.get(name) {
            None => Change::Created,
            Some(saved) if *saved == self.project.connections[name] => Change::Unchanged,
            Some(_) => Change::Updated,
        }
    }

    /// Without costs and notes.
    pub fn entries(&self) -> Vec<AppliedEntry> {
        let entry = |kind, name: &String, change, differences: Option<_>| AppliedEntry {
            kind,
            name: name.clone(),
            change,
            renamed_from: None,
            differences: differences.unwrap_or_default(),
            costs: Vec::new(),
            note: None,
        };
        let connections = self.project.connections.iter().map(|(name, connection)| {
            let differences = self.saved.connections.get(name).map(|was| difference::of_connections(was, connection));
            entry(EntryKind::Connection, name, self.change_to_connection(name), differences)
        });
        let is_shown =
            |name: &String, job: &Planned| job.change != Change::Unchanged || self.project.jobs.contains_key(name);
        let jobs = self.jobs.iter().filter(|(name, job)| is_shown(name, job)).map(|(name, job)| {
            let before = self.before(job).filter(|_| job.change != Change::Unchanged);
            let mut differences = before.map(|was| difference::of_jobs(&was.definition, &job.definition));
            let renamed_from = job.was.clone().filter(|_| job.change == Change::Renamed);
            differences
                .iter_mut()
                .for_each(|all| all.retain(|it| renamed_from.is_none() || it.field != "renamed_from"));
            AppliedEntry { renamed_from, ..entry(EntryKind::Job, name, job.change, differences) }
        });
        let deleted = self.deleted.iter().map(|name| entry(EntryKind::Job, name, Change::Deleted, None));
        connections.chain(jobs).chain(deleted).collect()
    }
}

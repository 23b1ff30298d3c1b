//! Jobs by what ties them to one another, so that checking one job does not mean looking at all.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::connection::WAREHOUSE;
use super::extract::{Cleanup, MethodName};
use super::job::Job;
use super::step::Step;
use crate::sql::{TableName, fragment};

pub type Named<'a> = (&'a str, &'a Job);

/// Something true of a job, by which another may find it. The catalog stores these as text.
pub enum Tie<'a> {
    IsNamed(&'a str),
    LooksUp(&'a str),
    /// The table's folded name.
    Loads(String),
    /// The connection and the log.
    Reads(&'a str, &'a TableName),
    Cleans(&'a str, &'a TableName),
}

impl Tie<'_> {
    pub fn loads(table: &TableName) -> Self {
        Self::Loads(table.folded())
    }
}

impl std::fmt::Display for Tie<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::IsNamed(name) => write!(f, "named {name}"),
            Self::LooksUp(name) => write!(f, "looks up {name}"),
            Self::Loads(table) => write!(f, "loads {table}"),
            Self::Reads(connection, log) => write!(f, "reads {connection} {}", log.folded()),
            Self::Cleans(connection, log) => write!(f, "cleans {connection} {}", log.folded()),
        }
    }
}

impl Job {
    pub fn ties<'a>(&'a self, name: &'a str) -> impl Iterator<Item = Tie<'a>> {
        let (connection, log) = (&self.source.connection, self.extract.table.as_ref());
        [Tie::IsNamed(name), Tie::loads(&self.target.table)]
            .into_iter()
            .chain(self.lookups().map(|(_, lookup)| Tie::LooksUp(&lookup.job)))
            .chain(log.map(|log| Tie::Reads(connection, log)))
            .chain(log.filter(|_| self.cleans_log()).map(|log| Tie::Cleans(connection, log)))
    }

    /// The jobs that it names, in `after` or in a lookup.
    pub fn named_jobs(&self) -> impl Iterator<Item = &str> {
        self.after.iter().chain(self.lookups().map(|(_, lookup)| &lookup.job)).map(String::as_str)
    }

    /// The table that it reads, if that lies in the warehouse.
    pub fn warehouse_source(&self) -> Option<&TableName> {
        self.source.table.as_ref().filter(|_| self.source.connection == WAREHOUSE)
    }

    /// The warehouse's tables that its own SQL selects from.
    pub fn queried_tables(&self) -> impl Iterator<Item = TableName> {
        let query = self.source.query.as_deref().filter(|_| self.source.connection == WAREHOUSE);
        self.transform.iter().flat_map(Step::fragments).chain(query).flat_map(fragment::tables_in)
    }

    /// Finds the jobs that it needs: those that it names, and those whose targets it joins or reads.
    pub fn needed_ties(&self) -> impl Iterator<Item = Tie<'_>> {
        let joined = self.transform.iter().filter_map(|step| match step {
            Step::Join(join) => Some(&join.table),
            _ => None,
        });
        let tables = joined.chain(self.warehouse_source()).cloned().chain(self.queried_tables());
        self.named_jobs().map(Tie::IsNamed).chain(tables.map(|table| Tie::loads(&table)))
    }

    /// The table whose job it follows by `method: upstream`.
    pub fn upstream(&self) -> Option<&TableName> {
        self.warehouse_source().filter(|_| self.extract.method == MethodName::Upstream)
    }

    /// Finds the jobs that `validate_among` looks at, but for those on a cycle.
    pub fn sought_ties<'a>(&'a self, name: &'a str) -> impl Iterator<Item = Tie<'a>> {
        let named = [Tie::loads(&self.target.table), Tie::LooksUp(name)];
        named.into_iter().chain(self.rival_for_log()).chain(self.needed_ties())
    }

    /// Finds the jobs that cannot share its log.
    pub(super) fn rival_for_log(&self) -> Option<Tie<'_>> {
        let (connection, log) = (&self.source.connection, self.extract.table.as_ref()?);
        Some(if self.cleans_log() { Tie::Reads(connection, log) } else { Tie::Cleans(connection, log) })
    }

    fn cleans_log(&self) -> bool {
        self.extract.cleanup.unwrap_or_default() != Cleanup::Keep
    }
}

pub struct Roster<'a> {
    jobs: Vec<Named<'a>>,
    places: HashMap<String, Vec<usize>>,
}

impl<'a> Roster<'a> {
    pub fn new(jobs: impl IntoIterator<Item = Named<'a>>) -> Self {
        let jobs = jobs.into_iter().collect_vec();
        let ties = |(at, (name, job)): (usize, &Named<'a>)| job.ties(name).map(move |tie| (tie.to_string(), at));
        Self { places: jobs.iter().enumerate().flat_map(ties).into_group_map(), jobs }
    }

    pub fn all(&self) -> &[Named<'a>] {
        &self.jobs
    }

    /// The jobs that have any of `ties`, in the order given.
    pub fn tied<'t>(&self, ties: impl IntoIterator<Item = Tie<'t>>) -> Vec<Named<'a>> {
        let places = ties.into_iter().filter_map(|tie| self.places.get(&tie.to_string())).flatten();
        places.sorted().dedup().map(|at| self.jobs[*at]).collect()
    }

    /// Those that `job` waits for, looks up, joins or reads. A lookup needs every slice of its dimension.
    pub fn needs(&self, job: &Job) -> Vec<Named<'a>> {
        let dimensions = job.lookups().filter_map(|(_, lookup)| self.get(&lookup.job));
        self.tied(job.needed_ties().chain(dimensions.map(|dimension| Tie::loads(&dimension.target.table))))
    }

    /// Each job after those that it needs, and otherwise as given. A cycle is cut where it closes.
    pub fn sorted(&self) -> Vec<Named<'a>> {
        let (mut seen, mut sorted) = (HashSet::new(), Vec::new());
        let visit = |job: Named<'a>| (job, self.needs(job.1).into_iter());
        for &first in &self.jobs {
            let mut path = Vec::from_iter(seen.insert(first.0).then(|| visit(first)));
            while let Some((_, needs)) = path.last_mut() {
                match needs.find(|(needed, _)| seen.insert(*needed)) {
                    Some(needed) => path.push(visit(needed)),
                    None => sorted.extend(path.pop().map(|(job, _)| job)),
                }
            }
        }
        sorted
    }

    pub fn get(&self, name: &str) -> Option<&'a Job> {
        self.tied([Tie::IsNamed(name)]).first().map(|(_, job)| *job)
    }
}

//! Which jobs need which. That changes only when one is saved, so it is worked out once for many requests.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};

use indexmap::IndexSet;
use itertools::Itertools;
use sqlx::PgPool;

use crate::catalog;
use crate::error::Result;
use crate::spec::{Job, Named, Roster, Step};

/// Why one job needs another. Of several reasons, the first counts.
#[derive(Clone, Copy, PartialEq)]
pub enum Reason {
    After,
    Lookup,
    Join,
    Read,
}

pub struct Links {
    needs: HashMap<String, Vec<(String, Reason)>>,
    dependants: HashMap<String, Vec<String>>,
    /// The jobs that need another or are needed: family by family, and each after those that it needs.
    pub linked: IndexSet<String>,
}

impl Links {
    fn of(jobs: &[(String, Job)]) -> Self {
        let roster = Roster::new(jobs.iter().map(|(name, job)| (&**name, job)));
        let links = jobs.iter().flat_map(|(name, job)| {
            let others = roster.needs(job).into_iter().filter(move |(needed, _)| needed != name);
            others.map(|needed| (name.clone(), (needed.0.to_owned(), reason(&roster, job, needed)))).collect_vec()
        });
        let links = links.collect_vec();
        let dependants = links.iter().map(|(job, (needed, _))| (needed.clone(), job.clone())).into_group_map();
        let needs = links.into_iter().into_group_map();
        let mut links = Self { needs, dependants, linked: IndexSet::new() };
        let sorted: IndexSet<_> = roster.sorted().into_iter().map(|(name, _)| name).collect();
        let mut linked = IndexSet::new();
        for job in &sorted {
            if !linked.contains(*job) {
                let family = reached(&[job], |job| links.needed_by(job).chain(links.needing(job)));
                let ranked = family.iter().sorted_by_key(|job| sorted.get_index_of(**job));
                linked.extend(ranked.filter(|_| family.len() > 1).map(|job| (*job).to_owned()));
            }
        }
        links.linked = linked;
        links
    }

    pub fn needs(&self, job: &str) -> &[(String, Reason)] {
        self.needs.get(job).map_or(&[], Vec::as_slice)
    }

    /// All that need `job`, be it through others. The nearest come first.
    pub fn downstream<'a>(&'a self, job: &'a str) -> Vec<&'a str> {
        reached(&[job], |job| self.needing(job)).split_off(1)
    }

    /// `jobs`, with all that they need and all that needs them. The nearest come first.
    pub fn around<'a>(&'a self, jobs: &[&'a str]) -> Vec<&'a str> {
        let below = reached(jobs, |job| self.needing(job));
        reached(jobs, |job| self.needed_by(job)).into_iter().interleave(below).unique().collect()
    }

    fn needed_by<'a>(&'a self, job: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        self.needs(job).iter().map(|(needed, _)| needed.as_str())
    }

    fn needing<'a>(&'a self, job: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        self.dependants.get(job).into_iter().flatten().map(String::as_str)
    }
}

fn reason(roster: &Roster, job: &Job, (name, needed): Named) -> Reason {
    let table = &needed.target.table;
    let mut dimensions = job.lookups().filter_map(|(_, lookup)| roster.get(&lookup.job));
    match () {
        () if job.after.iter().any(|other| other == name) => Reason::After,
        () if dimensions.any(|dimension| dimension.target.table.resembles(table)) => Reason::Lookup,
        () if job.transform.iter().any(|step| matches!(step, Step::Join(join) if join.table.resembles(table))) => {
            Reason::Join
        }
        () => Reason::Read,
    }
}

fn reached<'a, I: Iterator<Item = &'a str>>(start: &[&'a str], next: impl Fn(&'a str) -> I) -> Vec<&'a str> {
    let (mut found, mut seen, mut at) = (start.to_vec(), start.iter().copied().collect::<HashSet<_>>(), 0);
    while let Some(&job) = found.get(at) {
        found.extend(next(job).filter(|other| seen.insert(other)));
        at += 1;
    }
    found
}

/// The links, and the edition of the catalog that they are of.
#[derive(Default)]
pub struct KnownLinks(Mutex<Option<(Vec<u8>, Arc<Links>)>>);

impl KnownLinks {
    pub async fn current(&self, pool: &PgPool) -> Result<Arc<Links>> {
        let known = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let edition = catalog::jobs::edition(pool).await?;
        let last = known().clone();
        if let Some((_, links)) = last.filter(|(last, _)| *last == edition) {
            return Ok(links);
        }
        let links = Arc::new(Links::of(&catalog::jobs::definitions(&mut *pool.acquire().await?).await?));
        *known() = Some((edition, links.clone()));
        Ok(links)
    }
}

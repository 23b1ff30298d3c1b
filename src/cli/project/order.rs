//! Which jobs come before which.

use std::collections::HashSet;

use crate::spec::{Job, Step, WAREHOUSE};

pub type Named<'a> = (&'a str, &'a Job);

/// Those of `jobs` that `job` waits for, looks up or reads the target of.
pub fn needs<'a>(job: &'a Job, jobs: &[Named<'a>]) -> impl Iterator<Item = &'a str> {
    let is_needed = move |(name, other): &&Named| {
        let in_step = job.transform.iter().any(|step| match step {
            Step::Lookup(lookup) => lookup.job == *name,
            Step::Join(join) => join.table.resembles(&other.target.table),
            _ => false,
        });
        let own_table = job.source.table.as_ref().filter(|_| job.source.connection == WAREHOUSE);
        let is_source = own_table.is_some_and(|table| table.resembles(&other.target.table));
        in_step || is_source || job.after.iter().any(|earlier| earlier == name)
    };
    jobs.iter().filter(is_needed).map(|(name, _)| *name)
}

/// Each job after those that it needs, and otherwise as given. A cycle is cut where it closes.
pub fn sorted<'a>(jobs: &[Named<'a>]) -> Vec<Named<'a>> {
    let (mut seen, mut sorted) = (HashSet::new(), Vec::new());
    for &first in jobs {
        let mut path = Vec::from_iter(seen.insert(first.0).then_some(first));
        while let Some(&(_, job)) = path.last() {
            match needs(job, jobs).find(|needed| seen.insert(*needed)) {
                Some(needed) => path.extend(jobs.iter().find(|(name, _)| *name == needed)),
                None => sorted.extend(path.pop()),
            }
        }
    }
    sorted
}

//! Which jobs come before which.

use std::collections::HashSet;

use crate::spec::{Job, Named, Roster, Step, Tie, WAREHOUSE};

/// Those of `jobs` that `job` waits for, looks up or reads the target of.
pub fn needs<'a>(job: &Job, jobs: &Roster<'a>) -> Vec<Named<'a>> {
    let joined = job.transform.iter().filter_map(|step| match step {
        Step::Join(join) => Some(&join.table),
        _ => None,
    });
    let own_table = job.source.table.as_ref().filter(|_| job.source.connection == WAREHOUSE);
    jobs.tied(job.needs().map(Tie::IsNamed).chain(joined.chain(own_table).map(Tie::Loads)))
}

/// Each job after those that it needs, and otherwise as given. A cycle is cut where it closes.
pub fn sorted<'a>(jobs: &Roster<'a>) -> Vec<Named<'a>> {
    let (mut seen, mut sorted) = (HashSet::new(), Vec::new());
    for &first in jobs.all() {
        let mut path = Vec::from_iter(seen.insert(first.0).then_some(first));
        while let Some(&(_, job)) = path.last() {
            match needs(job, jobs).into_iter().find(|(needed, _)| seen.insert(*needed)) {
                Some(needed) => path.push(needed),
                None => sorted.extend(path.pop()),
            }
        }
    }
    sorted
}

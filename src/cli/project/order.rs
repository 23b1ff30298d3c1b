//! Which jobs come before which.

use std::collections::HashSet;

use crate::spec::{Named, Roster};

/// Each job after those that it needs, and otherwise as given. A cycle is cut where it closes.
pub fn sorted<'a>(jobs: &Roster<'a>) -> Vec<Named<'a>> {
    let (mut seen, mut sorted) = (HashSet::new(), Vec::new());
    for &first in jobs.all() {
        let mut path = Vec::from_iter(seen.insert(first.0).then_some(first));
        while let Some(&(_, job)) = path.last() {
            match jobs.needs(job).into_iter().find(|(needed, _)| seen.insert(*needed)) {
                Some(needed) => path.push(needed),
                None => sorted.extend(path.pop()),
            }
        }
    }
    sorted
}

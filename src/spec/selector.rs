//! Picking jobs: by name, pattern or tag, and with what they need or what needs them.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use wildmatch::WildMatch;

use super::roster::{Named, Roster, Tie};
use crate::error::{Code, Error, Result};

const MAX_SELECTORS: usize = 10_000;

impl<'a> Roster<'a> {
    /// The jobs that any of `selectors` picks, in the order first picked. One that `is_passed_over` is picked only by name.
    pub fn select(&self, selectors: &[String], is_passed_over: impl Fn(&str) -> bool) -> Result<Vec<Named<'a>>> {
        if !(1..=MAX_SELECTORS).contains(&selectors.len()) {
            return Err(
                Error::new(Code::InvalidRequest, format!("give from 1 to {MAX_SELECTORS} selectors")).at("select")
            );
        }
        let edges = self.all().iter().flat_map(|job| self.needs(job.1).into_iter().map(move |needed| (*job, needed)));
        let edges = edges.collect_vec();
        let needs = edges.iter().map(|(job, needed)| (job.0, *needed)).into_group_map();
        let dependants = edges.iter().map(|(job, needed)| (needed.0, *job)).into_group_map();
        let mut picked = Vec::new();
        for selector in selectors.iter().unique() {
            let rest = selector.strip_prefix('+').unwrap_or(selector);
            let core = rest.strip_suffix('+').unwrap_or(rest);
            let matched = self.matching(core)?;
            let before = if rest != selector { reached(&matched, &needs) } else { Vec::new() };
            let after = if core != rest { reached(&matched, &dependants) } else { Vec::new() };
            picked.extend(
                [matched, before, after]
                    .concat()
                    .into_iter()
                    .filter(|(name, _)| *name == core || !is_passed_over(name)),
            );
        }
        Ok(picked.into_iter().unique_by(|(name, _)| *name).collect())
    }

    /// A selector that finds nothing is more likely a slip than a wish.
    fn matching(&self, core: &str) -> Result<Vec<Named<'a>>> {
        let (jobs, tag) = (self.all().iter().copied(), core.strip_prefix("tag:"));
        let (pattern, is_pattern) = (WildMatch::new(tag.unwrap_or(core)), core.contains(['*', '?']));
        let found = match tag {
            Some(_) => jobs.clone().filter(|(_, job)| job.tags.iter().any(|tag| pattern.matches(tag))).collect_vec(),
            None if is_pattern => jobs.clone().filter(|(name, _)| pattern.matches(name)).collect_vec(),
            None => self.tied([Tie::IsNamed(core)]),
        };
        let missing = |message: String| Error::new(Code::NotFound, message);
        match tag {
            _ if !found.is_empty() => Ok(found),
            Some(tag) => Err(missing(format!("no job has the tag {tag:?}"))
                .suggest(tag, jobs.flat_map(|(_, job)| &job.tags).map(String::as_str))),
            None if is_pattern => Err(missing(format!("no job's name fits {core:?}"))),
            None => Err(missing(format!("there is no job named {core:?}")).suggest(core, jobs.map(|(name, _)| name))),
        }
    }
}

/// All that `edges` lead to from `start`.
fn reached<'a>(start: &[Named<'a>], edges: &HashMap<&str, Vec<Named<'a>>>) -> Vec<Named<'a>> {
    let (mut seen, mut open, mut found) = (HashSet::new(), start.to_vec(), Vec::new());
    while let Some((name, _)) = open.pop() {
        let next = edges.get(name).into_iter().flatten().filter(|(next, _)| seen.insert(*next)).copied().collect_vec();
        open.extend(&next);
        found.extend(next);
    }
    found
}

//! Which jobs can stand side by side.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use super::job::Job;
use super::require::require;
use super::roster::{Roster, Tie};
use super::step::{Lookup, Missing, Step};
use super::target::{Bookkeeping, History, Strategy};
use crate::error::{Error, Result};

impl Job {
    /// Refuses what clashes with the other jobs.
    pub fn validate_among(&self, name: &str, jobs: &Roster) -> Result<()> {
        let others = |tie: Option<Tie>| jobs.tied(tie).into_iter().filter(|(other, _)| *other != name);
        let known = |wanted: &str, field: &str| {
            let names = jobs.all().iter().map(|(other, _)| *other).filter(|other| *other != name);
            let unknown = || Error::invalid_job(field, format!("there is no other job named `{wanted}`"));
            jobs.get(wanted).filter(|_| wanted != name).ok_or_else(|| unknown().suggest(wanted, names))
        };
        for (other_name, other) in others(Some(Tie::loads(&self.target.table))) {
            self.target.validate_beside(other_name, &other.target)?;
        }
        if let Some((other_name, _)) = others(self.rival_for_log()).next() {
            let shared = format!("job `{other_name}` reads the same log, so neither may clean it up");
            return Err(Error::invalid_job("extract.cleanup", shared));
        }
        for (other_name, other) in others(Some(Tie::LooksUp(name))) {
            for (_, lookup) in other.lookups().filter(|(_, lookup)| lookup.job == name) {
                other
                    .validate_lookup(lookup, self, &format!("job `{other_name}`"))
                    .map_err(|error| error.at("target"))?;
            }
        }
        if let Some(path) = self.path_back_to(name, jobs) {
            return Err(Error::invalid_job("after", format!("makes a cycle: {name} after {}", path.join(" after "))));
        }
        if let Some(table) = self.upstream().filter(|table| others(Some(Tie::loads(table))).next().is_none()) {
            return Err(Error::invalid_job(
                "extract.method",
                format!("`upstream` follows a job, but none loads {table}"),
            )
            .hint("Save the job that loads it first, or read the table by another method."));
        }
        for (index, earlier) in self.after.iter().enumerate() {
            known(earlier, &format!("after[{index}]"))?;
        }
        self.lookups().try_for_each(|(field, lookup)| self.validate_lookup(lookup, known(&lookup.job, &field)?, &field))
    }

    /// Each lookup, with its field.
    pub fn lookups(&self) -> impl Iterator<Item = (String, &Lookup)> {
        self.transform.iter().enumerate().filter_map(|(index, step)| match step {
            Step::Lookup(lookup) => Some((step.field(index), lookup)),
            _ => None,
        })
    }

    pub fn validate_lookup(&self, lookup: &Lookup, dimension: &Job, field: &str) -> Result<()> {
        let (target, job) = (&dimension.target, &lookup.job);
        let versioned = target.strategy == Strategy::Scd2;
        require(
            target.name_of(Bookkeeping::Key).is_some(),
            field,
            format!("the target of `{job}` has no surrogate key"),
        )?;
        match lookup.at {
            Some(_) if versioned => {
                require(target.keeps(History::Dates), field, format!("`at` needs `dates` in `{job}`"))?
            }
            None if versioned => require(
                self.target.strategy == Strategy::Append,
                field,
                format!("needs `at`: without it, each change in `{job}` would re-point the rows already loaded"),
            )?,
            _ => {}
        }
        match lookup.missing {
            Some(Missing::Unknown) => require(
                target.unknown_member.is_some(),
                field,
                format!("`unknown` needs an `unknown_member` in `{job}`"),
            ),
            Some(Missing::Infer) => {
                require(target.inferred_members, field, format!("`infer` needs `inferred_members` in `{job}`"))
            }
            _ => Ok(()),
        }
    }

    /// A chain of `after` that leads from this job to `name`.
    fn path_back_to<'a>(&'a self, name: &'a str, jobs: &Roster<'a>) -> Option<Vec<&'a str>> {
        let (mut reached_from, mut open) = (HashMap::new(), vec![(name, self)]);
        while !reached_from.contains_key(name) {
            let (later, job) = open.pop()?;
            for earlier in &job.after {
                if let Entry::Vacant(entry) = reached_from.entry(earlier.as_str()) {
                    entry.insert(later);
                    open.extend(jobs.get(earlier).map(|job| (earlier.as_str(), job)));
                }
            }
        }
        let later = |earlier: &&str| Some(reached_from[*earlier]).filter(|later| *later != name);
        let mut path: Vec<_> = std::iter::successors(Some(name), later).collect();
        path.reverse();
        Some(path)
    }
}

//! Which jobs can stand side by side.

use std::collections::HashMap;

use super::rules::require;
use super::{Bookkeeping, Cleanup, History, Job, Lookup, Missing, Step, Strategy};
use crate::error::{Error, Result};

impl Job {
    /// Refuses what clashes with the other jobs.
    pub fn validate_among(&self, name: &str, others: &[(&str, &Job)]) -> Result<()> {
        let others: HashMap<&str, &Job> = others.iter().copied().filter(|(other, _)| *other != name).collect();
        let known = |wanted: &str, field: &str| {
            let unknown = || Error::invalid_job(field, format!("there is no other job named `{wanted}`"));
            others.get(wanted).copied().ok_or_else(|| unknown().suggest(wanted, others.keys().copied()))
        };
        for (other_name, other) in &others {
            let taken = format!("job `{other_name}` already loads {}", other.target.table);
            require(!self.target.table.resembles(&other.target.table), "target.table", taken)?;
            let shared = format!("job `{other_name}` reads the same log, so neither may clean it up");
            require(!self.fights_over_log(other), "extract.cleanup", shared)?;
            for (_, lookup) in other.lookups().filter(|(_, lookup)| lookup.job == name) {
                other
                    .validate_lookup(lookup, self, &format!("job `{other_name}`"))
                    .map_err(|error| error.at("target"))?;
            }
        }
        if let Some(path) = self.path_back_to(name, &others) {
            return Err(Error::invalid_job("after", format!("makes a cycle: {name} after {}", path.join(" after "))));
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

    fn fights_over_log(&self, other: &Job) -> bool {
        let cleans = |job: &Job| job.extract.cleanup.unwrap_or_default() != Cleanup::Keep;
        let logs = self.extract.table.as_ref().zip(other.extract.table.as_ref());
        let same_log = self.source.connection == other.source.connection && logs.is_some_and(|(a, b)| a.resembles(b));
        same_log && (cleans(self) || cleans(other))
    }

    /// A chain of `after` that leads from this job to `name`.
    fn path_back_to<'a>(&'a self, name: &str, others: &HashMap<&str, &'a Job>) -> Option<Vec<&'a str>> {
        let mut seen = std::collections::HashSet::new();
        let mut paths: Vec<Vec<&str>> = self.after.iter().map(|first| vec![first.as_str()]).collect();
        while let Some(path) = paths.pop() {
            let last = *path.last()?;
            if last == name {
                return Some(path);
            }
            let next = others.get(last).filter(|_| seen.insert(last)).into_iter().flat_map(|job| &job.after);
            paths.extend(next.map(|earlier| [&path[..], &[earlier.as_str()]].concat()));
        }
        None
    }
}

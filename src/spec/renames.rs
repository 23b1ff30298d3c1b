//! Which jobs an edit renames, and what that does to those that name them.

use std::collections::{BTreeMap, HashSet};

use super::document::check_name;
use super::job::Job;
use super::roster::Roster;
use super::step::Step;
use crate::error::{Code, Error, Result};

const FIELD: &str = "renamed_from";

/// Each old name with its new one. They all change at once, so two may be swapped.
#[derive(Clone, Default)]
pub struct Renames(pub BTreeMap<String, String>);

impl Job {
    pub(super) fn validate_former_name(&self) -> Result<()> {
        self.renamed_from.iter().try_for_each(|old| check_name(old, Code::InvalidJob).map_err(|error| error.at(FIELD)))
    }
}

impl Renames {
    /// What saving `wanted` over `saved` renames, and the wanted jobs whose `renamed_from` cannot be followed.
    ///
    /// The field stays in a file long after it has done its work, and by then the old name may be another job's. So
    /// a job is told by its target. `has_had` says whether a job of that name has ever been saved with that target.
    pub fn among<'a>(
        wanted: &Roster<'a>,
        saved: &Roster,
        has_had: impl Fn(&str, &Job) -> bool,
    ) -> (Self, Vec<(&'a str, Error)>) {
        let (mut renames, mut refused) = (BTreeMap::<&str, &'a str>::new(), Vec::new());
        let mut refuse = |name, message: String| refused.push((name, Error::invalid_job(FIELD, message)));
        let is_settled =
            |name: &str| wanted.get(name).zip(saved.get(name)).is_some_and(|(a, b)| a.shares_target_with(b));
        for &(name, job) in wanted.all() {
            match job.renamed_from.as_deref() {
                Some(old) if old == name => refuse(name, "is the job's own name".to_owned()),
                Some(old) if !is_settled(name) => {
                    let Some(former) = saved.get(old) else { continue };
                    let is_done = match saved.get(name) {
                        Some(own) => own.renamed_from == job.renamed_from,
                        // It has been deleted since, unless this is the way back.
                        None => has_had(name, job) && former.renamed_from.as_deref() != Some(name),
                    };
                    if !job.shares_target_with(former) && (is_done || is_settled(old)) {
                        continue;
                    }
                    if let Some(rival) = renames.insert(old, name) {
                        refuse(name, format!("job `{rival}` is also renamed from `{old}`"));
                    }
                }
                _ => {}
            }
        }
        // A new name must be free, or be given up in the same edit.
        let is_taken =
            |renames: &BTreeMap<&str, &str>, new: &str| saved.get(new).is_some() && !renames.contains_key(new);
        while let Some((&old, &new)) = renames.iter().find(|(_, new)| is_taken(&renames, new)) {
            renames.remove(old);
            if saved.get(new).is_some_and(|own| own.renamed_from.as_deref() != Some(old)) {
                refuse(new, format!("`{old}` cannot become `{new}`, since there is such a job; delete one of them"));
            }
        }
        (Self(renames.into_iter().map(|(old, new)| (old.to_owned(), new.to_owned())).collect()), refused)
    }

    /// Leads from the names afterwards to those before. A new job that takes an old name gets one that no job can have.
    pub fn reversed(&self) -> Self {
        let kept: HashSet<_> = self.0.values().collect();
        let freed = self.0.keys().filter(|old| !kept.contains(old)).map(|old| (old.clone(), format!("{old} (new)")));
        Self(self.0.iter().map(|(old, new)| (new.clone(), old.clone())).chain(freed).collect())
    }

    pub fn name<'a>(&'a self, name: &'a str) -> &'a str {
        self.0.get(name).map_or(name, String::as_str)
    }

    pub fn follow(&self, name: &mut String) {
        *name = self.name(name).to_owned();
    }

    pub fn follow_in_steps(&self, steps: &mut [Step]) {
        for step in steps {
            if let Step::Lookup(lookup) = step {
                self.follow(&mut lookup.job);
            }
        }
    }

    /// `job`, calling the others by their new names.
    pub fn job(&self, job: &Job) -> Job {
        let mut job = job.clone();
        job.after.iter_mut().for_each(|name| self.follow(name));
        self.follow_in_steps(&mut job.transform);
        job
    }
}
